"""Arithmetic that answers as IEEE 754 does, with an infinity or NaN, where Python would raise."""

import math
from collections.abc import Iterable, Sequence
from operator import mul


def divide(a: float, b: float) -> float:
    return a / b if b != 0 else a * math.copysign(math.inf, b)


def sqrt(x: float) -> float:
    return math.sqrt(x) if x >= 0 else math.nan


def sign(x: float) -> float:
    return 1.0 if x > 0 else -1.0 if x < 0 else 0.0


def dot(a: Iterable[float], b: Iterable[float]) -> float:
    return sum(map(mul, a, b))


def transpose(matrix: Sequence[Sequence[float]]) -> list[list[float]]:
    return [list(column) for column in zip(*matrix, strict=True)]


def log_softmax(row: Sequence[float]) -> list[float]:
    largest = max(row)
    log_total = math.log(sum(math.exp(x - largest) for x in row))
    return [x - largest - log_total for x in row]


def softmax(row: Sequence[float]) -> list[float]:
    largest = max(row)
    powers = [math.exp(x - largest) for x in row]
    total = sum(powers)
    return [power / total for power in powers]
