"""Optimizers, as immutable values with PyTorch's formulas and defaults. Their state belongs to the net."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple, final

from architectures.interface import Array, Recorder

from .. import checks

_CHECKS = {
    "learning_rate": checks.not_negative,
    "weight_decay": checks.not_negative,
    "epsilon": checks.positive,
    "nesterov": checks.flag,
    **dict.fromkeys(("momentum", "beta1", "beta2", "rho"), checks.below_one),
}


class Update(NamedTuple):
    """Flat weights and their gradient, the moments by name, and buffers of the learning rate and count."""

    w: Array
    g: Array
    moments: Mapping[str, Array]
    rate: Array
    count: Array


@dataclass(frozen=True)
class Optimizer:
    learning_rate: float = 1e-3

    def __post_init__(self) -> None:
        for name in (option.name for option in fields(self) if option.name in _CHECKS):
            vars(self)[name] = _CHECKS[name](name, getattr(self, name))

    @property
    def moments(self) -> tuple[str, ...]:
        """The names of the values kept for each weight, which start at zero."""
        return ()

    def record(self, k: Recorder, u: Update) -> None:
        raise NotImplementedError


@final
@dataclass(frozen=True)
class SGD(Optimizer):
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov needs a momentum above 0")

    @property
    def moments(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    def record(self, k: Recorder, u: Update) -> None:
        k.SGDUpdate(u.w, u.moments.get("velocity"), u.g, u.rate, self.momentum, self.nesterov)


@dataclass(frozen=True)
class _Adam(Optimizer):
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    @property
    def moments(self) -> tuple[str, ...]:
        return ("mean", "square")

    def record(self, k: Recorder, u: Update) -> None:
        mean, square, decay = u.moments["mean"], u.moments["square"], getattr(self, "weight_decay", 0.0)
        k.AdamUpdate(u.w, mean, square, u.g, u.rate, u.count, self.beta1, self.beta2, self.epsilon, decay)
        k.Advance(u.count)


@final
@dataclass(frozen=True)
class Adam(_Adam):
    pass


@final
@dataclass(frozen=True)
class AdamW(_Adam):
    """Adam, with every trainable value also shrinking by learning rate * `weight_decay` in each update."""

    weight_decay: float = 0.01


@final
@dataclass(frozen=True)
class Adagrad(Optimizer):
    learning_rate: float = 1e-2
    epsilon: float = 1e-10

    @property
    def moments(self) -> tuple[str, ...]:
        return ("square",)

    def record(self, k: Recorder, u: Update) -> None:
        k.AdagradUpdate(u.w, u.moments["square"], u.g, u.rate, self.epsilon)


@final
@dataclass(frozen=True)
class RMSProp(Optimizer):
    learning_rate: float = 1e-2
    rho: float = 0.99
    epsilon: float = 1e-8
    momentum: float = 0.0

    @property
    def moments(self) -> tuple[str, ...]:
        return ("square", "velocity") if self.momentum else ("square",)

    def record(self, k: Recorder, u: Update) -> None:
        square, velocity = u.moments["square"], u.moments.get("velocity")
        k.RMSPropUpdate(u.w, square, velocity, u.g, u.rate, self.rho, self.epsilon, self.momentum)


@final
@dataclass(frozen=True)
class Adadelta(Optimizer):
    learning_rate: float = 1.0
    rho: float = 0.9
    epsilon: float = 1e-6

    @property
    def moments(self) -> tuple[str, ...]:
        return ("square", "change")

    def record(self, k: Recorder, u: Update) -> None:
        k.AdadeltaUpdate(u.w, u.moments["square"], u.moments["change"], u.g, u.rate, self.rho, self.epsilon)
