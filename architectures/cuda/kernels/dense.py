"""Matrix products and their companions."""

from ...interface import Activation, Array
from ..plan import Plan, span
from ..source import Module
from .launching import Struct, activated, apart, matrix_shape, merged_slope, sum_rows, transform_rows
from .product import Order, matrix, product


def _whole(array: Array) -> Struct:
    return matrix(array, *array.shape)


def MultiplyTranspose(plan: Plan, y: Array, x: Array, w: Array, bias: Array | None, then: Activation) -> None:
    product(plan, Order.B_TRANSPOSED, y, _whole(x), _whole(w), bias=bias, finish=activated(then))


def Multiply(plan: Plan, y: Array, a: Array, b: Array) -> None:
    product(plan, Order.PLAIN, y, _whole(a), _whole(b), finish=merged_slope(plan, y))


def TransposeMultiply(plan: Plan, y: Array, a: Array, b: Array) -> None:
    def of_a(sums: Array, x: Array) -> bool:
        return span(x) == span(a) and x.shape == a.shape and apart(sums, y, b)

    # A dense layer's bias gradient comes from tiles that its weight gradient has already fetched.
    merged = plan.absorb("SumColumns", of_a)
    product(plan, Order.A_TRANSPOSED, y, _whole(a), _whole(b), a_sums=merged["sums"] if merged else None)


def AddRowWise(plan: Plan, y: Array, bias: Array) -> None:
    transform_rows(plan, Module("dense", y.dtype), "add_row_wise", y, y=y, bias=bias)


def SumColumns(plan: Plan, sums: Array, x: Array) -> None:
    sum_rows(plan, Module("dense", x.dtype), "sum_columns", matrix_shape(x), sums=sums, x=x)
