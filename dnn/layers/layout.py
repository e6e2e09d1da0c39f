"""The order in which an array's values lie in memory."""

import math
from dataclasses import dataclass

import numpy as np

Shape = tuple[int, ...]
MAX_RANK = 16  # of a sample


@dataclass(frozen=True)
class Layout:
    """An array that users see with `shape` is stored as `array.reshape(factors).transpose(axes)`.

    Tracking this lets Permute, Flatten and Reshape cost nothing, and lets convolutions keep channels last.
    """

    shape: Shape
    factors: Shape
    axes: tuple[int, ...]

    @classmethod
    def plain(cls, shape: Shape) -> "Layout":
        return cls(shape, shape, tuple(range(len(shape))))

    @classmethod
    def with_last(cls, shape: Shape, axis: int) -> "Layout":
        axis %= len(shape)
        return cls(shape, shape, (*range(axis), *range(axis + 1, len(shape)), axis))

    @classmethod
    def channels_last(cls, shape: Shape) -> "Layout":
        return cls.with_last(shape, 0)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stored(self) -> Shape:
        return tuple(self.factors[axis] for axis in self.axes)

    @property
    def is_plain(self) -> bool:
        moved = [axis for axis in self.axes if self.factors[axis] > 1]
        return moved == sorted(moved)

    def store(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(self.factors).transpose(self.axes)

    def fetch(self, stored: np.ndarray) -> np.ndarray:
        """The inverse of `store`, as a new array."""
        return stored.reshape(self.stored).transpose(np.argsort(self.axes)).copy().reshape(self.shape)

    def moves_to(self, other: "Layout") -> list[tuple[Shape, tuple[int, ...]]]:
        """The (shape, axes) of each transposition that turns this order into the other."""
        if self.factors != other.factors:
            return self.moves_to(Layout.plain(self.factors)) + Layout.plain(other.factors).moves_to(other)
        here = [axis for axis in self.axes if self.factors[axis] > 1]
        runs: list[list[int]] = []  # stored axes that stay neighbours move as one
        for place in [here.index(axis) for axis in other.axes if axis in here]:
            if runs and runs[-1][-1] == place - 1:
                runs[-1].append(place)
            else:
                runs.append([place])
        if len(runs) < 2:
            return []
        before = sorted(runs)
        shape = tuple(math.prod(self.factors[here[place]] for place in run) for run in before)
        return [(shape, tuple(before.index(run) for run in runs))]
