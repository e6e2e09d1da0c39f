"""The operands of a matrix product: how their columns form panels, and how weights are packed."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..native import host
from ..plan.affine import Address, Number
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..routines import tile
from .passes import move_blocks

_PACKING_ROWS = 256


class Panel(NamedTuple):
    """Columns that one tile covers, and their width in whole vectors' elements."""

    start: int
    columns: int
    width: int


def panels_of(columns: int, dtype: np.dtype) -> list[Panel]:
    unit = host.vector_unit()
    lanes, widest = unit.lanes(dtype), tile.widest_panel(unit)
    whole, left = divmod(-(-columns // lanes), widest)
    vectors = [widest] * whole + [left] * (left > 0)
    if left == 1 and whole and widest > 2:  # a tile of one vector waits for its loads
        vectors[-2:] = [widest - 1, 2]
    starts = itertools.accumulate([0, *vectors[:-1]])
    return [
        Panel(s * lanes, min(v * lanes, columns - s * lanes), v * lanes)
        for s, v in zip(starts, vectors, strict=True)
    ]


def even_panels(vectors: int, lanes: int) -> list[Panel]:
    """As few as the registers allow, for a left operand of whole vectors, which is the costlier to read."""
    count = -(-vectors // (host.vector_unit().registers // 5))
    edges = [-(-vectors * index // count) * lanes for index in range(count + 1)]
    return [Panel(start, end - start, end - start) for start, end in itertools.pairwise(edges)]


def cycles_of(rows: int, depth: int, columns: int, dtype: np.dtype) -> float:
    vectors = -(-columns // host.vector_unit().lanes(dtype))
    return rows * vectors * (depth * (0.7 if vectors == 1 else 0.5) + 3)


def rows_worth_a_pass(weights: Tensor) -> int:
    """How many rows make it worth reading the weights, from whichever cache can hold them."""
    return 16 if weights.nbytes <= 32 << 10 else 24 if weights.nbytes <= 256 << 10 else 96


class Scattered(NamedTuple):
    """Element (i, k) is at start + rows[i] + depth[k]. A result has rows only."""

    start: Address
    rows: Address
    depth: Address | None = None

    def below(self, top: Number) -> "Scattered":
        return self._replace(rows=self.rows + top)


class Batch(NamedTuple):
    """Products of one shape, and how far apart their operands lie."""

    size: int = 1
    a_step: int = 0
    b_step: int = 0
    c_step: int = 0


class Ahead(NamedTuple):
    """A matrix to fetch into the cache while a product runs."""

    start: Address
    rows: Number
    width: int
    pitch: int


@dataclass(frozen=True)
class Right:
    """A right operand: panels that are each `packed` rows long, or else a matrix, or its transpose."""

    start: Address
    pitch: int = 0
    packed: int = 0
    transposed: bool = False
    skip: int = 0  # rows to leave out at the top
    repeat: int = 1  # columns that each element of a matrix stands for

    def layout(self, panel: Panel) -> dict[str, Any]:
        if not self.packed:
            return {
                "b": self.at(0, panel.start // self.repeat),
                "b_pitch": self.pitch,
                "b_panel": panel.width // self.repeat,
            }
        start = self.start + panel.start * self.packed + self.skip * panel.width
        return {"b": start, "b_pitch": panel.width, "b_panel": panel.width * self.packed}

    def at(self, row: Number, column: Number) -> Address:
        row += self.skip
        return self.start + (column * self.pitch + row if self.transposed else row * self.pitch + column)

    def block(self, row: Number, column: Number, rows: Number, most_rows: int, columns: int) -> Ahead:
        shape = (columns, most_rows) if self.transposed else (rows, columns)
        return Ahead(self.at(row, column), shape[0], shape[1], self.pitch)

    def needs_packing(self, rows: int, lanes: int) -> bool:
        """Whether to copy each block before `rows` rows use it: to transpose it, align it or gather it."""
        if self.transposed or self.packed:
            return self.transposed
        return rows >= (48 if self.pitch % lanes else 96 if self.pitch > 8 * lanes else math.inf)


@dataclass(frozen=True)
class Weights:
    """The right operands of one or more groups."""

    tensor: Tensor
    group_step: int
    pitch: int = 0
    packed: int = 0
    transposed: bool = False

    def right(self, cut: Cut, skip: int = 0) -> Right:
        return Right(cut.whole(self.tensor), self.pitch, self.packed, self.transposed, skip)


def pack(
    plan: Plan, w: Tensor, starts: np.ndarray, depth: int, columns: int, pitch: int, transpose: bool
) -> Weights:
    """For each group g, stack the depth x columns matrices at `starts[g]` in w, and cut them into panels.

    Their rows are `pitch` apart, or their columns if `transpose`.
    """
    (groups, runs), panels = starts.shape, np.array(panels_of(columns, w.dtype))
    total, padded = runs * depth, int(panels[:, 2].sum())
    packed = plan.derived([w], groups, total * padded)
    group, panel, run, top = np.ix_(
        range(groups), range(len(panels)), range(runs), range(0, depth, _PACKING_ROWS)
    )
    left, width, wide = (panels[:, field][panel] for field in range(3))
    targets = (group * padded + left) * total + (run * depth + top) * wide
    sources = starts[group, run] + (top + left * pitch if transpose else top * pitch + left)
    move_blocks(
        plan,
        packed,
        w,
        (targets, sources, np.minimum(depth - top, _PACKING_ROWS), width, wide),
        pitch,
        transpose,
    )
    return Weights(packed, total * padded, packed=total)


def as_weights(plan: Plan, w: Tensor, groups: int = 1, reused: bool = False) -> Weights:
    """A matrix whose columns are split among groups, packed ahead if it is constant or much `reused`."""
    columns = w.width // groups
    in_order = len(panels_of(w.width, w.dtype)) == 1 and columns % plan.lanes(w.dtype) == 0
    if in_order or not (reused or plan.is_constant(w)):
        return Weights(w, columns, pitch=w.width)
    return pack(plan, w, np.arange(groups)[:, None] * columns, w.rows, columns, w.width, transpose=False)
