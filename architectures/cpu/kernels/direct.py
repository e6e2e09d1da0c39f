"""Convolution as the register tile reading a zero-padded chunk through tables of offsets."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...interface import Window
from ..plan.affine import Address
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..plan.stage import Stage, affordable_slabs
from ..routines import moves
from .epilogue import Epilogue
from .passes import SlabSum
from .product import Batch, Product, Right, Scattered, Weights, as_weights, cycles_of, pack, rows_worth_a_pass
from .tables import coordinates_read, for_samples, offsets, pitches, taps_in_use


class Padded:
    """A tensor's samples with enough zeros around them to hold the given coordinates of each axis."""

    def __init__(self, x: Tensor, coordinates: Sequence[np.ndarray]) -> None:
        self.x, self.shape = x, x.shape[1:-1]
        before = [-int(axis.min(initial=0)) for axis in coordinates]
        ends = [
            int(axis.max(initial=size - 1)) + 1 for axis, size in zip(coordinates, self.shape, strict=True)
        ]
        self.extents = tuple(a + b for a, b in zip(before, ends, strict=True))
        self.steps, self.size = pitches(self.extents, x.width), math.prod(self.extents) * x.width
        self.origin = sum(a * step for a, step in zip(before, self.steps, strict=True))
        self.scratch = 0 if self.extents == self.shape else self.size * x.dtype.itemsize

    def place(self, cut: Cut) -> Address:
        """Where the chunk's first sample has its coordinate zero."""
        if not self.scratch:
            return cut.rows(self.x)
        padded = cut.scratch(self.x.dtype, cut.size * self.size)
        starts = cut.table(
            self, lambda: offsets([*map(np.arange, self.shape[:-1])], self.steps[:-1]) + self.origin
        )
        lines = {"lines": math.prod(self.shape[:-1]), "width": self.shape[-1] * self.x.width}
        cut.call(
            moves.pad,
            self.x.dtype,
            y=padded,
            x=self.x,
            starts=starts,
            size=self.size,
            samples=cut.count,
            **lines,
        )
        return padded + self.origin


@dataclass(frozen=True, eq=False)
class Sweep:
    """Pixels that all use the same taps: where each reads and writes, and where each tap's channels lie."""

    sources: np.ndarray
    targets: np.ndarray
    depth: np.ndarray
    skip: int = 0  # rows of the weights that belong to earlier sweeps

    def source_table(self, cut: Cut, padded: Padded) -> Address:
        return cut.table(
            (self, "sources", cut.size), lambda: for_samples(self.sources, cut.size, padded.size)
        )

    def depth_table(self, cut: Cut) -> Address:
        return cut.table((self, "depth"), lambda: self.depth)


@dataclass(frozen=True)
class Groups:
    """How channels meet filters. Groups of one channel and one filter become the lanes of one product."""

    count: int
    inputs: int  # channels that a group reads
    outputs: int
    lanewise: bool

    @classmethod
    def of(cls, groups: int, inputs: int, outputs: int) -> "Groups":
        if groups == inputs == outputs > 1:
            return cls(1, 1, groups, lanewise=True)
        return cls(groups, inputs // groups, outputs // groups, lanewise=False)

    def cycles(self, rows: int, taps: int, dtype: np.dtype) -> float:
        return self.count * cycles_of(rows, taps * self.inputs * (1 + self.lanewise), self.outputs, dtype)

    def batch(self, b_step: int) -> Batch:
        return Batch(self.count, self.inputs, b_step, self.outputs)


def _forward_sweep(
    x: Tensor, window: Window, groups: Groups, filters: int
) -> tuple[Padded, Sweep, np.ndarray]:
    """The last is the taps in use. On a small input, the others never leave the padding."""
    coordinates, used = coordinates_read(window), taps_in_use(window)
    padded = Padded(x, [axis[:, taps] for axis, taps in zip(coordinates, used, strict=True)])
    taps = offsets([axis[0, taps] for axis, taps in zip(coordinates, used, strict=True)], padded.steps)
    sources = offsets([axis[:, 0] - axis[0, 0] for axis in coordinates], padded.steps)
    depth = offsets([taps, np.arange(groups.inputs)], [1, 1])
    return (
        padded,
        Sweep(sources, np.arange(window.outputs) * filters, depth),
        offsets(used, pitches(window.kernel)),
    )


def _convolve(
    plan: Plan, padded: Padded, sweeps: list[Sweep], groups: Groups, weights: Weights, epilogue: Epilogue
) -> None:
    y, samples = epilogue.y, epilogue.y.shape[0]

    def emit(cut: Cut) -> None:
        source = padded.place(cut)
        for sweep in sweeps:
            targets = cut.table(
                (sweep, cut.size), partial(for_samples, sweep.targets, cut.size, y.size // samples)
            )
            Product(
                y.dtype,
                Scattered(cut.rows(y), targets),
                Scattered(source, sweep.source_table(cut, padded), sweep.depth_table(cut)),
                weights.right(cut, sweep.skip),
                cut.count * len(sweep.targets),
                cut.size * len(sweep.targets),
                len(sweep.depth),
                groups.outputs,
                epilogue=epilogue,
                lanewise=groups.lanewise,
                batch=groups.batch(weights.group_step),
            ).emit(cut, shared=True)

    cycles = sum(
        groups.cycles(samples * len(s.targets), len(s.depth) // groups.inputs, y.dtype) for s in sweeps
    )
    grain = -(-rows_worth_a_pass(weights.tensor) // len(sweeps[0].targets))
    reads, whole = [padded.x, epilogue.gate], [weights.tensor, *epilogue.reads_whole]
    plan.add(
        Stage(emit, samples, cycles, reads, [y], whole, grain=grain, scratch=padded.scratch, divisible=True)
    )


def forward(plan: Plan, x: Tensor, w: Tensor, window: Window, epilogue: Epilogue) -> None:
    groups = Groups.of(window.groups, x.width, w.width)
    padded, sweep, taps = _forward_sweep(x, window, groups, w.width)
    if len(taps) == window.taps:
        weights = as_weights(plan, w, groups.count)
    else:
        starts = np.add.outer(np.arange(groups.count) * groups.outputs, taps * (w.size // window.taps))
        weights = pack(plan, w, starts, groups.inputs, groups.outputs, w.width, transpose=False)
    _convolve(plan, padded, [sweep], groups, weights, epilogue)


def _phases(window: Window, axis: int) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Inputs a stride apart, the taps that reach them, and the outputs from which those reach the first."""
    size, stride = window.input[axis], window.stride[axis]
    phases = []
    for first in range(min(stride, size)):
        distance = first + window.padding[axis][0] - np.arange(window.kernel[axis]) * window.dilation[axis]
        inputs, origins = np.arange(first, size, stride), distance // stride
        taps = np.flatnonzero(
            (distance % stride == 0) & (-len(inputs) < origins) & (origins < window.output[axis])
        )
        phases.append((inputs, taps, origins[taps]))
    return phases


def input_gradient(plan: Plan, dy: Tensor, w: Tensor, window: Window, epilogue: Epilogue) -> None:
    """One sweep for each phase of the stride, so that no product with an inserted zero is computed."""
    channels, filters = epilogue.y.width, dy.width
    groups = Groups.of(window.groups, filters, channels)
    phases = [_phases(window, axis) for axis in range(window.rank)]
    reached = [
        np.concatenate([np.r_[origins, origins + len(inputs) - 1] for inputs, _, origins in axis])
        for axis in phases
    ]
    padded = Padded(dy, reached)
    sweeps: list[Sweep] = []
    order: list[int] = []
    for combination in itertools.product(*phases):
        inputs, taps, origins = zip(*combination, strict=True)
        sources = offsets([np.arange(len(axis)) for axis in inputs], padded.steps)
        depth = offsets([offsets(origins, padded.steps), np.arange(groups.inputs)], [1, 1])
        sweeps.append(
            Sweep(
                sources, offsets(inputs, pitches(window.input, channels)), depth, len(order) * groups.inputs
            )
        )
        order += offsets(taps, pitches(window.kernel)).tolist()
    starts = np.add.outer(
        np.arange(groups.count) * groups.inputs, np.array(order or [0]) * (w.size // window.taps)
    )
    weights = pack(plan, w, starts, groups.inputs, groups.outputs, filters, transpose=not groups.lanewise)
    _convolve(plan, padded, sweeps, groups, weights, epilogue)


def weight_gradient(plan: Plan, dw: Tensor, dy: Tensor, x: Tensor, window: Window) -> None:
    """The forward tables with their roles exchanged: taps are the rows, and pixels the depth."""
    groups, samples, total = (
        Groups.of(window.groups, x.width, dy.width),
        x.shape[0],
        SlabSum(plan, dw),
    )
    padded, sweep, taps = _forward_sweep(x, window, groups, dy.width)
    used, idle = (
        offsets([some, np.arange(groups.inputs)], [groups.inputs * dw.width, dw.width])
        for some in (taps, np.setdiff1d(np.arange(window.taps), taps))
    )

    def emit(cut: Cut) -> None:
        product = Product(
            dw.dtype,
            Scattered(cut.accumulator(total.partial), cut.table((emit, "used"), used.view)),
            Scattered(padded.place(cut), sweep.depth_table(cut), sweep.source_table(cut, padded)),
            Right(cut.rows(dy), dy.width),
            len(used),
            len(used),
            cut.count * window.outputs,
            groups.outputs,
            accumulate=cut.continues,
            lanewise=groups.lanewise,
            batch=groups.batch(groups.outputs),
        )
        product.emit(cut, shared=True)
        if len(idle):  # a product of no depth writes their zeros
            rows = cut.table((emit, "idle"), idle.view)
            c, a = product.c._replace(rows=rows), product.a._replace(rows=rows)
            replace(product, c=c, a=a, rows=len(idle), most_rows=len(idle), depth=0).emit(cut, shared=True)

    cycles = groups.cycles(dy.rows, len(taps), dw.dtype)
    limits: dict[str, Any] = {
        "grain": -(-2 * rows_worth_a_pass(dw) // window.outputs),
        "most_slabs": affordable_slabs(cycles, dw, 0.05),
        "scratch": padded.scratch,
    }
    plan.add(Stage(emit, samples, cycles, [x, dy], partial=total.partial, divisible=True, **limits))
    total.finish(plan)
