"""Declaring routines, and finding their machine code.

Every routine becomes `void f(int64 *arguments)`; a real argument travels as a double's bits.
"""

import functools
import hashlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Hashable
from typing import Annotated, Any

import llvmlite.binding as llvm
import numpy as np

from . import cache, host

# The kinds of run-time argument. "Real" is the routine's dtype.
Int = Annotated[Any, "int64"]
Real = Annotated[Any, "real"]
Double = Annotated[Any, "float64"]
Ints = Annotated[Any, "int64*"]
Int32s = Annotated[Any, "int32*"]
Reals = Annotated[Any, "real*"]
Doubles = Annotated[Any, "float64*"]

_lock = threading.Lock()
# A child must not inherit the compiler in the middle of its work.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Routine:
    """A family of native functions: one for each dtype, vector unit and value of the variant parameters."""

    def __init__(self, function: Callable[..., None], by_numba: bool) -> None:
        self.function, self.by_numba = function, by_numba
        self.parameters: dict[str, str] = {
            name: parameter.annotation.__metadata__[0]
            for name, parameter in inspect.signature(function).parameters.items()
            if by_numba or parameter.kind is parameter.KEYWORD_ONLY
        }
        self._addresses: dict[Hashable, int] = {}

    def address(self, dtype: np.dtype, variant: tuple[Hashable, ...] = ()) -> int:
        key = (dtype, host.vector_unit(), variant)
        if key not in self._addresses:
            with _lock:
                self._addresses[key] = self._addresses.get(key) or self._load(*key)
        return self._addresses[key]

    def _load(self, dtype: np.dtype, unit: host.VectorUnit, variant: tuple[Hashable, ...]) -> int:
        identity = repr((self.function.__module__, dtype, unit, variant)).encode()
        symbol = f"{self.function.__name__}_{hashlib.sha256(identity).hexdigest()[:16]}"
        code = cache.read(symbol)
        if code is None:
            from .compiler import compile_routine

            _announce_compiling()
            code = compile_routine(self, symbol, dtype, unit, variant)
            cache.write(symbol, code)
        _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
        _engine().finalize_object()
        return _engine().get_function_address(symbol)


def emitted(function: Callable[..., None]) -> Routine:
    """A routine that emits vector code: `function(emitter, *variant, **run_time_arguments)`."""
    return Routine(function, by_numba=False)


def jitted(function: Callable[..., None]) -> Routine:
    """A routine of plain loops, which Numba compiles. It may use `math`, and may not allocate or raise."""
    return Routine(function, by_numba=True)


def target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    processor = host.processor()
    return llvm.Target.from_triple(processor.triple).create_target_machine(
        processor.name, processor.features, opt=2, codemodel="jitdefault", jit=True
    )


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.close = lambda: None  # daemon threads may be in its code until the process ends
    return engine


@functools.cache
def _announce_compiling() -> None:
    if sys.stderr:
        erase = "\r\x1b[K" * sys.stderr.isatty()  # a progress bar may be on this line
        print(f"{erase}archnet: compiling kernels for this processor; later runs reuse them", file=sys.stderr)
