"""Each loss and its gradient, in one pass."""

from ..native.emitter import Emitter
from ..native.routine import Double, Doubles, Int, Reals, emitted
from ..native.values import DOUBLE, Lanes, Pointer, Value, at_least, fma, intrinsic, where
from .elementwise import row_maximum
from .functions import exp, log1p
from .sums import accumulate_scalar


def _weight(e: Emitter, weights: Pointer, index: Value | Lanes) -> Value:
    weight = e.variable(e.vector(1))
    with e.when(weights.given):
        weight.value = weights[index]
    return weight.value


def _squared_error(y: Value, target: Value) -> tuple[Value, Value]:
    return (y - target) * (y - target), (y - target) * 2


def _cross_entropy(y: Value, target: Value) -> tuple[Value, Value]:
    small = exp(-abs(y))
    loss = fma(-y, target, at_least(y, 0)) + log1p(small)
    lesser = small / (small + 1)  # the smaller of sigmoid(y) and its complement, which keeps its digits
    return loss, where(y > 0, (1 - target) - lesser, lesser - target)


@emitted
def loss(
    e: Emitter,
    name: str,
    flat: bool,
    *,
    total: Doubles,
    dy: Reals,
    y: Reals,
    target: Reals,
    weights: Reals,
    scale: Double,
    rows: Int,
    width: Int,
    continues: Int,
) -> None:
    """If `flat`, rows are ignored, and there is a weight for every element."""
    added = e.variable(e.vector(0, DOUBLE))
    share = e.constant(1, DOUBLE) / (1 if name == "SoftmaxCrossEntropy" else width.to(DOUBLE))

    def record(at: Lanes, weight: Value, value: Value, slope: Value) -> None:
        added.value += at.keep(value.to(DOUBLE) * weight.to(DOUBLE))
        with e.when(dy.given):
            dy[at] = slope * (weight * (scale * share).to(e.real))

    each = _squared_error if name == "MeanSquaredError" else _cross_entropy
    if name == "SoftmaxCrossEntropy":
        for row in e.range(rows):
            start, weight = row * width, _weight(e, weights, row)
            largest = row_maximum(e, y + start, width)
            exponentials, targets = (e.variable(e.vector(0)) for _ in range(2))
            for at in e.vectors(width):
                exponentials.value += at.keep(exp(y[at + start] - largest))
                targets.value += target[at + start]
            normalizer = exponentials.value.across()
            logarithm, factor = intrinsic("log", normalizer), targets.value.across() / normalizer
            for at in e.vectors(width):
                below, wanted = y[at + start] - largest, target[at + start]
                value = where(wanted.equals(0), 0, wanted * (logarithm - below))
                record(at + start, weight, value, fma(exp(below), factor, -wanted))
    elif flat:
        for at in e.vectors(rows * width):
            record(at, _weight(e, weights, at), *each(y[at], target[at]))
    else:
        for row in e.range(rows):
            weight = _weight(e, weights, row)
            for at in e.vectors(width):
                record(at + row * width, weight, *each(y[at + row * width], target[at + row * width]))
    accumulate_scalar(e, total, added.value.across() * share, continues)
