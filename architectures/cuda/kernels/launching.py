"""The Python side of the shared headers: each function here matches a helper or struct there."""

from typing import Any

import numpy as np

from ...interface import Activation, Array
from ..plan import Plan, overlap, span
from ..source import ACTIVATION_CODES, BURST, THREADS, Module

# Work is cut for an H100's multiprocessors on every device, so that only shapes decide the order of a sum.
PROCESSORS = 132
FULL_GRID = 8 * PROCESSORS
WARP = 32
MAX_COUNT = 2**31 - 2**10  # of anything that a kernel counts in 32 bits, with room for a tile's overhang

Struct = dict[str, Any]


def ceiling(count: int, size: int) -> int:
    return -(-count // size)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def divisor(value: int, bits: int = 64) -> dict[str, int]:
    """A Divisor, or with 32 bits a ShortDivisor. The magic number fills all bits, so reads negative."""
    shift = (value - 1).bit_length()
    return {"value": value, "magic": ceiling(1 << (bits - 1 + shift), value) - (1 << bits), "shift": shift}


def activated(activation: Activation, kept: Array | None = None) -> Struct:
    """A Finish that applies an activation or, given what it kept, multiplies by its slope."""
    if activation.name == "identity":
        return {}
    return {"kept": kept, "alpha": activation.alpha, "activation": ACTIVATION_CODES[activation.name]}


def merged_slope(plan: Plan, gradient: Array) -> Struct:
    """A Finish that does the next launch's work, if that takes `gradient` back through an activation."""

    def in_place(dx: Array, dy: Array, kept: Array, **_: Any) -> bool:
        return span(dx) == span(dy) == span(gradient) and dy.dtype == gradient.dtype

    merged = plan.absorb("ActivationFunctionBackward", in_place)
    return activated(merged["activation"], merged["kept"]) if merged else {}


def apart(array: Array, *others: Array) -> bool:
    return not any(overlap(array, other) for other in others)


def each(plan: Plan, module: Module, kernel: str, size: int, /, **arguments: Any) -> None:
    plan.call(module, kernel, min(ceiling(size, THREADS), 4 * FULL_GRID), size=size, **arguments)


def transform(plan: Plan, module: Module, kernel: str, size: int, /, **arguments: Any) -> None:
    plan.call(module, kernel, ceiling(size, THREADS * BURST), size=size, **arguments)


def row_teams(array: Array) -> tuple[Struct, int]:
    """The Rows of an array's last axis, and the blocks that give each row a team."""
    columns = array.shape[-1]
    rows, team = array.size // columns, min(power_of_two(columns), WARP)
    return {"rows": rows, "columns": columns, "team": team}, min(ceiling(rows * team, THREADS), FULL_GRID)


def each_row(plan: Plan, module: Module, kernel: str, array: Array, /, **arguments: Any) -> None:
    shape, blocks = row_teams(array)
    plan.call(module, kernel, blocks, shape=shape, **arguments)


def matrix_shape(array: Array) -> tuple[int, int]:
    return array.size // array.shape[-1], array.shape[-1]


def _column_blocks(rows: int, columns: int, narrowest: int) -> tuple[Struct, int, int]:
    """Columns, the blocks across them, and the rows that a block takes at a time."""
    width = min(columns, max(narrowest, THREADS // power_of_two(ceiling(rows, BURST))))
    return {"rows": rows, "columns": columns, "width": width}, ceiling(columns, width), THREADS // width


def transform_rows(plan: Plan, module: Module, kernel: str, array: Array, /, **arguments: Any) -> None:
    rows, columns = matrix_shape(array)
    shape, across, lanes = _column_blocks(rows, columns, WARP)
    down = min(ceiling(rows, lanes * BURST), ceiling(FULL_GRID, across))
    plan.call(module, kernel, (across, down), shape=shape, **arguments)


def sum_rows(
    plan: Plan, module: Module, kernel: str, extents: tuple[int, int], /, passes: int = 2, **arguments: Any
) -> None:
    """Reduce a matrix's rows: in one launch if they are few, otherwise in parts that a second one joins."""
    (rows, columns), pair = extents, 2 * np.dtype("float64").itemsize
    shape, across, lanes = _column_blocks(rows, columns, WARP)
    parts = min(rows // (2 * lanes * BURST), FULL_GRID // across, plan.scratch_bytes // (columns * pair))
    partials = None
    if passes > 1 and parts > 1 and rows > 1024:
        partials, rows = plan.scratch((parts, columns, 2), "float64"), parts
        shape["partials"] = partials
        plan.call(module, kernel, (across, parts), shared=THREADS * pair, shape=shape, **arguments)
    shape, across, _ = _column_blocks(rows, columns, WARP if across >= PROCESSORS else 8)
    plan.call(
        module, kernel, across, shared=THREADS * pair, shape={**shape, "earlier": partials}, **arguments
    )
