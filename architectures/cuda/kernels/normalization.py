"""Batch normalisation."""

from typing import Any

from ...interface import Activation, Array
from ..plan import Plan
from ..source import Module
from .launching import activated, matrix_shape, merged_slope, sum_rows, transform_rows


def _module(array: Array) -> Module:
    return Module("normalization", array.dtype)


def BatchNormStatistics(plan: Plan, moments: Array, x: Array) -> None:
    extents = matrix_shape(x)
    sum_rows(plan, _module(x), "statistics", extents, moments=moments, x=x, rows=extents[0])


def _normalize(plan: Plan, y: Array, then: Activation, **arguments: Any) -> None:
    absent = dict.fromkeys(("moments", "mean", "variance"))
    transform_rows(plan, _module(y), "normalize", y, y=y, finish=activated(then), **(absent | arguments))


def BatchNormNormalize(
    plan: Plan,
    y: Array,
    x: Array,
    moments: Array,
    gamma: Array,
    beta: Array,
    epsilon: float,
    then: Activation,
) -> None:
    _normalize(plan, y, then, x=x, moments=moments, gamma=gamma, beta=beta, epsilon=epsilon)


def BatchNormForwardInference(
    plan: Plan,
    y: Array,
    x: Array,
    gamma: Array,
    beta: Array,
    mean: Array,
    variance: Array,
    epsilon: float,
    then: Activation,
) -> None:
    _normalize(plan, y, then, x=x, mean=mean, variance=variance, gamma=gamma, beta=beta, epsilon=epsilon)


def BatchNormTrack(
    plan: Plan, mean: Array, variance: Array, batches: Array, moments: Array, rows: int, momentum: float
) -> None:
    if rows > 1:
        arrays = {"mean": mean, "variance": variance, "batches": batches, "moments": moments}
        unbias = rows / (rows - 1)
        plan.call(_module(mean), "track", 1, channels=mean.size, unbias=unbias, momentum=momentum, **arrays)


def BatchNormParameterGradients(
    plan: Plan, dgamma: Array, dbeta: Array, dy: Array, x: Array, moments: Array, epsilon: float
) -> None:
    arrays = {"dgamma": dgamma, "dbeta": dbeta, "dy": dy, "x": x, "moments": moments}
    sum_rows(plan, _module(x), "parameter_gradients", matrix_shape(x), epsilon=epsilon, **arrays)


def BatchNormInputGradients(
    plan: Plan,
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
    arrays = {
        "dx": dx,
        "dy": dy,
        "x": x,
        "moments": moments,
        "gamma": gamma,
        "dgamma": dgamma,
        "dbeta": dbeta,
    }
    finish = merged_slope(plan, dx)
    transform_rows(
        plan, _module(x), "input_gradients", x, share=1 / rows, epsilon=epsilon, finish=finish, **arrays
    )
