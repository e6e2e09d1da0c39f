"""Statistics of a chunk of events that add up, with `+`, to those of all chunks.

Values are float64 and laid out as (variables, events).
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

SKETCH_POINTS = 8192


class Summary(Protocol):
    def __add__(self, other: Self) -> Self: ...


@dataclass(frozen=True)
class Extremes:
    minimum: np.ndarray
    maximum: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        return cls(values.min(axis=1), values.max(axis=1))

    def __add__(self, other: Self) -> Self:
        return type(self)(np.minimum(self.minimum, other.minimum), np.maximum(self.maximum, other.maximum))


@dataclass(frozen=True)
class Moments:
    """Weighted sums about an origin inside the data, so that a mean far from zero costs no digits.

    `second` is a matrix if cross terms were asked for, and otherwise its diagonal.
    """

    origin: np.ndarray
    weight: float
    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, *, cross_terms: bool) -> Self:
        origin = values[:, 0].copy()
        offsets = values - origin[:, None]
        weighted = offsets * weights
        second = weighted @ offsets.T if cross_terms else np.einsum("ij,ij->i", weighted, offsets)
        return cls(origin, float(weights.sum()), weighted.sum(axis=1), second)

    def _product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.outer(left, right) if self.second.ndim == 2 else left * right

    def __add__(self, other: Self) -> Self:
        shift = other.origin - self.origin
        first = other.first + other.weight * shift
        second = other.second + self._product(shift, first) + self._product(other.first, shift)
        return type(self)(self.origin, self.weight + other.weight, self.first + first, self.second + second)

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self._average(self.first)

    @property
    def covariance(self) -> np.ndarray:
        offset = self._average(self.first)
        return self._average(self.second) - self._product(offset, offset)

    def _average(self, total: np.ndarray) -> np.ndarray:
        if self.weight <= 0:
            raise ValueError(f"cannot fit a transform to events whose weights sum to {self.weight:g}")
        return total / self.weight


@dataclass(frozen=True)
class Sketch:
    """One variable's distribution as sorted, distinct, weighted points: exact up to SKETCH_POINTS values."""

    values: np.ndarray
    weights: np.ndarray
    events: int

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, events: int) -> Self:
        values, place = np.unique(values, return_inverse=True)
        weights = np.bincount(place, weights)
        if len(values) <= SKETCH_POINTS:
            return cls(values, weights, events)
        mass = np.abs(weights) + np.finfo(float).tiny
        rank = (np.cumsum(mass) - mass / 2) / mass.sum()
        bucket = (rank * (SKETCH_POINTS - 2)).astype(int)
        bucket[0], bucket[-1] = -1, SKETCH_POINTS  # the extremes stay exact
        starts = np.flatnonzero(np.diff(bucket, prepend=-2))
        centres = np.add.reduceat(mass * values, starts) / np.add.reduceat(mass, starts)
        return cls(centres, np.add.reduceat(weights, starts), events)

    def __add__(self, other: Self) -> Self:
        values, weights = np.r_[self.values, other.values], np.r_[self.weights, other.weights]
        return self.of(values, weights, self.events + other.events)


@dataclass(frozen=True)
class Sketches:
    variables: tuple[Sketch, ...]

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> Self:
        return cls(tuple(Sketch.of(row, weights, len(row)) for row in values))

    def __add__(self, other: Self) -> Self:
        return type(self)(tuple(a + b for a, b in zip(self.variables, other.variables, strict=True)))
