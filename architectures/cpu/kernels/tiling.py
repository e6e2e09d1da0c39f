"""How Winograd's six-point algorithms cover a convolution: their matrices, tables and cost.

F(4, 3) along two axes needs a quarter of the direct route's multiplications. Kernels of 2 to 5 work alike.
The taps of any other axis are `spans`: they lengthen the products' depth as more channels would.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...interface.tables import positions
from ..plan.memory import round_up
from ..routines.winograd import Matrix
from .operands import cycles_of
from .sweeps import Groups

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

    @property
    def _wanted_block(self) -> int:
        return max(_BLOCK_BYTES // self.tile_bytes, self.least_block)

    @property
    def most_block_bytes(self) -> int:
        return 2 * (self._wanted_block + 1) * self.tile_bytes

    def block(self, tiles: int, limit: float = math.inf) -> int:
        """Tiles to transform at a time."""

        block = round_up(-(-tiles // max(round(tiles / self._wanted_block - 0.1), 1)), 2)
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
