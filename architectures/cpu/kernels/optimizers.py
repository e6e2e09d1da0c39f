"""The optimizers' updates, and clipping."""

from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..routines import optimizers
from .losses import sum_penalty
from .passes import FLOAT64, stream

_COST = 32  # cycles a vector: a root, a division, and state that is seldom in the nearest caches


def SGDUpdate(
    plan: Plan, w: Tensor, velocity: Tensor | None, g: Tensor, rate: Tensor, momentum: float, nesterov: bool
) -> None:
    state = {"w": w, "velocity": velocity}
    stream(
        plan, optimizers.sgd, nesterov, writes=state, reads={"g": g}, rate=rate, momentum=momentum, cost=12
    )


def AdamUpdate(
    plan: Plan,
    w: Tensor,
    mean: Tensor,
    square: Tensor,
    g: Tensor,
    rate: Tensor,
    step: Tensor,
    beta1: float,
    beta2: float,
    epsilon: float,
    decay: float,
) -> None:
    stream(
        plan,
        optimizers.adam,
        writes={"w": w, "mean": mean, "square": square},
        reads={"g": g},
        cost=_COST,
        rate=rate,
        step=step,
        beta1=beta1,
        beta2=beta2,
        epsilon=epsilon,
        decay=decay,
    )


def AdagradUpdate(plan: Plan, w: Tensor, square: Tensor, g: Tensor, rate: Tensor, epsilon: float) -> None:
    stream(
        plan,
        optimizers.adagrad,
        writes={"w": w, "square": square},
        reads={"g": g},
        cost=_COST,
        rate=rate,
        epsilon=epsilon,
    )


def RMSPropUpdate(
    plan: Plan,
    w: Tensor,
    square: Tensor,
    velocity: Tensor | None,
    g: Tensor,
    rate: Tensor,
    rho: float,
    epsilon: float,
    momentum: float,
) -> None:
    state = {"w": w, "square": square, "velocity": velocity}
    stream(
        plan,
        optimizers.rmsprop,
        writes=state,
        reads={"g": g},
        cost=_COST,
        rate=rate,
        rho=rho,
        epsilon=epsilon,
        momentum=momentum,
    )


def AdadeltaUpdate(
    plan: Plan, w: Tensor, square: Tensor, change: Tensor, g: Tensor, rate: Tensor, rho: float, epsilon: float
) -> None:
    stream(
        plan,
        optimizers.adadelta,
        writes={"w": w, "square": square, "change": change},
        reads={"g": g},
        cost=_COST,
        rate=rate,
        rho=rho,
        epsilon=epsilon,
    )


def ClipByNorm(plan: Plan, g: Tensor, limit: float) -> None:
    squares = plan.temporary(FLOAT64, 1)
    sum_penalty(plan, squares, g, l1=0, l2=1, keep=False)
    stream(plan, optimizers.clip_norm, writes={"g": g}, reads={}, squares=squares, limit=limit)


def ClipByValue(plan: Plan, g: Tensor, limit: float) -> None:
    stream(plan, optimizers.clip_value, writes={"g": g}, reads={}, limit=limit)
