"""Convolution with samples in the lanes, for when a group has too few filters to fill them.

A block of as many samples as there are lanes is transposed, so that each of its elements becomes a vector.
The same tables and the same tile then serve, whatever the number of channels.
"""

import math
from dataclasses import dataclass
from typing import Any

from ..plan.affine import Address, Number
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..plan.stage import Stage, affordable_slabs
from ..routines import elementwise, moves, sums
from ..routines.tile import Form
from .epilogue import Epilogue
from .operands import Right, Scattered, panels_of
from .passes import SlabSum
from .product import Product
from .sweeps import Pass

_CACHED_BYTES, _MOST_BYTES = 800 << 10, 8 << 20  # of a block
_PIXEL_BLOCK = 64
_LONGEST_BLOCK_CYCLES = 1e6  # few and longer ones would leave a machine's cores idle


def _block_bytes(plan: Plan, work: Pass, dw: Tensor | None = None) -> int:
    x, outputs = work.padded.x, work.pixels * work.groups.count * work.groups.outputs
    vectors = (
        x.size // work.samples
        + outputs
        + bool(work.padded.scratch) * work.padded.size
        + (dw.size if dw else 0)
    )
    return vectors * plan.lanes(x.dtype) * x.dtype.itemsize


def cycles(plan: Plan, work: Pass, dw: Tensor | None = None) -> float:
    """An estimate, or infinity where the route cannot serve. `dw` is for the weight gradient."""
    x, groups = work.padded.x, work.groups
    lanes, outputs = plan.lanes(x.dtype), work.pixels * groups.count * groups.outputs
    nbytes, blocks = _block_bytes(plan, work, dw), -(-work.samples // lanes)
    vectors = nbytes // (lanes * x.dtype.itemsize)
    if nbytes > min(_MOST_BYTES, plan.scratch_limit) or len(panels_of(groups.outputs, x.dtype)) > 1:
        return math.inf
    products = (
        groups.count
        * sum(len(s.targets) * len(s.depth) for s in work.sweeps)
        * max(groups.outputs * 0.55, 0.8)
    )
    each = (
        products + vectors * (4 if nbytes <= _CACHED_BYTES else 8) + 2 * outputs + (4 * dw.size if dw else 0)
    )
    return (
        each
        * (blocks + blocks % 2 * (each > 50_000))
        * (2 if each > _LONGEST_BLOCK_CYCLES and blocks < 8 else 1)
    )


def _transpose_in(cut: Cut, x: Tensor, first: Number, count: Number, lanes: int) -> Address:
    size = x.size // x.shape[0]
    block = cut.scratch(x.dtype, size * lanes)
    for _ in cut.loop(
        count * -1 + lanes, 0, lanes
    ):  # once, if the block is short: its other lanes must add nothing
        cut.call(moves.fill, x.dtype, y=block, n=size * lanes, value=0)
    layout = {"rows": size, "columns": count, "y_pitch": lanes, "x_pitch": size}
    cut.call(moves.move, x.dtype, True, y=block, x=cut.rows(x) + first * size, count=1, **layout)
    return block


@dataclass(frozen=True)
class _Repeated:
    """An epilogue whose values for each filter fill a vector."""

    epilogue: Epilogue
    bias: Address | None
    norm: Address | None
    lanes: int

    @classmethod
    def of(cls, cut: Cut, epilogue: Epilogue, lanes: int) -> "_Repeated":
        def repeat(values: Tensor | None) -> Address | None:
            if values is None:
                return None
            repeated = cut.scratch(values.dtype, values.size * lanes)
            cut.call(moves.repeat, values.dtype, y=repeated, x=values, rows=values.size, width=lanes)
            return repeated

        return cls(epilogue, repeat(epilogue.bias), repeat(epilogue.norm), lanes)

    def arguments(self, cut: Cut, column: Number = 0) -> dict[str, Any]:
        places = {
            "bias": self.bias and self.bias + column,
            "norm": self.norm and self.norm + column,
            "gate": None,
        }
        return {"relu": self.epilogue.relu, "norm_pitch": self.epilogue.y.width * self.lanes, **places}


def convolve(plan: Plan, work: Pass, w: Tensor, epilogue: Epilogue) -> None:
    y, x, groups, lanes = epilogue.y, work.padded.x, work.groups, plan.lanes(w.dtype)
    weights, size = work.weights(plan, w, groups), y.size // work.samples
    pitch = weights.pitch or panels_of(groups.outputs, y.dtype)[0].width

    def emit(cut: Cut) -> None:
        repeated, results = _Repeated.of(cut, epilogue, lanes), cut.scratch(y.dtype, size * lanes)
        for first, count in cut.pieces(cut.count, lanes):
            source = work.padded.place(cut, _transpose_in(cut, x, first, count, lanes), 1, 1, lanes)
            for sweep in work.sweeps:
                Product(
                    y.dtype,
                    Scattered(results, sweep.table(cut, "targets", lanes=lanes)),
                    Scattered(
                        source, *(sweep.table(cut, name, lanes=lanes) for name in ("sources", "depth"))
                    ),
                    Right(cut.whole(weights.tensor), pitch, skip=sweep.skip, repeat=lanes),
                    len(sweep.targets),
                    len(sweep.targets),
                    len(sweep.depth),
                    groups.outputs * lanes,
                    epilogue=repeated,
                    form=Form.SAMPLES,
                    batch=groups.batch(weights.group_step, lanes),
                ).emit(cut)
            target, layout = (
                cut.rows(y) + first * size,
                {"rows": count, "columns": size, "y_pitch": size, "x_pitch": lanes},
            )
            cut.call(moves.move, y.dtype, True, y=target, x=results, count=1, **layout)
            if epilogue.gate:
                gated = {"dx": target, "dy": target, "kept": cut.rows(epilogue.gate) + first * size}
                cut.call(elementwise.activation_gradient, y.dtype, "relu", alpha=0, n=count * size, **gated)

    whole = [weights.tensor, *epilogue.reads_whole]
    plan.add(
        Stage(
            emit,
            work.samples,
            cycles(plan, work),
            [x, epilogue.gate],
            [y],
            whole,
            grain=lanes,
            multiple=lanes,
            block_scratch=_block_bytes(plan, work),
        )
    )


def weight_gradient(plan: Plan, work: Pass, dw: Tensor, dy: Tensor) -> None:
    """Each lane sums its own samples' gradient, and the lanes are added up at the end of the chunk."""
    x, (sweep,), groups, lanes, total = (
        work.padded.x,
        work.sweeps,
        work.groups,
        plan.lanes(dw.dtype),
        SlabSum(plan, dw),
    )
    used = work.weight_rows(dw)[0] * lanes

    def emit(cut: Cut) -> None:
        by_lane = cut.scratch(dw.dtype, dw.size * lanes)
        cut.call(moves.fill, dw.dtype, y=by_lane, n=dw.size * lanes, value=0)
        for first, count in cut.pieces(cut.count, lanes):
            source = work.padded.place(cut, _transpose_in(cut, x, first, count, lanes), 1, 1, lanes)
            Product(
                dw.dtype,
                Scattered(by_lane, cut.table(emit, used.view)),
                Scattered(source, *(sweep.table(cut, name, lanes=lanes) for name in ("depth", "sources"))),
                Right(_transpose_in(cut, dy, first, count, lanes), dy.width * lanes),
                len(used),
                len(used),
                work.pixels,
                groups.outputs * lanes,
                accumulate=1,
                form=Form.SAMPLE_SUMS,
                depth_block=_PIXEL_BLOCK,
                batch=groups.batch(groups.outputs * lanes, lanes),
            ).emit(cut)
        accumulator = {"total": cut.accumulator(total.partial), "continues": cut.continues}
        cut.call(sums.add_lanes, dw.dtype, vectors=by_lane, n=dw.size, **accumulator)

    estimate = cycles(plan, work, dw)
    most_slabs = max(affordable_slabs(estimate, dw, 0.05), 2)
    plan.add(
        Stage(
            emit,
            work.samples,
            estimate,
            [x, dy],
            partial=total.partial,
            grain=lanes,
            most_slabs=most_slabs,
            multiple=lanes,
            block_scratch=_block_bytes(plan, work, dw),
        )
    )
    total.finish(plan)
