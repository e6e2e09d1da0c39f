"""The base of every architecture."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .declaration import KERNELS, Array, Declaration, Launch
from .kernels import Kernels
from .program import Program, Recorder, Recording, Workspace


class ArchitectureUnavailable(RuntimeError):
    """This machine lacks something that the architecture needs."""


def implementations_in(*namespaces: object) -> dict[str, Callable[..., Any]]:
    """The functions in some modules or classes that bear a kernel's name."""
    return {name: getattr(space, name) for space in namespaces for name in KERNELS if hasattr(space, name)}


class _ArchitectureType(Kernels, type):
    """Makes the kernels callable on the class itself, where they run at once."""

    def _architecture(cls) -> "type[Architecture]":
        return cast("type[Architecture]", cls)

    def _call(cls, kernel: Declaration, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        cls._architecture().call(kernel, args, kwargs)

    def __dir__(cls) -> list[str]:
        return [*super().__dir__(), *KERNELS]

    def __repr__(cls) -> str:
        return cls.__name__


class Architecture(metaclass=_ArchitectureType):
    """A class, used without an instance, that runs every kernel on its own arrays.

    A subclass sets `implementations`: for each kernel that is not composed, a function whose last
    parameters are the declared ones. They receive checked arguments. By default the arrays are NumPy's
    and a program calls the functions in a loop; override the class methods to change either.
    """

    implementations: ClassVar[Mapping[str, Callable[..., Any]]] = {}

    def __init_subclass__(cls) -> None:
        needed = [kernel for kernel in KERNELS.values() if not kernel.composed]
        if missing := [kernel.name for kernel in needed if kernel.name not in cls.implementations]:
            raise TypeError(f"{cls.__name__} does not implement {', '.join(missing)}")
        if hidden := [name for name in KERNELS if name in vars(cls)]:
            raise TypeError(f"{cls.__name__} must put {', '.join(hidden)} in `implementations`")
        for kernel in needed:
            declared = list(kernel.signature.parameters)
            found = list(inspect.signature(cls.implementations[kernel.name]).parameters)
            if found[-len(declared) :] != declared:
                raise TypeError(f"{cls.__name__}'s {kernel.name} must take ({', '.join(declared)})")

    @classmethod
    def require(cls) -> None:
        """Raise ArchitectureUnavailable, saying what is missing, if this cannot run here."""

    @classmethod
    def describe(cls) -> str:
        """One line on what this runs on."""
        return cls.__name__

    @classmethod
    def empty(cls, shape: Sequence[int], dtype: DTypeLike = "float32") -> Array:
        return np.empty(shape, dtype)

    @classmethod
    def zeros(cls, shape: Sequence[int], dtype: DTypeLike = "float32") -> Array:
        array = cls.empty(shape, dtype)
        array.fill(0)
        return array

    @classmethod
    def asarray(cls, values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
        """A contiguous array of this architecture, which may share memory with `values`."""
        return np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])

    @classmethod
    def to_numpy(cls, array: Array) -> np.ndarray:
        """A copy on the host."""
        return np.array(array)

    @classmethod
    def assign(cls, array: Array, values: Array) -> None:
        """Overwrite `array` with values from the host or from this architecture."""
        array[...] = values

    @classmethod
    def owns(cls, array: object) -> bool:
        return isinstance(array, np.ndarray)

    @classmethod
    def address(cls, array: Array) -> int:
        return array.__array_interface__["data"][0]

    @classmethod
    def free_memory(cls) -> int | None:
        """Bytes free for arrays, or None where they live in the host's memory."""
        return None

    @classmethod
    def synchronize(cls) -> None:
        """Wait for all launched work."""

    @classmethod
    def record(cls, workspace: Workspace | None = None, batch: int | None = None) -> Recorder:
        cls.require()
        return Recorder(cls, workspace or Workspace(), batch)

    @classmethod
    def build(cls, recording: Recording) -> Program:
        return Program(cls, recording)

    @classmethod
    def call(cls, kernel: Declaration, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Check and run a kernel that was called on the class."""
        cls.run_once(kernel.bind(cls, args, kwargs))

    @classmethod
    def run_once(cls, launch: Launch) -> None:
        cls.build(Recording([launch], Workspace())).run()
