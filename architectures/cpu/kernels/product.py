"""Covering a matrix product with register tiles, and packing its right operand for them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..native import host
from ..plan.affine import Address, Number
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor, round_up
from ..routines import tile
from .epilogue import PLAIN, Epilogue
from .passes import move_blocks

_PANEL_BYTES = 64 << 10  # of the right operand, for one pass over the rows
_ROW_BLOCK = 240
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
    starts = np.cumsum([0, *vectors[:-1]]).tolist()
    return [
        Panel(s * lanes, min(v * lanes, columns - s * lanes), v * lanes)
        for s, v in zip(starts, vectors, strict=True)
    ]


def cycles_of(rows: int, depth: int, columns: int, dtype: np.dtype) -> float:
    vectors = -(-columns // host.vector_unit().lanes(dtype))
    return rows * vectors * (depth * (0.6 if vectors == 1 else 0.5) + 3)


def rows_worth_a_pass(weights: Tensor) -> int:
    """How many rows make it worth reading the weights, from whichever cache can hold them."""
    return 16 if weights.nbytes <= 32 << 10 else 24 if weights.nbytes <= 256 << 10 else 96


class Scattered(NamedTuple):
    """Element (i, k) is at start + rows[i] + depth[k]. A result has rows only."""

    start: Address
    rows: Address
    depth: Address | None = None


@dataclass(frozen=True)
class Right:
    """A right operand: rows that are `pitch` apart, or else panels that are each `packed` rows long."""

    start: Address
    pitch: int = 0
    packed: int = 0
    skip: int = 0  # rows to leave out at the top

    def layout(self, panel: Panel) -> dict[str, Any]:
        if not self.packed:
            return {
                "b": self.start + self.skip * self.pitch + panel.start,
                "b_pitch": self.pitch,
                "b_panel": panel.width,
            }
        start = self.start + panel.start * self.packed + self.skip * panel.width
        return {"b": start, "b_pitch": panel.width, "b_panel": panel.width * self.packed}


@dataclass(frozen=True)
class Weights:
    """The right operands of one or more groups."""

    tensor: Tensor
    group_step: int
    pitch: int = 0
    packed: int = 0

    def right(self, cut: Cut, group: Number = 0, skip: int = 0) -> Right:
        return Right(cut.whole(self.tensor) + group * self.group_step, self.pitch, self.packed, skip)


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


def as_weights(plan: Plan, w: Tensor, rows: int, groups: int = 1) -> Weights:
    """A matrix whose columns are split among groups, packed if `rows` of use repay that."""
    columns, lanes = w.width // groups, plan.lanes(w.dtype)
    in_order = len(panels_of(w.width, w.dtype)) == 1 and columns % lanes == 0
    if in_order or (rows < 200 and not plan.is_constant(w)):
        return Weights(w, columns, pitch=w.width)
    return pack(plan, w, np.arange(groups)[:, None] * columns, w.rows, columns, w.width, transpose=False)


def multiply(
    cut: Cut,
    dtype: np.dtype,
    c: Scattered,
    a: Scattered,
    b: Right,
    rows: Number,
    most_rows: int,
    depth: Number,
    columns: int,
    *,
    accumulate: Number = 0,
    epilogue: Epilogue | None = None,
    column: Number = 0,
    lanewise: bool = False,
    shared: bool = False,
    depth_block: int | None = None,
) -> None:
    """c = a @ b. If `shared`, do this part's share only. `column` is where c starts for the epilogue."""
    lanes, panels = host.vector_unit().lanes(dtype), panels_of(columns, dtype)
    row_part, row_parts, block = 0, 1, most_rows
    # Before the panels are shared out, since the blocks of the depth decide how sums are rounded.
    depth_block = depth_block or _depth_block(depth, panels[0].width * dtype.itemsize)
    if shared and cut.parts > 1:
        panels, row_part, row_parts = _share(panels, most_rows, cut.part, cut.parts)
    if row_parts > 1 or (most_rows > 2 * _ROW_BLOCK and len(panels) > 1):
        pieces = round_up(-(-most_rows // _ROW_BLOCK), row_parts)
        block = round_up(-(-most_rows // pieces), 2)
    for top, height in (
        cut.pieces(rows, block, row_part, row_parts) if block < most_rows or row_part else [(0, rows)]
    ):
        for panel, count in _runs(panels):
            cut.call(
                tile.multiply,
                dtype,
                panel.width // lanes,
                panel.columns < panel.width,
                lanewise,
                c=c.start + panel.start,
                c_rows=c.rows + top,
                a=a.start + (panel.start if lanewise else 0),
                a_rows=a.rows + top,
                a_depth=a.depth,
                rows=height,
                depth=depth,
                depth_block=depth_block,
                panels=count,
                last_lanes=panel.columns - panel.width + lanes,
                accumulate=accumulate,
                **b.layout(panel),
                **(epilogue.arguments(cut, column + panel.start) if epilogue else PLAIN),
            )


def _depth_block(depth: Number, row_bytes: int) -> int:
    usual = _PANEL_BYTES // row_bytes
    if not isinstance(depth, int) or not depth:
        return usual
    return -(-depth // -(-depth // (usual + usual // 2)))


def _runs(panels: list[Panel]) -> Iterator[tuple[Panel, int]]:
    """The first of each run of like panels, and the run's length."""
    for _, run in itertools.groupby(panels, lambda panel: panel[1:]):
        like = list(run)
        yield like[0], len(like)


def _share(panels: list[Panel], rows: int, part: int, parts: int) -> tuple[list[Panel], int, int]:
    """A part's panels, and which of how many shares of the rows is its own."""
    total = sum(panel.width for panel in panels)

    def split(ways: int) -> list[list[Panel]]:
        return [
            [p for p in panels if (2 * p.start + p.width) * ways // (2 * total) == way] for way in range(ways)
        ]

    def cost(ways: int) -> float:
        width = max(sum(panel.width for panel in share) for share in split(ways))
        height = round_up(-(-rows * ways // parts), 2)
        return width * height + 12 * (width + height)  # arithmetic, and fetching the operands

    ways = min((ways for ways in range(1, min(parts, len(panels)) + 1) if parts % ways == 0), key=cost)
    return split(ways)[part % ways], part // ways, parts // ways
