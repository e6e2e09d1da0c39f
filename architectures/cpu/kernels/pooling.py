"""Max and average pooling, by lists of the positions that each result reads."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ...interface import Window
from ...interface.tables import taps_counted, window_table
from ..native.routine import Routine
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Home, Tensor
from ..plan.stage import Stage
from ..routines import pooling
from .normalization import relu_input_behind

_LONGEST_UNROLLED = 9


def _lists(window: Window, backward: bool) -> tuple[np.ndarray, np.ndarray]:
    """The bounds and entries of: each window's inputs or, backward, the windows that hold each input."""
    table = window_table(window)
    owners, entries = np.nonzero(table >= 0)[0], table[table >= 0]
    if backward:
        order = np.argsort(entries, kind="stable")
        owners, entries = entries[order], owners[order]
    counts = np.bincount(owners, minlength=window.inputs if backward else window.outputs)
    return np.r_[0, np.cumsum(counts)].astype(np.int64), entries.astype(np.int32)


def _pool(
    plan: Plan,
    routine: Routine,
    flag: Hashable,
    window: Window,
    backward: bool,
    writes: dict[str, Tensor | None],
    reads: dict[str, Tensor | None],
    shares: np.ndarray | None = None,
) -> None:
    bounds, lists = _lists(window, backward)
    lengths, result = np.diff(bounds), next(iter(writes.values()))
    assert result is not None
    length = int(lengths[0]) if lengths.min() == lengths.max() <= _LONGEST_UNROLLED else 0
    targets, sources = (window.inputs, window.outputs) if backward else (window.outputs, window.inputs)

    def emit(cut: Cut) -> None:
        tables = {"bounds": bounds, "lists": lists} | ({} if shares is None else {"shares": shares})
        arguments: dict[str, Any] = {
            name: cut.table((emit, name), table.view) for name, table in tables.items()
        }
        sizes = {"samples": cut.count, "targets": targets, "sources": sources, "c": result.width}
        cut.call(routine, result.dtype, length, flag, **writes, **reads, **arguments, **sizes)

    samples = result.shape[0]
    cycles = samples * 2 * (len(lists) + targets) * -(-result.width // plan.lanes(result.dtype))
    plan.add(Stage(emit, samples, cycles, list(reads.values()), list(writes.values())))


def Downsample(plan: Plan, y: Tensor, winners: Tensor | None, x: Tensor, window: Window) -> None:
    _pool(plan, pooling.maximum, winners is not None, window, False, {"y": y, "winners": winners}, {"x": x})


def _maxima_of(plan: Plan, x: Tensor, winners: Tensor, window: Window) -> Tensor | None:
    """The output of the Downsample of x that chose these winners, if all three still hold its values."""
    writes: list[Tensor] = []
    for step in plan.earlier_steps():
        if step.name == "Downsample" and step.winners == winners and step.window == window:
            intact = all(
                tensor.storage.home is Home.TEMPORARY and not any(map(tensor.overlaps, writes))
                for tensor in (x, winners, step.y)
            )
            return step.y if intact and step.x.is_same_memory(x) else None
        writes += [tensor for _, tensor in step.operands(writes=True)]
    return None


def MaxPoolLayerBackward(plan: Plan, dx: Tensor, dy: Tensor, winners: Tensor, window: Window) -> None:
    # A ReLU before the pool can go by the maxima, so that its own, larger output need not be stored.
    rectified = relu_input_behind(plan, dx)
    pooled = rectified and _maxima_of(plan, rectified, winners, window)
    if pooled:
        plan.absorb()
    reads = {"dy": dy, "winners": winners, "pooled": pooled}
    _pool(plan, pooling.maximum_gradient, pooled is not None, window, True, {"dx": dx}, reads)


def _shares(window: Window, count_padding: bool, dtype: np.dtype) -> np.ndarray:
    return (1 / taps_counted(window, count_padding)).astype(dtype)


def AveragePoolForward(plan: Plan, y: Tensor, x: Tensor, window: Window, count_padding: bool) -> None:
    _pool(
        plan,
        pooling.average,
        False,
        window,
        False,
        {"y": y},
        {"x": x},
        _shares(window, count_padding, y.dtype),
    )


def AveragePoolBackward(plan: Plan, dx: Tensor, dy: Tensor, window: Window, count_padding: bool) -> None:
    _pool(
        plan,
        pooling.average,
        True,
        window,
        True,
        {"y": dx},
        {"x": dy},
        _shares(window, count_padding, dx.dtype),
    )
