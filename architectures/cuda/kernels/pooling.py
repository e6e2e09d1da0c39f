"""Max and average pooling."""

from typing import Any

from ...interface import Array, Window
from ..plan import Plan
from ..source import Module
from . import tables
from .launching import divisor, each, merged_slope


def _forward(plan: Plan, kernel: str, y: Array, window: Window, **arguments: Any) -> None:
    patches = tables.patches(plan.constant(tables.inputs_read(window)), window.inputs)
    module, channels = Module("pooling", y.dtype), divisor(y.shape[-1])
    each(plan, module, kernel, y.size, y=y, channels=channels, patches=patches, **arguments)


def _backward(plan: Plan, kernel: str, dx: Array, window: Window, **arguments: Any) -> None:
    patches = tables.patches(plan.constant(tables.windows_holding(window)), window.outputs)
    module, channels, finish = Module("pooling", dx.dtype), divisor(dx.shape[-1]), merged_slope(plan, dx)
    each(plan, module, kernel, dx.size, dx=dx, channels=channels, patches=patches, finish=finish, **arguments)


def Downsample(plan: Plan, y: Array, winners: Array | None, x: Array, window: Window) -> None:
    _forward(plan, "max_pool", y, window, winners=winners, x=x)


def MaxPoolLayerBackward(plan: Plan, dx: Array, dy: Array, winners: Array, window: Window) -> None:
    _backward(plan, "max_pool_backward", dx, window, dy=dy, winners=winners)


def AveragePoolForward(plan: Plan, y: Array, x: Array, window: Window, count_padding: bool) -> None:
    counts = plan.constant(tables.taps_counted(window, count_padding))
    _forward(plan, "average_pool", y, window, x=x, counts=counts)


def AveragePoolBackward(plan: Plan, dx: Array, dy: Array, window: Window, count_padding: bool) -> None:
    counts = plan.constant(tables.taps_counted(window, count_padding))
    _backward(plan, "average_pool_backward", dx, window, dy=dy, counts=counts)
