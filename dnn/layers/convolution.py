"""Convolution of any rank, and its transpose."""

import math
from dataclasses import dataclass
from typing import ClassVar, final

from architectures.interface import Array, Window
from architectures.interface.geometry import Padding, PerAxis, per_axis

from .. import checks
from .base import Parameter, Recorded, Step, WeightedLayer
from .elementwise import Activation, ActivationOption
from .layout import Layout, Shape
from .spatial import Spatial, check_window, spatial_axes


@dataclass(frozen=True)
class _Convolution(Spatial, WeightedLayer):
    filters: int
    kernel: PerAxis
    stride: PerAxis = 1
    padding: Padding = 0
    dilation: PerAxis = 1
    groups: int = 1
    bias: bool = True
    activation: ActivationOption = None

    def check(self) -> None:
        super().check()
        checks.flag("bias", self.bias)
        if checks.whole("filters", self.filters) % checks.whole("groups", self.groups):
            raise ValueError(f"{self.filters} filters do not make {self.groups} groups")
        check_window(kernel=self.kernel, stride=self.stride, padding=self.padding, dilation=self.dilation)
        self._set(activation=Activation.of(self.activation, axis=0))

    def _window_over(self, shape: Shape, positions: Shape, padding: Padding) -> Window:
        if shape[0] % self.groups:
            raise ValueError(f"{shape[0]} channels do not make {self.groups} groups")
        return Window(positions, self.kernel, self.stride, padding, self.dilation, self.groups)

    def _parameters(self, x: Layout, first: int, second: int) -> dict[str, Parameter]:
        kernel = per_axis("kernel", self.kernel, len(x.shape) - 1)
        shape, taps = (first, second // self.groups, *kernel), math.prod(kernel)
        fans = (x.shape[0] // self.groups * taps, self.filters // self.groups * taps)
        weight = Parameter(Layout(shape, shape, (*range(2, len(shape)), 1, 0)), fans=fans)
        return {"weight": weight} | ({"bias": Parameter.of((self.filters,), 0.0)} if self.bias else {})


@final
@dataclass(frozen=True)
class Conv(_Convolution):
    """Cross-correlation with a weight of shape (filters, channels / groups, *kernel)."""

    fuses_activation: ClassVar[bool] = True

    def window(self, shape: Shape) -> Window:
        return self._window_over(shape, spatial_axes(shape), self.padding)

    def output_shape(self, shape: Shape) -> Shape:
        return (self.filters, *self.window(shape).output)

    def parameters(self, x: Layout) -> dict[str, Parameter]:
        return self._parameters(x, self.filters, x.shape[0])

    def record(self, step: Step, x: Array) -> Recorded:
        window, w, y = self.window(step.x.shape), step.parameters["weight"], step.new_y()
        step.k.ConvLayerForward(y, x, w, step.parameters.get("bias"), window, then=step.then)

        def backward(dy: Array) -> Array | None:
            dx, gradients = step.new_dx(), step.gradients
            step.k.ConvLayerBackward(dx, gradients.get("weight"), gradients.get("bias"), dy, x, w, window)
            return dx

        return y, backward


@final
@dataclass(frozen=True)
class ConvTranspose(_Convolution):
    """The adjoint of Conv, with a weight of shape (channels, filters / groups, *kernel).

    `output_padding` adds outputs at the end of each axis. "same" gives input * stride of them.
    """

    output_padding: PerAxis = 0

    def check(self) -> None:
        super().check()
        extra = self.output_padding
        per_axis("output_padding", extra, len(extra) if isinstance(extra, tuple) else 1, least=0)

    def window(self, shape: Shape) -> Window:
        """The convolution that leads from this layer's output back to its input."""
        sizes = spatial_axes(shape)
        extra = per_axis("output_padding", self.output_padding, len(sizes), least=0)
        same = Window(sizes, self.kernel, self.stride, "same", self.dilation)
        if self.padding == "same":
            if any(extra):
                raise ValueError('padding "same" fixes the output size, so it takes no output_padding')
            grown = tuple(size * stride for size, stride in zip(sizes, same.stride, strict=True))
            return self._window_over(shape, grown, "same")
        outputs, padding = [], []
        for axis, (before, after) in enumerate(Window(sizes, 1, padding=self.padding).padding):
            stride = same.stride[axis]
            if extra[axis] >= stride + after:
                raise ValueError(f"output_padding {extra[axis]} must be smaller than the stride, {stride}")
            outputs.append((sizes[axis] - 1) * stride + same.reach[axis] - before - after + extra[axis])
            padding.append((before, max(after - extra[axis], 0)))
        if min(outputs) < 1:
            raise ValueError(f"padding {self.padding} leaves no output")
        return self._window_over(shape, tuple(outputs), padding)

    def output_shape(self, shape: Shape) -> Shape:
        return (self.filters, *self.window(shape).input)

    def parameters(self, x: Layout) -> dict[str, Parameter]:
        return self._parameters(x, x.shape[0], self.filters)

    def record(self, step: Step, x: Array) -> Recorded:
        k, window, w, y = step.k, self.window(step.x.shape), step.parameters["weight"], step.new_y()
        k.CalculateConvActivationGradients(y, x, w, window)
        if self.bias:
            k.AddConvBiases(y, step.parameters["bias"])

        def backward(dy: Array) -> Array | None:
            if "weight" in step.gradients:
                k.CalculateConvWeightGradients(step.gradients["weight"], x, dy, window)
            if "bias" in step.gradients:
                k.CalculateConvBiasGradients(step.gradients["bias"], dy)
            if (dx := step.new_dx()) is not None:
                k.ConvLayerForward(dx, dy, w, None, window)
            return dx

        return y, backward
