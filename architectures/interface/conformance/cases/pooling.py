"""Cases for pooling."""

from typing import Any

import numpy as np

from ...geometry import Window
from ...kernels import Kernels
from ..bounds import exact, roundings
from ..case import KernelCase, Size, varied
from ..trial import reference
from .common import hostile_indices, nan_in

_SIZES: list[Size] = [
    {"b": b, "c": c, "window": window}
    for b, c, window in (
        (1, 1, Window((1,), 1)),
        (2, 3, Window((5,), 2, 2)),
        (2, 4, Window((5,), 2, 2, ceil=True)),
        (3, 7, Window((2,), 3, 1, 1)),
        (2, 65, Window((11,), 2, 3)),  # some inputs are in no window
        (2, 9, Window((10,), 4, 3, [(1, 2)], ceil=True)),
        (1, 5, Window((300,), 300)),  # more taps than a byte can number
        (2, 16, Window((8, 8), 2, 2)),
        (2, 33, Window((7, 9), 2, 2)),
        (3, 10, Window((6, 5), 2, 1)),
        (2, 17, Window((9, 8), 3, 2, 1)),
        (2, 8, Window((8, 6), 3, 2, 1, ceil=True)),
        (2, 15, Window((6, 7), (3, 2), (1, 3), "same")),
        (3, 129, Window((4, 5), (4, 5))),
        (40, 1, Window((12, 10), 2, 2)),
        (2, 32, Window((4, 4, 6), 2, 2)),
        (2, 3, Window((5, 4, 6), (3, 1, 2), (2, 1, 3), (1, 0, (1, 0)), ceil=True)),
        (2, 2, Window((3, 4, 2, 5), 2, (1, 2, 1, 2), (0, 1, (0, 1), 0))),
    )
]
_AVERAGES = [{**size, "count_padding": counted} for size in _SIZES for counted in (True, False)]
_TIMES: dict[str, Size] = {
    "tiny": {"b": 2, "c": 4, "window": Window((4, 4), 2, 2)},
    "large": {"b": 64, "c": 64, "window": Window((32, 32), 2, 2)},
    "overlapping": {"b": 64, "c": 64, "window": Window((32, 32), 3, 2, 1)},
}
_UNPOOLABLE = [
    {"b": 2, "c": 4, "window": window}
    for window in (Window((6,), 2, padding=2), Window((6,), 2, dilation=2), Window((6,), 2, groups=2))
]


def _distinct_in_float32(operands: Any, size: Any, rng: np.random.Generator) -> None:
    """Rounding must not make a tie that Reference did not see."""
    operands.x[...] = operands.x.astype(np.float32)


def ties(operands: Any, size: Any, rng: np.random.Generator) -> None:
    """All below zero, so that padding would win if it could."""
    operands.x[...] = rng.choice([-np.inf, -np.inf, -2, -1], operands.x.shape)


def scattered_nans(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.x[...] = rng.choice([np.nan, np.inf, 0, 1, 2, 3], operands.x.shape)


def _possible_winners(operands: Any, size: Any, rng: np.random.Generator) -> None:
    table = np.empty((size.outputs, size.taps), np.int64)
    reference().Im2colIndices(table, size.window)
    table = np.where(table < 0, table.max(axis=1, keepdims=True), table)
    taps = rng.integers(size.taps, size=(size.b, size.outputs, size.c))
    operands.winners[...] = np.take_along_axis(table[None], taps, axis=2).reshape(operands.winners.shape)


def hostile_winners(operands: Any, size: Any, rng: np.random.Generator) -> None:
    hostile_indices(operands.winners, size.inputs, rng)


_SUMMING = roundings(lambda size: size.taps + 1)

CASES = [
    KernelCase(
        Kernels.Downsample,
        check=[
            *_SIZES,
            *varied(_SIZES, edit=(ties, scattered_nans)),
            *varied(_SIZES, edit=(None, ties, scattered_nans), without=[("winners",)]),
        ],
        time=_TIMES,
        prepare=_distinct_in_float32,
        tolerance=exact,
        rejects=_UNPOOLABLE,
    ),
    KernelCase(
        Kernels.MaxPoolLayerBackward,
        check=[*_SIZES, *varied(_SIZES, edit=[hostile_winners]), {**_SIZES[9], "edit": nan_in("dy")}],
        time=_TIMES,
        prepare=_possible_winners,
        tolerance=_SUMMING,
        rejects=_UNPOOLABLE,
    ),
    KernelCase(
        Kernels.AveragePoolForward,
        check=[*_AVERAGES, {**_SIZES[10], "edit": nan_in("x")}],
        time=_TIMES,
        tolerance=_SUMMING,
        rejects=_UNPOOLABLE,
    ),
    KernelCase(
        Kernels.AveragePoolBackward, check=_AVERAGES, time=_TIMES, tolerance=_SUMMING, rejects=_UNPOOLABLE
    ),
]
