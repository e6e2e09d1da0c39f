"""Winograd's transforms: a small matrix along each of two axes, for a vector of channels at a time.

A tile's pixels are listed in a table of offsets within a sample, where -1 stands for one outside. The
transformed values are laid out as [point][tile][span][channel].
"""

from collections.abc import Iterator, Sequence

from ..native.emitter import Emitter
from ..native.routine import Int, Ints, Reals, emitted
from ..native.values import Pointer, Value, fma, where
from .tile import finish

Matrix = tuple[tuple[float, ...], ...]


def _combination(row: Sequence[float], values: Sequence[Value]) -> Value:
    (first, total), *rest = sorted(
        ((c, v) for c, v in zip(row, values, strict=True) if c), key=lambda t: t[0] != 1
    )
    total = total if first == 1 else total * first
    for factor, value in rest:
        total = total + value if factor == 1 else total - value if factor == -1 else fma(value, factor, total)
    return total


def _transform(left: Matrix, right: Matrix, values: Iterator[Value]) -> Iterator[tuple[int, Value]]:
    """left @ values @ right.T, as pairs of a flat index and a value, in an order that spares registers."""
    half = []
    for _ in left[0]:
        line = [next(values) for _ in right[0]]
        half.append([_combination(row, line) for row in right])
    for j in range(len(right)):
        for i, row in enumerate(left):
            yield i * len(right) + j, _combination(row, [line[j] for line in half])


def _tiles(e: Emitter, first: Value, count: Value, per_sample: Value) -> Iterator[tuple[Value, Value, Value]]:
    """Each tile's number in the block, its sample, and its number in the sample."""
    for tile in e.range(count):
        yield tile, (first + tile) // per_sample, (first + tile) % per_sample


@emitted
def to_points(
    e: Emitter,
    left: Matrix,
    right: Matrix,
    publish: bool,
    *,
    points: Reals,
    point_pitch: Int,
    span_pitch: Int,
    spans: Int,
    x: Reals,
    sample_size: Int,
    table: Ints,
    zeros: Reals,
    per_sample: Int,
    first: Int,
    count: Int,
    c: Int,
) -> None:
    pixels = len(left[0]) * len(right[0])
    for tile, sample, number in _tiles(e, first, count, per_sample):
        for span in e.range(spans):
            entries, origin = table + (number * spans + span) * pixels, x + sample * sample_size
            sources = [
                Pointer.at(where(entries[i] < 0, zeros.address, (origin + entries[i]).address), e.real)
                for i in range(pixels)
            ]
            target = points + (tile * spans + span) * span_pitch
            for at in e.vectors(c):
                for point, value in _transform(left, right, (source[at] for source in sources)):
                    place = target + point * point_pitch
                    (place.publish if publish else place.__setitem__)(e.whole(at.start), value)


@emitted
def from_points(
    e: Emitter,
    left: Matrix,
    right: Matrix,
    *,
    y: Reals,
    sample_size: Int,
    table: Ints,
    points: Reals,
    point_pitch: Int,
    tile_pitch: Int,
    per_sample: Int,
    first: Int,
    count: Int,
    c: Int,
    accumulate: Int,
    bias: Reals,
    relu: Int,
    norm: Reals,
    norm_pitch: Int,
    gate: Reals,
) -> None:
    """Here a pixel outside has the offset of the tile's first, which is stored last and so overwrites it."""
    pixels = len(left) * len(right)
    for tile, sample, number in _tiles(e, first, count, per_sample):
        offsets = [table[number * pixels + i] + sample * sample_size for i in range(pixels)]
        for at in e.vectors(c):
            source = points + tile * tile_pitch
            values = ((source + point * point_pitch)[at] for point in range(len(left[0]) * len(right[0])))
            results = sorted(_transform(left, right, values), key=lambda pair: -pair[0])
            cells = [(e.variable(value), offsets[pixel], at) for pixel, value in results]
            with e.when(bias.given):
                for result, _, _ in cells:
                    result.value += bias[at]
            with e.when(accumulate.differs(0)):
                for result, offset, _ in cells:
                    result.value += (y + offset)[at]
            finish(e, cells, relu, norm, norm_pitch, gate)
            for result, offset, _ in cells:
                (y + offset)[at] = result.value
