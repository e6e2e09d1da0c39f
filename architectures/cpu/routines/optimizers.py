"""Each optimizer's update, and clipping. Constants are worked out in float64 and rounded once.

With `publish`, the weights are stored for other cores to read. With `reclaim`, the gradient came from one.
"""

from collections.abc import Callable

from ..native.emitter import Emitter
from ..native.routine import Double, Doubles, Int, Ints, Real, Reals, emitted
from ..native.values import DOUBLE, Lanes, Pointer, Value, at_least, at_most, fma, intrinsic, sqrt


def _descend(
    e: Emitter,
    publish: bool,
    w: Pointer,
    g: Pointer,
    n: Value,
    reclaim: Value,
    rate: Value,
    direction: Callable[[Lanes, Value], Value],
    shrink: Value | None = None,
) -> None:
    for at in e.vectors(n):
        gradient = g[at]
        with e.when(reclaim.differs(0)):
            g[at] = gradient + (reclaim - 1).to(e.real)  # adds 0, which the compiler must not know
        weight = w[at] if shrink is None else w[at] * shrink.to(e.real)
        (w.publish if publish else w.__setitem__)(at, fma(direction(at, gradient), -rate.to(e.real), weight))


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
    e: Emitter,
    publish: bool,
    nesterov: bool,
    *,
    w: Reals,
    g: Reals,
    n: Int,
    reclaim: Int,
    velocity: Reals,
    rate: Doubles,
    momentum: Real,
) -> None:
    def direction(at: Lanes, gradient: Value) -> Value:
        return _with_momentum(e, velocity, at, momentum, gradient, nesterov)

    _descend(e, publish, w, g, n, reclaim, rate[0], direction)


@emitted
def adam_factors(
    e: Emitter,
    *,
    factors: Doubles,
    rate: Doubles,
    step: Ints,
    beta1: Double,
    beta2: Double,
    epsilon: Double,
    decay: Double,
) -> None:
    """The rate and epsilon with both bias corrections folded in, and what the decay leaves of a weight."""
    t = step[0].to(DOUBLE) + 1
    root = sqrt(1 - intrinsic("pow", beta2, t))
    factors[0] = rate[0] * root / (1 - intrinsic("pow", beta1, t))
    factors[1], factors[2] = epsilon * root, 1 - rate[0] * decay


@emitted
def adam(
    e: Emitter,
    publish: bool,
    *,
    w: Reals,
    g: Reals,
    n: Int,
    reclaim: Int,
    mean: Reals,
    square: Reals,
    factors: Doubles,
    beta1: Double,
    beta2: Double,
) -> None:
    floor = factors[1].to(e.real)

    def direction(at: Lanes, gradient: Value) -> Value:
        return _blend(e, mean, at, beta1, gradient) / (
            sqrt(_blend(e, square, at, beta2, gradient * gradient)) + floor
        )

    _descend(e, publish, w, g, n, reclaim, factors[0], direction, shrink=factors[2])


@emitted
def adagrad(
    e: Emitter,
    publish: bool,
    *,
    w: Reals,
    g: Reals,
    n: Int,
    reclaim: Int,
    square: Reals,
    rate: Doubles,
    epsilon: Real,
) -> None:
    def direction(at: Lanes, gradient: Value) -> Value:
        square[at] = total = fma(gradient, gradient, square[at])
        return gradient / (sqrt(total) + epsilon)

    _descend(e, publish, w, g, n, reclaim, rate[0], direction)


@emitted
def rmsprop(
    e: Emitter,
    publish: bool,
    *,
    w: Reals,
    g: Reals,
    n: Int,
    reclaim: Int,
    square: Reals,
    velocity: Reals,
    rate: Doubles,
    rho: Double,
    epsilon: Real,
    momentum: Real,
) -> None:
    def direction(at: Lanes, gradient: Value) -> Value:
        step = gradient / (sqrt(_blend(e, square, at, rho, gradient * gradient)) + epsilon)
        return _with_momentum(e, velocity, at, momentum, step, nesterov=False)

    _descend(e, publish, w, g, n, reclaim, rate[0], direction)


@emitted
def adadelta(
    e: Emitter,
    publish: bool,
    *,
    w: Reals,
    g: Reals,
    n: Int,
    reclaim: Int,
    square: Reals,
    change: Reals,
    rate: Doubles,
    rho: Double,
    epsilon: Real,
) -> None:
    def direction(at: Lanes, gradient: Value) -> Value:
        size = sqrt(_blend(e, square, at, rho, gradient * gradient) + epsilon)
        step = gradient * sqrt(change[at] + epsilon) / size
        _blend(e, change, at, rho, step * step)
        return step

    _descend(e, publish, w, g, n, reclaim, rate[0], direction)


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
