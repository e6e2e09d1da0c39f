"""A convolution's passes as tables of offsets into zero-padded samples."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...interface import Window
from ...interface.tables import coordinates_read
from ..plan.affine import Address, Number
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..routines import moves
from .operands import Batch, Weights, as_weights, cycles_of, pack
from .tables import offsets, pitches, taps_in_use


@dataclass(frozen=True)
class Groups:
    """How channels meet filters. `lanewise`, groups of one channel and one filter are one product's lanes."""

    count: int
    inputs: int  # channels that a group reads
    outputs: int
    lanewise: bool = False

    @classmethod
    def of(cls, groups: int, inputs: int, outputs: int) -> "Groups":
        return cls(groups, inputs // groups, outputs // groups)

    def merged(self) -> "Groups":
        is_depthwise = self.inputs == self.outputs == 1 < self.count
        return Groups(1, 1, self.count, lanewise=True) if is_depthwise else self

    def cycles(self, rows: int, depth: int, dtype: np.dtype) -> float:
        return self.count * cycles_of(rows, depth + depth // 2 * self.lanewise, self.outputs, dtype)

    def batch(self, b_step: int, lanes: int = 1) -> Batch:
        return Batch(self.count, self.inputs * lanes, b_step, self.outputs * lanes)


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

    def place(self, cut: Cut, source: Address, samples: Number, most_samples: int, lanes: int = 1) -> Address:
        """Pad samples whose elements are `lanes` wide, and say where the first has its coordinate zero."""
        if not self.scratch:
            return source

        def starts() -> np.ndarray:
            return (offsets([*map(np.arange, self.shape[:-1])], self.steps[:-1]) + self.origin) * lanes

        padded = cut.scratch(self.x.dtype, most_samples * self.size * lanes)
        cut.call(
            moves.pad,
            self.x.dtype,
            y=padded,
            x=source,
            starts=cut.table(self, starts),
            lines=math.prod(self.shape[:-1]),
            width=self.shape[-1] * self.x.width * lanes,
            size=self.size * lanes,
            samples=samples,
        )
        return padded + self.origin * lanes


@dataclass(frozen=True, eq=False)
class Sweep:
    """Pixels that all use the same taps: where each reads and writes, and where each tap's channels lie."""

    sources: np.ndarray
    targets: np.ndarray
    depth: np.ndarray
    skip: int = 0  # rows of the weights that belong to earlier sweeps

    def table(self, cut: Cut, name: str, samples: int = 1, sample_size: int = 0, lanes: int = 1) -> Address:
        return cut.table(
            (self, name, samples),
            lambda: offsets([np.arange(samples), getattr(self, name)], [sample_size, lanes]),
        )


@dataclass(frozen=True, eq=False)
class Pass:
    """Sweeps that together write every pixel once. `taps` are those in use, in the order of the sweeps.

    On a small input, the other taps never leave the padding.
    """

    padded: Padded
    sweeps: list[Sweep]
    groups: Groups
    taps: np.ndarray
    is_backward: bool = False

    @property
    def samples(self) -> int:
        return self.padded.x.shape[0]

    @property
    def pixels(self) -> int:
        return sum(len(sweep.targets) for sweep in self.sweeps)

    def weights(self, plan: Plan, w: Tensor, groups: Groups) -> Weights:
        tap_size = w.shape[-2] * w.width
        if not self.is_backward and len(self.taps) * tap_size == w.size:
            return as_weights(plan, w, groups.count)
        filters = np.arange(groups.count) * (w.width // groups.count)
        starts = np.add.outer(filters, (self.taps if len(self.taps) else np.zeros(1, np.int64)) * tap_size)
        return pack(
            plan, w, starts, groups.inputs, groups.outputs, w.width, self.is_backward and not groups.lanewise
        )

    def weight_rows(self, dw: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The offsets of the rows in use, and of the others."""
        starts = np.arange(dw.rows).reshape(-1, self.groups.inputs) * dw.width
        return starts[self.taps].ravel(), np.delete(starts, self.taps, axis=0).ravel()


def forward_pass(x: Tensor, filters: int, window: Window) -> Pass:
    groups, coordinates, used = (
        Groups.of(window.groups, x.width, filters),
        coordinates_read(window),
        taps_in_use(window),
    )
    read = [axis[:, taps] for axis, taps in zip(coordinates, used, strict=True)]
    padded = Padded(x, read)
    sources = offsets([axis[:, 0] - axis[0, 0] for axis in read], padded.steps)
    depth = offsets([*(axis[0] for axis in read), np.arange(groups.inputs)], [*padded.steps, 1])
    sweep = Sweep(sources, np.arange(window.outputs) * filters, depth)
    return Pass(padded, [sweep], groups, offsets(used, pitches(window.kernel)))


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


def backward_pass(dy: Tensor, channels: int, window: Window) -> Pass:
    """One sweep for each phase of the stride, so that no product with an inserted zero is computed."""
    groups, phases = (
        Groups.of(window.groups, dy.width, channels),
        [_phases(window, a) for a in range(window.rank)],
    )
    reached = [[np.r_[origins, origins + len(inputs) - 1] for inputs, _, origins in axis] for axis in phases]
    padded = Padded(dy, list(map(np.concatenate, reached)))
    sweeps: list[Sweep] = []
    order: list[int] = []
    for combination in itertools.product(*phases):
        inputs, taps, origins = zip(*combination, strict=True)
        sources = offsets([np.arange(len(axis)) for axis in inputs], padded.steps)
        depth = offsets([*origins, np.arange(groups.inputs)], [*padded.steps, 1])
        targets = offsets(inputs, pitches(window.input, channels))
        sweeps.append(Sweep(sources, targets, depth, len(order) * groups.inputs))
        order += offsets(taps, pitches(window.kernel)).tolist()
    return Pass(padded, sweeps, groups, np.array(order, np.int64), is_backward=True)
