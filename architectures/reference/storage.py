"""Moving numbers between arrays and lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..interface import Array

Vector = list[float]
Matrix = list[list[float]]


def flat(array: Array) -> list[Any]:
    return array.reshape(-1).tolist()


def rows_of(array: Array) -> Matrix:
    """Every run along the last axis."""
    return array.reshape(-1, array.shape[-1]).tolist()


def samples_of(array: Array) -> list[list[list[Any]]]:
    """A batch of images, indexed [sample][position][channel]."""
    return array.reshape(len(array), -1, array.shape[-1]).tolist()


def flat_or(array: Array | None, default: float, size: int) -> Vector:
    return [default] * size if array is None else flat(array)


def zeros(rows: int, columns: int) -> Matrix:
    return [[0.0] * columns for _ in range(rows)]


def rounded(values: Any, like: Array) -> Array:
    """`values` in another array's type. What is too large for it becomes infinite."""
    with np.errstate(over="ignore", under="ignore"):
        return np.array(values, like.dtype)


def store(array: Array | None, values: Sequence[Any]) -> None:
    """Overwrite a wanted output with flat or nested lists, in row-major order."""
    if array is not None:
        array[...] = rounded(values, array).reshape(array.shape)
