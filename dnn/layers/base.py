"""What a layer is, and what it is given when a step is recorded."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import DTypeLike

from architectures.interface import IDENTITY, Activation, Array, Recorder
from architectures.interface.names import choose

from .. import checks
from .initializers import INITIALIZERS
from .layout import Layout, Shape

# Takes the gradient by a layer's output, which it may overwrite, and returns the gradient by its input.
Backward = Callable[[Array], Array | None]
Recorded = tuple[Array, Backward]


@dataclass(frozen=True)
class Parameter:
    """An array that a layer keeps. It starts at `value`, or is drawn by the initializer if that is None.

    Only drawn parameters are penalised. A `statistic` has no gradient. `fans` is (fan-in, fan-out).
    """

    layout: Layout
    value: float | None = None
    statistic: bool = False
    fans: tuple[int, int] | None = None

    @classmethod
    def of(cls, shape: Shape, value: float | None = None) -> "Parameter":
        return cls(Layout.plain(shape), value)

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def fan_in_and_out(self) -> tuple[int, int]:
        return self.fans or (math.prod(self.shape[1:]), self.shape[0] * math.prod(self.shape[2:]))


class SharedBatch(Protocol):
    """A batch of `total` samples that several processes share; this one's start at `first`."""

    total: int
    first: int

    def pool_moments(self, k: Recorder, moments: Array) -> None:
        """Record the exchange that turns this share's mean and variance into the whole batch's."""

    def summed(self, k: Recorder, *arrays: Array) -> list[Array]:
        """Record an exchange, and return new arrays that hold the sums over all processes."""


@dataclass
class Step:
    """One layer's view of the step being recorded. Arrays are in stored order, samples first."""

    k: Recorder
    batch: int
    dtype: np.dtype
    training: bool
    x: Layout
    y: Layout
    parameters: Mapping[str, Array]
    gradients: Mapping[str, Array]  # empty if the layer is frozen, or nothing is trained
    needs_dx: bool  # whether an earlier layer needs the gradient by this one's input
    then: Activation = IDENTITY  # for a layer that `fuses_activation` to apply
    key: int = 0  # for random kernels, with `clock`, which counts the batches trained on
    clock: Array | None = None
    counter: Array | None = None  # one int64 of the layer's own, which is saved with the net
    mask: Array | None = None  # (batch, time): 1 for a padded sequence's real steps, and 0 for the others
    shared: SharedBatch | None = None

    @property
    def needs_backward(self) -> bool:
        return self.needs_dx or bool(self.gradients)

    def temporary(self, *shape: int, dtype: DTypeLike | None = None) -> Array:
        """An array with `shape` for each sample."""
        return self.k.temporary((self.batch, *shape), self.dtype if dtype is None else dtype)

    def new_y(self) -> Array:
        return self.temporary(*self.y.stored)

    def new_dx(self) -> Array | None:
        return self.temporary(*self.x.stored) if self.needs_dx else None


def rows(array: Array | None, width: int) -> Array:
    return None if array is None else array.reshape(-1, width)


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Layer:
    """An immutable description. A subclass is a frozen dataclass that says which kernels to run."""

    fuses_activation: ClassVar[bool] = False
    is_random: ClassVar[bool] = False  # whether it reads Step.clock

    def __post_init__(self) -> None:
        for option in fields(self):
            self._set(**{option.name: _frozen(getattr(self, option.name))})
        try:
            self.check()
        except (TypeError, ValueError) as error:
            raise type(error)(f"{type(self).__name__}: {error}") from None

    def _set(self, **options: Any) -> None:
        vars(self).update(options)

    def check(self) -> None:
        """Refuse options that no input could make right."""

    def output_shape(self, shape: Shape) -> Shape:
        """The shape of one output sample. Raises ValueError for an input that does not fit."""
        return shape

    def layouts(self, given: Layout) -> tuple[Layout, Layout]:
        """The order in which the layer wants its input, which arrives as `given`, and gives its output."""
        return Layout.plain(given.shape), Layout.plain(self.output_shape(given.shape))

    def parameters(self, x: Layout) -> dict[str, Parameter]:
        return {}

    def follow_axis(self, axis: int, shape: Shape) -> int | None:
        """Where an input axis, such as a masked sequence's time, is in the output; None if it is gone."""
        output = self.output_shape(shape)
        return axis if len(output) == len(shape) and output[axis] == shape[axis] else None

    def record(self, step: Step, x: Array) -> Recorded:
        """Launch the forward kernels, leaving x as it is. Return the output and the backward pass."""
        raise NotImplementedError(f"{type(self).__name__} must define record")


@dataclass(frozen=True)
class WeightedLayer(Layer):
    """A layer with parameters. `initializer`, `l1` and `l2` replace the net's unless they are None."""

    trainable: bool = field(default=True, kw_only=True)
    initializer: str | None = field(default=None, kw_only=True, repr=False)
    l1: float | None = field(default=None, kw_only=True, repr=False)
    l2: float | None = field(default=None, kw_only=True, repr=False)

    def check(self) -> None:
        checks.flag("trainable", self.trainable)
        if self.initializer is not None:
            choose("initializer", self.initializer, INITIALIZERS)
        for name, strength in (("l1", self.l1), ("l2", self.l2)):
            if strength is not None:
                checks.not_negative(name, strength)
