"""Tensors as the planner sees them, and fitting short-lived ones into little memory."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import DTypeLike

ALIGNMENT = 64


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_empty(shape: int | Iterable[int], dtype: DTypeLike) -> np.ndarray:
    """An array that starts on a cache line."""
    shape = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % ALIGNMENT)


def aligned_zeros(shape: int | Iterable[int], dtype: DTypeLike) -> np.ndarray:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


class Home(Enum):
    FIXED = auto()  # the caller's arrays, addressed absolutely
    KEPT = auto()  # derived from constants, and kept from run to run
    TEMPORARY = auto()  # wherever the planner likes
    SOURCE = auto()
    RESULT = auto()


@dataclass(eq=False)
class Storage:
    home: Home
    size: int = 0  # bytes
    by_sample: bool = False  # whether its rows are known to follow the batch's


@dataclass(frozen=True)
class Tensor:
    storage: Storage
    offset: int  # bytes
    shape: tuple[int, ...]
    dtype: np.dtype

    @functools.cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @functools.cached_property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def width(self) -> int:
        return self.shape[-1]

    @property
    def rows(self) -> int:
        return self.size // self.width

    def view(self, *shape: int, skip: int = 0) -> "Tensor":
        return Tensor(self.storage, self.offset + skip * self.dtype.itemsize, shape, self.dtype)

    def is_same_memory(self, other: "Tensor") -> bool:
        return self.storage is other.storage and (self.offset, self.nbytes) == (other.offset, other.nbytes)

    def contains(self, other: "Tensor") -> bool:
        return self.storage is other.storage and 0 <= other.offset - self.offset <= self.nbytes - other.nbytes

    def overlaps(self, other: "Tensor") -> bool:
        return (
            self.storage is other.storage
            and self.offset < other.offset + other.nbytes
            and other.offset < self.offset + self.nbytes
        )


def fit_together(lives: dict[Storage, tuple[int, int, int]]) -> tuple[dict[Storage, int], int]:
    """Offsets for storages given as (bytes, first use, last use), and the bytes that they need in all."""
    placed: list[tuple[int, int, int, int]] = []
    offsets = {}
    for storage, (size, first, last) in sorted(lives.items(), key=lambda item: -item[1][0]):
        # An odd number of lines, so that equal tensors do not compete for the same sets of the cache.
        size = round_up(size, 2 * ALIGNMENT) + (5 * ALIGNMENT if size >= 2048 else 0)
        offset = 0
        for start, end in sorted((start, end) for start, end, a, b in placed if a <= last and first <= b):
            if offset + size <= start:
                break
            offset = max(offset, end)
        placed.append((offset, offset + size, first, last))
        offsets[storage] = offset
    return offsets, max((end for _, end, _, _ in placed), default=0)
