"""Batch normalisation of the last axis."""

from ..interface import Activation, Array
from .activations import activate
from .arithmetic import divide, dot, sqrt, transpose
from .elementwise import each
from .storage import Matrix, Vector, flat, rows_of, store


def _standardized(x: Array, mean: Array, variance: Array, epsilon: float) -> Matrix:
    """xhat, indexed [row][channel]."""
    means, spreads = flat(mean), _spreads(variance, epsilon)
    return [[divide(value - means[c], spreads[c]) for c, value in enumerate(row)] for row in rows_of(x)]


def _spreads(variance: Array, epsilon: float) -> Vector:
    return [sqrt(value + epsilon) for value in flat(variance)]


def BatchNormStatistics(moments: Array, x: Array) -> None:
    means, variances = [], []
    for channel in transpose(rows_of(x)):
        mean = sum(channel) / len(channel)
        deviations = [value - mean for value in channel]
        means.append(mean)
        variances.append(dot(deviations, deviations) / len(channel))
    store(moments, [means, variances])


def BatchNormNormalize(
    y: Array, x: Array, moments: Array, gamma: Array, beta: Array, epsilon: float, then: Activation
) -> None:
    BatchNormForwardInference(y, x, gamma, beta, moments[0], moments[1], epsilon, then)


def BatchNormTrack(
    mean: Array, variance: Array, batches: Array, moments: Array, rows: int, momentum: float
) -> None:
    if rows == 1:
        return
    store(batches, [batches.item() + 1])
    share = divide(1, batches.item()) if momentum < 0 else momentum
    each(mean, lambda old, new: old + share * (new - old), mean, moments[0])
    each(variance, lambda old, new: old + share * (new * rows / (rows - 1) - old), variance, moments[1])


def BatchNormForwardInference(
    y: Array,
    x: Array,
    gamma: Array,
    beta: Array,
    mean: Array,
    variance: Array,
    epsilon: float,
    then: Activation,
) -> None:
    scales, shifts, xhat = flat(gamma), flat(beta), _standardized(x, mean, variance, epsilon)
    store(y, [activate(then, scales[c] * value + shifts[c]) for row in xhat for c, value in enumerate(row)])


def BatchNormParameterGradients(
    dgamma: Array, dbeta: Array, dy: Array, x: Array, moments: Array, epsilon: float
) -> None:
    upstream, xhat = transpose(rows_of(dy)), transpose(_standardized(x, moments[0], moments[1], epsilon))
    store(dgamma, list(map(dot, upstream, xhat)))
    store(dbeta, [sum(channel) for channel in upstream])


def BatchNormInputGradients(
    dx: Array,
    dy: Array,
    x: Array,
    moments: Array,
    gamma: Array,
    dgamma: Array,
    dbeta: Array,
    rows: int,
    epsilon: float,
) -> None:
    gains = list(map(divide, flat(gamma), _spreads(moments[1], epsilon)))
    by_scale, by_shift, xhat = flat(dgamma), flat(dbeta), _standardized(x, moments[0], moments[1], epsilon)
    store(
        dx,
        [
            gains[c] * (gradient - (by_shift[c] + xhat[i][c] * by_scale[c]) / rows)
            for i, row in enumerate(rows_of(dy))
            for c, gradient in enumerate(row)
        ],
    )
