"""The fully connected layer."""

from dataclasses import dataclass
from typing import ClassVar, final

from architectures.interface import Array

from .. import checks
from .base import Parameter, Recorded, Step, WeightedLayer, rows
from .elementwise import Activation, ActivationOption
from .layout import Layout, Shape


@final
@dataclass(frozen=True)
class Dense(WeightedLayer):
    """y = activation(x @ weight.T + bias) along a sample's last axis."""

    units: int
    activation: ActivationOption = None
    bias: bool = True

    fuses_activation: ClassVar[bool] = True

    def check(self) -> None:
        super().check()
        checks.whole("units", self.units)
        checks.flag("bias", self.bias)
        self._set(activation=Activation.of(self.activation))

    def output_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], self.units)

    def layouts(self, given: Layout) -> tuple[Layout, Layout]:
        # A flat input may come in any order: the weight's columns are stored in the same one.
        x = given if len(given.shape) == 1 else Layout.plain(given.shape)
        return x, Layout.plain(self.output_shape(given.shape))

    def parameters(self, x: Layout) -> dict[str, Parameter]:
        columns = x if len(x.shape) == 1 else Layout.plain(x.shape[-1:])
        axes = (0, *(axis + 1 for axis in columns.axes))
        weight = Parameter(Layout((self.units, *columns.shape), (self.units, *columns.factors), axes))
        return {"weight": weight} | ({"bias": Parameter.of((self.units,), 0.0)} if self.bias else {})

    def record(self, step: Step, x: Array) -> Recorded:
        features, y = step.x.shape[-1], step.new_y()
        x, w = rows(x, features), rows(step.parameters["weight"], features)
        step.k.MultiplyTranspose(rows(y, self.units), x, w, step.parameters.get("bias"), then=step.then)

        def backward(dy: Array) -> Array | None:
            dx, dw = step.new_dx(), rows(step.gradients.get("weight"), features)
            step.k.Backward(rows(dx, features), dw, step.gradients.get("bias"), rows(dy, self.units), x, w)
            return dx

        return y, backward
