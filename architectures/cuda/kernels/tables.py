"""Index tables of a window, which let one kernel serve every rank. They cover one sample, and -1 is a gap."""

import math

import numpy as np

from ...interface import Array, Window, tables
from .launching import MAX_COUNT, Struct, ceiling, divisor


def _check_size(window: Window, rows: int, taps: int) -> None:
    if rows * taps > MAX_COUNT:
        raise ValueError(
            f"a window of {window.kernel} over {window.input} has {rows * taps} pairs of position and tap; "
            f"Cuda's limit is {MAX_COUNT}"
        )


def inputs_read(window: Window) -> np.ndarray:
    """[output, tap]: the input that the tap reads."""
    _check_size(window, window.outputs, window.taps)
    return tables.window_table(window).astype(np.int32)


def outputs_fed(window: Window) -> np.ndarray:
    """[input, tap]: the output whose tap reads the input."""
    _check_size(window, window.inputs, window.taps)
    axes = []
    for count, size, stride, gap, (before, _) in zip(
        window.input, window.kernel, window.stride, window.dilation, window.padding, strict=True
    ):
        output, rest = np.divmod(np.arange(count)[:, None] + before - np.arange(size) * gap, stride)
        axes.append(np.where(rest == 0, output, -1))
    return tables.positions(axes, window.output).astype(np.int32)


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
    return tables.positions(axes, window.output).astype(np.int32)


def taps_counted(window: Window, count_padding: bool) -> np.ndarray:
    """[output]: the divisor of an average."""
    return tables.taps_counted(window, count_padding).astype(np.int32)


def patches(table: Array, others: int) -> Struct:
    """The Patches of a table on the device that points into samples of `others` positions."""
    return {"table": table, "positions": divisor(len(table)), "others": others, "taps": table.shape[1]}
