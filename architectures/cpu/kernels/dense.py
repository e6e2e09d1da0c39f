"""Matrix products and their companions."""

import numpy as np

from ...interface import Activation
from ..plan.affine import Address
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import ALIGNMENT, Tensor
from ..plan.stage import Stage, affordable_slabs
from ..routines import elementwise, moves, tile
from ..routines.sums import sum_columns
from . import blas
from .elementwise import ActivationFunctionForward
from .epilogue import Epilogue
from .operands import Right, Scattered, Weights, as_weights, cycles_of, pack, rows_worth_a_pass
from .passes import SlabSum, fold_of, stream
from .product import Product
from .shapes import Rearrange

_ORIGIN = np.zeros((1, 1), np.int64)


def transposed(plan: Plan, w: Tensor) -> Weights:
    return pack(plan, w, _ORIGIN, w.width, w.rows, w.width, transpose=True)


class _Left:
    """A left operand's chunk, copied if rows a power of two apart would crowd into few cache sets."""

    def __init__(self, plan: Plan, x: Tensor, columns: int) -> None:
        self.x, padded = x, x.width + ALIGNMENT // x.dtype.itemsize
        is_crowded = x.width * x.dtype.itemsize % 1024 == 0 and columns >= 256 and x.rows >= 48
        self.pitch = (
            padded
            if is_crowded and 512 * padded * x.dtype.itemsize <= min(plan.scratch_limit, 8 << 20)
            else x.width
        )
        self.scratch = self.pitch * x.dtype.itemsize * (self.pitch != x.width)

    def place(self, cut: Cut) -> Address:
        if not self.scratch:
            return cut.rows(self.x)
        copy, width = cut.scratch(self.x.dtype, cut.size * self.pitch), self.x.width
        layout = {"rows": cut.count, "columns": width, "y_pitch": self.pitch, "x_pitch": width}
        cut.call(moves.move, self.x.dtype, False, y=copy, x=self.x, count=1, **layout)
        return copy


def _rows_times(plan: Plan, x: Tensor, weights: Weights, epilogue: Epilogue) -> None:
    y, (m, k), left = epilogue.y, x.shape, _Left(plan, x, epilogue.y.width)

    def emit(cut: Cut) -> None:
        c = Scattered(cut.rows(y), cut.multiples(cut.size, y.width))
        a = Scattered(left.place(cut), cut.multiples(cut.size, left.pitch), cut.multiples(k, 1))
        Product(y.dtype, c, a, weights.right(cut), cut.count, cut.size, k, y.width, epilogue=epilogue).emit(
            cut, shared=True
        )

    cycles, grain = cycles_of(max(m, 4), k, y.width, y.dtype), rows_worth_a_pass(weights.tensor)
    whole, cold = [weights.tensor, *epilogue.reads_whole], weights.tensor if weights.transposed else None
    if not plan.is_constant(weights.tensor):  # each chunk packs its own
        grain *= 2
    plan.add(
        Stage(
            emit,
            m,
            cycles,
            [x, epilogue.gate],
            [y],
            whole,
            grain=grain,
            scratch=left.scratch,
            cold=cold,
            divisible=True,
        )
    )
    ActivationFunctionForward(plan, y, y, epilogue.rest)


def MultiplyTranspose(
    plan: Plan, y: Tensor, x: Tensor, w: Tensor, bias: Tensor | None, then: Activation
) -> None:
    (m, k), n, lanes = x.shape, w.rows, plan.lanes(y.dtype)
    by_dots = m * n * (-(-k // lanes) * (0.7 if min(m, n) >= 4 and k % lanes == 0 else 1) + 5)
    by_tiles = cycles_of(max(m, 2), k, n, y.dtype) + (0 if plan.is_constant(w) else 6 * k * -(-n // lanes))
    if blas.is_faster(m, n, k):
        blas.multiply(plan, y, x, w, transpose_b=True)
        if bias:
            AddRowWise(plan, y, bias)
    elif by_dots < by_tiles:
        _dot_products(plan, y, x, w, bias, by_dots)
    else:
        weights = transposed(plan, w) if plan.is_constant(w) else Weights(w, 0, pitch=k, transposed=True)
        _rows_times(plan, x, weights, Epilogue.forward(plan, y, bias, then))
        return
    ActivationFunctionForward(plan, y, y, then)


def _dot_products(plan: Plan, y: Tensor, x: Tensor, w: Tensor, bias: Tensor | None, cycles: float) -> None:
    (m, k), n = x.shape, w.rows
    shape = (
        (4, 1)
        if n < 3
        else (1, 8)
        if m < 3
        else (4, 4)
        if plan.lanes(y.dtype) * y.dtype.itemsize != 32
        else (3, 4)
    )

    def emit(cut: Cut) -> None:
        left, right = (n * part // cut.parts for part in (cut.part, cut.part + 1))
        operands = {
            "y": cut.rows(y) + left,
            "w": cut.whole(w) + left * k,
            "bias": bias and cut.whole(bias) + left,
        }
        cut.call(
            tile.dot_products, y.dtype, *shape, x=x, m=cut.count, n=right - left, pitch=n, k=k, **operands
        )

    grain = 1 if n < 3 else 4 if w.nbytes <= 256 << 10 else 32
    plan.add(Stage(emit, m, cycles + w.nbytes / 32, [x], [y], [w, bias], grain=grain, divisible=n >= 16))


def Multiply(plan: Plan, y: Tensor, a: Tensor, b: Tensor) -> None:
    if blas.is_faster(y.rows, y.width, b.rows):
        blas.multiply(plan, y, a, b)
    else:
        _rows_times(plan, a, as_weights(plan, b), Epilogue.backward(plan, y))


def TransposeMultiply(plan: Plan, y: Tensor, a: Tensor, b: Tensor) -> None:
    if blas.is_faster(y.rows, y.width, b.rows):
        blas.multiply(plan, y, a, b, transpose_a=True)
    elif y.width == 1:  # its transpose is the same memory, and fills the lanes
        sum_outer_products(plan, y.view(1, y.size), b, a)
    elif cycles_of(y.width, a.rows, y.rows, y.dtype) + y.size < 0.6 * cycles_of(
        y.rows, a.rows, y.width, y.dtype
    ):
        turned = plan.temporary(y.dtype, y.width, y.rows)
        sum_outer_products(plan, turned, b, a)
        Rearrange(plan, y, turned, (1, 0))
    else:
        sum_outer_products(plan, y, a, b)


def sum_outer_products(
    plan: Plan, y: Tensor, a: Tensor, b: Tensor, a_start: int = 0, b_start: int = 0
) -> None:
    """y = a.T @ b, taking as many columns of each as y needs, from the given ones on."""
    (m, n), total = y.shape, SlabSum(plan, y)
    partial, source = total.partial, _Left(plan, a, n)

    def emit(cut: Cut) -> None:
        c = Scattered(cut.accumulator(partial), cut.multiples(m, n))
        left = Scattered(
            source.place(cut) + a_start, cut.multiples(m, 1), cut.multiples(cut.size, source.pitch)
        )
        right = Right(cut.rows(b) + b_start, b.width)
        Product(y.dtype, c, left, right, m, m, cut.count, n, accumulate=cut.continues).emit(cut, shared=True)

    cycles = cycles_of(max(m, 2), a.rows, n, y.dtype)
    # Accumulators pass between threads; without them, the operands would.
    most_slabs = max((a.nbytes + b.nbytes) // (2 * y.nbytes), 1)
    if is_small := y.nbytes <= 160 << 10:  # it should stay in the chain, whose other stages it holds back
        most_slabs = max(affordable_slabs(cycles, y, 0.2), 2)
    grain = 1 if m <= 2 else 24 if is_small else 512
    plan.add(
        Stage(
            emit,
            a.rows,
            cycles,
            [a, b],
            partial=partial,
            grain=grain,
            most_slabs=most_slabs,
            scratch=source.scratch,
            divisible=True,
        )
    )
    total.finish(plan)


def AddRowWise(plan: Plan, y: Tensor, bias: Tensor) -> None:
    stream(plan, elementwise.add_to_rows, writes={"y": y}, reads={}, width=y.width, bias=bias)


def SumColumns(plan: Plan, sums: Tensor, x: Tensor) -> None:
    fold = fold_of(plan, x)
    total, width = SlabSum(plan, sums, fold), fold * x.width
    partial = total.partial

    def emit(cut: Cut) -> None:
        accumulator = {"sums": cut.accumulator(partial), "continues": cut.continues}
        cut.call(sum_columns, x.dtype, x=x, rows=cut.count, width=width, **accumulator)

    cycles = 2 * x.rows // fold * -(-width // plan.lanes(x.dtype))
    plan.add(Stage(emit, x.rows // fold, cycles, [x], partial=partial))
    total.finish(plan)
