"""Index tables for windows of any rank, built one axis at a time."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ...interface import Window


def pitches(extents: Sequence[int], channels: int = 1) -> list[int]:
    return [math.prod(extents[axis + 1 :]) * channels for axis in range(len(extents))]


def offsets(coordinates: Sequence[np.ndarray], steps: Sequence[int]) -> np.ndarray:
    """The offset of every combination of one coordinate for each axis, in row-major order."""
    terms = (np.asarray(axis, np.int64) * step for axis, step in zip(coordinates, steps, strict=True))
    return functools.reduce(np.add.outer, terms, np.zeros((), np.int64)).ravel()


def positions(coordinates: Sequence[np.ndarray], extents: Sequence[int]) -> np.ndarray:
    """Combine a (rows, columns) table of coordinates for each axis into one of positions, -1 if outside."""
    table = np.zeros((1, 1), np.int64)
    for axis, extent in zip(coordinates, extents, strict=True):
        old, new = table[:, None, :, None], axis[None, :, None, :]
        table = np.where((old >= 0) & (new >= 0) & (new < extent), old * extent + new, -1)
        table = table.reshape(table.shape[0] * table.shape[1], -1)
    return table


def coordinates_read(window: Window) -> list[np.ndarray]:
    """For each axis, the input coordinate that each output's each tap reads."""
    geometry = zip(window.output, window.kernel, window.stride, window.dilation, window.padding, strict=True)
    return [
        np.add.outer(np.arange(outputs) * stride, np.arange(taps) * dilation) - before
        for outputs, taps, stride, dilation, (before, _) in geometry
    ]


def taps_in_use(window: Window) -> list[np.ndarray]:
    """For each axis, the taps that read the input for some output, or else just the first."""
    inside = (
        ((axis >= 0) & (axis < size)).any(axis=0)
        for axis, size in zip(coordinates_read(window), window.input, strict=True)
    )
    return [np.flatnonzero(flags) if flags.any() else np.zeros(1, np.int64) for flags in inside]


def window_table(window: Window) -> np.ndarray:
    return positions(coordinates_read(window), window.input)
