"""Recurrent cells over whole sequences."""

from typing import Any

import numpy as np

from ...interface import Array, Cell
from ..plan import Plan
from ..source import CELL_CODES, Module
from .launching import FULL_GRID, PROCESSORS, WARP, Struct, ceiling, divisor, each_row, power_of_two
from .product import Order, matrix, product

SHARED_BYTES = 48 << 10  # what a block may use on every device
SAMPLES = (1, 4)  # in a block; several share each read of the weights
MOST_BLOCKS, _MOST_THREADS = 8 * FULL_GRID, 512


def module(real: np.dtype, samples: int) -> Module:
    return Module("recurrent", real, _MOST_THREADS, (("SAMPLES", samples),))


def SequenceMask(plan: Plan, mask: Array, x: Array, value: float) -> None:
    each_row(plan, Module("elementwise", x.dtype), "sequence_mask", x, mask=mask, x=x, value=value)


def _walk(plan: Plan, kernel: str, w: Array, mask: Array | None, cell: Cell, **arrays: Any) -> None:
    """Launch the forward or the backward pass through all steps."""
    (batch, steps, units), real = arrays["h"].shape, w.dtype
    sample_bytes = (2 + cell.gates) * units * real.itemsize
    samples = SAMPLES[batch >= SAMPLES[1] * PROCESSORS and SAMPLES[1] * sample_bytes <= SHARED_BYTES]
    blocks, shared, overflow = min(ceiling(batch, samples), MOST_BLOCKS), samples * sample_bytes, None
    if shared > SHARED_BYTES:
        if sample_bytes > plan.scratch_bytes:
            raise ValueError(f"{units} recurrent units need a scratch limit of at least {sample_bytes} bytes")
        blocks, shared = min(blocks, plan.scratch_bytes // sample_bytes), 0
        overflow = plan.scratch((blocks, 2 + cell.gates, units), real)
    # Going forward a team reads neighbouring weights. Going back neighbouring teams do, so they stay small.
    outputs, terms, largest = (len(w), units, WARP) if kernel == "forward" else (units, len(w), 4)
    team = min(power_of_two(ceiling(terms, 16)), largest)
    layer = {
        "w": w,
        "mask": mask,
        "overflow": overflow,
        "batch": batch,
        "steps": steps,
        "units": divisor(units, 32),
        "cell": CELL_CODES[cell],
        "gates": cell.gates,
        "blocks": cell.saved,
        "team": team,
    }
    threads = min(ceiling(max(outputs * team, samples * units), WARP) * WARP, _MOST_THREADS)
    plan.call(module(real, samples), kernel, blocks, threads=threads, shared=shared, layer=layer, **arrays)


def RecurrentForward(
    plan: Plan,
    h: Array,
    last: Array | None,
    saved: Array | None,
    projected: Array,
    w: Array,
    bias: Array | None,
    mask: Array | None,
    cell: Cell,
) -> None:
    _walk(plan, "forward", w, mask, cell, h=h, last=last, saved=saved, projected=projected, bias=bias)


def RecurrentBackward(
    plan: Plan,
    dprojected: Array,
    dw: Array | None,
    dbias: Array | None,
    dh: Array | None,
    dlast: Array | None,
    h: Array,
    saved: Array | None,
    w: Array,
    mask: Array | None,
    cell: Cell,
) -> None:
    _walk(plan, "backward", w, mask, cell, dprojected=dprojected, dh=dh, dlast=dlast, h=h, saved=saved)
    if dw is None and dbias is None:
        return
    batch, steps, units = h.shape

    def blocks(array: Array, first: int, count: int = 1) -> Struct:
        return matrix(array.reshape(-1)[first * units :], batch * steps, count * units, pitch=array.shape[-1])

    def gradients(first: int, count: int, inputs: Struct, factors: Struct | None = None) -> None:
        y, sums = (
            None if each is None else each[first * units : (first + count) * units] for each in (dw, dbias)
        )
        product(
            plan, Order.RECURRENT, y, blocks(dprojected, first, count), inputs, a_sums=sums, factors=factors
        )

    step_before = plan.constant(np.arange(-1, steps - 1, dtype=np.int32)[:, None])
    states = matrix(h, batch * steps, units, table=step_before, inputs=steps)
    gradients(0, 2 if cell.gates == 3 else cell.gates, states)
    if cell is Cell.GRU:
        gradients(2, 1, states, factors=blocks(saved, 0))
    elif cell is Cell.GRU_RESET_BEFORE:
        gradients(2, 1, blocks(saved, 3))
