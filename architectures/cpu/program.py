"""A recorded step, planned into native tasks and replayed by the pool."""

import ctypes
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import numpy as np

from ..interface import Array, Program, Recording, Workspace
from ..interface.program import title
from .plan.lowering import Plan, Step
from .plan.memory import ALIGNMENT, Home, Storage, aligned_empty, aligned_zeros, round_up
from .plan.rewrite import recompute_normalized
from .plan.stage import Stage
from .plan.tape import Tape
from .routines import replay
from .routines.replay import Run
from .threads.cores import MOST_THREADS, allowed_cores
from .threads.pool import POOL, callable_of

if TYPE_CHECKING:
    from ..interface import Architecture

_CYCLES_BETWEEN_RETURNS = 3e8  # for each thread: Python sees Ctrl-C about ten times a second
_NO_ARRAY = np.empty(0)
_BEGIN, _END, _ROWS, _SOURCES, _RESULTS = map(int, (Run.BEGIN, Run.END, Run.ROWS, Run.SOURCES, Run.RESULTS))


def thread_count(workspace: Workspace) -> int:
    if workspace.threads is not None and not 1 <= workspace.threads <= MOST_THREADS:
        raise ValueError(f"threads must be between 1 and {MOST_THREADS}, not {workspace.threads}")
    return workspace.threads or allowed_cores()


class Player:
    """Replays a tape in a workspace's memory."""

    def __init__(self, tape: Tape, workspace: Workspace) -> None:
        self.tape, self._workspace, self._memory = tape, workspace, _NO_ARRAY
        self._block = aligned_zeros(replay.DONE + (tape.threads + 1) * replay.LINE, np.int64)
        self.fields = memoryview(self._block).cast("B").cast("q")  # quicker to index than an array
        self._arguments = ctypes.byref(ctypes.c_int64(self._block.ctypes.data))
        self._lead = callable_of(replay.lead)
        self._tasks, self._workers = len(tape.tasks), tape.threads - 1
        steps = _CYCLES_BETWEEN_RETURNS * tape.threads / max(tape.cycles, 2000)
        self._stride = int(steps) * self._tasks or max(int(steps * self._tasks), 2 * tape.threads)
        self.fields[Run.CODE], self.fields[Run.TASKS] = tape.code.ctypes.data, tape.tasks.ctypes.data
        self.fields[Run.STEP_TASKS], self.fields[Run.THREADS] = self._tasks, tape.threads
        self.fields[Run.POOL] = POOL.address
        self.fields[Run.SCRATCH_BYTES] = round_up(tape.scratch_bytes, 2 * ALIGNMENT)

    def wrap_runs(self, context: Callable[[], AbstractContextManager[None]]) -> None:
        lead = self._lead

        def wrapped(arguments: object) -> None:
            with context():
                lead(arguments)

        self._lead = wrapped

    def play(
        self, steps: int, rows: int, results: np.ndarray = _NO_ARRAY, sources: np.ndarray = _NO_ARRAY
    ) -> None:
        fields = self.fields
        if self._memory is not self._workspace.memory:
            self._claim_memory()
        fields[_ROWS], fields[_RESULTS], fields[_SOURCES] = rows, id(results), id(sources)
        if not self.tape.pauses:
            self._advance(0, steps * self._tasks)
            return
        for step in range(steps):
            origin = position = step * self._tasks
            for tasks_before, work in self.tape.pauses:
                self._advance(position, origin + tasks_before)
                position = origin + tasks_before
                work()
            self._advance(position, origin + self._tasks)

    def _advance(self, position: int, end: int) -> None:
        fields = self.fields
        while position < end:
            fields[_BEGIN] = position
            position += self._stride
            fields[_END] = position if position < end else end
            if self._workers:
                POOL.wake(self._workers)
            self._lead(self._arguments)

    def _claim_memory(self) -> None:
        arena = round_up(self.tape.arena_bytes, 2 * ALIGNMENT)
        needed = arena + self.tape.threads * self.fields[Run.SCRATCH_BYTES]
        if self._workspace.memory is None or self._workspace.memory.nbytes < needed:
            self._workspace.memory = aligned_empty(needed, np.uint8)
        start = self._workspace.memory.ctypes.data
        self.fields[Run.ARENA], self.fields[Run.SCRATCH] = start, start + arena
        self._memory = self._workspace.memory


class CpuProgram(Program):
    def __init__(self, architecture: "type[Architecture]", recording: Recording) -> None:
        super().__init__(architecture, recording)
        workspace, threads = recording.workspace, thread_count(recording.workspace)
        plan = Plan(recording)
        recompute_normalized(plan)
        plan.lower(architecture.implementations)
        self._kept: dict[Storage, np.ndarray] = {}
        self._prologue = None
        if plan.prologue:
            self._prologue = Player(Tape(plan.prologue, threads, plan.scratch_limit, self._kept), workspace)
        self._step = Player(Tape(plan.stages, threads, plan.scratch_limit, self._kept), workspace)
        if plan.around_runs:
            self._step.wrap_runs(plan.around_runs)
        self._stale = True
        self._batch = len(recording.source) if recording.source is not None else 1
        self._maps_in_place = plan.streams and self._batch == recording.batch and _streams_by_sample(plan)
        # Decaying optimizer state would otherwise fill with denormals, which many processors take slowly.
        updates = any(isinstance(step, Step) and step.name.endswith("Update") for step in plan.steps)
        self._step.fields[Run.FLUSH_DENORMALS] = updates

    def run(self, steps: int = 1, reload: bool = True) -> None:
        self._prepare(reload)
        self._set_strides(0)
        source, result = self.recording.source, self.recording.result
        arrays = () if source is None or result is None else (result, source)
        self._step.play(steps, self.recording.batch or 0, *arrays)

    def map(self, results: Array, sources: Array, reload: bool = True) -> None:
        if not self._maps_in_place:
            super().map(results, sources, reload)
            return
        self._check_rows(results, sources)
        if reload or self._stale:
            self._prepare(reload)
        rows = len(sources)
        if rows > self._batch:
            self._set_strides(1)
        self._step.play(-(-rows // self._batch), rows, results, sources)

    def profile(self, steps: int = 10) -> list[tuple[str, float]]:
        """Times are means over the threads. A launch that was merged into the one before it shows none."""
        launches, threads, fields = self.recording.launches, self._step.tape.threads, self._step.fields
        clocks = aligned_zeros((threads, round_up(len(launches) + 1, replay.LINE)), np.int64)
        self._prepare(reload=True)
        fields[Run.CLOCKS], fields[Run.CLOCKS_PITCH] = clocks.ctypes.data, clocks.shape[1]
        try:
            start = time.perf_counter()
            self.run(steps, reload=False)
            elapsed = (time.perf_counter() - start) / steps
        finally:
            fields[Run.CLOCKS] = 0
        seconds = (clocks.mean(axis=0)[: len(launches)] * 1e-9 / steps).tolist()
        return [
            *zip(map(title, launches), seconds, strict=True),
            ("waiting", max(elapsed - sum(seconds), 0.0)),
        ]

    def _prepare(self, reload: bool) -> None:
        if self._prologue and (reload or self._stale):
            self._stale = True  # until it has run to its end
            self._prologue.play(1, 0)
        self._stale = False

    def _set_strides(self, batches: int) -> None:
        """How far each step moves through the sources and results."""
        recording, fields = self.recording, self._step.fields
        if recording.source is not None and recording.result is not None:
            fields[Run.BATCH] = batches * self._batch
            fields[Run.SOURCE_BYTES] = batches * recording.source.nbytes
            fields[Run.RESULT_BYTES] = batches * recording.result.nbytes


def _streams_by_sample(plan: Plan) -> bool:
    """Whether the source and the result are only ever touched a chunk of samples at a time."""
    return all(
        stage.by_sample and by_rows and tensor.nbytes == tensor.storage.size
        for stage in plan.stages
        if isinstance(stage, Stage)
        for tensor, by_rows, _ in stage.accesses
        if tensor.storage.home in (Home.SOURCE, Home.RESULT)
    )
