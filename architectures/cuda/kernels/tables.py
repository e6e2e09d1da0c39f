"""Index tables of a window, which let one kernel serve every rank. They cover one sample, and -1 is a gap."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...interface import Array, Window
from .launching import MAX_COUNT, Struct, ceiling, divisor


def _check_size(window: Window, rows: int, taps: int) -> None:
    if rows * taps > MAX_COUNT:
        raise ValueError(
            f"a window of {window.kernel} over {window.input} has {rows * taps} pairs of position and tap; "
            f"Cuda's limit is {MAX_COUNT}"
        )


def _combine(axes: Sequence[np.ndarray], extents: Sequence[int]) -> np.ndarray:
    """The table of row-major positions, from a table of coordinates for each axis."""
    table = np.zeros((1, 1), np.int32)
    for coordinates, extent in zip(axes, extents, strict=True):
        outer = table[:, None, :, None]
        inner = np.where(coordinates < extent, coordinates.clip(-1), -1).astype(np.int32)[None, :, None, :]
        table = np.where((outer < 0) | (inner < 0), -1, outer * extent + inner)
        table = table.reshape(table.shape[0] * table.shape[1], -1)
    return table


def _coordinates_read(window: Window) -> Iterator[np.ndarray]:
    for count, size, stride, gap, (before, _) in zip(
        window.output, window.kernel, window.stride, window.dilation, window.padding, strict=True
    ):
        yield np.arange(count)[:, None] * stride + np.arange(size) * gap - before


def inputs_read(window: Window) -> np.ndarray:
    """[output, tap]: the input that the tap reads."""
    _check_size(window, window.outputs, window.taps)
    return _combine(list(_coordinates_read(window)), window.input)


def outputs_fed(window: Window) -> np.ndarray:
    """[input, tap]: the output whose tap reads the input."""
    _check_size(window, window.inputs, window.taps)
    axes = []
    for count, size, stride, gap, (before, _) in zip(
        window.input, window.kernel, window.stride, window.dilation, window.padding, strict=True
    ):
        output, rest = np.divmod(np.arange(count)[:, None] + before - np.arange(size) * gap, stride)
        axes.append(np.where(rest == 0, output, -1))
    return _combine(axes, window.output)


def windows_holding(window: Window) -> np.ndarray:
    """[input, any]: the outputs of an undilated window that read the input, in order."""
    widths = [
        min(ceiling(size, stride), outputs)
        for size, stride, outputs in zip(window.kernel, window.stride, window.output, strict=True)
    ]
    _check_size(window, window.inputs, math.prod(widths))
    axes = []
    for count, size, stride, width, (before, _) in zip(
        window.input, window.kernel, window.stride, widths, window.padding, strict=True
    ):
        padded = np.arange(count)[:, None] + before
        output = ((padded - size) // stride + 1).clip(0) + np.arange(width)
        axes.append(np.where(output * stride <= padded, output, -1))
    return _combine(axes, window.output)


def taps_counted(window: Window, count_padding: bool) -> np.ndarray:
    """[output]: the divisor of an average."""
    counts = np.ones(1, np.int32)
    for read, size, padding in zip(_coordinates_read(window), window.input, window.padding, strict=True):
        before, after = padding if count_padding else (0, 0)
        counts = np.outer(counts, ((read >= -before) & (read < size + after)).sum(1, np.int32)).ravel()
    return counts


def patches(table: Array, others: int) -> Struct:
    """The Patches of a table on the device that points into samples of `others` positions."""
    return {"table": table, "positions": divisor(len(table)), "others": others, "taps": table.shape[1]}
