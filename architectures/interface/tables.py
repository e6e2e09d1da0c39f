"""A window's geometry as index tables, built one axis at a time.

Reference does not use these, so that comparing with it checks them.
"""

import functools
from collections.abc import Sequence

import numpy as np

from .geometry import Window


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


def window_table(window: Window) -> np.ndarray:
    """[output, tap]: the input that the tap reads, or -1 in the padding."""
    return positions(coordinates_read(window), window.input)


def taps_counted(window: Window, count_padding: bool) -> np.ndarray:
    """[output]: the divisor of an average."""
    axes = zip(coordinates_read(window), window.input, window.padding, strict=True)
    counts = [
        ((read >= -before * count_padding) & (read < size + after * count_padding)).sum(axis=1)
        for read, size, (before, after) in axes
    ]
    return functools.reduce(np.multiply.outer, counts).ravel()
