"""Kernels that move values without changing them."""

import math

import numpy as np

from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..plan.stage import Stage
from ..routines import indexed, moves
from .elementwise import Copy
from .passes import FLOAT64, move_blocks, once
from .tables import offsets, pitches

_MOST_WAYS = 7  # beyond which whole squares take fewer shuffles


def _simplest(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """The same permutation without axes of size 1, and with axes that stay together merged."""
    kept = [axis for axis in axes if shape[axis] > 1]
    runs: list[list[int]] = []
    for axis in kept:
        if runs and sorted(kept).index(axis) == sorted(kept).index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return [math.prod(shape[axis] for axis in run) for run in sorted(runs)], [
        sorted(runs).index(r) for r in runs
    ]


def Rearrange(plan: Plan, y: Tensor, x: Tensor, axes: tuple[int, ...]) -> None:
    shape, order = _simplest(x.shape, axes)
    if len(shape) <= 1:
        Copy(plan, y, x)
        return
    samples = 1
    if order[0] == 0:
        samples, shape, order = shape[0], shape[1:], [axis - 1 for axis in order[1:]]
    if len(shape) == 2 and samples == 1 and x.size > 1 << 16:  # one large matrix, in blocks
        top, left = np.ix_(range(0, shape[1], 128), range(0, shape[0], 128))
        sizes = np.minimum(shape[1] - top, 128), np.minimum(shape[0] - left, 128)
        move_blocks(
            plan, y, x, (top * shape[0] + left, left * shape[1] + top, *sizes, shape[0]), shape[1], True
        )
        return

    def transpose(cut: Cut) -> None:
        columns, rows = shape
        if min(shape) <= min(_MOST_WAYS, plan.lanes(y.dtype) - 1):
            cut.call(
                moves.interleave,
                y.dtype,
                min(shape),
                rows < columns,
                y=y,
                x=x,
                count=cut.count,
                length=max(shape),
            )
            return
        cut.call(
            moves.move,
            y.dtype,
            True,
            y=y,
            x=x,
            count=cut.count,
            rows=rows,
            columns=columns,
            y_pitch=columns,
            x_pitch=rows,
        )

    def pick(cut: Cut) -> None:
        outer = order[:-1] if order[-1] == len(shape) - 1 else order
        runs, steps = math.prod(shape[axis] for axis in outer), pitches(shape)
        starts = cut.table(
            pick, lambda: offsets([np.arange(shape[a]) for a in outer], [steps[a] for a in outer])
        )
        cut.call(
            indexed.pick_runs,
            y.dtype,
            y=y,
            x=x,
            starts=starts,
            samples=cut.count,
            runs=runs,
            length=math.prod(shape) // runs,
        )

    plan.add(Stage(transpose if len(shape) == 2 else pick, samples, x.size / 3, [x], [y]))


def GatherBatch(plan: Plan, y: Tensor, x: Tensor, order: Tensor | None, position: Tensor) -> None:
    batch, width = y.shape[0], y.size // y.shape[0]

    def emit(cut: Cut) -> None:
        indices = {
            "order": order,
            "entries": order.size if order else 0,
            "position": position,
            "first": cut.first,
        }
        cut.call(moves.gather, y.dtype, y=y, x=x, count=cut.count, rows=x.shape[0], width=width, **indices)

    plan.add(Stage(emit, batch, batch * (15 + width / 3), writes=[y], reads_whole=[x, order, position]))


def Advance(plan: Plan, counter: Tensor, by: int) -> None:
    once(plan, indexed.advance, FLOAT64, writes={"counter": counter}, by=by)
