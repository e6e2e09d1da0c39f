"""Learning-rate schedules. Each maps an epoch of one `fit`, counted from 0, to a factor."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .. import checks

Schedule = Callable[[int], float]


@dataclass(frozen=True)
class StepDecay:
    """Multiplies the rate by `factor` after every `every` epochs."""

    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        checks.whole("every", self.every)
        checks.positive("factor", self.factor)

    def __call__(self, epoch: int) -> float:
        return self.factor ** (epoch // self.every)


@dataclass(frozen=True)
class ExponentialDecay:
    """Multiplies the rate by `factor` after each epoch."""

    factor: float

    def __post_init__(self) -> None:
        checks.positive("factor", self.factor)

    def __call__(self, epoch: int) -> float:
        return self.factor**epoch


@dataclass(frozen=True)
class CosineDecay:
    """Rises in a line for `warmup` epochs, then falls along half a cosine to `floor` at `epochs`."""

    epochs: int
    floor: float = 0.0
    warmup: int = 0

    def __post_init__(self) -> None:
        checks.whole("epochs", self.epochs, least=checks.whole("warmup", self.warmup, 0) + 1)
        checks.not_negative("floor", self.floor)

    def __call__(self, epoch: int) -> float:
        if epoch < self.warmup:
            return (epoch + 1) / (self.warmup + 1)
        done = min((epoch - self.warmup) / (self.epochs - self.warmup), 1)
        return self.floor + (1 - self.floor) * (1 + math.cos(math.pi * done)) / 2
