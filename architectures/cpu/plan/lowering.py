"""Walking a recording, and collecting the stages that its kernels are lowered to."""

import bisect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from types import SimpleNamespace

import numpy as np

from ...interface import Launch, Pause, Recording
from ...interface.declaration import Declaration
from ..native import host
from .memory import Home, Storage, Tensor
from .stage import Stage


class Step(SimpleNamespace):
    """A launch with Tensors for arrays. Its arguments are attributes."""

    declaration: Declaration
    owner: int  # the launch's place in the recording

    @property
    def name(self) -> str:
        return self.declaration.name

    def operands(self, writes: bool) -> Iterator[tuple[str, Tensor]]:
        """The tensors that this writes, or those that it reads."""
        for name, operand in self.declaration.operands.items():
            if (operand.writes if writes else operand.reads) and getattr(self, name) is not None:
                yield name, getattr(self, name)

    def touches(self, tensor: Tensor, writes: bool) -> bool:
        return any(tensor.overlaps(operand) for _, operand in self.operands(writes))


class Plan:
    """What a kernel's lowering works with. It may look at the neighbouring launches, and absorb the next."""

    def __init__(self, recording: Recording) -> None:
        self.batch, self.scratch_limit = recording.batch, recording.workspace.scratch_limit or math.inf
        self.stages: list[Stage | Pause] = []
        self.prologue: list[Stage | Pause] = []  # stages that depend on constants alone
        self.streams = recording.source is not None and recording.result is not None
        self.around_runs: Callable[[], AbstractContextManager[None]] | None = None
        self._fixed = Storage(Home.FIXED)
        homes = [(array, Home.TEMPORARY) for array in recording.temporaries]
        if self.streams:
            homes += [(recording.source, Home.SOURCE), (recording.result, Home.RESULT)]
        self._storages = {
            array.ctypes.data: Storage(home, array.nbytes, by_sample=home is not Home.TEMPORARY)
            for array, home in homes
        }
        self._starts = sorted(self._storages)
        self._constants = [self._tensor(array) for array in recording.constants]
        self.steps = [self._step(launch, owner) for owner, launch in enumerate(recording.launches)]
        self._position = self._owner = 0

    def _tensor(self, array: np.ndarray) -> Tensor:
        address = array.ctypes.data
        if index := bisect.bisect_right(self._starts, address):
            start = self._starts[index - 1]
            if address < start + self._storages[start].size:
                return Tensor(self._storages[start], address - start, array.shape, array.dtype)
        return Tensor(self._fixed, address, array.shape, array.dtype)

    def _step(self, launch: Launch | Pause, owner: int) -> Step | Pause:
        if isinstance(launch, Pause):
            return launch
        tensors = {name: self._tensor(array) for name, array in launch.arrays().items()}
        return Step(declaration=launch.kernel, owner=owner, **{**launch.arguments, **tensors})

    def lower(self, implementations: Mapping[str, Callable[..., None]]) -> None:
        while self._position < len(self.steps):
            step = self.steps[self._position]
            self._position += 1
            if isinstance(step, Pause):
                self.stages.append(step)
            else:
                self._owner = step.owner
                implementations[step.name](
                    self, *(getattr(step, p) for p in step.declaration.signature.parameters)
                )

    def add(self, stage: Stage) -> None:
        stage.owner = self._owner
        if stage.scratch > self.scratch_limit:
            raise ValueError(
                f"one sample needs {stage.scratch} bytes of scratch space, "
                f"but scratch_limit is {self.scratch_limit}"
            )
        if all(access.tensor.storage.home is Home.KEPT for access in stage.accesses if access.writes):
            self.prologue.append(stage)
            return
        by_rows = [access.tensor.storage for access in stage.accesses if access.by_rows]
        # `map` leaves out the rows past the end of its input, so there it takes proof that rows are samples.
        follows_batch = any(s.by_sample if self.streams else s.home is Home.TEMPORARY for s in by_rows)
        divides = self.batch and (
            stage.units == self.batch if stage.multiple > 1 else stage.units % self.batch == 0
        )
        if follows_batch and self.batch and divides:
            stage.by_sample, stage.scale = True, stage.units // self.batch
            for storage in by_rows:
                storage.by_sample = storage.home is not Home.FIXED
        self.stages.append(stage)

    def lanes(self, dtype: np.dtype) -> int:
        return host.vector_unit().lanes(dtype)

    def rows_per_sample(self, rows: int) -> int:
        return rows // self.batch if self.batch and rows % self.batch == 0 else rows

    def temporary(self, dtype: np.dtype, *shape: int) -> Tensor:
        return Tensor(Storage(Home.TEMPORARY, math.prod(shape) * dtype.itemsize), 0, shape, dtype)

    def derived(self, sources: list[Tensor], *shape: int) -> Tensor:
        """A tensor for one stage to compute from `sources`: once only, if they are constants."""
        tensor = self.temporary(sources[0].dtype, *shape)
        if all(map(self.is_constant, sources)):
            tensor.storage.home = Home.KEPT
        return tensor

    def is_constant(self, tensor: Tensor) -> bool:
        return tensor.storage.home is Home.KEPT or any(whole.contains(tensor) for whole in self._constants)

    def upcoming(self, name: str) -> Step | None:
        """The next launch, if it is of this kernel."""
        step = self.steps[self._position] if self._position < len(self.steps) else None
        return step if isinstance(step, Step) and step.name == name else None

    def absorb(self) -> None:
        """The next launch's work is done by the current one."""
        self._position += 1

    def may_bypass(self, tensor: Tensor, instead: Tensor) -> bool:
        """Whether this launch may write to `instead` and never to `tensor`, which the next launch reads."""
        current, later = self.steps[self._position - 1], self.steps[self._position + 1 :]
        assert isinstance(current, Step)
        return (
            tensor.storage.home is Home.TEMPORARY
            and not current.touches(instead, writes=False)
            and not any(isinstance(step, Step) and step.touches(tensor, writes=False) for step in later)
        )

    def earlier_steps(self) -> Iterator[Step]:
        """From the launch before the current one, back to the first."""
        return (step for step in reversed(self.steps[: self._position - 1]) if isinstance(step, Step))
