"""The ways to draw a layer's first weights."""

import math
from collections.abc import Callable

import numpy as np

from .layout import Shape

# Arguments: the generator, a shape in PyTorch's axis order, the fan-in and the fan-out.
Initializer = Callable[[np.random.Generator, Shape, int, int], np.ndarray]


def _uniform(variance: Callable[[int, int], float]) -> Initializer:
    return lambda random, shape, *fans: random.uniform(-1, 1, shape) * math.sqrt(3 * variance(*fans))


def _normal(variance: Callable[[int, int], float]) -> Initializer:
    return lambda random, shape, *fans: random.standard_normal(shape) * math.sqrt(variance(*fans))


def _identity(random: np.random.Generator, shape: Shape, *fans: int) -> np.ndarray:
    weights = np.zeros(shape)
    diagonal = np.arange(min(shape[:2]))
    weights[diagonal, diagonal, *(np.array(size // 2) for size in shape[2:])] = 1
    return weights


def _he(fan_in: int, fan_out: int) -> float:
    return 2 / fan_in


def _glorot(fan_in: int, fan_out: int) -> float:
    return 2 / (fan_in + fan_out)


INITIALIZERS: dict[str, Initializer] = {
    "he_uniform": _uniform(_he),
    "he_normal": _normal(_he),
    "glorot_uniform": _uniform(_glorot),
    "glorot_normal": _normal(_glorot),
    "gauss": _normal(_he),
    "uniform": _uniform(lambda fan_in, _: 2 / fan_in / 3),
    "identity": _identity,
    "zero": lambda random, shape, *fans: np.zeros(shape),
}
