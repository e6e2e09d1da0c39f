"""Pooling of any rank."""

import math
from dataclasses import dataclass
from typing import final

from architectures.interface import Array, Window
from architectures.interface.geometry import Padding, PerAxis

from .. import checks
from .base import Recorded, Step
from .layout import Shape
from .spatial import Spatial, check_window, spatial_axes


@dataclass(frozen=True)
class _Pool(Spatial):
    size: PerAxis
    stride: PerAxis | None = None  # the size
    padding: Padding = 0
    ceil: bool = False

    def check(self) -> None:
        checks.flag("ceil", self.ceil)
        self._set(stride=self.size if self.stride is None else self.stride)
        check_window(kernel=self.size, stride=self.stride, padding=self.padding)

    def window(self, shape: Shape) -> Window:
        window = Window(spatial_axes(shape), self.size, self.stride or 1, self.padding, ceil=self.ceil)
        window.require_input_in_every_window()
        return window

    def output_shape(self, shape: Shape) -> Shape:
        return (shape[0], *self.window(shape).output)


@final
@dataclass(frozen=True)
class MaxPool(_Pool):
    """Each window's maximum. Padding never wins, and the first of equal values takes the gradient."""

    def record(self, step: Step, x: Array) -> Recorded:
        window, y = self.window(step.x.shape), step.new_y()
        winners = step.temporary(*step.y.stored, dtype="int32") if step.needs_dx else None
        step.k.Downsample(y, winners, x, window)

        def backward(dy: Array) -> Array:
            step.k.MaxPoolLayerBackward(dx := step.new_dx(), dy, winners, window)
            return dx

        return y, backward


def _average(step: Step, x: Array, window: Window, count_padding: bool) -> Recorded:
    y, channels = step.new_y(), step.x.shape[0]
    inputs, outputs = (step.batch, *window.input, channels), (step.batch, *window.output, channels)
    step.k.AveragePoolForward(y.reshape(outputs), x.reshape(inputs), window, count_padding)

    def backward(dy: Array) -> Array:
        step.k.AveragePoolBackward(
            dx := step.temporary(*inputs[1:]), dy.reshape(outputs), window, count_padding
        )
        return dx

    return y, backward


@final
@dataclass(frozen=True)
class AveragePool(_Pool):
    """Each window's mean. Padding counts as zeros unless `count_padding` is off."""

    count_padding: bool = True

    def check(self) -> None:
        super().check()
        checks.flag("count_padding", self.count_padding)

    def record(self, step: Step, x: Array) -> Recorded:
        return _average(step, x, self.window(step.x.shape), bool(self.count_padding))


@final
@dataclass(frozen=True)
class GlobalAveragePool(Spatial):
    """Each channel's mean: (channels, *spatial) becomes (channels,)."""

    def output_shape(self, shape: Shape) -> Shape:
        spatial_axes(shape)
        return shape[:1]

    def record(self, step: Step, x: Array) -> Recorded:
        positions = math.prod(step.x.shape[1:])
        return _average(step, x, Window((positions,), positions), True)
