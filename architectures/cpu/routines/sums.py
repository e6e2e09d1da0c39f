"""Sums down the columns of a chunk, and across the accumulators of slabs."""

from collections.abc import Callable, Iterator, Sequence

from ..native.emitter import Emitter
from ..native.routine import Double, Doubles, Int, Reals, emitted
from ..native.values import DOUBLE, Lanes, Pointer, Value, at_least, at_most, fma
from .functions import sign

_LINES_AT_ONCE = 128  # asked of other cores before the first is needed
# A block is summed in registers: few enough rows to round little, and to stay in the first cache.
_BLOCK_ROWS, _BLOCK_BYTES = 64, 16384


def column_sums(
    e: Emitter,
    rows: Value,
    width: Value,
    streams: Sequence[Pointer],
    terms: Callable[[Lanes, Lanes, Value], list[Value]],
) -> Iterator[tuple[Lanes, Value, Value, list[Value]]]:
    """For each block of rows and vector of columns: (columns, first row, rows, the sums of `terms`).

    `terms` gets the columns, their place in one row, and the block's first row.
    """
    block = at_least(
        at_most(e.constant(_BLOCK_BYTES // e.dtype.itemsize // len(streams)) // width, _BLOCK_ROWS), 16
    )
    for top, height in e.blocks(rows, block):
        for at in e.vectors(width):

            def of_row(row: Value, at: Lanes = at, top: Value = top) -> list[Value]:
                for stream in streams:
                    # Never past the chunk: another core would have to win its rows back.
                    (stream + at_most(row + block, rows - 1) * width + at.start).prefetch()
                return terms(at, at + row * width, top)

            sums = [e.variable(term) for term in of_row(top)]
            row = e.variable(top + 1)
            for step in (2, 1):
                for first in e.until(row, top + height - (step - 1), step):
                    for total, *pair in zip(sums, *(of_row(first + i) for i in range(step)), strict=True):
                        total.value += sum(pair[1:], pair[0])
            yield at, top, height, [total.value for total in sums]


def start_accumulating(e: Emitter, sums: Pointer, count: Value, continues: Value) -> None:
    with e.when(continues.equals(0)):
        for at in e.vectors(count):
            sums[at] = 0


@emitted
def sum_columns(e: Emitter, *, sums: Reals, x: Reals, rows: Int, width: Int, continues: Int) -> None:
    start_accumulating(e, sums, width, continues)
    for at, _, _, (total,) in column_sums(e, rows, width, [x], lambda _, place, __: [x[place]]):
        sums[at] += total


@emitted
def add_slabs(
    e: Emitter, *, total: Reals, partials: Reals, n: Int, slabs: Int, pitch: Int, fold: Int, width: Int
) -> None:
    """Each slab's accumulator holds `fold` rows of `width` to add."""
    line = 64 // e.dtype.itemsize
    for start, count in e.blocks(n, _LINES_AT_ONCE * line):
        for slab in e.range(slabs):
            for offset in e.range(count, step=line):
                (partials + slab * pitch + start + offset).prefetch(to_write=True)
        for lanes in e.vectors(count):
            at, added = lanes + start, e.variable(e.vector(0))
            for slab in e.range(slabs):
                for row in e.range(fold):
                    added.value += take(partials, at + slab * pitch + row * width)
            total[at] = added.value


@emitted
def add_lanes(e: Emitter, *, total: Reals, vectors: Reals, n: Int, continues: Int) -> None:
    start_accumulating(e, total, n, continues)
    for index in e.range(n):
        total[index] += vectors[e.whole(index * e.lanes)].across()


def take(x: Pointer, at: Lanes) -> Value:
    """Read what another core wrote, and clear it.

    That moves the line here, where a plain read would share it, and make the next write wait far longer.
    """
    value = x[at]
    x[at] = 0
    return value


def accumulate_scalar(e: Emitter, total: Pointer, value: Value, continues: Value) -> None:
    with e.when(continues.equals(0)):
        total[0] = 0
    total[0] += value


@emitted
def penalty(e: Emitter, *, total: Doubles, w: Reals, l1: Double, l2: Double, n: Int, continues: Int) -> None:
    absolute, squares = ([e.variable(e.vector(0, DOUBLE)) for _ in range(2)] for _ in range(2))
    whole = n & -(2 * e.lanes)

    def add(chain: int, at: Lanes) -> None:
        wide = w[at].to(DOUBLE)
        absolute[chain].value += abs(wide)
        squares[chain].value = fma(wide, wide, squares[chain].value)

    for start in e.range(whole, step=2 * e.lanes):
        add(0, e.whole(start))
        add(1, e.whole(start + e.lanes))
    for at in e.vectors(n - whole):
        add(0, at + whole)
    first, second = ((pair[0].value + pair[1].value).across() for pair in (absolute, squares))
    weighted = e.variable(l2 * second)
    with e.when(l1.differs(0)):
        weighted.value += l1 * first
    accumulate_scalar(e, total, weighted.value, continues)


@emitted
def penalty_gradient(e: Emitter, *, g: Reals, w: Reals, l1: Double, l2: Double, n: Int) -> None:
    for at in e.vectors(n):
        g[at] += fma(sign(w[at]), l1.to(e.real), w[at] * (l2 * 2).to(e.real))
