"""The element-wise activation functions, as values."""

import math
from dataclasses import dataclass

from .names import choose

FORMULAS = {
    "identity": "x",
    "relu": "max(x, 0); slope 0 at 0",
    "sigmoid": "1 / (1 + exp(-x))",
    "tanh": "tanh(x)",
    "symmetric_relu": "abs(x); slope 0 at 0",
    "softsign": "x / (1 + abs(x))",
    "gauss": "exp(-x^2)",
    "leaky_relu": "x if x > 0 else alpha x",
    "elu": "x if x > 0 else alpha (exp(x) - 1)",
    "gelu": "x erfc(-x / sqrt(2)) / 2",
    "silu": "x / (1 + exp(-x))",
}
_DEFAULT_ALPHA = {"leaky_relu": 0.01, "elu": 1.0}
_SLOPE_FROM_OUTPUT = {"identity", "relu", "sigmoid", "tanh", "leaky_relu"}


@dataclass(frozen=True, init=False)
class Activation:
    """One of `FORMULAS`. Each maps NaN to NaN, and an infinity to its limit there."""

    name: str
    alpha: float

    def __init__(self, name: str, alpha: float | None = None) -> None:
        choose("activation", name, FORMULAS)
        if alpha is None:
            alpha = _DEFAULT_ALPHA.get(name, 0.0)
        if alpha and name not in _DEFAULT_ALPHA:
            raise ValueError(f"activation {name!r} takes no alpha")
        if not 0 <= alpha < math.inf:
            raise ValueError(f"alpha of {name!r} must be finite and not negative, not {alpha}")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "alpha", float(alpha))

    @property
    def needs_input(self) -> bool:
        """Whether the backward pass reads the function's input; otherwise it reads its output."""
        return self.name not in _SLOPE_FROM_OUTPUT


IDENTITY = Activation("identity")
RELU = Activation("relu")
SIGMOID = Activation("sigmoid")
TANH = Activation("tanh")
