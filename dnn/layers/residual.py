"""The skip connection."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, final

from .base import Layer
from .elementwise import Activation, ActivationOption
from .layout import Shape


def as_layers(name: str, layers: Any) -> tuple[Layer, ...]:
    layers = () if layers is None else tuple(layers) if isinstance(layers, list | tuple) else (layers,)
    for index, layer in enumerate(layers):
        if not isinstance(layer, Layer):
            raise TypeError(f"{name}[{index}] must be a layer such as Dense(10), not {layer!r}")
    return layers


@final
@dataclass(frozen=True)
class Residual(Layer):
    """y = activation(body(x) + shortcut(x)). Each is a layer or a list, and is held as a tuple."""

    body: Sequence[Layer] | Layer
    shortcut: Sequence[Layer] | Layer | None = None
    activation: ActivationOption = None

    @property
    def branches(self) -> dict[str, tuple[Layer, ...]]:
        return {"body": as_layers("body", self.body), "shortcut": as_layers("shortcut", self.shortcut)}

    def check(self) -> None:
        self._set(**self.branches, activation=Activation.of(self.activation))
        if not self.body:
            raise ValueError("the body needs at least one layer")

    def output_shape(self, shape: Shape) -> Shape:
        for layer in self.branches["body"]:
            shape = layer.output_shape(shape)
        return shape
