"""Laying out memory for a schedule, and writing its code and tasks."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ...interface import Pause
from ..routines.replay import MOST_ARGUMENTS, Task, Variable
from .affine import Address, Affine, Number
from .cut import Code, Cut, Setting
from .memory import Home, Storage, aligned_empty, fit_together
from .schedule import TASK_CYCLES, Chain, schedule, spread
from .stage import Access, Stage

_BASES: dict[Home, Number] = {
    Home.FIXED: 0,
    Home.SOURCE: Affine.of(Variable.SOURCE),
    Home.RESULT: Affine.of(Variable.RESULT),
}


_BARRIER_CYCLES = 2500
# What it costs, by the byte, for a gradient to reach one thread and come back as weights: least where each
# thread has its own accumulator.
_SLAB_EXCHANGE_CYCLES, _SHARED_EXCHANGE_CYCLES = 0.3, 0.9
_CACHED_WEIGHT_BYTES = 2 << 20  # beyond which one thread would have to fetch them from afar as well
_UNSHARED_BYTES = 16 << 20


class Tape:
    """One step, ready to replay. `kept` holds the memory of KEPT storages, which two tapes may share."""

    def __init__(
        self, stages: list[Stage | Pause], threads: int, scratch_limit: float, kept: dict[Storage, np.ndarray]
    ) -> None:
        self._threads, self._scratch_limit, self._code = threads, scratch_limit, Code()
        self._tasks: list[list[int]] = []
        self.pauses: list[tuple[int, Callable[[], None]]] = []  # each with the number of tasks before it
        phases = spread(schedule(stages), threads)
        chains = [phase for phase in phases if isinstance(phase, list)]
        self.cycles = sum(chain.cycles for phase in chains for chain in phase)
        self.threads = self._threads = self._threads_worth_using(chains)
        self._place(phases, kept)
        for phase in phases:
            if isinstance(phase, Pause):
                self.pauses.append((len(self._tasks), phase.work))
            else:
                self._write_phase(phase)
        self.code, self.tables = (
            np.array(self._code.words + [0] * MOST_ARGUMENTS, np.int64),
            list(self._code.tables.values()),
        )
        self.tasks = np.array(self._tasks, np.int64).reshape(-1, Task.SIZE)
        self.scratch_bytes = self._code.scratch
        self.nbytes = self.arena_bytes + self.scratch_bytes + sum(table.nbytes for table in self.tables)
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
            and (layout := fit_together(lives))[1] + chain.scratch(self._scratch_limit) <= self._scratch_limit
        }
        placed = set(self._places).union(*(offsets for offsets, _ in self._local.values()))
        lives = {s: (s.size, found[0][0], found[-1][0]) for s, found in uses.items() if s not in placed}
        if self._threads > 1 and sum(size for size, _, _ in lives.values()) <= _UNSHARED_BYTES:
            # While all of it fits the caches, reuse would only move lines from one core's to another's.
            lives = {storage: (size, 0, 0) for storage, (size, _, _) in lives.items()}
        offsets, self.arena_bytes = fit_together(lives)
        self._places |= {storage: Affine.of(Variable.ARENA) + offset for storage, offset in offsets.items()}

    def _threads_worth_using(self, phases: list[list[Chain]]) -> int:
        most, together, exchanged = 1, 0.0, 0
        for phase in phases:
            tasks = [chain.needs.slabs * self._parts(chain) for chain in phase]
            cycles = sum(chain.cycles for chain in phase)
            most = max(most, min(self._threads, sum(tasks), int(cycles / TASK_CYCLES)))
            longest = max(chain.cycles / count for chain, count in zip(phase, tasks, strict=True))
            together += max(cycles / self._threads, longest) + _BARRIER_CYCLES
            for chain in phase:
                nbytes = sum(stage.partial.tensor.nbytes for stage in chain.stages if stage.partial)
                cached, exchanged = max(min(nbytes, _CACHED_WEIGHT_BYTES - exchanged), 0), exchanged + nbytes
                together += cached * (
                    _SLAB_EXCHANGE_CYCLES if chain.needs.slabs > 1 else _SHARED_EXCHANGE_CYCLES
                )
        return most if together < 0.95 * self.cycles else 1

    def _write_phase(self, chains: list[Chain]) -> None:
        small = [chain for chain in chains if self._is_small(chain)]
        lists = [self._write_chain(chain) for chain in chains if chain not in small]
        dealt = self._deal(small, sum(chain.cycles for chain in chains)) if small else []
        ranked = []
        for number, tasks in enumerate([dealt, *lists]):
            # Each thread's share of the list then holds the same rows of every chain.
            offset = (number + 0.5) / (len(lists) + 1)
            ranked += [((index + offset) / len(tasks), task) for index, task in enumerate(tasks)]
        if not any(start < end for _, (start, end, *_) in ranked):
            return
        if not any(lists):
            ranked = [(rank, task) for rank, task in ranked if task[0] < task[1]]
        end = len(self._tasks) + len(ranked)
        self._tasks += [[*task, end] for _, task in sorted(ranked)]

    def _write_stages(self, stages: list[Stage], setting: Setting) -> tuple[int, int]:
        start = len(self._code.words)
        heavy = [stage for stage in stages if stage.divisible]
        upcoming = {
            stage: (
                Address(self._places[later.cold.storage] + later.cold.offset, later.cold.dtype.itemsize),
                later.cold.size,
            )
            for stage, later in itertools.pairwise(heavy)
            if later.cold
        }
        sources = [(stage, t) for stage in stages for t in stage.reads if t and t.storage.home is Home.SOURCE]
        if heavy and sources and setting.chunk and setting.parts == 1:  # the next chunk of the caller's rows
            reader, source = sources[0]
            cut, size = Cut(self._code, reader, setting), source.size // reader.units
            upcoming[max(heavy, key=lambda stage: stage.cycles)] = (
                cut.rows(source) + cut.count * size,
                cut.size * size,
            )
        for stage in stages:
            stage.emit(Cut(self._code, stage, setting, upcoming.get(stage)))
        return start, len(self._code.words)

    def _is_small(self, chain: Chain) -> bool:
        if chain.is_one_task:
            return len(chain.stages) > 1 or chain.cycles < TASK_CYCLES
        is_plain = not (chain.by_sample or chain.divided or chain.needs.scratch or chain.stages[0].partial)
        return is_plain and chain.needs.grain == 1 and chain.cycles < 4 * TASK_CYCLES * self._threads

    def _deal(self, chains: list[Chain], phase_cycles: float) -> list[list[int]]:
        """Small chains become one task for each thread. Some are cut, and the others even out the load."""
        hands: list[list[tuple[Chain, tuple[int, int] | None]]] = [[] for _ in range(self._threads)]
        loads, used = [0.0] * self._threads, min(self._threads, 1 + int(phase_cycles / _BARRIER_CYCLES))
        for chain in sorted(chains, key=lambda chain: (chain.is_one_task, -chain.cycles)):
            pieces = min(chain.needs.slabs, used)
            for piece, (first, last) in enumerate(itertools.pairwise(chain.bounds(pieces))):
                hand = piece if pieces == used else min(range(used), key=loads.__getitem__)
                hands[hand].append((chain, (first, last - first) if pieces > 1 else None))
                loads[hand] += chain.cycles / pieces + 400 * len(chain.stages)
        tasks = []
        for held in hands:
            start = len(self._code.words)
            for chain, share in held:
                self._write_stages(chain.stages, Setting(self._places, self._threads > 1, share=share))
            tasks.append([start, len(self._code.words), 0, 1, 1, 0, False])
        return tasks

    def _write_chain(self, chain: Chain) -> list[list[int]]:
        chunk, parts = chain.chunk(self._scratch_limit), self._parts(chain)
        local, scratch_start = self._local.get(chain, ({}, 0))
        self._code.scratch = max(self._code.scratch, scratch_start)
        spans = [
            self._write_stages(
                chain.stages,
                Setting(self._places, self._threads > 1, chunk, local, scratch_start, part, parts),
            )
            for part in range(parts)
        ]
        return [
            [start, end, first, last, chunk, slab, chain.by_sample * chain.multiple(chain.needs.slabs)]
            for slab, (first, last) in enumerate(itertools.pairwise(chain.bounds()))
            for start, end in spans
            if start < end
        ]

    def _parts(self, chain: Chain) -> int:
        if not chain.divided:
            return 1
        slabs = chain.needs.slabs
        even = self._threads // math.gcd(self._threads, slabs)
        return max(1, min(even, -(-2 * self._threads // slabs), int(chain.cycles / slabs / TASK_CYCLES)))
