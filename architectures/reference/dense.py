"""Matrix products and their companions."""

from ..interface import Activation, Array
from .activations import activate
from .arithmetic import dot, transpose
from .storage import Matrix, flat, flat_or, rows_of, store


def _row_products(a: Matrix, b: Matrix) -> Matrix:
    """result[i][j] = row i of a, times row j of b"""
    return [[dot(a_row, b_row) for b_row in b] for a_row in a]


def MultiplyTranspose(y: Array, x: Array, w: Array, bias: Array | None, then: Activation) -> None:
    biases = flat_or(bias, 0.0, len(w))
    products = _row_products(rows_of(x), rows_of(w))
    store(y, [activate(then, p + b) for row in products for p, b in zip(row, biases, strict=True)])


def Multiply(y: Array, a: Array, b: Array) -> None:
    store(y, _row_products(rows_of(a), transpose(rows_of(b))))


def TransposeMultiply(y: Array, a: Array, b: Array) -> None:
    store(y, _row_products(transpose(rows_of(a)), transpose(rows_of(b))))


def AddRowWise(y: Array, bias: Array) -> None:
    biases = flat(bias)
    store(y, [value + b for row in rows_of(y) for value, b in zip(row, biases, strict=True)])


def SumColumns(sums: Array, x: Array) -> None:
    store(sums, [sum(column) for column in transpose(rows_of(x))])
