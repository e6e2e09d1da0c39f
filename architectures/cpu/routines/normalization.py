"""Batch normalisation.

Narrow tensors are read `fold` rows at a time, so rows are `width` = fold * c long, and what belongs to a
channel is repeated `fold` times. Coefficients are three such rows: the mean as the dtype rounds it, a
scale, and a shift that also makes up for that rounding.
"""

from ..native.emitter import Emitter
from ..native.routine import Double, Doubles, Int, Ints, Reals, emitted
from ..native.values import DOUBLE, Lanes, Pointer, Value, at_least, fma, sqrt, where
from .sums import column_sums, start_accumulating


@emitted
def shifted_sums(e: Emitter, *, sums: Doubles, x: Reals, rows: Int, width: Int, continues: Int) -> None:
    """Rows of: the sums of d and of d^2, where d = x - origin; the origin; and last, one count of rows."""
    origins, count = sums + 2 * width, sums + 3 * width
    start_accumulating(e, sums, 3 * width + 1, continues)
    with e.when(continues.equals(0)):
        for at in e.vectors(width):
            origins[at] = x[at].to(DOUBLE)
    count[0] += rows.to(DOUBLE)

    def terms(at: Lanes, place: Lanes, top: Value) -> list[Value]:
        d = x[place] - x[at + top * width]
        return [d, d * d]

    for at, top, height, (linear, square) in column_sums(e, rows, width, [x], terms):
        gap = x[at + top * width].to(DOUBLE) - origins[at]
        moved = fma(gap, height.to(DOUBLE), linear.to(DOUBLE))
        sums[at] += moved
        sums[at + width] += fma(gap, moved + linear.to(DOUBLE), square.to(DOUBLE))


@emitted
def merge_moments(
    e: Emitter,
    *,
    moments: Doubles,
    sums: Doubles,
    n: Int,
    c: Int,
    fold: Int,
    slabs: Int,
    pitch: Int,
    first: Int,
    rows: Double,
) -> None:
    width = fold * c
    for lanes in e.vectors(n):
        at = lanes + first
        origin = sums[at + 2 * width]
        linear, square = (e.variable(e.vector(0, DOUBLE)) for _ in range(2))
        for slab in e.range(slabs):
            for row in e.range(fold):
                own = sums + slab * pitch + row * c
                gap = own[at + 2 * width] - origin
                moved = fma(gap, sums[slab * pitch + 3 * width], own[at])
                linear.value += moved
                square.value += fma(gap, moved + own[at], own[at + width])
        offset = linear.value / rows
        moments[at] = origin + offset
        moments[at + c] = at_least(square.value / rows - offset * offset, 0)


@emitted
def track_moments(
    e: Emitter,
    *,
    mean: Reals,
    variance: Reals,
    batches: Ints,
    moments: Doubles,
    c: Int,
    rows: Double,
    momentum: Double,
    first: Int,
    n: Int,
) -> None:
    share = where(momentum >= 0, momentum, 1 / batches[0].to(DOUBLE))
    for at in e.vectors(n):
        for running, batch in (
            (mean, moments[at + first]),
            (variance, moments[at + first + c] * (rows / (rows - 1))),
        ):
            old = running[at].to(DOUBLE)
            running[at] = fma(share, batch - old, old).to(e.real)


def _store_coefficients(e: Emitter, out: Pointer, at: Lanes, c: Value, fold: Value, *rows: Value) -> None:
    for copy in e.range(fold):
        for index, row in enumerate(rows):
            out[at + (index * fold + copy) * c] = row.to(e.real)


def _rounding_of(e: Emitter, mean: Value) -> Value:
    return mean - mean.to(e.real).to(DOUBLE)


@emitted
def forward_coefficients(
    e: Emitter,
    training: bool,
    *,
    out: Reals,
    moments: Doubles,
    mean: Reals,
    variance: Reals,
    gamma: Reals,
    beta: Reals,
    epsilon: Double,
    c: Int,
    fold: Int,
) -> None:
    for at in e.vectors(c):
        centre, spread = (moments[at], moments[at + c]) if training else (mean[at], variance[at])
        centre, scale = centre.to(DOUBLE), gamma[at].to(DOUBLE) / sqrt(spread.to(DOUBLE) + epsilon)
        shift = beta[at].to(DOUBLE) - _rounding_of(e, centre) * scale
        _store_coefficients(e, out, at, c, fold, centre, scale, shift)


@emitted
def normalize(
    e: Emitter, relu: bool, *, y: Reals, x: Reals, coefficients: Reals, rows: Int, width: Int
) -> None:
    for row in e.range(rows):
        for at in e.vectors(width):
            mean, scale, shift = (coefficients[at + index * width] for index in range(3))
            value = fma(x[at + row * width] - mean, scale, shift)
            y[at + row * width] = at_least(value, 0) if relu else value


@emitted
def rounded_means(e: Emitter, *, out: Reals, moments: Doubles, c: Int, fold: Int) -> None:
    for at in e.vectors(c):
        _store_coefficients(e, out, at, c, fold, moments[at])


@emitted
def gradient_sums(
    e: Emitter, *, sums: Doubles, dy: Reals, x: Reals, means: Reals, rows: Int, width: Int, continues: Int
) -> None:
    """Rows of the sums of dy and of dy * (x - means)."""
    start_accumulating(e, sums, 2 * width, continues)

    def terms(at: Lanes, place: Lanes, _: Value) -> list[Value]:
        return [dy[place], dy[place] * (x[place] - means[at])]

    for at, _, _, (plain, weighted) in column_sums(e, rows, width, [dy, x], terms):
        sums[at] += plain.to(DOUBLE)
        sums[at + width] += weighted.to(DOUBLE)


@emitted
def merge_gradients(
    e: Emitter,
    *,
    dgamma: Reals,
    dbeta: Reals,
    sums: Doubles,
    moments: Doubles,
    epsilon: Double,
    n: Int,
    c: Int,
    fold: Int,
    slabs: Int,
    pitch: Int,
    first: Int,
) -> None:
    for lanes in e.vectors(n):
        at = lanes + first
        plain, weighted = (e.variable(e.vector(0, DOUBLE)) for _ in range(2))
        for slab in e.range(slabs):
            for row in e.range(fold):
                plain.value += sums[at + slab * pitch + row * c]
                weighted.value += sums[at + slab * pitch + (fold + row) * c]
        centred = weighted.value - _rounding_of(e, moments[at]) * plain.value
        dgamma[at] = (centred / sqrt(moments[at + c] + epsilon)).to(e.real)
        dbeta[at] = plain.value.to(e.real)


@emitted
def backward_coefficients(
    e: Emitter,
    *,
    out: Reals,
    moments: Doubles,
    gamma: Reals,
    dgamma: Reals,
    dbeta: Reals,
    rows: Double,
    epsilon: Double,
    c: Int,
    fold: Int,
) -> None:
    """The usual three rows, which apply to x, and a fourth that scales dy."""
    for at in e.vectors(c):
        inverse = 1 / sqrt(moments[at + c] + epsilon)
        scale = gamma[at].to(DOUBLE) * inverse
        slope = scale * inverse * dgamma[at].to(DOUBLE) * (-1 / rows)
        shift = scale * dbeta[at].to(DOUBLE) * (-1 / rows) - _rounding_of(e, moments[at]) * slope
        _store_coefficients(e, out, at, c, fold, moments[at], slope, shift, scale)


@emitted
def input_gradients(
    e: Emitter, gated: bool, *, dx: Reals, dy: Reals, x: Reals, coefficients: Reals, rows: Int, width: Int
) -> None:
    """If `gated`, x came out of a ReLU, whose backward pass is applied too."""
    for row in e.range(rows):
        for at in e.vectors(width):
            place = at + row * width
            mean, slope, shift, scale = (coefficients[at + index * width] for index in range(4))
            gradient = fma(dy[place], scale, fma(x[place] - mean, slope, shift))
            dx[place] = where(x[place] > 0, gradient, 0) if gated else gradient
