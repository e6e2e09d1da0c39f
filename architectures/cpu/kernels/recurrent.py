"""Recurrent cells: each thread takes its own samples through all the steps, with their state in its cache."""

import math
from typing import Any

import numpy as np

from ...interface import Cell
from ..plan.affine import Address, Number
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor, round_up
from ..plan.stage import Stage
from ..routines import indexed, moves, recurrent
from .dense import SumColumns, sum_outer_products, transposed
from .epilogue import Epilogue
from .operands import Right, Scattered, as_weights, cycles_of, rows_worth_a_pass
from .product import Product


class _Sequences:
    """The places and sizes that the calls for one chunk of sequences share."""

    def __init__(self, plan: Plan, cut: Cut, h: Tensor) -> None:
        self.cut, self.dtype, (_, self.steps, self.u) = cut, h.dtype, h.shape
        self.pitch = round_up(self.u, plan.lanes(h.dtype))
        self.sizes = {"rows": cut.count, "steps": self.steps, "u": self.u, "pitch": self.pitch}

    def state(self, blocks: int = 1) -> Address:
        """Zeroed rows in scratch space."""
        rows = self.cut.scratch(self.dtype, self.cut.size * blocks * self.pitch)
        self.cut.call(moves.fill, self.dtype, y=rows, n=self.cut.count * (blocks * self.pitch), value=0)
        return rows

    def at(self, step: Number, **tensors: Tensor | None) -> dict[str, Address | None]:
        return {
            name: self.cut.rows(tensor) + step * math.prod(tensor.shape[2:]) if tensor else None
            for name, tensor in tensors.items()
        }

    def copy(self, y: Address, y_pitch: int, x: Address, x_pitch: int) -> None:
        layout = {"rows": self.cut.count, "columns": self.u, "y_pitch": y_pitch, "x_pitch": x_pitch}
        self.cut.call(moves.move, self.dtype, False, y=y, x=x, count=1, **layout)

    def product(
        self,
        y: Address,
        y_pitch: int,
        x: Address,
        x_pitch: int,
        w: Right,
        depth: int,
        columns: int,
        **options: Any,
    ) -> None:
        cut = self.cut
        c = Scattered(y, cut.multiples(cut.size, y_pitch))
        a = Scattered(x, cut.multiples(cut.size, x_pitch), cut.multiples(depth, 1))
        Product(self.dtype, c, a, w, cut.count, cut.size, depth, columns, **options).emit(cut)


def _costs(plan: Plan, h: Tensor, w: Tensor, cell: Cell) -> dict[str, Any]:
    vectors = -(-h.width // plan.lanes(h.dtype))
    cycles = cycles_of(h.rows, h.width, w.rows, h.dtype) + 16 * h.rows * vectors * cell.gates
    scratch = (cell.gates + 3) * vectors * plan.lanes(h.dtype) * h.dtype.itemsize
    # Nothing but samples can be shared among threads here, so a batch is always worth halving.
    return {
        "cycles": cycles,
        "grain": min(rows_worth_a_pass(w) // 2, -(-h.shape[0] // 2) - h.shape[0] % 2 or 1),
        "scratch": scratch,
    }


def RecurrentForward(
    plan: Plan,
    h: Tensor,
    last: Tensor | None,
    saved: Tensor | None,
    projected: Tensor,
    w: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    cell: Cell,
) -> None:
    u, is_split = h.width, cell is Cell.GRU_RESET_BEFORE
    columns = 2 * u if is_split else w.rows
    weights = transposed(plan, w.view(columns, u))
    candidate = transposed(plan, w.view(u, u, skip=2 * u * u)) if is_split else None
    biased = Epilogue(projected, bias)

    def emit(cut: Cut) -> None:
        chunk = _Sequences(plan, cut, h)
        state, extra, s = chunk.state(), chunk.state(), chunk.state(cell.gates)
        pitch, wide = chunk.pitch, cell.gates * chunk.pitch

        def advance(step: Number, depth: int) -> None:
            inputs = {"state": state, "s": s, **chunk.at(step, projected=projected), **chunk.sizes}
            chunk.product(s, wide, state, pitch, weights.right(cut), depth, columns, epilogue=biased)
            if candidate:
                cut.call(recurrent.reset_state, h.dtype, q=extra, **inputs)
                chunk.product(
                    s + columns,
                    wide,
                    extra,
                    pitch,
                    candidate.right(cut),
                    depth,
                    u,
                    epilogue=biased,
                    column=columns,
                )
            cut.call(
                recurrent.forward_step,
                h.dtype,
                cell,
                memory=extra,
                **chunk.at(step, h=h, saved=saved, mask=mask),
                **inputs,
            )

        advance(0, depth=0)  # the state is zero, so the products are just the bias
        for turn in cut.loop(chunk.steps - 1):
            advance(turn + 1, depth=u)
        if last:
            chunk.copy(cut.rows(last), u, state, pitch)

    whole = [weights.tensor, candidate.tensor if candidate else None, bias]
    plan.add(
        Stage(
            emit,
            h.shape[0],
            reads=[projected, mask],
            writes=[h, last, saved],
            reads_whole=whole,
            **_costs(plan, h, w, cell),
        )
    )


def RecurrentBackward(
    plan: Plan,
    dprojected: Tensor,
    dw: Tensor | None,
    dbias: Tensor | None,
    dh: Tensor | None,
    dlast: Tensor | None,
    h: Tensor,
    saved: Tensor | None,
    w: Tensor,
    mask: Tensor | None,
    cell: Cell,
) -> None:
    u, is_split = h.width, cell is Cell.GRU_RESET_BEFORE
    depth = 2 * u if is_split else w.rows
    weights, earlier = as_weights(plan, w, reused=True), plan.temporary(h.dtype, *h.shape)
    ds = plan.temporary(h.dtype, *dprojected.shape) if cell is Cell.GRU else dprojected

    def emit(cut: Cut) -> None:
        chunk = _Sequences(plan, cut, h)
        dstate, extra, pitch, wide = chunk.state(), chunk.state(), chunk.pitch, chunk.steps * w.rows
        if dlast:
            chunk.copy(dstate, pitch, cut.rows(dlast), u)

        def differentiate(step: Number) -> dict[str, Any]:
            shared = {
                "dstate": dstate,
                **chunk.at(step, dprojected=dprojected, earlier=earlier, saved=saved, mask=mask),
                **chunk.sizes,
            }
            cut.call(
                recurrent.backward_step,
                h.dtype,
                cell,
                dmemory=extra,
                step=step,
                **chunk.at(step, ds=ds, dh=dh, h=h),
                **shared,
            )
            return shared

        for turn in cut.loop(chunk.steps - 1):
            step = turn * -1 + (chunk.steps - 1)
            shared = differentiate(step)
            gradients = cut.rows(ds) + step * w.rows
            if is_split:
                chunk.product(extra, pitch, gradients + depth, wide, weights.right(cut, skip=depth), u, u)
                cut.call(recurrent.reset_gradient, h.dtype, dq=extra, **shared)
            chunk.product(dstate, pitch, gradients, wide, weights.right(cut), depth, u, accumulate=1)
        differentiate(0)  # nothing comes before it

    tensors: dict[str, Any] = {
        "reads": [dh, dlast, h, saved, mask],
        "writes": [dprojected, ds, earlier],
        "reads_whole": [weights.tensor],
    }
    plan.add(Stage(emit, h.shape[0], **tensors, **_costs(plan, h, w, cell)))
    if dw:
        sum_outer_products(plan, dw.view(depth, u), ds, earlier)
    if dw and saved and is_split:
        sum_outer_products(plan, dw.view(u, u, skip=depth * u), ds, saved, a_start=depth, b_start=3 * u)
    if dbias:
        SumColumns(plan, dbias, ds)


def SequenceMask(plan: Plan, mask: Tensor, x: Tensor, value: float) -> None:
    def emit(cut: Cut) -> None:
        with np.errstate(over="ignore"):
            rounded = cut.table(emit, lambda: np.array([value]).astype(x.dtype))
        cut.call(
            indexed.mark_steps, x.dtype, mask=mask, x=x, value=rounded, steps=cut.count, features=x.width
        )

    plan.add(Stage(emit, mask.size, mask.size * (4 + x.width / 4), [x], [mask]))
