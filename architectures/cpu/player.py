"""Replaying a tape on the pool."""

import ctypes
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from ..interface import Workspace
from .plan.memory import ALIGNMENT, aligned_empty, aligned_zeros, round_up
from .plan.tape import Tape
from .routines import replay
from .routines.replay import Run
from .threads.cores import MOST_THREADS, allowed_cores
from .threads.pool import POOL, callable_of

_CYCLES_BETWEEN_RETURNS = 3e8  # for each thread: Python sees Ctrl-C about ten times a second
_NO_ARRAY = np.empty(0)
_BEGIN, _END, _ROWS, _SOURCES, _RESULTS = map(int, (Run.BEGIN, Run.END, Run.ROWS, Run.SOURCES, Run.RESULTS))


def thread_count(workspace: Workspace) -> int:
    if workspace.threads is not None and not 1 <= workspace.threads <= MOST_THREADS:
        raise ValueError(f"threads must be between 1 and {MOST_THREADS}, not {workspace.threads}")
    return workspace.threads or allowed_cores()


class Player:
    """Replays a tape in a workspace's memory."""

    def __init__(
        self,
        tape: Tape,
        workspace: Workspace,
        around_runs: Callable[[], AbstractContextManager[None]] | None = None,
    ) -> None:
        self.around_runs = around_runs
        self.tape, self._workspace, self._memory = tape, workspace, weakref.ref(_NO_ARRAY)
        self._block = aligned_zeros(replay.DONE + (tape.threads + 1) * replay.LINE, np.int64)
        self.fields = self._block.data.cast("B").cast("q")  # quicker to index than an array
        self._arguments = ctypes.byref(ctypes.c_int64(self._block.ctypes.data))
        self._lead = callable_of(replay.lead)
        self._tasks, self._workers = len(tape.tasks), tape.threads - 1
        steps = _CYCLES_BETWEEN_RETURNS * tape.threads / max(tape.cycles, 2000)
        self._stride = int(steps) * self._tasks or max(int(steps * self._tasks), 2 * tape.threads)
        self.fields[Run.CODE], self.fields[Run.TASKS] = tape.code.ctypes.data, tape.tasks.ctypes.data
        self.fields[Run.STEP_TASKS], self.fields[Run.THREADS] = self._tasks, tape.threads
        self.fields[Run.POOL] = POOL.address
        self.fields[Run.SCRATCH_BYTES] = round_up(tape.scratch_bytes, 2 * ALIGNMENT)

    def play(
        self, steps: int, rows: int, results: np.ndarray = _NO_ARRAY, sources: np.ndarray = _NO_ARRAY
    ) -> None:
        fields = self.fields
        memory = self._workspace.memory  # held until the run ends
        if memory is None or memory is not self._memory():
            memory = self._claim_memory()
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
            if self.around_runs is None:
                self._lead(self._arguments)
            else:
                with self.around_runs():
                    self._lead(self._arguments)

    def _claim_memory(self) -> np.ndarray:
        arena = round_up(self.tape.arena_bytes, 2 * ALIGNMENT)
        needed = arena + self.tape.threads * self.fields[Run.SCRATCH_BYTES]
        if self._workspace.memory is None or self._workspace.memory.nbytes < needed:
            self._workspace.memory = aligned_empty(needed, np.uint8)
        start = self._workspace.memory.ctypes.data
        self.fields[Run.ARENA], self.fields[Run.SCRATCH] = start, start + arena
        self._memory = weakref.ref(self._workspace.memory)
        return self._workspace.memory
