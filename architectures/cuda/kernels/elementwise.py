"""Kernels that treat each element, or each row, on its own."""

from typing import Any

from ...interface import Activation, Array, random
from ..plan import Plan
from ..source import Module
from .launching import activated, each_row, merged_slope, transform


def _transform(plan: Plan, kernel: str, y: Array, **arguments: Any) -> None:
    transform(plan, Module("elementwise", y.dtype), kernel, y.size, y=y, **arguments)


def Fill(plan: Plan, y: Array, value: float) -> None:
    _transform(plan, "fill", y, value=value)


def Copy(plan: Plan, y: Array, x: Array) -> None:
    _transform(plan, "copy", y, x=x, finish=merged_slope(plan, y))


def Add(plan: Plan, y: Array, a: Array, b: Array) -> None:
    _transform(plan, "add_scaled", y, a=a, b=b, beta=1, finish=merged_slope(plan, y))


def Hadamard(plan: Plan, y: Array, a: Array, b: Array) -> None:
    _transform(plan, "hadamard", y, a=a, b=b)


def ScaleAdd(plan: Plan, y: Array, x: Array, beta: float) -> None:
    _transform(plan, "add_scaled", y, a=y, b=x, beta=beta, finish=merged_slope(plan, y))


def ActivationFunctionForward(plan: Plan, y: Array, x: Array, activation: Activation) -> None:
    _transform(plan, "copy", y, x=x, finish=activated(activation))


def ActivationFunctionBackward(plan: Plan, dx: Array, dy: Array, kept: Array, activation: Activation) -> None:
    _transform(plan, "copy", dx, x=dy, finish=activated(activation, kept))


def Softmax(plan: Plan, y: Array, x: Array) -> None:
    each_row(plan, Module("elementwise", y.dtype), "softmax", y, y=y, x=x)


def SoftmaxBackward(plan: Plan, dx: Array, dy: Array, y: Array) -> None:
    each_row(plan, Module("elementwise", y.dtype), "softmax_backward", y, dx=dx, dy=dy, y=y)


def DropoutForward(
    plan: Plan, y: Array, x: Array, counter: Array, rate: float, key: int, offset: int
) -> None:
    settings = {"key": key, "offset": offset, "threshold": random.threshold(rate), "scale": 1 / (1 - rate)}
    _transform(plan, "dropout", y, x=x, counter=counter, finish=merged_slope(plan, y), **settings)
