"""Kernels that move values without changing them."""

import math
from collections.abc import Sequence

import numpy as np

from ...interface import Array
from ..plan import Plan
from ..source import Module
from .launching import WARP, ceiling, divisor, each, merged_slope

_THINNEST_TILED = 8  # below this, most of a tile's threads would idle


def _joined(axes: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The fewest (extent, stride) axes that walk the same way."""
    joined: list[tuple[int, int]] = []
    for extent, stride in axes:
        if joined and joined[-1][1] == extent * stride:
            joined[-1] = (joined[-1][0] * extent, stride)
        elif extent > 1:
            joined.append((extent, stride))
    return joined or [(1, 1)]


def restride(plan: Plan, y: Array, x: Array, axes: Sequence[tuple[int, int]], origin: int = 0) -> None:
    """Fill y from x, given the extent of each of y's axes and its stride in x."""
    module, axes = Module("shapes", y.dtype), _joined(axes)
    common = {"y": y, "x": x, "finish": merged_slope(plan, y)}
    match axes:
        case [*stack, (columns, 1), (rows, stride)] if (
            stride == columns
            and [step for _, step in stack] in ([], [rows * columns])
            and min(rows, columns) >= _THINNEST_TILED
        ):
            blocks = y.size // (rows * columns) * ceiling(rows, WARP) * ceiling(columns, WARP)
            shared = WARP * (WARP + 1) * y.dtype.itemsize
            plan.call(module, "transpose", blocks, shared=shared, rows=rows, columns=columns, **common)
        case _:
            # A Divisor is laid out as three int64 would be: its shift is the low half of the third.
            extents = plan.constant(np.array([[*divisor(size).values()] for size, _ in axes[::-1]], np.int64))
            strides = plan.constant(np.array([stride for _, stride in axes[::-1]], np.int64))
            walk = {"extents": extents, "strides": strides, "rank": len(axes), "origin": origin}
            each(plan, module, "restride", y.size, **walk, **common)


def Rearrange(plan: Plan, y: Array, x: Array, axes: tuple[int, ...]) -> None:
    restride(plan, y, x, [(x.shape[axis], math.prod(x.shape[axis + 1 :])) for axis in axes])


def GatherBatch(plan: Plan, y: Array, x: Array, order: Array | None, position: Array) -> None:
    sizes = {
        "width": divisor(y.size // len(y)),
        "samples": len(x),
        "ordered": 0 if order is None else len(order),
    }
    each(plan, Module("shapes", y.dtype), "gather", y.size, y=y, x=x, order=order, position=position, **sizes)


def Advance(plan: Plan, counter: Array, by: int) -> None:
    plan.call(Module.of_integers("shapes"), "advance", 1, threads=WARP, counter=counter, by=by)
