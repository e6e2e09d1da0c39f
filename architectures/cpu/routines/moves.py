"""Copying, padding and transposing."""

from ..native.emitter import Emitter
from ..native.routine import Int, Ints, Real, Reals, emitted
from ..native.values import Pointer, Value, at_most, where

_CACHED_ELEMENTS = 1 << 15
_GATHERED_LINES = 128


def _copy(e: Emitter, y: Pointer, x: Pointer, count: Value) -> None:
    for at in e.vectors(count):
        y[at] = x[at]


def _fill(e: Emitter, y: Pointer, count: Value, value: Value | float) -> None:
    for at in e.vectors(count):
        y[at] = value


def _transposed(rows: list[Value]) -> list[Value]:
    count, span = len(rows), 1
    while span < count:
        upper = [j if not j & span else count + j - span for j in range(count)]
        lower = [j + span if not j & span else count + j for j in range(count)]
        rows = [rows[i & ~span].shuffle(rows[i | span], lower if i & span else upper) for i in range(count)]
        span *= 2
    return rows


def _move(e: Emitter, transpose: bool, y: Pointer, x: Pointer, *sizes: Value) -> None:
    rows, columns, y_pitch, x_pitch = sizes
    if not transpose:
        for row in e.range(rows):
            _copy(e, y + row * y_pitch, x + row * x_pitch, columns)
        return
    # The inner loop takes the longer side, so that only one square's rows are streams at a time.
    is_wide = columns > rows
    for outer in e.range(where(is_wide, rows, columns), step=e.lanes):
        for inner in e.range(where(is_wide, columns, rows), step=e.lanes):
            top, left = where(is_wide, outer, inner), where(is_wide, inner, outer)
            height, width = at_most(rows - top, e.lanes), at_most(columns - left, e.lanes)
            source, target = x + left * x_pitch + top, y + top * y_pitch + left
            with e.when(rows * columns > _CACHED_ELEMENTS):
                for i in range(e.lanes):
                    (source + i * x_pitch + where(is_wide, x_pitch, 1) * (2 * e.lanes)).prefetch(level=2)
                    (target + i * y_pitch + where(is_wide, 1, y_pitch) * (2 * e.lanes)).prefetch(level=2)
            _transpose_square(e, target, source, height, width, y_pitch, x_pitch)


def _transpose_square(
    e: Emitter, y: Pointer, x: Pointer, height: Value, width: Value, y_pitch: Value, x_pitch: Value
) -> None:
    for is_whole in e.either((width + height).equals(2 * e.lanes)):
        if is_whole:
            for i, row in enumerate(_transposed([(x + j * x_pitch)[e.whole()] for j in range(e.lanes)])):
                (y + i * y_pitch)[e.whole()] = row
            continue
        down, along = e.partial(height), e.partial(width)
        for i, row in enumerate(
            _transposed([(x + at_most(width - 1, j) * x_pitch)[down] for j in range(e.lanes)])
        ):
            with e.when(height > i):
                (y + i * y_pitch)[along] = row


@emitted
def fill(e: Emitter, *, y: Reals, n: Int, value: Real) -> None:
    _fill(e, y, n, value)


@emitted
def repeat(e: Emitter, *, y: Reals, x: Reals, rows: Int, width: Int) -> None:
    """Fill each row of y with one element of x. This writes whole vectors, so it may pass the end."""
    for row in e.range(rows):
        for start in e.range(width, step=e.lanes):
            y[e.whole(row * width + start)] = x[row]


@emitted
def move(
    e: Emitter,
    transpose: bool,
    *,
    y: Reals,
    x: Reals,
    count: Int,
    rows: Int,
    columns: Int,
    y_pitch: Int,
    x_pitch: Int,
) -> None:
    """Copy or transpose `count` matrices that follow one another. Rows and columns are y's."""
    for index in e.range(count):
        source = x + index * (columns if transpose else rows) * x_pitch
        _move(e, transpose, y + index * rows * y_pitch, source, rows, columns, y_pitch, x_pitch)


@emitted
def interleave(e: Emitter, ways: int, inverse: bool, *, y: Reals, x: Reals, count: Int, length: Int) -> None:
    """Transpose `count` matrices of a few rows of `length`, such as an image's planes, or the reverse."""
    sources = [(i % ways) * e.lanes + i // ways for i in range(ways * e.lanes)]
    picks = [sources.index(i) for i in range(len(sources))] if inverse else sources
    for index in e.range(count):
        for at in e.vectors(length):
            planes = [at + (index * ways + way) * length for way in range(ways)]
            start, left = (index * length + at.start) * ways, (length - at.start) * ways
            pixels = [
                e.whole(start + offset) if at.mask is None else e.partial(left - offset, start + offset)
                for offset in range(0, ways * e.lanes, e.lanes)
            ]
            vectors = [x[place] for place in (pixels if inverse else planes)]
            for way, place in enumerate(planes if inverse else pixels):
                wanted, result = picks[way * e.lanes :][: e.lanes], vectors[0]
                for number, vector in enumerate(vectors[1:], 1):
                    kept = [pick % e.lanes for pick in wanted] if number == 1 else range(e.lanes)
                    mixed = [
                        e.lanes + p % e.lanes if p // e.lanes == number else k
                        for p, k in zip(wanted, kept, strict=True)
                    ]
                    result = result.shuffle(vector, mixed)
                y[place] = result


@emitted
def move_blocks(
    e: Emitter, transpose: bool, *, y: Reals, x: Reals, blocks: Ints, count: Int, x_pitch: Int
) -> None:
    """The same for a table of (offset in y, offset in x, rows, columns, y's pitch)."""
    for index in e.range(count):
        block = blocks + index * 5
        _move(e, transpose, y + block[0], x + block[1], block[2], block[3], block[4], x_pitch)


@emitted
def pad(
    e: Emitter, *, y: Reals, x: Reals, starts: Ints, lines: Int, width: Int, size: Int, samples: Int
) -> None:
    """Spread each sample's lines to their rising `starts` in a sample of `size`, with zeros between."""
    for sample in e.range(samples):
        target, written = y + sample * size, e.variable(0)
        for line in e.range(lines):
            start = starts[line]
            _fill(e, target + written.value, start - written.value, 0)
            _copy(e, target + start, x + (sample * lines + line) * width, width)
            written.value = start + width
        _fill(e, target + written.value, size - written.value, 0)


@emitted
def gather(
    e: Emitter,
    *,
    y: Reals,
    x: Reals,
    order: Ints,
    entries: Int,
    position: Ints,
    first: Int,
    count: Int,
    rows: Int,
    width: Int,
) -> None:
    def source_row(index: Value) -> Value:
        row = e.variable(index)
        with e.when(order.given):
            row.value = -1
            with e.when((index >= 0) & (index < entries)):
                row.value = order[index]
        return row.value

    start, line = position[0] + first, 64 // e.dtype.itemsize
    # Rows lie at random, so some dozens of lines are kept on their way.
    reach = at_most(width + line - 1, _GATHERED_LINES * line)
    distance = e.constant(_GATHERED_LINES * line) // reach
    fetched = e.variable(0)
    for i in e.range(count):
        for later in e.until(fetched, at_most(i + distance + 1, count), 1):
            source = x + source_row(start + later) * width
            for offset in e.range(reach, step=line):
                (source + offset).prefetch()
        row = source_row(start + i)
        for exists in e.either((row >= 0) & (row < rows)):
            if exists:
                _copy(e, y + i * width, x + row * width, width)
            else:
                _fill(e, y + i * width, width, 0)
