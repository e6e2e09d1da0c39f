"""One pass over flat arrays or rows."""

from ...interface import random
from ..native.emitter import Emitter
from ..native.routine import Int, Ints, Real, Reals, emitted
from ..native.values import INT32, Pointer, Value, at_least, at_most, fma, where
from .functions import activate, backpropagate, exp


def _together(e: Emitter) -> int:
    return e.unit.registers // 8


@emitted
def combine(e: Emitter, multiply: bool, *, y: Reals, a: Reals, b: Reals, beta: Real, n: Int) -> None:
    for at in e.vectors(n):
        y[at] = a[at] * b[at] if multiply else fma(beta, b[at], a[at])


@emitted
def add_to_rows(e: Emitter, *, y: Reals, bias: Reals, rows: Int, width: Int) -> None:
    for row in e.range(rows):
        for at in e.vectors(width):
            y[at + row * width] += bias[at]


@emitted
def activation(e: Emitter, name: str, *, y: Reals, x: Reals, alpha: Real, n: Int) -> None:
    for at in e.vectors(n, _together(e)):
        y[at] = activate(name, x[at], alpha)


@emitted
def activation_gradient(
    e: Emitter, name: str, *, dx: Reals, dy: Reals, kept: Reals, alpha: Real, n: Int
) -> None:
    for at in e.vectors(n, _together(e)):
        dx[at] = backpropagate(name, dy[at], kept[at], alpha)


def row_maximum(e: Emitter, x: Pointer, width: Value) -> Value:
    largest = e.variable(e.vector(float("-inf")))
    for at in e.vectors(width):
        largest.value = at_least(largest.value, at.keep(x[at], float("-inf")))
    return largest.value.across(at_least)


@emitted
def softmax(e: Emitter, *, y: Reals, x: Reals, rows: Int, width: Int) -> None:
    for row in e.range(rows):
        source, target = x + row * width, y + row * width
        largest, total = row_maximum(e, source, width), e.variable(e.vector(0))
        last = e.variable(e.vector(0))  # a masked store would be slow to read back
        for at in e.vectors(width):
            last.value = at.keep(exp(source[at] - largest))
            total.value += last.value
            if at.mask is None:
                target[at] = last.value
        scale = 1 / total.value.across()
        for at in e.vectors(width):
            target[at] = (target[at] if at.mask is None else last.value) * scale


@emitted
def softmax_gradient(e: Emitter, *, dx: Reals, dy: Reals, y: Reals, rows: Int, width: Int) -> None:
    for row in e.range(rows):
        start, total = row * width, e.variable(e.vector(0))
        for at in e.vectors(width):
            total.value = fma(dy[at + start], y[at + start], total.value)
        shared = total.value.across()
        for at in e.vectors(width):
            dx[at + start] = y[at + start] * (dy[at + start] - shared)


def _mix(x: Value, rounds: tuple[tuple[int, int], ...]) -> Value:
    for shift, factor in rounds:
        x = (x ^ x >> shift) * factor
    return x


@emitted
def dropout(
    e: Emitter,
    *,
    y: Reals,
    x: Reals,
    counter: Ints,
    key: Int,
    offset: Int,
    threshold: Int,
    scale: Real,
    n: Int,
) -> None:
    stream = _mix(_mix(key, random.ROUNDS_64) + counter[0] * random.GOLDEN, random.ROUNDS_64)
    sign_bit = -(2**31)  # flipping it turns a signed comparison into an unsigned one
    for at in e.vectors(n, _together(e)):
        for start in range(0, at.count, e.lanes):  # the load itself waits for the mask
            (x + at_most(at.start + (start + 32 * e.lanes), n - 1)).prefetch()
        index = e.lane_numbers(at.count) + (stream + offset + at.start).to(INT32)
        draw = _mix(_mix(index, random.ROUNDS_32) ^ (stream >> 32).to(INT32), random.ROUNDS_32)
        y[at] = where((draw ^ sign_bit) >= (threshold.to(INT32) ^ sign_bit), x[at] * scale, 0)
