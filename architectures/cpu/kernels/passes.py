"""The forms of stage that many kernels share."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..native.routine import Routine
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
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


def partial_for(plan: Plan, total: Tensor, fold: int = 1) -> Partial:
    return Partial(plan.temporary(total.dtype, fold * total.size), total if fold == 1 else None)


def add_slabs(plan: Plan, total: Tensor, partial: Partial) -> None:
    """Finish a sum that was accumulated by slab."""

    def emit(cut: Cut) -> None:
        if partial.is_needed:
            cut.call(
                sums.add_slabs,
                total.dtype,
                total=total,
                partials=cut.whole(partial.tensor) + cut.first,
                n=cut.count,
                slabs=partial.slabs,
                pitch=partial.pitch,
                fold=partial.tensor.size // total.size,
                width=total.size,
            )

    cycles = 30 * partial.tensor.size / plan.lanes(total.dtype)
    plan.add(Stage(emit, total.size, cycles, writes=[total], reads_whole=[partial.tensor]))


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
