"""Cases for matrix products and their companions."""

from typing import Any

from ...activation import RELU, TANH
from ...kernels import Kernels
from ..bounds import roundings
from ..case import KernelCase, Size, mix, timed, varied
from .common import FUSED, HEIGHTS, ROW_TIMES, WIDTHS, nan_in, row_count, row_sizes

_PRODUCTS: list[Size] = [
    *mix(66, m=HEIGHTS, n=WIDTHS, k=(1, 2, 3, 7, 8, 15, 16, 17, 33, 64, 130)),
    # Long on one axis, where blocking and the split among threads begin.
    {"m": 1100, "n": 9, "k": 7},
    {"m": 7, "n": 1100, "k": 9},
    {"m": 9, "n": 19, "k": 2100},
    {"m": 300, "n": 1, "k": 65},
    {"m": 1, "n": 70, "k": 300},
    {"m": 1, "n": 1, "k": 1030},
    {"m": 130, "n": 131, "k": 270},
]
_TIMES: dict[str, Size] = {"tiny": {"m": 16, "n": 16, "k": 16}, "large": {"m": 1024, "n": 1024, "k": 1024}}
_SMALL = {"m": 9, "n": 17, "k": 5}


def _flops(size: Any) -> float:
    return 2 * size.m * size.n * size.k


CASES = [
    KernelCase(
        Kernels.MultiplyTranspose,
        check=[
            *varied(_PRODUCTS, then=FUSED, without=((), (), ("bias",))),
            *({**_SMALL, "then": then, "edit": nan_in("x")} for then in (RELU, TANH)),
        ],
        time=timed(_TIMES, then=RELU),
        flops=_flops,
        tolerance=roundings(lambda size: size.k + 2),
    ),
    KernelCase(
        Kernels.Multiply,
        check=[*_PRODUCTS, {**_SMALL, "edit": nan_in("a")}],
        time=_TIMES,
        flops=_flops,
        tolerance=roundings(lambda size: size.k),
    ),
    KernelCase(
        Kernels.TransposeMultiply,
        check=[*_PRODUCTS, {**_SMALL, "edit": nan_in("a")}],
        time=_TIMES,
        flops=_flops,
        tolerance=roundings(lambda size: size.k),
    ),
    KernelCase(Kernels.AddRowWise, check=row_sizes("rows", "n"), time=ROW_TIMES, tolerance=roundings(1)),
    KernelCase(
        Kernels.SumColumns, check=row_sizes("rows", "n"), time=ROW_TIMES, tolerance=roundings(row_count)
    ),
    KernelCase(
        Kernels.Backward,
        check=varied(_PRODUCTS[:10], without=((), (), ("dx",), ("dw",), ("dbias",))),
        time=_TIMES,
        flops=lambda size: 2 * _flops(size),
        tolerance=roundings(lambda size: size.m, dx=lambda size: size.n),
    ),
]
