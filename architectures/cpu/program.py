"""A recorded step, planned into native tasks and replayed by the pool."""

import time
from typing import TYPE_CHECKING

import numpy as np

from ..interface import Array, Program, Recording
from ..interface.program import title
from .plan.lowering import Plan, Step
from .plan.memory import Home, Storage, aligned_zeros, round_up
from .plan.rewrite import recompute_normalized
from .plan.stage import Stage
from .plan.tape import Tape
from .player import Player, thread_count
from .routines import replay
from .routines.replay import Run

if TYPE_CHECKING:
    from ..interface import Architecture


_ALL_ROWS = 2**62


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
        self.player = Player(
            Tape(plan.stages, threads, plan.scratch_limit, self._kept), workspace, plan.around_runs
        )
        self._stale = True
        self._batch = len(recording.source) if recording.source is not None else 1
        self._maps_in_place = plan.streams and self._batch == recording.batch and _streams_by_sample(plan)
        # Decaying optimizer state would otherwise fill with denormals, which many processors take slowly.
        updates = any(isinstance(step, Step) and step.name.endswith("Update") for step in plan.steps)
        self.player.fields[Run.FLUSH_DENORMALS], self.player.fields[Run.BATCH] = updates, self._batch

    def run(self, steps: int = 1, reload: bool = True) -> None:
        self._prepare(reload)
        self._set_strides(0)
        source, result = self.recording.source, self.recording.result
        arrays = () if source is None or result is None else (result, source)
        self.player.play(steps, _ALL_ROWS, *arrays)

    def map(self, results: Array, sources: Array, reload: bool = True) -> None:
        if not self._maps_in_place:
            super().map(results, sources, reload)
            return
        self._check_rows(results, sources)
        if not (
            isinstance(sources, np.ndarray) and isinstance(results, np.ndarray) and results.flags.writeable
        ):
            raise TypeError("sources and results must be NumPy arrays, and results writable")
        if reload or self._stale:
            self._prepare(reload)
        rows = len(sources)
        if rows > self._batch:
            self._set_strides(1)
        self.player.play(-(-rows // self._batch), rows, results, sources)

    def profile(self, steps: int = 10) -> list[tuple[str, float]]:
        """Times are means over the threads. A launch that was merged into the one before it shows none."""
        launches, threads, fields = self.recording.launches, self.player.tape.threads, self.player.fields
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
        recording, fields = self.recording, self.player.fields
        if recording.source is not None and recording.result is not None:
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
