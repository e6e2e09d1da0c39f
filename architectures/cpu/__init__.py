"""The Cpu architecture: generated vector code, replayed natively by a pool of threads."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from ..interface import Architecture, Array, Program, Recording
from ..interface.declaration import Declaration
from .calls import CALLS
from .kernels import IMPLEMENTATIONS
from .native import host
from .plan.memory import aligned_empty
from .program import CpuProgram
from .threads.cores import allowed_cores

__all__ = ["Cpu"]


class Cpu(Architecture):
    """The processor's vector units, on all the cores that the process is allowed."""

    implementations = IMPLEMENTATIONS

    @classmethod
    def describe(cls) -> str:
        return f"{host.processor().name}, {host.vector_unit().name}, {allowed_cores()} threads"

    @classmethod
    def empty(cls, shape: Sequence[int], dtype: DTypeLike = "float32") -> Array:
        return aligned_empty(shape, dtype)

    @classmethod
    def call(cls, kernel: Declaration, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        CALLS.run(cls, kernel, args, kwargs)

    @classmethod
    def build(cls, recording: Recording) -> Program:
        return CpuProgram(cls, recording)
