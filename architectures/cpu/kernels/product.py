"""Covering a matrix product with register tiles, and sharing it among parts."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ..native import host
from ..plan.affine import Number
from ..plan.cut import Cut
from ..plan.memory import ALIGNMENT, round_up
from ..routines import moves, tile
from ..routines.tile import Form
from .epilogue import PLAIN
from .operands import Ahead, Batch, Panel, Right, Scattered, even_panels, panels_of

_PANEL_VECTORS = 2048  # of the right operand, for one pass over the rows
_ROW_BLOCK = 512
_SINGLE = Batch()


class Finishing(Protocol):
    def arguments(self, cut: Cut, column: Number = 0) -> dict[str, Any]:
        """The tile's epilogue, from a given column on."""


@dataclass(frozen=True)
class Product:
    """c = a @ b, for a chunk. `column` is where c starts for the epilogue."""

    dtype: np.dtype
    c: Scattered
    a: Scattered
    b: Right
    rows: Number
    most_rows: int
    depth: Number
    columns: int
    accumulate: Number = 0
    epilogue: Finishing | None = None
    column: Number = 0
    form: Form = Form.BROADCAST
    batch: Batch = _SINGLE
    depth_block: int | None = None

    @property
    def _lanes(self) -> int:
        return host.vector_unit().lanes(self.dtype)

    @property
    def _has_columns_in_lanes(self) -> bool:
        return self.form in (Form.BROADCAST, Form.LANEWISE)

    @property
    def _panels(self) -> list[Panel]:
        if self._has_columns_in_lanes:
            return panels_of(self.columns, self.dtype)
        return even_panels(self.columns // self._lanes, self._lanes)

    @functools.cached_property
    def _block(self) -> int:
        """The same for every part, since the blocks of the depth decide how sums are rounded."""
        usual = _PANEL_VECTORS * self._lanes // self._panels[0].width
        if self.depth_block or not isinstance(self.depth, int) or not self.depth:
            return self.depth_block or usual
        return -(-self.depth // -(-self.depth // (usual + usual // 2)))

    def emit(self, cut: Cut, shared: bool = False) -> None:
        """If `shared`, do this part's share only."""
        if shared and cut.parts > 1 and self.batch.size % cut.parts == 0:
            size = self.batch.size // cut.parts
            self._items(cut.part * size, size).emit(cut)
            return
        panels, part, parts = self._panels, 0, 1
        if shared and cut.parts > 1:
            panels, part, parts = _share(panels, self.most_rows, cut.part, cut.parts)
        height = self.most_rows
        if parts > 1 or (height > 2 * _ROW_BLOCK and len(panels) > 1):
            height = round_up(-(-height // round_up(-(-height // _ROW_BLOCK), parts)), 2)
        ahead = None
        if cut.upcoming and self.batch.size == 1:
            start, size = cut.upcoming
            ahead = Ahead(start, 1, min(size, _PANEL_VECTORS * self._lanes), 0)
        packs = self.depth != 0 and self._has_columns_in_lanes and self.b.needs_packing(height, self._lanes)
        for top, rows in (
            cut.pieces(self.rows, height, part, parts)
            if parts > 1 or height < self.most_rows
            else [(0, self.rows)]
        ):
            band = replace(self, c=self.c.below(top), a=self.a.below(top), rows=rows, depth_block=self._block)
            if packs and panels:
                for item in cut.loop(self.batch.size):
                    band._items(item, 1)._emit_packing(cut, panels, ahead)
                continue
            for index, (panel, count) in enumerate(_runs(panels)):
                fetch = ahead if index == 0 else None
                band._tiles(
                    cut, panel, panel.start, 0, self.depth, fetch, panels=count, **self.b.layout(panel)
                )

    def _items(self, first: Number, size: int) -> "Product":
        _, a_step, b_step, c_step = self.batch
        return replace(
            self,
            c=self.c._replace(start=self.c.start + first * c_step),
            a=self.a._replace(start=self.a.start + first * a_step),
            b=replace(self.b, start=self.b.start + first * b_step),
            column=self.column + first * c_step,
            batch=self.batch._replace(size=size),
        )

    def _emit_packing(self, cut: Cut, panels: Sequence[Panel], ahead: Ahead | None) -> None:
        """Pack one block of b at a time, and fetch the next while this one is multiplied."""
        b, block, runs = self.b, self._block, list(_runs(panels))
        packed = cut.shared_scratch(self.dtype, block * panels[0].width)
        for top, length in cut.pieces(self.depth, block):
            for index, (panel, count) in enumerate(runs):
                for turn in cut.loop(count):
                    left = turn * panel.width + panel.start
                    layout = {
                        "rows": length,
                        "columns": panel.columns,
                        "y_pitch": panel.width,
                        "x_pitch": b.pitch,
                    }
                    cut.call(
                        moves.move, self.dtype, b.transposed, y=packed, x=b.at(top, left), count=1, **layout
                    )
                    fetch = ahead
                    if count > 1 or index + 1 < len(runs):
                        fetch = b.block(top, left + panel.width, length, block, panel.width)
                    elif isinstance(self.depth, int) and self.depth > block:
                        fetch = b.block(top + block, panels[0].start, block, block, panels[0].width)

                    self._tiles(
                        cut,
                        panel,
                        left,
                        top,
                        length,
                        fetch,
                        panels=1,
                        b=packed,
                        b_pitch=panel.width,
                        b_panel=0,
                    )

    def _tiles(
        self,
        cut: Cut,
        panel: Panel,
        left: Number,
        top: Number,
        depth: Number,
        ahead: Ahead | None,
        **right: Any,
    ) -> None:
        lanes, line = self._lanes, ALIGNMENT // self.dtype.itemsize
        cut.call(
            tile.multiply,
            self.dtype,
            panel.width // lanes,
            panel.columns < panel.width,
            self.form,
            c=self.c.start + left,
            c_rows=self.c.rows,
            a=self.a.start + (left if self.form is Form.LANEWISE else 0),
            a_rows=self.a.rows,
            a_depth=self.a.depth and self.a.depth + top,
            rows=self.rows,
            depth=depth,
            depth_block=self._block,
            depth_before=top,
            depth_after=0 if depth is self.depth else self.depth + (top + depth) * -1,
            last_lanes=panel.columns - panel.width + lanes,
            accumulate=self.accumulate,
            ahead=ahead and ahead.start,
            ahead_width=ahead and ahead.width,
            ahead_pitch=ahead and ahead.pitch,
            ahead_lines=ahead and ahead.rows * -(-ahead.width // line),
            **dict(zip(("batch", "a_step", "b_step", "c_step"), self.batch, strict=True)),
            **(self.epilogue.arguments(cut, self.column + left) if self.epilogue else PLAIN),
            **right,
        )


def _runs(panels: Sequence[Panel]) -> Iterator[tuple[Panel, int]]:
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
