"""How far a result may lie from Reference's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


class Bound(Protocol):
    def excess(self, error: np.ndarray, expected: np.ndarray, dtype: np.dtype) -> float:
        """The error as a multiple of what is allowed."""


Tolerance = Callable[[Any, str], Bound]  # of a size and an output's name


@dataclass(frozen=True)
class Rounding:
    """The error of each element after `terms` roundings of numbers near 1.

    Partial sums of mixed signs grow as sqrt(terms), and so does the walk of their rounding errors: together
    eps * terms. With equal signs it is eps * sqrt(terms) of the result. Four times that covers the tails.
    `centre` is a common offset of the inputs, which even double precision holds only to its own eps.
    """

    terms: float
    centre: float = 0.0

    def excess(self, error: np.ndarray, expected: np.ndarray, dtype: np.dtype) -> float:
        if self.terms == 0:
            return math.inf if error.any() else 0.0
        walk = math.sqrt(self.terms)
        allowed = float(np.finfo(dtype).eps) * (self.terms + walk * np.abs(expected))
        return float(np.max(error / (4 * (allowed + math.ulp(self.centre) * walk))))


@dataclass(frozen=True)
class FastRoute:
    """The relative L2 error promised for routes, such as Winograd's, that save multiplications."""

    def excess(self, error: np.ndarray, expected: np.ndarray, dtype: np.dtype) -> float:
        allowed = (1e-4 if dtype == np.float32 else 1e-12) * max(float(np.linalg.norm(expected)), 1.0)
        return float(np.linalg.norm(error)) / allowed


def exact(size: Any, output: str) -> Bound:
    return Rounding(0)


def roundings(terms: int | Callable[[Any], float], **by_output: Callable[[Any], float]) -> Tolerance:
    """Allow a number of roundings, which may depend on the size and differ for some outputs."""

    def tolerance(size: Any, output: str) -> Bound:
        count = by_output.get(output, terms)
        return Rounding(count(size) if callable(count) else count, getattr(size, "centre", 0.0))

    return tolerance
