"""Turning the interface's launches into calls of CUDA kernels, with everything settled in advance."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..interface import Array, Launch, Workspace
from ..interface.program import title
from .device import Device
from .source import Module, Use, pack, signatures

SCRATCH_BYTES = 32 << 20  # unless the workspace allows less
_SCRATCH_ALIGNMENT = 256


@dataclass(frozen=True, eq=False)
class Call:
    """One launch of a CUDA kernel. A graph holds bare addresses, so `uses` keeps its arrays alive."""

    function: Any
    grid: tuple[int, ...]
    threads: int
    shared: int
    arguments: tuple[Any, ...]
    uses: Sequence[Use]

    def start(self, stream: Any) -> None:
        self.function(self.grid, (self.threads,), self.arguments, shared_mem=self.shared, stream=stream)


@dataclass(eq=False)
class Task:
    """The calls that serve one launch, or neighbouring launches that were merged."""

    name: str
    calls: list[Call]


def span(array: Array) -> tuple[int, int]:
    return array.data.ptr, array.data.ptr + array.nbytes


def overlap(first: Array, second: Array) -> bool:
    return span(first)[0] < span(second)[1] and span(second)[0] < span(first)[1]


class Plan:
    """What each kernel's implementation is given first, to add its calls to."""

    def __init__(self, device: Device, workspace: Workspace) -> None:
        self.device, self.workspace = device, workspace
        limit = workspace.scratch_limit
        self.scratch_bytes = SCRATCH_BYTES if limit is None else min(limit, SCRATCH_BYTES)
        self._scratch_used = 0
        self._waiting: deque[Launch] = deque()
        self._tasks: list[Task] = []

    def translate(
        self, launches: Sequence[Launch], implementations: Mapping[str, Callable[..., None]]
    ) -> list[Task]:
        self._waiting, self._tasks = deque(launches), []
        while self._waiting:
            launch = self._waiting.popleft()
            self._tasks.append(Task(title(launch), []))
            implementations[launch.kernel.name](self, **launch.arguments)
        return self._tasks

    def absorb(self, kernel: str, suits: Callable[..., bool]) -> Mapping[str, Any] | None:
        """Take over the next launch, and return its arguments, if it is of `kernel` and they suit."""
        if not self._waiting or self._waiting[0].kernel.name != kernel:
            return None
        if not suits(**self._waiting[0].arguments):
            return None
        self._tasks[-1].name += f" + {kernel}"
        return self._waiting.popleft().arguments

    def call(
        self,
        module: Module,
        kernel: str,
        grid: int | tuple[int, int],
        /,
        *,
        threads: int | None = None,
        shared: int = 0,
        **arguments: Any,
    ) -> None:
        """Add a call with `shared` bytes of shared memory. Arguments go by their names in the source."""
        packed, uses = pack(signatures(module.name, module.real)[kernel], arguments)
        for use in uses:
            if use.array.device.id != self.device.number:
                raise ValueError(f"an array is on GPU {use.array.device.id}, not GPU {self.device.number}")
        function, blocks = self.device.function(module, kernel), grid if isinstance(grid, tuple) else (grid,)
        self._tasks[-1].calls.append(Call(function, blocks, threads or module.threads, shared, packed, uses))

    def constant(self, values: np.ndarray) -> Array:
        """A table on the device, which lives as long as the calls that use it."""
        return self.device.upload(values)

    def scratch(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        """Up to `scratch_bytes` of the workspace's memory, good until the next request.

        Requests take turns around the area, so that independent launches seldom have to wait for each other.
        """
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self.workspace.memory is None or self.workspace.memory.nbytes != self.scratch_bytes:
            self.workspace.memory = self.device.empty((self.scratch_bytes,), np.uint8)
        start = self._scratch_used if self._scratch_used + size <= self.scratch_bytes else 0
        self._scratch_used = start + size + -size % _SCRATCH_ALIGNMENT
        return self.workspace.memory[start : start + size].view(dtype).reshape(shape)
