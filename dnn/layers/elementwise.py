"""Layers that keep their input's shape and have no parameters."""

from dataclasses import dataclass, field
from typing import ClassVar, final

from architectures import interface
from architectures.interface import Array
from architectures.interface.activation import FORMULAS
from architectures.interface.names import choose

from .. import checks
from .base import Layer, Recorded, Step
from .layout import Layout, Shape


@final
@dataclass(frozen=True)
class Activation(Layer):
    """`alpha` is for leaky_relu and elu. Softmax acts along one sample's `axis`."""

    name: str
    alpha: float | None = None
    axis: int = field(default=-1, kw_only=True)

    def check(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"an activation is a name such as 'relu', not {self.name!r}")
        choose("activation", self.name, [*FORMULAS, "softmax"])
        checks.whole("axis", self.axis, least=-64)
        if self.alpha is not None:
            checks.not_negative("alpha", self.alpha)
        if function := self.function:
            self._set(alpha=function.alpha, axis=-1)
        elif self.alpha:
            raise ValueError("softmax takes no alpha")

    @classmethod
    def of(cls, option: "Activation | str | None", axis: int = -1) -> "Activation":
        """What a layer's `activation=` stands for."""
        if isinstance(option, Activation):
            return option
        return cls("identity" if option is None else option, axis=axis)

    @property
    def function(self) -> interface.Activation | None:
        """None for softmax, which is not element-wise."""
        return None if self.name == "softmax" else interface.Activation(self.name, self.alpha)

    def output_shape(self, shape: Shape) -> Shape:
        if not -len(shape) <= self.axis < len(shape):
            raise ValueError(f"there is no axis {self.axis}")
        return shape

    def layouts(self, given: Layout) -> tuple[Layout, Layout]:
        layout = given if self.function else Layout.with_last(self.output_shape(given.shape), self.axis)
        return layout, layout

    def record(self, step: Step, x: Array) -> Recorded:
        k, y, function = step.k, step.new_y(), self.function
        if function:
            k.ActivationFunctionForward(y, x, function)
        else:
            k.Softmax(y, x)

        def backward(dy: Array) -> Array:
            if function:
                k.ActivationFunctionBackward(dy, dy, x if function.needs_input else y, function)
            else:
                k.SoftmaxBackward(dy, dy, y)
            return dy

        return y, backward


# What `activation=` takes. A layer holds an Activation, which is the identity by default.
ActivationOption = Activation | str | None


@final
@dataclass(frozen=True)
class Dropout(Layer):
    """In training, zeroes each value with probability `rate` and scales up the others."""

    rate: float

    is_random: ClassVar[bool] = True

    def check(self) -> None:
        self._set(rate=checks.below_one("rate", self.rate))

    def layouts(self, given: Layout) -> tuple[Layout, Layout]:
        return given, given

    def record(self, step: Step, x: Array) -> Recorded:
        if not (step.training and self.rate):
            return x, lambda dy: dy
        offset = step.shared.first * step.x.size if step.shared else 0
        y = step.new_y()
        step.k.DropoutForward(y, x, step.clock, self.rate, step.key, offset)

        def backward(dy: Array) -> Array:
            step.k.DropoutBackward(dy, dy, step.clock, self.rate, step.key, offset)
            return dy

        return y, backward
