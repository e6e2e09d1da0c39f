"""Cases for convolution."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...activation import RELU
from ...geometry import Window
from ...kernels import Kernels
from ..bounds import Bound, FastRoute, Rounding, Tolerance, exact, roundings
from ..case import KernelCase, Size, timed, varied
from ..trial import reference
from .common import FUSED, hostile_indices, nan_in

_FAST_FROM = 12  # channels and filters in a group, from which a stride-1 convolution may take a fast route


def convolution(b: int, c: int, f: int, window: Window) -> Size:
    """A size that serves every kernel of this family."""
    groups = window.groups
    sizes = {"b": b, "c": c, "f": f, "d": c // groups, "e": f // groups}
    return {**sizes, "p": window.outputs, "t": window.taps, "window": window}


_GENERAL = [
    convolution(1, 1, 1, Window((1,), 1)),
    convolution(2, 3, 5, Window((11,), 3)),
    convolution(3, 2, 17, Window((12,), 4, padding="same")),
    convolution(2, 5, 9, Window((17,), 5, stride=3, padding=[(3, 1)], dilation=2)),
    convolution(2, 3, 4, Window((10,), 2, stride=4)),  # some inputs are never read
    convolution(2, 2, 3, Window((3,), 2, padding=4)),  # some outputs read only padding
    convolution(2, 3, 2, Window((2,), 7, padding=3)),  # some taps read only padding
    convolution(2, 4, 6, Window((8,), 3, stride=2, ceil=True)),
    convolution(1, 7, 65, Window((131,), 2, stride=2, padding=1)),
    convolution(1, 130, 3, Window((9,), 3, stride=2)),
    convolution(3, 1, 10, Window((9, 8), 3, padding=1)),
    convolution(2, 10, 10, Window((7, 9), 3, padding=1)),
    convolution(2, 1, 32, Window((6, 15), 3, padding=1)),
    convolution(2, 3, 33, Window((9, 10), 3, stride=2, padding=1)),
    convolution(2, 17, 1, Window((6, 7), 3, padding=1)),
    convolution(2, 4, 7, Window((9, 11), (2, 3), (2, 1), ((0, 1), (2, 0)), (1, 3))),
    convolution(1, 3, 8, Window((12, 13), 7, stride=2, padding=3)),
    convolution(2, 9, 15, Window((8, 7), 3, stride=(2, 3), padding="same", dilation=2)),
    convolution(5, 6, 49, Window((4, 3), (4, 3))),  # a dense layer in disguise
    convolution(1, 33, 18, Window((7, 6), 3, stride=2, padding=1)),
    convolution(70, 2, 3, Window((5, 4), 2)),
    convolution(2, 1, 16, Window((4, 5, 6), 3, padding=1)),
    convolution(2, 3, 5, Window((5, 4, 7), (2, 1, 3), (2, 1, 3), ((1, 0), 0, 2), (1, 1, 2))),
    convolution(2, 2, 3, Window((3, 4, 2, 5), 2, (1, 2, 1, 2), (0, 1, (0, 1), 0))),
]
_GROUPED = [
    convolution(2, 6, 4, Window((9,), 2, dilation=2, groups=2)),
    convolution(2, 9, 51, Window((5, 6), 3, stride=2, padding=1, groups=3)),
    convolution(2, 8, 4, Window((3, 4, 3), 2, padding="same", groups=4)),
    convolution(1, 32, 34, Window((6, 5), 3, padding=1, groups=2)),
    # Depthwise, then with channel multipliers.
    convolution(2, 5, 5, Window((13,), 4, padding="same", dilation=2, groups=5)),
    convolution(2, 16, 16, Window((7, 9), 3, padding=1, groups=16)),
    convolution(2, 33, 33, Window((8, 7), 3, stride=2, padding=1, groups=33)),
    convolution(1, 71, 71, Window((5, 6), 5, padding=2, groups=71)),
    convolution(2, 9, 9, Window((3, 4, 5), 3, (1, 2, 1), 1, groups=9)),
    convolution(2, 7, 14, Window((6, 5), 3, padding=1, groups=7)),
    convolution(2, 17, 51, Window((9,), 3, stride=2, groups=17)),
]
_POINTWISE = [
    convolution(3, 7, 9, Window((5, 4), 1)),
    convolution(2, 33, 65, Window((3, 2, 4), 1)),
    convolution(2, 6, 9, Window((7,), 1, groups=3)),
    convolution(2, 8, 17, Window((5, 6), 1, stride=2)),
    convolution(2, 3, 4, Window((4, 3), 1, padding=1)),
]
_WIDE = [
    convolution(2, 16, 16, Window((8, 8), 3, padding=1)),
    convolution(2, 17, 19, Window((9, 6), 3, padding=1)),
    convolution(1, 32, 33, Window((7, 13), 3)),
    convolution(1, 65, 16, Window((5, 5), 3, padding=((2, 0), (1, 2)))),
    convolution(3, 16, 64, Window((1, 3), 3, padding=1)),
    convolution(1, 16, 17, Window((18, 17), 3, padding=1)),
    convolution(3, 24, 31, Window((19,), 3, padding=1)),
    convolution(1, 16, 16, Window((7, 6), (5, 2), padding="same")),
    convolution(1, 16, 16, Window((7, 8), 3, padding=2, dilation=2)),
    convolution(1, 16, 20, Window((4, 5, 6), 3, padding=1)),
]
_ALL = [*_GENERAL, *_GROUPED, *_POINTWISE, *_WIDE]
_FEW = [*_GENERAL[1:8], *_GENERAL[15:18], *_GENERAL[-2:], *_GROUPED[:2]]
_NAN_SAMPLES = [
    convolution(3, c, c, Window((6, 5), 3, padding=1, groups=g)) for c, g in ((3, 1), (16, 1), (9, 9))
]

_TINY = convolution(2, 2, 4, Window((4, 4), 3, padding=1))
_TIMES = {"tiny": _TINY, "large": convolution(32, 64, 64, Window((32, 32), 3, padding=1))}
_ROUTE_TIMES = {
    **_TIMES,
    "strided": convolution(32, 64, 128, Window((32, 32), 3, stride=2, padding=1)),
    "pointwise": convolution(32, 128, 128, Window((32, 32), 1)),
    "depthwise": convolution(32, 128, 128, Window((32, 32), 3, padding=1, groups=128)),
    "volume": convolution(32, 16, 32, Window((8, 8, 8), 3, padding=1)),
}
_COLUMN_TIMES = {"tiny": _TINY, "large": convolution(8, 64, 64, Window((32, 32), 3, padding=1))}
_UNEVEN_GROUPS = [
    {**convolution(2, 4, 6, Window((5,), 2, groups=2)), **fault} for fault in ({"f": 5}, {"d": 4})
]


def _flops(size: Any) -> float:
    return 2 * size.b * size.outputs * size.taps * size.d * size.f


def _summing(**terms: Callable[[Any], int]) -> Tolerance:
    def tolerance(size: Any, output: str) -> Bound:
        plain = set(size.window.stride) != {1} or size.taps == 1 or min(size.d, size.e) < _FAST_FROM
        return Rounding(terms[output](size)) if plain or output == "dbias" else FastRoute()

    return tolerance


_TOLERANCE = _summing(
    y=lambda size: size.taps * size.d + 2,
    dx=lambda size: size.taps * size.e,
    dw=lambda size: size.b * size.outputs,
    dbias=lambda size: size.b * size.outputs,
)


def _window_table(operands: Any, size: Any, rng: np.random.Generator) -> None:
    reference().Im2colIndices(operands.table, size.window)


def hostile_table(operands: Any, size: Any, rng: np.random.Generator) -> None:
    hostile_indices(operands.table, size.inputs, rng)


_TABLES = [*_FEW, *_WIDE[:2], *({**size, "edit": hostile_table} for size in _FEW[::2])]


def _rotation(size: Size) -> Size:
    return {**size, "groups": size["window"].groups}


CASES = [
    KernelCase(
        Kernels.Im2colIndices,
        check=[*_GENERAL, *_POINTWISE],
        time={"tiny": _TINY, "large": convolution(1, 1, 1, Window((512, 512), 3, padding=1))},
        tolerance=exact,
        limited_by="index arithmetic",
    ),
    KernelCase(Kernels.Im2colFast, check=_TABLES, time=_COLUMN_TIMES, prepare=_window_table, tolerance=exact),
    KernelCase(
        Kernels.Col2im,
        check=_TABLES,
        time=_COLUMN_TIMES,
        prepare=_window_table,
        tolerance=roundings(lambda size: 2 * size.taps),
    ),
    KernelCase(Kernels.Im2col, check=_FEW, time=_COLUMN_TIMES, tolerance=exact),
    KernelCase(
        Kernels.RotateWeights,
        check=[_rotation(size) for size in (*_FEW, *_GROUPED[2:], *_WIDE[:4])],
        time={"tiny": _TINY, "large": convolution(1, 512, 512, Window((3, 3), 3))},
        tolerance=exact,
        rejects=[_rotation(size) for size in (*_UNEVEN_GROUPS, {**_GROUPED[0], "e": 3})],
    ),
    KernelCase(
        Kernels.ConvLayerForward,
        check=[
            *varied(_ALL, then=FUSED, without=((), (), ("bias",))),
            *({**size, "then": RELU, "edit": nan_in("x", whole_sample=True)} for size in _NAN_SAMPLES),
        ],
        time=timed(_ROUTE_TIMES, then=RELU),
        flops=_flops,
        tolerance=_TOLERANCE,
        rejects=_UNEVEN_GROUPS,
    ),
    KernelCase(
        Kernels.CalculateConvActivationGradients,
        check=[*_ALL, *({**size, "edit": nan_in("dy", whole_sample=True)} for size in _NAN_SAMPLES)],
        time=_ROUTE_TIMES,
        flops=_flops,
        tolerance=_TOLERANCE,
        rejects=_UNEVEN_GROUPS,
    ),
    KernelCase(
        Kernels.CalculateConvWeightGradients,
        check=_ALL,
        time=_ROUTE_TIMES,
        flops=_flops,
        tolerance=_TOLERANCE,
        rejects=_UNEVEN_GROUPS,
    ),
    KernelCase(Kernels.AddConvBiases, check=_FEW, time=_TIMES, tolerance=roundings(1)),
    KernelCase(Kernels.CalculateConvBiasGradients, check=_FEW, time=_TIMES, tolerance=_TOLERANCE),
    KernelCase(
        Kernels.ConvLayerBackward,
        check=varied([*_FEW, _WIDE[0]], without=((), (), ("dx",), ("dw",), ("dbias",))),
        time=_TIMES,
        flops=lambda size: 2 * _flops(size),
        tolerance=_TOLERANCE,
        rejects=_UNEVEN_GROUPS,
    ),
]
