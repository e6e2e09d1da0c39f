"""Updates of flat parameters, one element at a time."""

from collections.abc import Callable

from ..interface import Array
from .arithmetic import divide, dot, sqrt
from .elementwise import each
from .storage import flat, flat_or, store


def _update(rule: Callable[..., tuple[float, ...]], g: Array, *state: Array | None) -> None:
    """Replace each element's state with rule(its gradient, its state). Absent state reads as zero."""
    updated = map(rule, flat(g), *(flat_or(array, 0.0, len(g)) for array in state))
    for array, values in zip(state, zip(*updated, strict=True), strict=True):
        store(array, values)


def SGDUpdate(
    w: Array, velocity: Array | None, g: Array, rate: Array, momentum: float, nesterov: bool
) -> None:
    looks_ahead = nesterov and velocity is not None

    def rule(g: float, w: float, velocity: float) -> tuple[float, ...]:
        velocity = momentum * velocity + g
        return w - rate.item() * (g + momentum * velocity if looks_ahead else velocity), velocity

    _update(rule, g, w, velocity)


def AdamUpdate(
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
    pace, t = rate.item(), step.item() + 1

    def rule(g: float, w: float, mean: float, square: float) -> tuple[float, ...]:
        mean = beta1 * mean + (1 - beta1) * g
        square = beta2 * square + (1 - beta2) * g * g
        direction = divide(divide(mean, 1 - beta1**t), sqrt(divide(square, 1 - beta2**t)) + epsilon)
        return (1 - pace * decay) * w - pace * direction, mean, square

    _update(rule, g, w, mean, square)


def AdagradUpdate(w: Array, square: Array, g: Array, rate: Array, epsilon: float) -> None:
    def rule(g: float, w: float, square: float) -> tuple[float, ...]:
        square += g * g
        return w - rate.item() * divide(g, sqrt(square) + epsilon), square

    _update(rule, g, w, square)


def RMSPropUpdate(
    w: Array,
    square: Array,
    velocity: Array | None,
    g: Array,
    rate: Array,
    rho: float,
    epsilon: float,
    momentum: float,
) -> None:
    def rule(g: float, w: float, square: float, velocity: float) -> tuple[float, ...]:
        square = rho * square + (1 - rho) * g * g
        velocity = momentum * velocity + divide(g, sqrt(square) + epsilon)
        return w - rate.item() * velocity, square, velocity

    _update(rule, g, w, square, velocity)


def AdadeltaUpdate(
    w: Array, square: Array, change: Array, g: Array, rate: Array, rho: float, epsilon: float
) -> None:
    def rule(g: float, w: float, square: float, change: float) -> tuple[float, ...]:
        square = rho * square + (1 - rho) * g * g
        d = divide(g * sqrt(change + epsilon), sqrt(square + epsilon))
        return w - rate.item() * d, square, rho * change + (1 - rho) * d * d

    _update(rule, g, w, square, change)


def ClipByNorm(g: Array, limit: float) -> None:
    values = flat(g)
    factor = min(1.0, limit / (sqrt(dot(values, values)) + 1e-6))
    each(g, lambda g: g * factor, g)


def ClipByValue(g: Array, limit: float) -> None:
    each(g, lambda g: -limit if g < -limit else limit if g > limit else g, g)
