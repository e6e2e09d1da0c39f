"""The register tile: the one generator behind every matrix product and convolution.

The left operand is reached through two tables of offsets, one for its rows and one for its depth. Strides
make it a matrix or its transpose, and pixel and tap offsets make it a convolution with no im2col buffer.
"""

import itertools
from collections.abc import Callable, Sequence
from enum import Enum, auto

from ..native.emitter import Emitter, Variable
from ..native.host import VectorUnit
from ..native.routine import Int, Ints, Reals, emitted
from ..native.values import Lanes, Pointer, Value, at_least, at_most, fma, where

RELU_BEFORE_NORM, RELU_AFTER_NORM = 1, 2
_DEPTH_TO_FETCH_RESULTS = 128
_HEIGHTS = (10, 8, 4), (8, 4, 2), (6, 4, 2), (5, 3, 1), (4, 2, 1)
_MOST_FETCHES = 96  # more at once would only wait for one another

Cells = Sequence[tuple[Variable, Value, Lanes]]  # a result, the offset of its row, and its columns


class Form(Enum):
    """What the lanes of a vector stand for, and so how the operands are read."""

    BROADCAST = auto()  # columns: one element of a, times a vector of b
    LANEWISE = auto()  # columns that each read a[... + j], which is a depthwise convolution
    SAMPLES = auto()  # samples: one vector of a, times an element of b for each vector of columns
    SAMPLE_SUMS = auto()  # the same, times a vector of b


def widest_panel(unit: VectorUnit) -> int:
    """In vectors."""
    return unit.registers // 8


def tile_heights(unit: VectorUnit, vectors: int) -> tuple[int, int, int]:
    """As many rows as the registers hold, and two lesser heights for what is left over."""
    rows = (unit.registers - vectors - 1) // vectors
    return next(heights for heights in _HEIGHTS if heights[0] <= rows)


def finish(e: Emitter, cells: Cells, relu: Value, norm: Pointer, norm_pitch: Value, gate: Pointer) -> None:
    """What is done to results while they are still in registers."""

    def rectify(flag: int) -> None:
        with e.when((relu & flag).differs(0)):
            for result, _, _ in cells:
                result.value = at_least(result.value, 0)

    rectify(RELU_BEFORE_NORM)
    with e.when(norm.given):
        for result, _, at in cells:
            result.value = fma(result.value - norm[at], norm[at + norm_pitch], norm[at + 2 * norm_pitch])
        rectify(RELU_AFTER_NORM)
    with e.when(gate.given):
        for result, row, at in cells:
            result.value = where((gate + row)[at] > 0, result.value, 0)


def _fetching(
    e: Emitter, matrix: Pointer, width: Value, pitch: Value, lines: Value, turns: Value
) -> Callable[[], None]:
    """A way to fetch one turn's share of a matrix's cache lines."""
    quota, left, row, column = e.variable(0), e.variable(lines), e.variable(0), e.variable(0)
    with e.when(lines > 0):
        quota.value = at_most(lines // at_least(turns, 1) + 1, _MOST_FETCHES)

    def fetch_some() -> None:
        with e.when(left.value > 0):
            count = at_most(left.value, quota.value)
            left.value -= count
            for _ in e.range(count):
                (matrix + row.value + column.value).prefetch(level=2)
                further = column.value + 64 // e.dtype.itemsize
                row.value = where(further < width, row.value, row.value + pitch)
                column.value = where(further < width, further, 0)

    return fetch_some


@emitted
def multiply(
    e: Emitter,
    vectors: int,
    ragged: bool,
    form: Form,
    *,
    c: Reals,
    c_rows: Ints,
    a: Reals,
    a_rows: Ints,
    a_depth: Ints,
    b: Reals,
    b_pitch: Int,
    b_panel: Int,
    rows: Int,
    depth: Int,
    depth_block: Int,
    depth_before: Int,
    depth_after: Int,
    panels: Int,
    batch: Int,
    a_step: Int,
    b_step: Int,
    c_step: Int,
    last_lanes: Int,
    accumulate: Int,
    bias: Reals,
    relu: Int,
    norm: Reals,
    norm_pitch: Int,
    gate: Reals,
    ahead: Reals,
    ahead_width: Int,
    ahead_pitch: Int,
    ahead_lines: Int,
) -> None:
    """c[c_rows[i] + j] = finish(bias[j] + the sum over k of a[a_rows[i] + a_depth[k]] * b[k, j])

    Columns come in panels of `vectors`, the last vector having `last_lanes` if `ragged`. A caller that cuts
    the depth itself says how much of it comes before and after. All this is done `batch` times, a step
    further each time. Meanwhile, `ahead_lines` cache lines of the matrix that is needed next are fetched.
    """
    heights = tile_heights(e.unit, vectors)
    fetch_some = _fetching(e, ahead, ahead_width, ahead_pitch, ahead_lines, rows // heights[0] * panels)
    lanes = [e.whole(v * e.lanes) for v in range(vectors)]
    if ragged:
        lanes[-1] = e.partial(last_lanes, (vectors - 1) * e.lanes)

    def read_left(place: Pointer) -> list[Value]:
        if form is Form.LANEWISE:
            return [place[at] for at in lanes]
        return [place[0 if form is Form.BROADCAST else e.whole()]] * vectors

    def read_right(place: Pointer) -> list[Value]:
        return [place[v if form is Form.SAMPLES else at] for v, at in enumerate(lanes)]

    def tile(height: int, item: Value, top: Value, panel: Value, start: Value, stop: Value) -> None:
        column = item * c_step + panel * (vectors * e.lanes)
        # Rows past the end repeat the last one, and store the same values in the same place.
        picks = [at_most(top + i, rows - 1) if i else top for i in range(height)]
        starts = [a + a_rows[pick] + (column if form is Form.LANEWISE else item * a_step) for pick in picks]
        with e.when(stop - start >= _DEPTH_TO_FETCH_RESULTS):
            for pick, at in itertools.product(picks, lanes):
                (c + c_rows[pick] + column + at.start).prefetch()
        initial = [e.variable(e.vector(0)) for _ in lanes]
        with e.when(bias.given & (start | depth_before).equals(0)):
            for variable, at in zip(initial, lanes, strict=True):
                variable.value = bias[at + column]
        sums = [[e.variable(variable.value) for variable in initial] for _ in picks]
        place = e.variable(item * b_step + panel * b_panel + start * b_pitch)
        for k in e.range(stop, start):
            offset, right = a_depth[k], read_right(b + place.value)
            for row, row_start in zip(sums, starts, strict=True):
                left = read_left(row_start + offset)
                for total, x, w in zip(row, left, right, strict=True):
                    total.value = fma(x, w, total.value)
            place.value += b_pitch
        offsets = [c_rows[pick] for pick in picks]
        cells = [(sums[i][v], offsets[i], lanes[v] + column) for i in range(height) for v in range(vectors)]
        with e.when((accumulate | start | depth_before).differs(0)):
            for total, offset, at in cells:
                total.value += (c + offset)[at]
        with e.when(stop.equals(depth + depth_after)):
            finish(e, cells, relu, norm, norm_pitch, gate)
        for total, offset, at in cells:
            (c + offset)[at] = total.value

    for item in e.range(batch):
        for start in e.range(at_least(depth, 1), step=depth_block):
            for panel in e.range(panels):
                top = e.variable(0)
                for height, next_height in zip(heights, (*heights[1:], 0), strict=True):
                    for _ in e.until(top, rows - next_height, height):
                        fetch_some()
                        tile(height, item, top.value, panel, start, at_most(start + depth_block, depth))


@emitted
def dot_products(
    e: Emitter,
    height: int,
    width: int,
    *,
    y: Reals,
    x: Reals,
    w: Reals,
    bias: Reals,
    m: Int,
    n: Int,
    pitch: Int,
    k: Int,
) -> None:
    """y = x @ w.T + bias with vectors along k: for few columns, or for too few rows to pay for packing w."""
    for left in e.range(n, step=width):
        columns = [at_most(left + j, n - 1) for j in range(width)]
        for top in e.range(m, step=height):
            rows = [at_most(top + i, m - 1) for i in range(height)]
            sums = [[e.variable(e.vector(0)) for _ in columns] for _ in rows]
            for at in e.vectors(k):
                weights = [(w + column * k)[at] for column in columns]
                for row, totals in zip(rows, sums, strict=True):
                    inputs = (x + row * k)[at]
                    for total, weight in zip(totals, weights, strict=True):
                        total.value = fma(inputs, weight, total.value)
            for j, column in enumerate(columns):
                offset = e.variable(e.constant(0, e.real))
                with e.when(bias.given):
                    offset.value = bias[column]
                for row, totals in zip(rows, sums, strict=True):
                    y[row * pitch + column] = totals[j].value.across() + offset.value


@emitted
def saturate(e: Emitter, *, out: Reals, turns: Int) -> None:
    """Nothing but independent multiply-adds, twelve vectors a turn: the machine's peak."""
    factor = out[e.whole()]
    sums = [e.variable(factor + chain) for chain in range(12)]
    for _ in e.range(turns):
        for total in sums:
            total.value = fma(factor, factor, total.value)
    out[e.whole()] = sum(total.value for total in sums) * 0
