"""Calling a Fortran BLAS's matrix product."""

from typing import Any

from llvmlite import ir

from ..native.emitter import Emitter
from ..native.routine import Int, Reals, emitted
from ..native.values import ADDRESS, INT32, VOID, Pointer, Value


@emitted
def gemm(
    e: Emitter,
    transpose_a: bool,
    transpose_b: bool,
    *,
    function: Int,
    y: Reals,
    a: Reals,
    b: Reals,
    m: Int,
    n: Int,
    k: Int,
    a_pitch: Int,
    b_pitch: Int,
) -> None:
    """y = a @ b in rows, which to Fortran is y.T = b.T @ a.T."""

    def by_reference(value: Any, element: ir.Type = INT32) -> Pointer:
        slot = Pointer(e.builder, e.stack(1).ir, element)
        slot[0] = value.to(element) if isinstance(value, Value) else value
        return slot

    letters = [by_reference(ord("T" if flag else "N"), ir.IntType(8)) for flag in (transpose_b, transpose_a)]
    arguments = [
        *letters,
        *map(by_reference, (n, m, k)),
        *(by_reference(1, e.real), b, by_reference(b_pitch), a, by_reference(a_pitch)),
        *(by_reference(0, e.real), y, by_reference(n)),
    ]
    signature = ir.FunctionType(VOID, [ADDRESS] * len(arguments))
    e.builder.call(e.builder.inttoptr(function.ir, signature.as_pointer()), [p.ir for p in arguments])
