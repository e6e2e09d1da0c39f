"""Max and average pooling of any rank."""

import math

from ..interface import Array, Window
from .storage import samples_of, store, zeros
from .windows import Point, points, positions_read, taps_of


def _members(window: Window) -> list[list[int]]:
    """The input positions in each window."""
    return [[p for p in positions if p >= 0] for positions in positions_read(window)]


def _counts(window: Window, count_padding: bool) -> list[int]:
    """What each window's sum is divided by."""
    ends = [size + after for size, (_, after) in zip(window.input, window.padding, strict=True)]

    def within_padding(tap: Point) -> bool:
        return all(coordinate < end for coordinate, end in zip(tap, ends, strict=True))

    if count_padding:
        return [sum(map(within_padding, taps_of(o, window))) for o in points(window.output)]
    return [len(members) for members in _members(window)]


def Downsample(y: Array, winners: Array | None, x: Array, window: Window) -> None:
    windows, maxima, places = _members(window), [], []
    for image in samples_of(x):
        for members in windows:
            for c in range(x.shape[-1]):
                best = members[0]
                for p in members:
                    if image[p][c] > image[best][c] or math.isnan(image[p][c]):
                        best = p
                maxima.append(image[best][c])
                places.append(best)
    store(y, maxima)
    store(winners, places)


def MaxPoolLayerBackward(dx: Array, dy: Array, winners: Array, window: Window) -> None:
    windows, results = _members(window), []
    for upstream, places in zip(samples_of(dy), samples_of(winners), strict=True):
        sums = zeros(window.inputs, dx.shape[-1])
        for o, members in enumerate(windows):
            for c, winner in enumerate(places[o]):
                if winner in members:
                    sums[winner][c] += upstream[o][c]
        results.append(sums)
    store(dx, results)


def AveragePoolForward(y: Array, x: Array, window: Window, count_padding: bool) -> None:
    windows = list(zip(_members(window), _counts(window, count_padding), strict=True))
    store(
        y,
        [
            sum(image[p][c] for p in members) / count
            for image in samples_of(x)
            for members, count in windows
            for c in range(x.shape[-1])
        ],
    )


def AveragePoolBackward(dx: Array, dy: Array, window: Window, count_padding: bool) -> None:
    windows, counts, results = _members(window), _counts(window, count_padding), []
    for upstream in samples_of(dy):
        sums = zeros(window.inputs, dx.shape[-1])
        for o, members in enumerate(windows):
            for p in members:
                for c, gradient in enumerate(upstream[o]):
                    sums[p][c] += gradient / counts[o]
        results.append(sums)
    store(dx, results)
