"""Interchangeable implementations of one kernel interface."""

from importlib import import_module
from typing import TYPE_CHECKING

from .interface import Architecture
from .interface.names import choose

if TYPE_CHECKING:
    from .cpu import Cpu
    from .cuda import Cuda
    from .reference import Reference

__all__ = ["BUILT_IN", "Architecture", "Cpu", "Cuda", "Reference", "resolve"]

BUILT_IN = ("Reference", "Cpu", "Cuda")


def __getattr__(name: str) -> type[Architecture]:
    # Loaded on first use, so that a program pays only for the architecture it runs on.
    if name not in BUILT_IN:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{name.lower()}", __name__), name)


def resolve(architecture: type[Architecture] | str) -> type[Architecture]:
    """The usable architecture that a class or a name such as "cpu" stands for."""
    if isinstance(architecture, str):
        name = "cuda" if architecture.lower() == "gpu" else architecture.lower()  # TMVA's word for it
        name = choose("architecture", name, [known.lower() for known in BUILT_IN])
        architecture = __getattr__(name.capitalize())
    if not (isinstance(architecture, type) and issubclass(architecture, Architecture)):
        raise TypeError(f"architecture must be a class such as Cpu, or its name, not {architecture!r}")
    architecture.require()
    return architecture
