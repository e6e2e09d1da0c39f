"""Convolution with fewer multiplications: transform tiles, multiply at each point, transform back."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from ...interface import Window
from ..plan.affine import Address
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor, round_up
from ..plan.stage import Stage, affordable_slabs
from ..routines.winograd import from_points, to_points
from .epilogue import PLAIN, Epilogue
from .operands import Batch, Right, Scattered
from .passes import SlabSum
from .product import Product
from .sweeps import Groups
from .tiling import Axis, Tiling


def choose(
    plan: Plan,
    window: Window,
    x: Tensor,
    filters: int,
    new_weights: bool,
    rival: float,
    reverse: bool = False,
) -> Tiling | None:
    """The cheapest tiling, if it clearly beats the `rival` cycles. `reverse` is for the input gradient.

    float64 is for checking results, so it keeps exact zeros and never takes this route.
    """
    groups = Groups.of(window.groups, x.width, filters)
    if (
        x.dtype.itemsize != 4
        or min(groups.inputs, groups.outputs) < 12
        or (reverse and set(window.stride) != {1})
    ):
        return None
    before = [pad for pad, _ in window.padding]
    sizes = (window.input, window.output)
    if reverse:
        sizes, before = (
            sizes[::-1],
            [reach - 1 - pad for reach, pad in zip(window.reach, before, strict=True)],
        )
    axes = list(map(Axis, sizes[0], sizes[1], window.kernel, window.stride, window.dilation, before))
    able = [axis for axis in range(window.rank) if 2 <= window.kernel[axis] <= 5 and window.stride[axis] == 1]
    tilings = [
        Tiling(
            tuple(replace(axis, fast=i in fast) for i, axis in enumerate(axes)), groups, plan.lanes(x.dtype)
        )
        for count in (1, 2)
        for fast in itertools.combinations(able[::-1], count)
    ]
    samples, limit = x.shape[0], plan.scratch_limit
    fitting = [tiling for tiling in tilings if 16 * tiling.tile_bytes + tiling.weight_bytes <= limit]
    best = min(fitting, key=lambda tiling: tiling.cycles(samples, new_weights), default=None)
    return best if best and best.cycles(samples, new_weights) < 0.85 * rival else None


class _Transformed:
    """Room in scratch space for a block of tiles at every point."""

    def __init__(self, cut: Cut, tiling: Tiling, block: int, pitch: int) -> None:
        self.point_pitch, self.pitch = tiling.point_pitch(block, pitch), pitch
        self.start = cut.scratch(np.dtype("f4"), tiling.points * self.point_pitch)


def _zeros(cut: Cut, count: int) -> Address:
    return cut.table(("zeros", count), lambda: np.zeros(count, np.float32))


def _transform_input(cut: Cut, tiling: Tiling, points: _Transformed, x: Tensor, **tiles: Any) -> None:
    cut.call(
        to_points,
        x.dtype,
        *tiling.matrices("input"),
        False,
        points=points.start,
        point_pitch=points.point_pitch,
        span_pitch=tiling.span_pitch,
        spans=tiling.spans,
        x=x,
        sample_size=x.size // x.shape[0],
        table=cut.table((tiling, "input"), tiling.input_table),
        zeros=_zeros(cut, x.width),
        per_sample=tiling.tiles,
        c=x.width,
        **tiles,
    )


def _transform_weights(plan: Plan, tiling: Tiling, w: Tensor) -> Tensor:
    points = plan.derived([w], tiling.points, tiling.point_pitch(tiling.depth, tiling.filter_pitch))

    def emit(cut: Cut) -> None:
        cut.call(
            to_points,
            w.dtype,
            *tiling.matrices("weight"),
            cut.is_parallel and not plan.is_constant(w),
            points=cut.whole(points) + cut.first * tiling.filter_pitch,
            point_pitch=points.width,
            span_pitch=tiling.filter_pitch,
            spans=1,
            x=w,
            sample_size=0,
            table=cut.table((tiling, "weight"), tiling.weight_table),
            zeros=None,
            per_sample=tiling.depth,
            first=cut.first,
            count=cut.count,
            c=w.width,
        )

    plan.add(Stage(emit, tiling.depth, tiling.weight_bytes / 8, reads_whole=[w], writes_whole=[points]))
    return points


def convolve(plan: Plan, tiling: Tiling, x: Tensor, w: Tensor, epilogue: Epilogue) -> None:
    y, groups, weights = epilogue.y, tiling.groups, _transform_weights(plan, tiling, w)

    def emit(cut: Cut) -> None:
        block = tiling.block(-(-cut.size * tiling.tiles // cut.parts), plan.scratch_limit)
        inputs = _Transformed(cut, tiling, block, tiling.spans * tiling.span_pitch)
        outputs = _Transformed(cut, tiling, block, tiling.filter_pitch)
        depth = cut.table((tiling, "depth"), tiling.depth_table)
        for first, count in cut.pieces(cut.count * tiling.tiles, block, cut.part, cut.parts):
            _transform_input(cut, tiling, inputs, x, first=first, count=count)
            for group in cut.loop(groups.count):
                column = group * groups.outputs
                Product(
                    y.dtype,
                    Scattered(outputs.start + column, cut.multiples(block, outputs.pitch)),
                    Scattered(
                        inputs.start + group * groups.inputs, cut.multiples(block, inputs.pitch), depth
                    ),
                    Right(cut.whole(weights) + column, tiling.filter_pitch),
                    count,
                    block,
                    tiling.depth,
                    groups.outputs,
                    batch=Batch(tiling.points, inputs.point_pitch, weights.width, outputs.point_pitch),
                ).emit(cut)
            cut.call(
                from_points,
                y.dtype,
                *tiling.matrices("output.T"),
                y=y,
                sample_size=y.size // y.shape[0],
                table=cut.table((tiling, "store"), lambda: tiling.output_table(for_storing=True)),
                points=outputs.start,
                point_pitch=outputs.point_pitch,
                tile_pitch=outputs.pitch,
                per_sample=tiling.tiles,
                first=first,
                count=count,
                c=y.width,
                accumulate=0,
                **epilogue.arguments(cut),
            )

    samples, grain = x.shape[0], -(-tiling.least_block // tiling.tiles)
    reads, whole = [x, epilogue.gate], [weights, *epilogue.reads_whole]
    plan.add(
        Stage(
            emit,
            samples,
            tiling.cycles(samples, False),
            reads,
            [y],
            whole,
            grain=grain,
            block_scratch=tiling.most_block_bytes,
            divisible=True,
        )
    )


def weight_gradient(plan: Plan, tiling: Tiling, dw: Tensor, dy: Tensor, x: Tensor) -> None:
    """Sum the gradient of the transformed weights over a chunk, and transform it back."""
    groups, total = tiling.groups, SlabSum(plan, dw)

    def emit(cut: Cut) -> None:
        # Parts take whole vectors of filters, or whole groups.
        step = tiling.lanes if groups.count == 1 else groups.outputs
        left, right = (
            min(-(-dw.width // step) * p // cut.parts * step, dw.width) for p in (cut.part, cut.part + 1)
        )
        if left == right:
            return
        block = tiling.block(cut.size * tiling.tiles, plan.scratch_limit - tiling.weight_bytes)
        pitch, columns = round_up(right - left, tiling.lanes), min(groups.outputs, right - left)
        inputs = _Transformed(cut, tiling, block, tiling.spans * tiling.span_pitch)
        outputs, sums = (
            _Transformed(cut, tiling, block, pitch),
            _Transformed(cut, tiling, tiling.depth, pitch),
        )
        depth = cut.table((tiling, "depth"), tiling.depth_table)
        for first, count in cut.pieces(cut.count * tiling.tiles, block):
            _transform_input(cut, tiling, inputs, x, first=first, count=count)
            cut.call(
                to_points,
                dw.dtype,
                *tiling.matrices("output"),
                False,
                points=outputs.start,
                point_pitch=outputs.point_pitch,
                span_pitch=pitch,
                spans=1,
                x=cut.rows(dy) + left,
                sample_size=dy.size // dy.shape[0],
                table=cut.table((tiling, "load"), lambda: tiling.output_table(for_storing=False)),
                zeros=_zeros(cut, dy.width),
                per_sample=tiling.tiles,
                first=first,
                count=count,
                c=right - left,
            )
            for group in cut.loop((right - left) // columns):
                channel = (group + left // groups.outputs) * groups.inputs
                Product(
                    dw.dtype,
                    Scattered(sums.start + group * columns, cut.multiples(tiling.depth, pitch)),
                    Scattered(inputs.start + channel, depth, cut.multiples(block, inputs.pitch)),
                    Right(outputs.start + group * columns, pitch),
                    tiling.depth,
                    tiling.depth,
                    count,
                    columns,
                    accumulate=first,
                    batch=Batch(tiling.points, inputs.point_pitch, outputs.point_pitch, sums.point_pitch),
                    depth_block=block,
                ).emit(cut)
        cut.call(
            from_points,
            dw.dtype,
            *tiling.matrices("weight.T"),
            y=cut.accumulator(total.partial) + left,
            sample_size=0,
            table=cut.table((tiling, "weight"), tiling.weight_table),
            points=sums.start,
            point_pitch=sums.point_pitch,
            tile_pitch=pitch,
            per_sample=tiling.depth,
            first=0,
            count=tiling.depth,
            c=right - left,
            accumulate=cut.continues,
            **PLAIN,
        )

    cycles = tiling.cycles(x.shape[0], False)
    limits: dict[str, Any] = {
        "grain": -(-64 // tiling.tiles),
        "block_scratch": tiling.most_block_bytes + tiling.weight_bytes,
        "most_slabs": affordable_slabs(cycles, dw, 0.08),
    }
    plan.add(Stage(emit, x.shape[0], cycles, [x, dy], partial=total.partial, divisible=True, **limits))
    total.finish(plan)
