"""Where each tap of a sliding window falls."""

from collections.abc import Iterator, Sequence
from itertools import product

from ..interface import Window

Point = tuple[int, ...]


def points(shape: Sequence[int]) -> Iterator[Point]:
    """Every index of an array, in row-major order."""
    return product(*map(range, shape))


def position(point: Sequence[int], shape: Sequence[int]) -> int:
    """The row-major number of a point, or -1 if it lies outside."""
    number = 0
    for coordinate, size in zip(point, shape, strict=True):
        if not 0 <= coordinate < size:
            return -1
        number = number * size + coordinate
    return number


def taps_of(output: Point, window: Window) -> list[Point]:
    """The input coordinates that one output reads, tap by tap. Some may be outside the input."""
    axes = zip(output, window.kernel, window.stride, window.dilation, window.padding, strict=True)
    along_axes = [
        [o * stride + t * dilation - before for t in range(size)]
        for o, size, stride, dilation, (before, _) in axes
    ]
    return list(product(*along_axes))


def positions_read(window: Window) -> list[list[int]]:
    """result[output][tap] is an input position, or -1 in the padding."""
    return [[position(tap, window.input) for tap in taps_of(o, window)] for o in points(window.output)]
