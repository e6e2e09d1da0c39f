"""Convolution with fewer multiplications: Winograd's six-point algorithms along one or two axes.

F(4, 3) along two axes needs a quarter of the direct route's. Kernels of 2 to 5 work alike. The taps of any
other axis are `spans`: they lengthen the products' depth as more channels would.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...interface import Window
from ..plan.affine import Address
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor, round_up
from ..plan.stage import Stage, affordable_slabs
from ..routines.winograd import Matrix, from_points, to_points
from .epilogue import PLAIN, Epilogue
from .operands import Batch, Right, Scattered, cycles_of
from .passes import SlabSum
from .product import Product
from .sweeps import Groups
from .tables import positions

_NODES = (0.0, 0.625, -0.625, 1.5, -1.5)  # and infinity; these round far less than whole numbers do
_POINTS = len(_NODES) + 1

_BLOCK_BYTES = 400 << 10  # of transformed tiles, to stay in the second cache


@functools.cache
def _matrices(taps: int) -> dict[str, Matrix]:
    """What takes the inputs, the weights and the outputs' gradient to the points, and their transposes."""
    if taps == 1:
        forms = dict.fromkeys(("input", "weight", "output"), np.ones((1, 1)))
    else:
        others = [np.poly([q for q in _NODES if q != p]) for p in _NODES]
        scales = np.array([*(np.polyval(other, p) for other, p in zip(others, _NODES, strict=True)), 1.0])

        def powers(count: int) -> np.ndarray:
            return np.vstack([np.vander(_NODES, count, increasing=True), np.eye(count)[-1]])

        inputs = np.array([*(np.r_[other[::-1], 0] for other in others), np.poly(_NODES)[::-1]])
        forms = {
            "input": inputs,
            "weight": powers(taps) / scales[:, None],
            "output": powers(_POINTS + 1 - taps),
        }
    forms |= {f"{name}.T": matrix.T for name, matrix in forms.items()}
    return {name: tuple(map(tuple, matrix.tolist())) for name, matrix in forms.items()}


@dataclass(frozen=True)
class Axis:
    """Output o's tap t reads input o * stride + t * dilation - before, where `before` may be negative."""

    input: int
    output: int
    kernel: int
    stride: int
    dilation: int
    before: int
    fast: bool = False

    @property
    def outputs_per_tile(self) -> int:
        return _POINTS + 1 - self.kernel if self.fast else 1

    @functools.cached_property
    def origins(self) -> np.ndarray:
        """Each tile's first output. Those of a tile are a dilation apart."""
        every = np.arange(self.output)
        return every[every // self.dilation % self.outputs_per_tile == 0]


@dataclass(frozen=True)
class Tiling:
    axes: tuple[Axis, ...]
    groups: Groups
    lanes: int

    @functools.cached_property
    def tiles(self) -> int:
        return math.prod(len(axis.origins) for axis in self.axes)

    @property
    def spans(self) -> int:
        return math.prod(axis.kernel for axis in self.axes if not axis.fast)

    @property
    def points(self) -> int:
        return _POINTS ** sum(axis.fast for axis in self.axes)

    @property
    def depth(self) -> int:
        return self.spans * self.groups.inputs

    @property
    def channels(self) -> int:
        return self.groups.count * self.groups.inputs

    @property
    def filters(self) -> int:
        return self.groups.count * self.groups.outputs

    @property
    def span_pitch(self) -> int:
        return round_up(self.channels, self.lanes)

    @property
    def filter_pitch(self) -> int:
        return round_up(self.filters, self.lanes)

    def point_pitch(self, rows: int, pitch: int) -> int:
        """An odd number of vectors, which spreads the points over the cache's sets."""
        return (rows * pitch // self.lanes | 1) * self.lanes

    @property
    def tile_bytes(self) -> int:
        return 4 * self.points * (self.spans * self.span_pitch + self.filter_pitch)

    @property
    def weight_bytes(self) -> int:
        return 4 * self.points * self.depth * self.filter_pitch

    @property
    def least_block(self) -> int:
        """Tiles that repay reading the transformed weights."""
        return 12 if self.weight_bytes <= 300 << 10 else 24 if self.weight_bytes <= 700 << 10 else 48

    def cycles(self, samples: int, new_weights: bool) -> float:
        tiles = samples * self.tiles
        products = (
            self.points
            * self.groups.count
            * cycles_of(tiles, self.depth, self.groups.outputs, np.dtype("f4"))
        )
        passes = -(-tiles // self.block(tiles)) * (self.weight_bytes > 700 << 10) + 4 * new_weights
        return products + 4.5 * tiles * self.tile_bytes / (4 * self.lanes) + passes * self.weight_bytes / 32

    def block(self, tiles: int, limit: float = math.inf) -> int:
        """Tiles to transform at a time."""
        wanted = max(_BLOCK_BYTES // self.tile_bytes, self.least_block)
        block = round_up(-(-tiles // max(round(tiles / wanted - 0.1), 1)), 2)
        return int(min(block, tiles, limit / self.tile_bytes - 2))

    def matrices(self, name: str) -> tuple[Matrix, ...]:
        taps = [1, *(axis.kernel for axis in self.axes if axis.fast)]
        return tuple(_matrices(count)[name] for count in taps[-2:])

    def _pixels_last(self, table: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
        """Reorder a table's columns, which have one index for each axis, to put the fast axes last."""
        order = sorted(range(len(sizes)), key=lambda axis: self.axes[axis].fast)
        return table.reshape(-1, *sizes).transpose(0, *(axis + 1 for axis in order))

    def input_table(self) -> np.ndarray:
        sizes = [_POINTS if axis.fast else axis.kernel for axis in self.axes]
        coordinates = [
            np.add.outer(axis.origins * axis.stride - axis.before, np.arange(size) * axis.dilation)
            for axis, size in zip(self.axes, sizes, strict=True)
        ]
        return (
            self._pixels_last(positions(coordinates, [axis.input for axis in self.axes]), sizes)
            * self.channels
        )

    def output_table(self, for_storing: bool) -> np.ndarray:
        coordinates = [np.add.outer(a.origins, np.arange(a.outputs_per_tile) * a.dilation) for a in self.axes]
        table = positions(coordinates, [axis.output for axis in self.axes]) * self.filters
        return np.where(table < 0, table[:, :1], table) if for_storing else table

    def weight_table(self) -> np.ndarray:
        """The weights as tiles: one for each span and channel, whose pixels are the taps of the fast axes."""
        kernel = [axis.kernel for axis in self.axes]
        taps = self._pixels_last(np.arange(math.prod(kernel)), kernel).reshape(self.spans, 1, -1)
        return (taps * self.groups.inputs + np.arange(self.groups.inputs)[:, None]) * self.filters

    def depth_table(self) -> np.ndarray:
        return np.add.outer(np.arange(self.spans) * self.span_pitch, np.arange(self.groups.inputs))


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
        Stage(emit, samples, tiling.cycles(samples, False), reads, [y], whole, grain=grain, divisible=True)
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
        "most_slabs": affordable_slabs(cycles, dw, 0.08),
    }
    plan.add(Stage(emit, x.shape[0], cycles, [x, dy], partial=total.partial, divisible=True, **limits))
    total.finish(plan)
