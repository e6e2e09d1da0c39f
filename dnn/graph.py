"""A net's layers with their shapes, storage orders and parameters settled. Nothing here allocates."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import checks
from .layers import Activation, Layer, Layout, Parameter, Recurrent, Residual, Shape, WeightedLayer
from .layers.layout import MAX_RANK
from .layers.masks import padding_values

MAX_LAYERS = 10_000
MAX_NESTING = 32
SIZE_RULE = f"a net may have {MAX_LAYERS} layers, nested {MAX_NESTING} deep"
MAX_SAMPLE_VALUES = 2**28  # entering or leaving any one layer
MAX_PARAMETERS = 2**30
ALIGNMENT = 16  # values, which is at least 64 bytes


@dataclass(eq=False)
class Slot:
    """A parameter's place in the flat buffers."""

    name: str
    parameter: Parameter
    layer: Layer
    before_relu: bool = False
    start: int = 0

    @property
    def trainable(self) -> bool:
        return not self.parameter.statistic and getattr(self.layer, "trainable", True)

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.parameter.layout.size)

    def option(self, name: str, default: Any) -> Any:
        """The layer's own initializer or penalty, or else the net's."""
        own = getattr(self.layer, name) if isinstance(self.layer, WeightedLayer) else None
        return default if own is None else own


@dataclass(eq=False)
class Node:
    """A layer in its place. A layer's `activation=` is a node of its own, with the same name."""

    name: str
    layer: Layer
    x: Layout
    y: Layout
    slots: dict[str, Slot] = field(default_factory=dict)
    branches: tuple[list["Node"], ...] = ()
    implied: bool = False
    padding: float | None = None  # the value that marks the input's padded steps

    @property
    def trains(self) -> bool:
        return any(slot.trainable for node in walk([self]) for slot in node.slots.values())


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for branch in node.branches:
            yield from walk(branch)


def as_shape(shape: Any) -> Shape:
    given = shape if hasattr(shape, "__len__") else [shape]
    sizes = tuple(checks.whole("input_shape", size) for size in given[: MAX_RANK + 1])
    _check_size("input_shape", sizes)
    return sizes


def _check_size(what: str, shape: Shape) -> None:
    if not 1 <= len(shape) <= MAX_RANK:
        raise ValueError(f"{what} must have from 1 to {MAX_RANK} axes")
    if not 1 <= math.prod(shape) <= MAX_SAMPLE_VALUES:
        raise ValueError(f"{what} is {shape}, but a sample may hold from 1 to {MAX_SAMPLE_VALUES} values")


class Graph:
    """Trainable parameters fill the first `trainable_size` values of a flat buffer of `size`."""

    def __init__(self, input_shape: Any, layers: tuple[Layer, ...]) -> None:
        self.input_shape, self.layers = as_shape(input_shape), layers
        self._placed = 0
        self.nodes, output = self._chain(layers, Layout.plain(self.input_shape), "", 0)
        self.output_shape = output.shape
        _mark_relus(self.nodes, False)
        nodes = list(walk(self.nodes))
        self.slots = {slot.name: slot for node in nodes for slot in node.slots.values()}
        self.counted = [
            node.name for node in nodes if any(s.parameter.statistic for s in node.slots.values())
        ]
        self.counted_by_epoch = [node.name for node in nodes if getattr(node.layer, "averages_epoch", False)]
        self.is_random = any(node.layer.is_random for node in nodes)
        self.values_per_sample = math.prod(self.input_shape) + sum(n.y.size for n in nodes if not n.implied)
        self.size = self.trainable_size = 0
        for slot in sorted(self.slots.values(), key=lambda slot: not slot.trainable):
            slot.start = self.size
            self.size += -(-slot.parameter.layout.size // ALIGNMENT) * ALIGNMENT
            if self.size > MAX_PARAMETERS:
                raise ValueError(f"{slot.name} takes the net past the limit of {MAX_PARAMETERS} parameters")
            if slot.trainable:
                self.trainable_size = self.size

    def _chain(
        self, layers: Sequence[Layer], x: Layout, prefix: str, depth: int
    ) -> tuple[list[Node], Layout]:
        self._placed += len(layers)
        if self._placed > MAX_LAYERS or depth > MAX_NESTING:
            raise ValueError(SIZE_RULE)
        nodes, padding = [], padding_values(layers)
        for index, layer in enumerate(layers):
            name = f"{prefix}{index}"
            nodes.append(
                self._residual(name, layer, x, depth)
                if isinstance(layer, Residual)
                else _place(name, layer, x)
            )
            nodes[-1].padding = padding.get(index)
            activation = getattr(layer, "activation", None)
            if isinstance(activation, Activation) and activation.name != "identity":
                nodes.append(_place(name, activation, nodes[-1].y))
                nodes[-1].implied = True
            x = nodes[-1].y
        return nodes, x

    def _residual(self, name: str, layer: Residual, x: Layout, depth: int) -> Node:
        body, y = self._chain(layer.branches["body"], x, f"{name}.body.", depth + 1)
        shortcut, skipped = self._chain(layer.branches["shortcut"], body[0].x, f"{name}.shortcut.", depth + 1)
        if y.shape != skipped.shape:
            raise ValueError(
                f"layer {name} (Residual): the body gives {y.shape}, but the shortcut gives {skipped.shape}"
            )
        return Node(name, layer, body[0].x, y, branches=(body, shortcut))


def _place(name: str, layer: Layer, given: Layout) -> Node:
    try:
        x, y = layer.layouts(given)
        _check_size("its output", y.shape)
        slots = {
            key: Slot(f"{name}.{key}", parameter, layer) for key, parameter in layer.parameters(x).items()
        }
    except ValueError as error:
        raise ValueError(
            f"layer {name} ({type(layer).__name__}) cannot take {given.shape}: {error}"
        ) from None
    return Node(name, layer, x, y, slots)


def _mark_relus(nodes: Sequence[Node], before_relu: bool) -> bool:
    """Mark the weights whose next activation is a ReLU, with no other weights on the way to it."""
    for node in reversed(nodes):
        if node.branches:
            before_relu = any([_mark_relus(branch, before_relu) for branch in node.branches])  # noqa: C419
        elif isinstance(node.layer, Activation) and node.layer.name != "identity":
            before_relu = node.layer.name in ("relu", "leaky_relu")
        elif drawn := [slot for slot in node.slots.values() if slot.parameter.value is None]:
            for slot in drawn:
                slot.before_relu = before_relu and not isinstance(node.layer, Recurrent)
            before_relu = False
    return before_relu
