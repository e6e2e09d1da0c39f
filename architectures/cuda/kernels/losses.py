"""Losses with their gradients, and the weight penalties."""

from typing import Any

import numpy as np

from ...interface import Array
from ..plan import Plan
from ..source import THREADS, Module
from .launching import FULL_GRID, WARP, Struct, ceiling, divisor, row_teams, transform

_DOUBLE = np.dtype("float64")
_FEW_BLOCKS = 4  # one block does the work of so many sooner than a second launch would start


def _add_up(plan: Plan, real: np.dtype, kernel: str, blocks: int, to: Struct, **arguments: Any) -> None:
    """Run a kernel that contributes to the Total `to`."""
    module, shared = Module("losses", real), THREADS // WARP * _DOUBLE.itemsize
    blocks = min(blocks, FULL_GRID, plan.scratch_bytes // _DOUBLE.itemsize)
    if blocks <= _FEW_BLOCKS:
        plan.call(module, kernel, 1, shared=shared, to=to, **arguments)
    else:
        partials = plan.scratch((blocks,), _DOUBLE)
        plan.call(module, kernel, blocks, shared=shared, to={"partials": partials}, **arguments)
        plan.call(module, "add_partials", 1, shared=shared, to=to, partials=partials, size=blocks)


def _over_elements(plan: Plan, kernel: str, array: Array, to: Struct, **arguments: Any) -> None:
    _add_up(plan, array.dtype, kernel, ceiling(array.size, THREADS), to, size=array.size, **arguments)


def _mean_loss(plan: Plan, kernel: str, total: Array, **loss: Any) -> None:
    _over_elements(plan, kernel, loss["y"], {"total": total}, loss=loss, columns=divisor(loss["y"].shape[1]))


def MeanSquaredError(
    plan: Plan, total: Array, dy: Array | None, y: Array, target: Array, weights: Array | None, scale: float
) -> None:
    _mean_loss(plan, "mean_squared_error", total, dy=dy, y=y, target=target, weights=weights, scale=scale)


def CrossEntropy(
    plan: Plan, total: Array, dy: Array | None, y: Array, target: Array, weights: Array | None, scale: float
) -> None:
    _mean_loss(plan, "cross_entropy", total, dy=dy, y=y, target=target, weights=weights, scale=scale)


def SoftmaxCrossEntropy(
    plan: Plan, total: Array, dy: Array | None, y: Array, target: Array, weights: Array | None, scale: float
) -> None:
    shape, blocks = row_teams(y)
    loss = {"dy": dy, "y": y, "target": target, "weights": weights, "scale": scale}
    _add_up(plan, y.dtype, "softmax_cross_entropy", blocks, {"total": total}, loss=loss, shape=shape)


def Penalty(plan: Plan, total: Array, w: Array, l1: float, l2: float) -> None:
    _over_elements(plan, "penalty", w, {"total": total}, w=w, l1=l1, l2=l2)


def sum_of_squares(plan: Plan, array: Array) -> Array:
    squares = plan.device.empty((1,), _DOUBLE)
    _over_elements(plan, "penalty", array, {"total": squares, "overwrite": 1}, w=array, l1=0, l2=1)
    return squares


def AddPenaltyGradients(plan: Plan, g: Array, w: Array, l1: float, l2: float) -> None:
    transform(plan, Module("losses", g.dtype), "add_penalty_gradients", g.size, g=g, w=w, l1=l1, l2=l2)
