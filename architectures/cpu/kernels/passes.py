"""The forms of stage that many kernels share."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..native.routine import Routine
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import ALIGNMENT, Tensor
from ..plan.stage import Partial, Stage
from ..routines import indexed, moves, sums

FLOAT64 = np.dtype("float64")


def stream(
    plan: Plan,
    routine: Routine,
    *variant: Hashable,
    writes: dict[str, Tensor | None],
    reads: dict[str, Tensor | None],
    cost: float = 2,
    width: int | None = None,
    **rest: Any,
) -> None:
    """One pass over tensors of one size, at `cost` cycles a vector. Tensors among the `rest` are read whole.

    The routine gets `n` elements or, given a `width`, a number of `rows`.
    """
    shape = next(tensor for tensor in writes.values() if tensor)
    units = shape.size // (width or 1)
    vectors = units * -(-width // plan.lanes(shape.dtype)) if width else units / plan.lanes(shape.dtype)

    def emit(cut: Cut) -> None:
        size = {"rows": cut.count, "width": width} if width else {"n": cut.count}
        cut.call(routine, shape.dtype, *variant, **writes, **reads, **rest, **size)

    whole = [value for value in rest.values() if isinstance(value, Tensor)]
    plan.add(Stage(emit, units, vectors * cost, list(reads.values()), list(writes.values()), whole))


def once(
    plan: Plan,
    routine: Routine,
    dtype: np.dtype,
    *variant: Hashable,
    writes: dict[str, Tensor],
    cycles: float = 50,
    **rest: Any,
) -> None:
    """A single call. Tensors among the `rest` are read."""

    def emit(cut: Cut) -> None:
        cut.call(routine, dtype, *variant, **writes, **rest)

    reads = [value for value in rest.values() if isinstance(value, Tensor)]
    plan.add(Stage(emit, 1, cycles, reads_whole=reads, writes_whole=list(writes.values())))


def move_blocks(
    plan: Plan, y: Tensor, x: Tensor, fields: Sequence[Any], x_pitch: int, transpose: bool
) -> None:
    """`fields` broadcast to the columns of the table that `moves.move_blocks` reads."""
    blocks = np.stack(np.broadcast_arrays(*fields), axis=-1).reshape(-1, len(fields)).astype(np.int64)

    def emit(cut: Cut) -> None:
        table = cut.table(emit, lambda: blocks) + cut.first * len(fields)
        cut.call(
            moves.move_blocks, y.dtype, transpose, y=y, x=x, blocks=table, count=cut.count, x_pitch=x_pitch
        )

    cycles = (8 if transpose else 5) * y.size / plan.lanes(y.dtype)
    plan.add(Stage(emit, len(blocks), cycles, reads_whole=[x], writes_whole=[y]))


def fold_of(plan: Plan, x: Tensor) -> int:
    """How many rows of a narrow tensor to treat as one, so that they fill whole vectors."""
    lanes = plan.lanes(x.dtype)
    if x.width >= 4 * lanes:
        return 1
    return math.gcd(plan.rows_per_sample(x.rows), lanes // math.gcd(x.width, lanes))


class SlabSum:
    """A sum that one stage accumulates by slab, into `partial`, and that `finish` then adds up."""

    def __init__(self, plan: Plan, total: Tensor, fold: int = 1) -> None:
        self.total = total
        self.partial = Partial(plan.temporary(total.dtype, fold * total.size), total if fold == 1 else None)
        self.cycles = 20 * self.partial.tensor.size / plan.lanes(total.dtype)

    def finish(self, plan: Plan) -> None:
        line = ALIGNMENT // self.total.dtype.itemsize
        plan.add(
            Stage(
                self.add,
                self.total.size,
                self.cycles,
                [],
                [self.total],
                [],
                [self.partial.tensor],
                multiple=line,
            )
        )

    def add(self, cut: Cut) -> None:
        partial, total = self.partial, self.total
        if partial.is_needed:
            places = {
                "total": cut.rows(total),
                "partials": cut.whole(partial.tensor) + cut.first,
            }
            layout = {
                "slabs": partial.slabs,
                "pitch": partial.pitch,
                "fold": partial.tensor.size // total.size,
            }
            cut.call(sums.add_slabs, total.dtype, n=cut.count, width=total.size, **places, **layout)

    @classmethod
    def withdraw_all(cls, plan: Plan, g: Tensor) -> list["SlabSum"]:
        """Take back the finishing stages of the sums within g that nothing has used yet, in g's order."""
        found: list[SlabSum] = []
        used: list[Tensor] = []
        for stage in plan.stages[::-1]:
            if not isinstance(stage, Stage):
                break
            pending = getattr(stage.emit, "__self__", None)
            is_ours = isinstance(pending, cls) and g.contains(pending.total) and not stage.by_sample
            if is_ours and pending and not any(map(pending.total.overlaps, used)):
                found.append(pending)
                plan.stages.remove(stage)
            used += [access.tensor for access in stage.accesses if access.tensor.overlaps(g)]
        return sorted(found, key=lambda pending: pending.total.offset)


def sum_to_scalar(
    plan: Plan,
    total: Tensor,
    call: Callable[..., None],
    units: int,
    cycles: float,
    reads: Sequence[Tensor | None],
    writes: Sequence[Tensor | None] = (),
    keep: bool = True,
) -> None:
    """`call(cut, total=, continues=)` adds a chunk's share of a float64 sum."""
    partial = Partial(plan.temporary(FLOAT64, 1))

    def accumulate(cut: Cut) -> None:
        call(cut, total=cut.accumulator(partial), continues=cut.continues)

    def finish(cut: Cut) -> None:
        layout = {"partials": partial.tensor, "slabs": partial.slabs, "pitch": partial.pitch}
        cut.call(indexed.add_up, FLOAT64, total=total, keep=keep, **layout)

    plan.add(Stage(accumulate, units, cycles, reads, writes, partial=partial))
    plan.add(Stage(finish, 1, 50, reads_whole=[partial.tensor], writes_whole=[total]))
