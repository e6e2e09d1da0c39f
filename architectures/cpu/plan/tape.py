"""Laying out memory for a schedule, and writing its code and tasks."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ...interface import Pause
from ..routines.replay import Task, Variable
from .affine import Affine, Number
from .cut import Code, Cut
from .memory import Home, Storage, aligned_empty, fit_together
from .schedule import TASK_CYCLES, Chain, schedule
from .stage import Access, Stage

_BASES = {Home.FIXED: 0, Home.SOURCE: Affine.of(Variable.SOURCE), Home.RESULT: Affine.of(Variable.RESULT)}


class Tape:
    """One step, ready to replay. `kept` holds the memory of KEPT storages, which two tapes may share."""

    def __init__(
        self, stages: list[Stage | Pause], threads: int, scratch_limit: float, kept: dict[Storage, np.ndarray]
    ) -> None:
        self._threads, self._scratch_limit, self._code = threads, scratch_limit, Code()
        self._tasks: list[list[int]] = []
        self.pauses: list[tuple[int, Callable[[], None]]] = []  # each with the number of tasks before it
        self.threads, self.cycles = 1, 0.0
        phases = schedule(stages)
        self._place(phases, kept)
        for phase in phases:
            if isinstance(phase, Pause):
                self.pauses.append((len(self._tasks), phase.work))
            else:
                self._write_phase(phase)
        self.code, self.tables = np.array(self._code.words, np.int64), list(self._code.tables.values())
        self.tasks = np.array(self._tasks, np.int64).reshape(-1, Task.SIZE)
        self.scratch_bytes = self._code.scratch
        del self._code, self._tasks, self._places, self._local

    def _place(self, phases: list[list[Chain] | Pause], kept: dict[Storage, np.ndarray]) -> None:
        uses: dict[Storage, list[tuple[int, Chain, int, Access]]] = defaultdict(list)
        for number, phase in enumerate(phases):
            for chain in phase if isinstance(phase, list) else ():
                for index, stage in enumerate(chain.stages):
                    if partial := stage.partial:
                        partial.slabs = chain.needs.slabs
                        size = partial.slabs * partial.pitch * partial.tensor.dtype.itemsize
                        partial.tensor.storage.size = size if partial.is_needed else 0
                    for access in stage.accesses:
                        uses[access.tensor.storage].append((number, chain, index, access))

        self._places: dict[Storage, Number] = {}
        # A temporary that never leaves one chain needs room for a chunk only, in each thread's scratch space.
        private: dict[Chain, dict[Storage, tuple[int, int, int]]] = defaultdict(dict)
        for storage, found in uses.items():
            chain = found[0][1]
            if storage.home is Home.KEPT:
                if storage not in kept:
                    kept[storage] = aligned_empty(storage.size, np.uint8)
                self._places[storage] = kept[storage].ctypes.data
            elif storage.home is not Home.TEMPORARY:
                self._places[storage] = _BASES[storage.home]
            elif chain.by_sample and all(
                other is chain and access.by_rows and access.tensor.nbytes == storage.size
                for _, other, _, access in found
            ):
                size = storage.size // chain.needs.units * chain.chunk(self._scratch_limit)
                private[chain][storage] = (size, found[0][2], found[-1][2])
        self._local = {
            chain: layout
            for chain, lives in private.items()
            if not chain.divided
            and (layout := fit_together(lives))[1] + chain.chunk(self._scratch_limit) * chain.needs.scratch
            <= self._scratch_limit
        }
        placed = set(self._places).union(*(offsets for offsets, _ in self._local.values()))
        lives = {s: (s.size, found[0][0], found[-1][0]) for s, found in uses.items() if s not in placed}
        offsets, self.arena_bytes = fit_together(lives)
        self._places |= {storage: Affine.of(Variable.ARENA) + offset for storage, offset in offsets.items()}

    def _write_phase(self, chains: list[Chain]) -> None:
        ranked = []
        for number, chain in enumerate(chains):
            tasks = self._write_chain(chain)
            # Each thread's share of the list then holds the same rows of every chain.
            spread = (number + 0.5) / len(chains)
            ranked += [((index + spread) / len(tasks), task) for index, task in enumerate(tasks)]
        cycles = sum(chain.needs.cycles for chain in chains)
        self.cycles += cycles
        self.threads = max(self.threads, min(self._threads, len(ranked), int(cycles / TASK_CYCLES)))
        end = len(self._tasks) + len(ranked)
        self._tasks += [[*task, end] for _, task in sorted(ranked)]

    def _write_chain(self, chain: Chain) -> list[list[int]]:
        bounds, chunk = chain.bounds(), chain.chunk(self._scratch_limit)
        local, scratch_start = self._local.get(chain, ({}, 0))
        self._code.scratch = max(self._code.scratch, scratch_start)
        parts = self._parts(chain)
        # A run of small stages on the weights is one task, in which each stage takes all its units at once.
        at_once = chain.is_one_task and (len(chain.stages) > 1 or chunk == bounds[-1])
        spans = []
        for part in range(parts):
            start = len(self._code.words)
            for stage in chain.stages:
                size = None if at_once else chunk
                stage.emit(Cut(self._code, stage, size, self._places, local, scratch_start, part, parts))
            spans.append((start, len(self._code.words)))
        return [
            [start, end, first, last, last if at_once else chunk, slab, chain.by_sample]
            for slab, (first, last) in enumerate(itertools.pairwise(bounds))
            for start, end in spans
            if start < end
        ]

    def _parts(self, chain: Chain) -> int:
        if not chain.divided:
            return 1
        slabs = chain.needs.slabs
        even = self._threads // math.gcd(self._threads, slabs)
        return max(
            1, min(even, -(-2 * self._threads // slabs), int(chain.needs.cycles / slabs / TASK_CYCLES))
        )
