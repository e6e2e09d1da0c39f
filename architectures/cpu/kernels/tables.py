"""Tables of offsets into arrays of any rank."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ...interface import Window
from ...interface.tables import coordinates_read


def pitches(extents: Sequence[int], channels: int = 1) -> list[int]:
    return [math.prod(extents[axis + 1 :]) * channels for axis in range(len(extents))]


def offsets(coordinates: Sequence[np.ndarray], steps: Sequence[int]) -> np.ndarray:
    """The offset of every combination of one coordinate for each axis, in row-major order."""
    terms = (np.asarray(axis, np.int64) * step for axis, step in zip(coordinates, steps, strict=True))
    return functools.reduce(np.add.outer, terms, np.zeros((), np.int64)).ravel()


def taps_in_use(window: Window) -> list[np.ndarray]:
    """For each axis, the taps that read the input for some output, or else just the first."""
    inside = (
        ((axis >= 0) & (axis < size)).any(axis=0)
        for axis, size in zip(coordinates_read(window), window.input, strict=True)
    )
    return [np.flatnonzero(flags) if flags.any() else np.zeros(1, np.int64) for flags in inside]
