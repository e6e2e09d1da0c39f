"""Choosing a tile and a split for a matrix product, and describing its operands."""

from dataclasses import dataclass
from enum import Enum
from functools import cache

import numpy as np

from ...interface import Array
from ..plan import Plan
from ..source import Module
from .launching import MAX_COUNT, PROCESSORS, Struct, ceiling, divisor, sum_rows


class Order(Enum):
    """(A_ALONG, B_ALONG, RECURRENT) in the source."""

    PLAIN = (1, 0, 0)  # a @ b
    B_TRANSPOSED = (1, 1, 0)
    A_TRANSPOSED = (0, 0, 0)
    RECURRENT = (0, 0, 1)  # a.T @ b, where b has the table and a may have factors


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int
    depth: int
    thread_rows: int
    thread_columns: int
    slices: int
    resident: int  # blocks that must fit a multiprocessor's registers together
    efficiency: float  # the share of cycles left for multiply-adds, estimated from the loads per sum

    @property
    def threads(self) -> int:
        return self.rows // self.thread_rows * self.columns // self.thread_columns * self.slices

    @property
    def shared_values(self) -> int:
        """Two buffers of padded operand tiles, which the finished sums then replace."""
        return max(2 * self.depth * (self.rows + self.columns + 8), self.slices * self.rows * self.columns)

    def module(self, real: np.dtype, order: Order) -> Module:
        settings = {
            "ROWS": self.rows,
            "COLUMNS": self.columns,
            "DEPTH": self.depth,
            "THREAD_ROWS": self.thread_rows,
            "THREAD_COLUMNS": self.thread_columns,
            "SLICES": self.slices,
            "RESIDENT": self.resident,
            **dict(zip(("A_ALONG", "B_ALONG", "RECURRENT"), order.value, strict=True)),
        }
        return Module("product", real, self.threads, tuple(settings.items()))


_SMALL = Tile(16, 16, 64, 4, 4, slices=16, resident=2, efficiency=0.2)
_TILES = {
    "float32": (
        _SMALL,
        Tile(64, 32, 32, 8, 4, slices=2, resident=3, efficiency=0.5),
        Tile(128, 16, 16, 4, 4, slices=1, resident=4, efficiency=0.33),
        Tile(128, 64, 16, 8, 8, slices=1, resident=3, efficiency=0.7),
    ),
    "float64": (_SMALL, Tile(64, 32, 16, 8, 4, slices=2, resident=2, efficiency=0.5)),
}

# A rough model of an H100, in cycles. It only ranks the choices.
_MULTIPLY_ADDS_PER_CYCLE, _STORES_PER_CYCLE = 128, 4  # on each multiprocessor
_JOINED_PER_CYCLE = 250  # on the whole device
_FETCH_LATENCY, _LAUNCH = 500, 4000
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 22, 26, 33, 44, 52, 66, 88, 132, 198, 264, 396)


def tiles(real: np.dtype, order: Order) -> tuple[Tile, ...]:
    """Each costs a compilation, so the rarer uses have fewer."""
    return _TILES[real.name][: 2 if order is Order.RECURRENT else None]


@cache
def choose(
    candidates: tuple[Tile, ...], m: int, n: int, groups: int, terms: int, most_splits: int
) -> tuple[Tile, int]:
    """The tile, and the number of terms in each split, that should finish first."""

    def cycles(choice: tuple[Tile, int]) -> float:
        tile, span = choice
        splits = ceiling(terms, span)
        load = ceiling(_blocks(tile, m, n, groups) * splits, PROCESSORS)
        busy = tile.rows * tile.columns * tile.depth / _MULTIPLY_ADDS_PER_CYCLE / tile.efficiency
        round_ = max(load * busy, ceiling(load, tile.resident) * (busy + _FETCH_LATENCY))
        joining = _LAUNCH + splits * m * n * groups / _JOINED_PER_CYCLE if splits > 1 else 0
        storing = load * tile.rows * tile.columns / _STORES_PER_CYCLE
        return (span // tile.depth + 0.5) * round_ + storing + joining

    splits = [count for count in _SPLITS if count <= max(most_splits, 1)]
    choices = [
        (tile, ceiling(terms, count * tile.depth) * tile.depth) for tile in candidates for count in splits
    ]
    return min(choices, key=cycles)


def _blocks(tile: Tile, m: int, n: int, groups: int) -> int:
    return ceiling(m, tile.rows) * max(ceiling(n, tile.columns), 1) * groups


def matrix(
    values: Array,
    rows: int,
    channels: int,
    *,
    pitch: int | None = None,
    taps: int = 1,
    tap_step: int = 0,
    group_step: int = 0,
    table: Array | None = None,
    inputs: int = 1,
) -> Struct:
    """A Matrix of `taps * channels` columns, which starts at the first of `values`."""
    pitch = channels if pitch is None else pitch
    if taps * channels > MAX_COUNT:
        raise ValueError(f"Cuda multiplies rows of at most {MAX_COUNT} values, not {taps * channels}")
    return {
        "values": values,
        "table": table,
        "rows": rows,
        "pitch": pitch,
        "tap_step": tap_step,
        "group_step": group_step,
        "outputs": divisor(1 if table is None else len(table)),
        "channels": divisor(channels, 32),
        "columns": taps * channels,
        "taps": taps,
        "inputs": inputs,
        "aligned": values.data.ptr % 16 == 0 and not (channels | pitch | tap_step | group_step) % 4,
    }


def product(
    plan: Plan,
    order: Order,
    y: Array | None,
    a: Struct,
    b: Struct,
    *,
    groups: int = 1,
    bias: Array | None = None,
    finish: Struct | None = None,
    a_sums: Array | None = None,
    factors: Struct | None = None,
) -> None:
    """Multiply each group's a and b into its share of y's columns. With no y, only `a_sums` are wanted."""
    real, (a_along, b_along, _) = a["values"].dtype, order.value
    m, terms = (a["rows"], a["columns"]) if a_along else (a["columns"], a["rows"])
    n = 0 if y is None else b["rows" if b_along else "columns"]
    if n > MAX_COUNT:
        raise ValueError(f"Cuda makes rows of at most {MAX_COUNT} values, not {n}")
    size = m * n * groups
    step = size + (0 if a_sums is None else m)
    tile, span = choose(tiles(real, order), m, n, groups, terms, plan.scratch_bytes // (step * real.itemsize))
    splits = ceiling(terms, span)
    final: Struct = {"y": y, "a_sums": a_sums, "bias": bias, "finish": finish or {}}
    first = final
    if splits > 1:
        parts = plan.scratch((splits * step,), real)
        first = {"y": parts, "a_sums": None if a_sums is None else parts[size:], "bias": None, "finish": {}}
    plan.call(
        tile.module(real, order),
        "product",
        (_blocks(tile, m, n, groups), splits),
        shared=tile.shared_values * real.itemsize,
        **first,
        a=a,
        b=b,
        factors=factors or {},
        m=m,
        n=n,
        groups=groups,
        terms=terms,
        span=span,
        split_step=step,
    )
    if splits > 1:
        module, pitch = Module("dense", real), divisor(max(n * groups, 1))
        sum_rows(
            plan, module, "join_splits", (splits, step), 1, splits=parts, size=size, pitch=pitch, **final
        )
