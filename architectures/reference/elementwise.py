"""Kernels that treat each element, or each row, on its own."""

from collections.abc import Callable

from ..interface import Activation, Array
from ..interface.random import draw, stream, threshold
from .activations import activate, carry_back
from .arithmetic import dot, softmax
from .storage import flat, rows_of, store


def each(y: Array, formula: Callable[..., float], *operands: Array) -> None:
    """y[i] = formula(element i of every operand)"""
    store(y, list(map(formula, *map(flat, operands))))


def Fill(y: Array, value: float) -> None:
    store(y, [value] * y.size)


def Copy(y: Array, x: Array) -> None:
    store(y, flat(x))


def Add(y: Array, a: Array, b: Array) -> None:
    each(y, lambda a, b: a + b, a, b)


def Hadamard(y: Array, a: Array, b: Array) -> None:
    each(y, lambda a, b: a * b, a, b)


def ScaleAdd(y: Array, x: Array, beta: float) -> None:
    each(y, lambda y, x: y + beta * x, y, x)


def ActivationFunctionForward(y: Array, x: Array, activation: Activation) -> None:
    each(y, lambda x: activate(activation, x), x)


def ActivationFunctionBackward(dx: Array, dy: Array, kept: Array, activation: Activation) -> None:
    each(dx, lambda dy, kept: carry_back(activation, dy, kept), dy, kept)


def Softmax(y: Array, x: Array) -> None:
    store(y, [softmax(row) for row in rows_of(x)])


def SoftmaxBackward(dx: Array, dy: Array, y: Array) -> None:
    results = []
    for upstream, shares in zip(rows_of(dy), rows_of(y), strict=True):
        mean = dot(upstream, shares)
        results.append([share * (gradient - mean) for gradient, share in zip(upstream, shares, strict=True)])
    store(dx, results)


def DropoutForward(y: Array, x: Array, counter: Array, rate: float, key: int, offset: int) -> None:
    bits, least = stream(int(key), counter.item()), threshold(rate)
    store(
        y, [value / (1 - rate) if draw(bits, i) >= least else 0.0 for i, value in enumerate(flat(x), offset)]
    )
