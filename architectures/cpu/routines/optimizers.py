"""Each optimizer's update, and clipping. Constants are worked out in float64 and rounded once."""

from ..native.emitter import Emitter
from ..native.routine import Double, Doubles, Int, Ints, Real, Reals, emitted
from ..native.values import DOUBLE, Lanes, Pointer, Value, at_least, at_most, fma, intrinsic, sqrt


def _blend(e: Emitter, state: Pointer, at: Lanes, keep: Value, new: Value) -> Value:
    state[at] = blended = fma(state[at], keep.to(e.real), new * (1 - keep).to(e.real))
    return blended


def _with_momentum(
    e: Emitter, velocity: Pointer, at: Lanes, momentum: Value, step: Value, nesterov: bool
) -> Value:
    result = e.variable(step)
    with e.when(velocity.given):
        velocity[at] = moved = fma(velocity[at], momentum, step)
        result.value = fma(moved, momentum, step) if nesterov else moved
    return result.value


@emitted
def sgd(
    e: Emitter, nesterov: bool, *, w: Reals, velocity: Reals, g: Reals, rate: Doubles, momentum: Real, n: Int
) -> None:
    descent = -rate[0].to(e.real)
    for at in e.vectors(n):
        w[at] = fma(_with_momentum(e, velocity, at, momentum, g[at], nesterov), descent, w[at])


@emitted
def adam(
    e: Emitter,
    *,
    w: Reals,
    mean: Reals,
    square: Reals,
    g: Reals,
    rate: Doubles,
    step: Ints,
    beta1: Double,
    beta2: Double,
    epsilon: Double,
    decay: Double,
    n: Int,
) -> None:
    t = step[0].to(DOUBLE) + 1
    root = sqrt(1 - intrinsic("pow", beta2, t))
    descent = (-rate[0] * root / (1 - intrinsic("pow", beta1, t))).to(e.real)
    floor, shrink = (epsilon * root).to(e.real), (1 - rate[0] * decay).to(e.real)
    for at in e.vectors(n):
        gradient = g[at]
        direction = _blend(e, mean, at, beta1, gradient)
        size = sqrt(_blend(e, square, at, beta2, gradient * gradient))
        w[at] = fma(direction / (size + floor), descent, w[at] * shrink)


@emitted
def adagrad(e: Emitter, *, w: Reals, square: Reals, g: Reals, rate: Doubles, epsilon: Real, n: Int) -> None:
    descent = -rate[0].to(e.real)
    for at in e.vectors(n):
        gradient = g[at]
        square[at] = total = fma(gradient, gradient, square[at])
        w[at] = fma(gradient / (sqrt(total) + epsilon), descent, w[at])


@emitted
def rmsprop(
    e: Emitter,
    *,
    w: Reals,
    square: Reals,
    velocity: Reals,
    g: Reals,
    rate: Doubles,
    rho: Double,
    epsilon: Real,
    momentum: Real,
    n: Int,
) -> None:
    descent = -rate[0].to(e.real)
    for at in e.vectors(n):
        gradient = g[at]
        step = gradient / (sqrt(_blend(e, square, at, rho, gradient * gradient)) + epsilon)
        w[at] = fma(_with_momentum(e, velocity, at, momentum, step, nesterov=False), descent, w[at])


@emitted
def adadelta(
    e: Emitter,
    *,
    w: Reals,
    square: Reals,
    change: Reals,
    g: Reals,
    rate: Doubles,
    rho: Double,
    epsilon: Real,
    n: Int,
) -> None:
    descent = -rate[0].to(e.real)
    for at in e.vectors(n):
        gradient = g[at]
        size = sqrt(_blend(e, square, at, rho, gradient * gradient) + epsilon)
        step = gradient * sqrt(change[at] + epsilon) / size
        _blend(e, change, at, rho, step * step)
        w[at] = fma(step, descent, w[at])


@emitted
def clip_norm(e: Emitter, *, g: Reals, squares: Doubles, limit: Double, n: Int) -> None:
    scale = at_most(limit / (sqrt(squares[0]) + 1e-6), 1)
    with e.when(scale.differs(1)):
        for at in e.vectors(n):
            g[at] *= scale.to(e.real)


@emitted
def clip_value(e: Emitter, *, g: Reals, limit: Real, n: Int) -> None:
    for at in e.vectors(n):
        g[at] = at_most(at_least(g[at], -limit), limit)
