"""Layers that relabel a sample's axes. Values move only when a later layer needs another order."""

import math
from dataclasses import dataclass
from typing import Any, final

from architectures.interface import Array

from .. import checks
from .base import Layer, Recorded, Step
from .layout import MAX_RANK, Layout, Shape


def _as_tuple(entries: tuple[Any, ...], named: Any) -> Any:
    if named is not None and entries:
        raise TypeError("give the numbers once")
    return named if named is not None else entries[0] if len(entries) == 1 else entries


def _whole_numbers(name: str, values: Any, least: int) -> tuple[int, ...]:
    values = values if isinstance(values, tuple) else (values,)
    if not 1 <= len(values) <= MAX_RANK:
        raise ValueError(f"{name} must have from 1 to {MAX_RANK} entries, not {len(values)}")
    return tuple(checks.whole(name, value, least) for value in values)


class _Relabelling(Layer):
    def layouts(self, given: Layout) -> tuple[Layout, Layout]:
        return given, Layout(self.output_shape(given.shape), given.factors, given.axes)

    def record(self, step: Step, x: Array) -> Recorded:
        return x, lambda dy: dy


@final
@dataclass(frozen=True)
class Flatten(_Relabelling):
    """One row for each sample, in PyTorch's order."""

    def output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape),)


@final
@dataclass(frozen=True, init=False)
class Reshape(_Relabelling):
    """`Reshape((2, -1))` or `Reshape(2, -1)`: the same values in a new shape. One size may be -1."""

    shape: Shape

    def __init__(self, *sizes: Any, shape: Any = None) -> None:
        self._set(shape=_as_tuple(sizes, shape))
        self.__post_init__()

    def check(self) -> None:
        self._set(shape=_whole_numbers("shape", self.shape, least=-1))
        if 0 in self.shape or self.shape.count(-1) > 1:
            raise ValueError(f"sizes must be positive, except for one -1, but the shape is {self.shape}")

    def output_shape(self, shape: Shape) -> Shape:
        values = math.prod(shape)
        result = tuple(values // -math.prod(self.shape) if size < 0 else size for size in self.shape)
        if math.prod(result) != values:
            raise ValueError(f"{values} values do not make the shape {self.shape}")
        return result


@final
@dataclass(frozen=True, init=False)
class Permute(_Relabelling):
    """`Permute((2, 0, 1))` or `Permute(2, 0, 1)`: sample.transpose(axes). The batch is not counted."""

    axes: tuple[int, ...]

    def __init__(self, *order: Any, axes: Any = None) -> None:
        self._set(axes=_as_tuple(order, axes))
        self.__post_init__()

    def check(self) -> None:
        self._set(axes=_whole_numbers("axes", self.axes, least=0))
        if sorted(self.axes) != list(range(len(self.axes))):
            raise ValueError(f"axes {self.axes} must name each of a sample's axes once, counting from 0")

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) != len(self.axes):
            raise ValueError(f"axes {self.axes} do not permute {len(shape)} axes")
        return tuple(shape[axis] for axis in self.axes)

    def layouts(self, given: Layout) -> tuple[Layout, Layout]:
        x = given if given.factors == given.shape else Layout.plain(given.shape)
        shape = self.output_shape(given.shape)
        return x, Layout(shape, shape, tuple(self.axes.index(axis) for axis in x.axes))

    def follow_axis(self, axis: int, shape: Shape) -> int | None:
        return self.axes.index(axis)
