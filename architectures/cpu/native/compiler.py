"""From a routine to object code. Imported only when the cache lacks something."""

from collections.abc import Hashable
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from .emitter import Emitter
from .host import VectorUnit
from .routine import Routine, target_machine
from .values import ADDRESS, DOUBLE, INT32, INT64, VOID, Pointer, call


def compile_routine(
    routine: Routine, symbol: str, dtype: np.dtype, unit: VectorUnit, variant: tuple[Hashable, ...]
) -> bytes:
    machine = target_machine()
    source = ir.Module(symbol)
    source.triple, source.data_layout = machine.triple, str(machine.target_data)
    function = ir.Function(source, ir.FunctionType(VOID, [ADDRESS]), symbol)
    function.attributes.add("nounwind")
    e = Emitter(function, dtype, unit)
    block = Pointer(e.builder, function.args[0], INT64)
    arguments = {
        name: _unpack(e, block, i, kind) for i, (name, kind) in enumerate(routine.parameters.items())
    }
    if routine.by_numba:
        compiled = _numba_function(routine, dtype)
        call(e.builder, compiled.native_name, VOID, *(argument.ir for argument in arguments.values()))
    else:
        routine.function(e, *variant, **arguments)
    e.builder.ret_void()

    module = llvm.parse_assembly(str(source))
    if routine.by_numba:
        module.link_in(llvm.parse_assembly(compiled.inspect_llvm()))
        for item in (*module.functions, *module.global_variables):
            if item.name != symbol and not item.is_declaration:
                item.linkage = "internal"
    module.verify()
    _optimize(module, machine)
    if missing := [f.name for f in module.functions if f.name.startswith(("numba_", "Py", "NRT_"))]:
        raise RuntimeError(f"{symbol} would need Numba's run-time library: {', '.join(missing)}")
    return machine.emit_object(module)


def _unpack(e: Emitter, block: Pointer, index: int, kind: str) -> Any:
    element = {"int64": INT64, "int32": INT32, "float64": DOUBLE, "real": e.real}[kind.rstrip("*")]
    if kind.endswith("*"):
        return Pointer(e.builder, e.builder.load((block + index).ir, typ=ADDRESS), element)
    return block[index] if element == INT64 else block[index].reinterpreted().to(element)


def _numba_function(routine: Routine, dtype: np.dtype) -> Any:
    import numba

    def numba_type(kind: str) -> Any:
        element = getattr(numba.types, kind.rstrip("*").replace("real", dtype.name))
        return numba.types.CPointer(element) if kind.endswith("*") else element

    signature = numba.types.void(*map(numba_type, routine.parameters.values()))
    options: dict[str, Any] = {"error_model": "numpy", "boundscheck": False}
    return numba.cfunc(signature, **options)(routine.function)


def _optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    # Emitted code is unrolled and vectorised as intended, and Numba has done its own.
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
