"""Each loss together with its gradient, and the weight penalties."""

import math
from collections.abc import Callable

from ..interface import Array
from .activations import relu, sigmoid
from .arithmetic import dot, log_softmax, sign, softmax
from .elementwise import each
from .storage import Vector, flat, flat_or, rows_of, store


def _weigh(
    row_loss: Callable[[Vector, Vector], tuple[float, Vector]],
    total: Array,
    dy: Array | None,
    y: Array,
    target: Array,
    weights: Array | None,
    scale: float,
) -> None:
    """`row_loss` returns one row's loss and its gradient."""
    weighted, gradients = 0.0, []
    for outputs, targets, weight in zip(
        rows_of(y), rows_of(target), flat_or(weights, 1.0, len(y)), strict=True
    ):
        loss, slopes = row_loss(outputs, targets)
        weighted += weight * loss
        gradients.append([scale * weight * slope for slope in slopes])
    store(total, [total.item() + weighted])
    store(dy, gradients)


def _squared(outputs: Vector, targets: Vector) -> tuple[float, Vector]:
    errors = [y - t for y, t in zip(outputs, targets, strict=True)]
    return dot(errors, errors) / len(errors), [2 * error / len(errors) for error in errors]


def _binary(logits: Vector, targets: Vector) -> tuple[float, Vector]:
    pairs = list(zip(logits, targets, strict=True))
    loss = sum(relu(y) - y * t + math.log1p(math.exp(-abs(y))) for y, t in pairs)
    return loss / len(pairs), [(sigmoid(y) - t) / len(pairs) for y, t in pairs]


def _categorical(logits: Vector, targets: Vector) -> tuple[float, Vector]:
    mass = sum(targets)
    slopes = [mass * share - t for share, t in zip(softmax(logits), targets, strict=True)]
    return -dot(targets, log_softmax(logits)), slopes


def MeanSquaredError(
    total: Array, dy: Array | None, y: Array, target: Array, weights: Array | None, scale: float
) -> None:
    _weigh(_squared, total, dy, y, target, weights, scale)


def CrossEntropy(
    total: Array, dy: Array | None, y: Array, target: Array, weights: Array | None, scale: float
) -> None:
    _weigh(_binary, total, dy, y, target, weights, scale)


def SoftmaxCrossEntropy(
    total: Array, dy: Array | None, y: Array, target: Array, weights: Array | None, scale: float
) -> None:
    _weigh(_categorical, total, dy, y, target, weights, scale)


def Penalty(total: Array, w: Array, l1: float, l2: float) -> None:
    values = flat(w)
    store(total, [total.item() + l1 * sum(map(abs, values)) + l2 * dot(values, values)])


def AddPenaltyGradients(g: Array, w: Array, l1: float, l2: float) -> None:
    each(g, lambda g, w: g + l1 * sign(w) + 2 * l2 * w, g, w)
