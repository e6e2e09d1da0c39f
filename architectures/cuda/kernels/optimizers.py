"""The optimizers' updates, and gradient clipping."""

from typing import Any

from ...interface import Array
from ..plan import Plan
from ..source import THREADS, Module
from .launching import FULL_GRID, ceiling, transform
from .losses import sum_of_squares


def _update(plan: Plan, kernel: str, w: Array, g: Array, rate: Array, **arguments: Any) -> None:
    blocks = min(ceiling(w.size, THREADS), FULL_GRID)
    plan.call(Module("optimizers", w.dtype), kernel, blocks, w=w, g=g, rate=rate, size=w.size, **arguments)


def SGDUpdate(
    plan: Plan, w: Array, velocity: Array | None, g: Array, rate: Array, momentum: float, nesterov: bool
) -> None:
    _update(plan, "sgd", w, g, rate, velocity=velocity, momentum=momentum, nesterov=nesterov)


def AdamUpdate(
    plan: Plan,
    w: Array,
    mean: Array,
    square: Array,
    g: Array,
    rate: Array,
    step: Array,
    beta1: float,
    beta2: float,
    epsilon: float,
    decay: float,
) -> None:
    settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "decay": decay}
    _update(plan, "adam", w, g, rate, shared=2 * rate.nbytes, mean=mean, square=square, step=step, **settings)


def AdagradUpdate(plan: Plan, w: Array, square: Array, g: Array, rate: Array, epsilon: float) -> None:
    _update(plan, "adagrad", w, g, rate, square=square, epsilon=epsilon)


def RMSPropUpdate(
    plan: Plan,
    w: Array,
    square: Array,
    velocity: Array | None,
    g: Array,
    rate: Array,
    rho: float,
    epsilon: float,
    momentum: float,
) -> None:
    settings = {"rho": rho, "epsilon": epsilon, "momentum": momentum}
    _update(plan, "rmsprop", w, g, rate, square=square, velocity=velocity, **settings)


def AdadeltaUpdate(
    plan: Plan, w: Array, square: Array, change: Array, g: Array, rate: Array, rho: float, epsilon: float
) -> None:
    _update(plan, "adadelta", w, g, rate, square=square, change=change, rho=rho, epsilon=epsilon)


def ClipByNorm(plan: Plan, g: Array, limit: float) -> None:
    squares = sum_of_squares(plan, g)
    transform(plan, Module("optimizers", g.dtype), "clip_by_norm", g.size, g=g, squares=squares, limit=limit)


def ClipByValue(plan: Plan, g: Array, limit: float) -> None:
    transform(plan, Module("optimizers", g.dtype), "clip_by_value", g.size, g=g, limit=limit)
