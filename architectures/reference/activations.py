"""Each activation function and its slope, for one number."""

import math
from collections.abc import Callable
from fractions import Fraction

from ..interface import Activation
from .arithmetic import sign

_ROOT_HALF = Fraction(math.isqrt(1 << 255), 1 << 128)
_FAR = 1000.0  # beyond this, every bell and every tail is zero in double precision


def sigmoid(x: float) -> float:
    small = math.exp(-abs(x))
    return (1.0 if x >= 0 else small) / (1 + small)


def relu(x: float) -> float:
    return 0.0 if x <= 0 else x


def _times(x: float, factor: float) -> float:
    """x * factor, where a factor of zero outweighs an infinite x."""
    return 0.0 if factor == 0 and math.isinf(x) else x * factor


def _split(exact: Fraction) -> tuple[float, float]:
    """The nearest float, and what it misses. A steep function of the float alone would lose digits."""
    nearest = float(exact)
    return nearest, float(exact - Fraction(nearest))


def _bell(x: float, width: int) -> float:
    """exp(-x^2 / width)"""
    if not abs(x) < _FAR:
        return math.exp(-abs(x))
    power, rest = _split(Fraction(x) ** 2 / width)
    return math.exp(-power) * (1 - rest)


def _normal_below(x: float) -> float:
    """erfc(-x / sqrt(2)) / 2"""
    if not -_FAR < x < 0:
        return math.erfc(-x / math.sqrt(2)) / 2
    z, rest = _split(-Fraction(x) * _ROOT_HALF)
    return math.erfc(z) / 2 - rest * math.exp(-z * z) / math.sqrt(math.pi)


_FUNCTIONS: dict[str, Callable[[float, float], float]] = {
    "identity": lambda x, alpha: x,
    "relu": lambda x, alpha: relu(x),
    "sigmoid": lambda x, alpha: sigmoid(x),
    "tanh": lambda x, alpha: math.tanh(x),
    "symmetric_relu": lambda x, alpha: abs(x),
    "softsign": lambda x, alpha: sign(x) if math.isinf(x) else x / (1 + abs(x)),
    "gauss": lambda x, alpha: _bell(x, 1),
    "leaky_relu": lambda x, alpha: x if x > 0 else _times(x, alpha),
    "elu": lambda x, alpha: x if x > 0 else alpha * math.expm1(x),
    "gelu": lambda x, alpha: _times(x, _normal_below(x)),
    "silu": lambda x, alpha: _times(x, sigmoid(x)),
}

# Functions of the input x where the activation `needs_input`, and of its output y elsewhere.
_SLOPES: dict[str, Callable[[float, float], float]] = {
    "identity": lambda y, alpha: 1.0,
    "sigmoid": lambda y, alpha: y * (1 - y),
    "tanh": lambda y, alpha: (1 - y) * (1 + y),
    "symmetric_relu": lambda x, alpha: sign(x),
    "softsign": lambda x, alpha: (1 / (1 + abs(x))) ** 2,
    "gauss": lambda x, alpha: -2 * _times(x, _bell(x, 1)),
    "leaky_relu": lambda y, alpha: 1.0 if y > 0 else alpha,
    "elu": lambda x, alpha: 1.0 if x > 0 else alpha * math.exp(x),
    "gelu": lambda x, alpha: _normal_below(x) + _times(x, _bell(x, 2)) / math.sqrt(2 * math.pi),
    "silu": lambda x, alpha: sigmoid(x) + _times(x, sigmoid(x) * sigmoid(-x)),
}


def activate(activation: Activation, x: float) -> float:
    return _FUNCTIONS[activation.name](x, activation.alpha)


def carry_back(activation: Activation, dy: float, kept: float) -> float:
    """The gradient by the activation's input."""
    if activation.name == "relu":
        return dy if kept > 0 else 0.0
    return dy * _SLOPES[activation.name](kept, activation.alpha)
