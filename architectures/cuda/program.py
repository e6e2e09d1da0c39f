"""A recorded step as CUDA graphs: one for each stretch between pauses."""

from functools import cached_property
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ..interface import Array, Pause, Program, Recording
from ..interface.program import title
from .device import Pinned, current_device
from .graph import capture
from .plan import Plan, Task

if TYPE_CHECKING:
    from .architecture import Cuda


class GraphProgram(Program):
    """`run` queues its steps on CuPy's current stream and returns; only a pause waits for the device."""

    def __init__(self, architecture: "type[Cuda]", recording: Recording) -> None:
        super().__init__(architecture, recording)
        self._device = current_device()
        self._tasks: list[Task | Pause] = []
        self._stages: list[Any] = []  # graphs and pauses
        plan = Plan(self._device, recording.workspace)
        for pauses, group in groupby(recording.launches, lambda launch: isinstance(launch, Pause)):
            stretch: list[Any] = list(group)
            if pauses:
                self._tasks += stretch
                self._stages += stretch
                continue
            tasks = plan.translate(stretch, architecture.implementations)
            self._tasks += tasks
            if calls := [call for task in tasks for call in task.calls]:
                self._stages.append(capture(self._device, calls, architecture.branched_graphs))

    def run(self, steps: int = 1, reload: bool = True) -> None:
        stream = self._device.stream()
        for _ in range(steps):
            for stage in self._stages:
                _start(stage, stream)

    def map(self, results: Array, sources: Array, reload: bool = True) -> None:
        self._check_rows(results, sources)
        source, result = self.recording.source, self.recording.result
        assert source is not None and result is not None
        batches = [slice(first, first + len(source)) for first in range(0, len(sources), len(source))]
        if isinstance(sources, np.ndarray):
            try:
                self._map_host(results, sources, result, source, batches)
            finally:
                self._device.stream().synchronize()  # after Ctrl-C too, no copy may outlive its buffer
            return
        self._device.stream()
        for batch in batches:
            rows = sources[batch]
            source[: len(rows)] = rows
            self.run()
            results[batch] = result[: len(rows)]

    def _map_host(
        self, results: np.ndarray, sources: np.ndarray, result: Array, source: Array, batches: list[slice]
    ) -> None:
        """While the device works on one batch, the host unloads the one before and loads the one after."""
        stream = self._device.stream()
        for turn in range(len(batches) + 1):
            if turn < len(batches):
                rows, (inbox, outbox) = sources[batches[turn]], self._buffers[turn % 2]
                inbox.send(source[: len(rows)], rows, stream)
                self.run()
                outbox.receive(result[: len(rows)], stream)
            if turn > 0:
                done, (_, outbox) = results[batches[turn - 1]], self._buffers[(turn - 1) % 2]
                done[...] = outbox.view(done)

    @cached_property
    def _buffers(self) -> list[list[Pinned]]:
        ends: list[Array] = [self.recording.source, self.recording.result]
        return [[Pinned(self._device.cupy, array.nbytes) for array in ends] for _ in range(2)]

    def profile(self, steps: int = 10) -> list[tuple[str, float]]:
        """Each task runs alone here, as a graph between two events, so a short one reads a little long."""
        cupy, stream = self._device.cupy, self._device.stream()
        tasks = [task for task in self._tasks if isinstance(task, Pause) or task.calls]
        stages = [
            task if isinstance(task, Pause) else capture(self._device, task.calls, False) for task in tasks
        ]
        marks, seconds = [cupy.cuda.Event() for _ in range(len(stages) + 1)], np.zeros(len(stages))
        for stage in stages:
            if not isinstance(stage, Pause):
                stage.upload(stream)
        for _ in range(steps):
            marks[0].record(stream)
            for stage, mark in zip(stages, marks[1:], strict=True):
                _start(stage, stream)
                mark.record(stream)
            stream.synchronize()
            seconds += [cupy.cuda.get_elapsed_time(*pair) / 1000 / steps for pair in pairwise(marks)]
        names = [title(task) if isinstance(task, Pause) else task.name for task in tasks]
        return list(zip(names, seconds.tolist(), strict=True))


def _start(stage: Any, stream: Any) -> None:
    if isinstance(stage, Pause):
        stream.synchronize()
        stage.work()
    else:
        stage.launch(stream)
