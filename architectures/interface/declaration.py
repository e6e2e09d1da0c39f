"""Declaring a kernel, and checking a call against its declaration."""

import functools
import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, Union, cast, get_args, get_origin

import numpy as np

from .cell import Cell
from .geometry import Window

if TYPE_CHECKING:
    from .architecture import Architecture

Array = Any  # an architecture's own: has shape, dtype, flags, reshape and slices along the first axis
In = Annotated[Array, "read"]
Out = Annotated[Array, "overwritten, and never read"]
InOut = Annotated[Array, "read and written"]

REALS = (np.dtype("float32"), np.dtype("float64"))
Method = TypeVar("Method", bound=Callable[..., None])


@dataclass(frozen=True)
class Operand:
    """`axes` are names, numbers, products such as `gates*u`, and `*name` for any number of axes."""

    axes: tuple[str, ...]
    dtype: np.dtype | None  # None: the one real type that all such operands of a launch share
    reads: bool
    writes: bool
    optional: bool


@dataclass(frozen=True, eq=False)
class Declaration:
    name: str
    signature: inspect.Signature
    operands: Mapping[str, Operand]
    in_place: frozenset[str]  # inputs that may be the very same memory as an output
    require: Callable[[SimpleNamespace], None] | None
    composed: bool  # written here in terms of other kernels, so no architecture implements it

    def bind(
        self, architecture: "type[Architecture]", args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> "Launch":
        """Check a call."""
        try:
            bound = self.signature.bind(*args, **kwargs)
            bound.apply_defaults()
            launch = Launch(self, bound.arguments)
            _check(launch, architecture)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self.name}: {error}") from None
        return launch


@dataclass(frozen=True, eq=False)
class Launch:
    """One checked call. `arguments` has every parameter, in declared order."""

    kernel: Declaration
    arguments: Mapping[str, Any]
    label: str = ""

    def arrays(self) -> dict[str, Array]:
        return {name: array for name in self.kernel.operands if (array := self.arguments[name]) is not None}


class Launcher:
    """Something that kernels can be called on."""

    def _architecture(self) -> "type[Architecture]":
        raise NotImplementedError

    def _call(self, kernel: Declaration, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        raise NotImplementedError


KERNELS: dict[str, Declaration] = {}


def kernel(
    *,
    in_place: str = "",
    require: Callable[[SimpleNamespace], None] | None = None,
    composed: bool = False,
    **shapes: str,
) -> Callable[[Method], Method]:
    """Declare a kernel. Each operand has a shape such as "b *input c", or "1: int64" with a fixed dtype.

    Operands are matched in the order given here, so a name must stand alone before it is in a product.
    A Window or Cell argument sets the names in `implied_extents`. `require` checks the rest, given the
    arguments and the extents as attributes.
    """

    def declare(method: Method) -> Method:
        signature = inspect.Signature(list(inspect.signature(method).parameters.values())[1:])
        operands = {name: _operand(shapes[name], signature.parameters[name].annotation) for name in shapes}
        name = method.__name__
        declaration = Declaration(name, signature, operands, frozenset(in_place.split()), require, composed)
        KERNELS[name] = declaration

        @functools.wraps(method)
        def call(self: Launcher, *args: Any, **kwargs: Any) -> None:
            if composed:
                declaration.bind(self._architecture(), args, kwargs)
                method(self, *args, **kwargs)
            else:
                self._call(declaration, args, kwargs)

        return cast(Method, call)

    return declare


def _operand(shape: str, annotation: Any) -> Operand:
    axes, _, dtype = shape.partition(": ")
    optional = get_origin(annotation) is Union
    role = get_args(annotation)[0] if optional else annotation
    return Operand(tuple(axes.split()), np.dtype(dtype) if dtype else None, role != Out, role != In, optional)


def _check(launch: Launch, architecture: "type[Architecture]") -> None:
    architecture.require()
    _check_settings(launch)
    extents = implied_extents(launch.arguments.values())
    for name, operand in launch.kernel.operands.items():
        if launch.arguments[name] is None and not operand.optional:
            raise TypeError(f"{name} must be an array, not None")
    arrays = launch.arrays()
    for name, array in arrays.items():
        _check_storage(name, array, launch.kernel.operands[name], architecture)
    reals = {
        name: array.dtype for name, array in arrays.items() if launch.kernel.operands[name].dtype is None
    }
    if len(set(reals.values())) > 1:
        raise TypeError("mixed dtypes: " + ", ".join(f"{name} is {dtype}" for name, dtype in reals.items()))
    for name, array in arrays.items():
        _match_shape(name, array.shape, launch.kernel.operands[name].axes, extents)
    if launch.kernel.require:
        launch.kernel.require(SimpleNamespace(**{**extents, **launch.arguments}))
    _check_overlap(launch, architecture)


def _check_settings(launch: Launch) -> None:
    """Check the arguments that are not arrays."""
    for name, value in launch.arguments.items():
        if name in launch.kernel.operands:
            continue
        kind = launch.kernel.signature.parameters[name].annotation
        accepted = {float: numbers.Real, int: numbers.Integral}.get(kind, get_origin(kind) or kind)
        if not isinstance(value, accepted):
            raise TypeError(f"{name} must be {kind.__name__}, not {value!r}")
        if kind is int and not -(2**63) <= launch.arguments[name] < 2**63:
            raise ValueError(f"{name} must fit 64 bits, not {value}")


def implied_extents(arguments: Iterable[Any]) -> dict[str, Any]:
    """The extents that a Window or a Cell among some arguments fixes."""
    extents: dict[str, Any] = {}
    for value in arguments:
        if isinstance(value, Window):
            for name in ("input", "output", "kernel", "taps", "inputs", "outputs", "groups"):
                extents[name] = getattr(value, name)
        elif isinstance(value, Cell):
            extents.update(gates=value.gates, blocks=value.saved)
    return extents


def _check_storage(name: str, array: Array, operand: Operand, architecture: "type[Architecture]") -> None:
    if not architecture.owns(array):
        raise TypeError(f"{name} is a {type(array).__name__}; make it with {architecture.__name__}.asarray")
    allowed = REALS if operand.dtype is None else (operand.dtype,)
    if array.dtype not in allowed:
        raise TypeError(f"{name} is {array.dtype}, not {' or '.join(map(str, allowed))}")
    if 0 in array.shape:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    if not array.flags.c_contiguous or architecture.address(array) % array.dtype.itemsize:
        raise ValueError(f"{name} must be contiguous and aligned; its strides are {array.strides}")
    if operand.writes and not getattr(array.flags, "writeable", True):
        raise ValueError(f"{name} is read-only")


def _match_shape(name: str, shape: tuple[int, ...], axes: tuple[str, ...], extents: dict[str, Any]) -> None:
    """Bind the names that are new to `extents`, and compare the others."""
    found: list[Any] = list(shape)
    for place, axis in enumerate(axes):
        if axis.startswith("*"):
            end = max(len(shape) - (len(axes) - 1 - place), place)
            found[place:end] = [shape[place:end]]
    if len(found) != len(axes):
        raise ValueError(f"{name} has shape {shape}, but its axes must be ({', '.join(axes)})")
    for axis, extent in zip(axes, found, strict=True):
        if axis.isdigit():
            expected = int(axis)
        elif "*" in axis[1:]:
            expected = math.prod(extents[factor] for factor in axis.split("*"))
        else:
            expected = extents.setdefault(axis.lstrip("*"), extent)
        if extent != expected:
            raise ValueError(
                f"{name} has shape {shape}, but of its axes ({', '.join(axes)}), {axis} must be {expected}"
            )


def _check_overlap(launch: Launch, architecture: "type[Architecture]") -> None:
    operands, spans = launch.kernel.operands, {}
    for name, array in launch.arrays().items():
        start = architecture.address(array)
        spans[name] = (start, start + array.nbytes)
    for (first, a), (second, b) in itertools.combinations(spans.items(), 2):
        if (operands[first].writes or operands[second].writes) and a[0] < b[1] and b[0] < a[1]:
            in_place = a == b and second in launch.kernel.in_place
            if not in_place:
                raise ValueError(f"{first} overlaps {second}")
