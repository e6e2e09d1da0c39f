"""Grouping stages into chains, and chains into phases. The number of threads never changes a sum.

A chain is a run of stages that one thread takes a chunk of samples through, with no barrier between them.
The chains of a phase are independent.
"""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...interface import Pause
from .memory import Storage, round_up
from .stage import MOST_SLABS, Access, Stage

TASK_CYCLES = 12_000  # the least that is worth handing to another thread
_CHUNK_BYTES = 96 << 10  # what one stage should read and write in a chunk
_MOST_CHUNK_BYTES = 2 << 20


def _floor_power_of_two(number: float) -> int:
    return 1 << max(int(number), 1).bit_length() - 1


@dataclass(frozen=True)
class Needs:
    """What decides how some stages are cut. Sizes are for one unit of the schedule."""

    units: int
    cycles: float
    grain: int
    most_slabs: int
    footprint: float
    scratch: int
    multiple: int
    task_cycles: float

    @classmethod
    def of(cls, stage: Stage) -> "Needs":
        units = stage.units // stage.scale
        grain = min(-(-stage.grain // stage.scale), units)
        tensors = {access.tensor for access in stage.accesses if access.by_rows}
        footprint = sum(tensor.nbytes for tensor in tensors) / units + stage.scratch * stage.scale
        most_slabs = min(stage.most_slabs, -(-units // grain) if stage.multiple == grain else units // grain)
        # Small stages on the weights come many to a phase, and even out better in small pieces.
        task_cycles = TASK_CYCLES / (1 if stage.by_sample or stage.partial else 4)
        return cls(
            units,
            stage.cycles,
            grain,
            most_slabs,
            footprint,
            stage.scratch * stage.scale,
            stage.multiple,
            task_cycles,
        )

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(
            self.units,
            self.cycles + other.cycles,
            max(self.grain, other.grain),
            min(self.most_slabs, other.most_slabs),
            max(self.footprint, other.footprint),
            max(self.scratch, other.scratch),
            max(self.multiple, other.multiple),
            self.task_cycles,
        )

    @property
    def slabs(self) -> int:
        most = min(self.most_slabs, self.cycles / self.task_cycles, MOST_SLABS)
        blocks = -(-self.units // self.multiple)
        return blocks if blocks <= most else _floor_power_of_two(most)

    @property
    def lacks_slabs(self) -> bool:
        """Whether slabs alone leave so few, long tasks that outputs should be shared out as well."""
        return self.slabs in (1, 3) and self.cycles / self.slabs > 4 * TASK_CYCLES

    def tolerates(self, together: "Needs") -> bool:
        """Whether the cut that suits a longer chain costs these stages little."""
        if together.grain > 2 * self.grain and together.grain * self.footprint > _MOST_CHUNK_BYTES:
            return False
        if together.slabs >= min(self.slabs, 8):
            return True
        return self.cycles / together.slabs < (3 if together.slabs == 1 else 30) * TASK_CYCLES


@dataclass(eq=False)
class Chain:
    needs: Needs
    phase: int
    by_sample: bool
    divided: bool  # one stage, whose outputs are shared among as many parts as the threads need
    stages: list[Stage] = field(default_factory=list)

    def accepts(self, needs: Needs) -> bool:
        together = self.needs | needs
        return (
            self.by_sample
            and not self.divided
            and self.needs.tolerates(together)
            and needs.tolerates(together)
        )

    @property
    def is_one_task(self) -> bool:
        return not (self.by_sample or self.divided or self.needs.scratch) and self.needs.slabs == 1

    @property
    def cycles(self) -> float:
        return sum(stage.cycles for stage in self.stages)

    def multiple(self, slabs: int) -> int:
        """Of units, at which slabs start."""
        each = self.needs.units // slabs
        return max(self.needs.multiple, 16 if each >= 256 else 2 if each >= 16 else 1)

    def bounds(self, slabs: int | None = None) -> list[int]:
        """Where the slabs start, and where the last ends."""
        units, slabs = self.needs.units, slabs or self.needs.slabs
        multiple = self.multiple(slabs)
        blocks = -(-units // multiple)
        return [slab * blocks // slabs * multiple for slab in range(slabs)] + [units]

    def scratch(self, scratch_limit: float) -> int:
        """The most bytes that a stage needs for itself."""
        return max(
            self.chunk(scratch_limit) * self.needs.scratch, *(stage.block_scratch for stage in self.stages)
        )

    def chunk(self, scratch_limit: float) -> int:
        """The most units in a chunk."""
        needs, longest = self.needs, max(b - a for a, b in itertools.pairwise(self.bounds()))
        wanted = max(needs.grain, int(_CHUNK_BYTES / needs.footprint)) if needs.footprint else longest
        chunk = -(-longest // max(longest // wanted, 1))
        if 24 < chunk < longest and needs.multiple == 1:
            chunk += -chunk % (48 if chunk > 512 else 6)  # whole tiles and vectors
        chunk = round_up(chunk, needs.multiple)
        return max(1, int(min(chunk, longest, scratch_limit / max(needs.scratch, 1))))


def schedule(stages: Sequence[Stage | Pause]) -> list[list[Chain] | Pause]:
    """The phases of a step, and the pauses between them."""
    phases: list[list[Chain] | Pause] = []
    for is_pause, run in itertools.groupby(stages, lambda stage: isinstance(stage, Pause)):
        items = list(run)
        if is_pause:
            phases += [item for item in items if isinstance(item, Pause)]
            continue
        chains = _Scheduler([item for item in items if isinstance(item, Stage)]).chains
        phases += [[c for c in chains if c.phase == phase] for phase in sorted({c.phase for c in chains})]
    return phases


def spread(phases: list[list[Chain] | Pause], threads: int) -> list[list[Chain] | Pause]:
    """Break up chains that have too few slabs for the threads, so that their heavy stages can be divided.

    A stage that accumulates keeps its slabs and chunks, so the results stay the same.
    """
    result: list[list[Chain] | Pause] = []
    for phase in phases:
        if isinstance(phase, Pause):
            result.append(phase)
            continue
        for links in itertools.zip_longest(*(_links(chain, threads) for chain in phase)):
            result.append([link for link in links if link])
    return result


def _links(chain: Chain, threads: int) -> list[Chain]:
    slabs = chain.needs.slabs
    heavy = [
        s for s in chain.stages if s.cycles > 16 * TASK_CYCLES * slabs and (s.divisible or not s.partial)
    ]
    if 2 * threads <= 3 * slabs or not heavy or (chain.is_one_task and len(chain.stages) > 1):
        return [chain]
    links = []
    for key, run in itertools.groupby(chain.stages, lambda stage: stage if stage in heavy else None):
        stages = list(run)
        is_free = not any(stage.partial for stage in stages)
        needs = functools.reduce(operator.or_, map(Needs.of, stages)) if is_free else chain.needs
        links.append(Chain(needs, chain.phase, chain.by_sample, bool(key and key.divisible), stages))
    return links


class _Scheduler:
    def __init__(self, stages: list[Stage]) -> None:
        self.chains: list[Chain] = []
        self._chain_of: dict[Stage, Chain] = {}
        self._needs = {stage: Needs.of(stage) for stage in stages}
        self._after = _dependencies(stages)
        # Weights are prepared first, so that samples can then go a long way without a barrier.
        for stage in stages:
            if not stage.by_sample and all(earlier in self._chain_of for earlier in self._after[stage]):
                self._place(stage, 0, [])
        awaited = (earlier for stage in stages if stage.by_sample for earlier in self._after[stage])
        start = 1 + max(
            (self._chain_of[stage].phase for stage in awaited if stage in self._chain_of), default=-1
        )
        for index, stage in enumerate(stages):
            if stage not in self._chain_of:
                self._place(stage, start, stages[index + 1 : index + 5])

    def _place(self, stage: Stage, earliest: int, upcoming: list[Stage]) -> None:
        needs = self._needs[stage]
        divided = stage.divisible and needs.lacks_slabs
        phase = max([earliest, *(self._chain_of[earlier].phase + 1 for earlier in self._after[stage])])
        chain = None if divided else self._chain_to_join(stage, phase, upcoming)
        if chain is None:
            chain = Chain(needs, phase, stage.by_sample, divided)
            self.chains.append(chain)
        elif chain.by_sample:
            chain.needs |= needs
        chain.stages.append(stage)
        self._chain_of[stage] = chain

    def _chain_to_join(self, stage: Stage, phase: int, upcoming: list[Stage]) -> Chain | None:
        needs, after = self._needs[stage], self._after[stage]
        last = [earlier for earlier in after if self._chain_of[earlier].phase == phase - 1]
        latest = {self._chain_of[earlier] for earlier in last}
        only = next(iter(latest)) if len(latest) == 1 else None
        if not stage.by_sample:
            is_small = needs.cycles < TASK_CYCLES / 2 and not needs.scratch
            return only if only and only.is_one_task and is_small else None
        if _expands(stage):  # its large output should stay in the cache for the heavy stage that follows
            heavy = next((later for later in upcoming if later.divisible and later.by_sample), None)
            needs = needs | self._needs[heavy] if heavy else needs
        if only and all(after[earlier] for earlier in last) and only.accepts(needs):
            return only
        beside = (chain for chain in reversed(self.chains) if chain.phase >= phase and chain.accepts(needs))
        return next(beside, None)


def _expands(stage: Stage) -> bool:
    read, written = (max((t.nbytes for t in side if t), default=0) for side in (stage.reads, stage.writes))
    return not stage.divisible and written > read > 0


def _dependencies(stages: list[Stage]) -> dict[Stage, dict[Stage, bool]]:
    """For each stage, those that must come first, and whether each sample waits only for itself there."""
    history: dict[tuple[Storage, bool], list[tuple[Stage, Access, int]]] = defaultdict(list)
    after: dict[Stage, dict[Stage, bool]] = {}
    for stage in stages:
        waits = after[stage] = {}
        spans = [(access, access.tensor.offset + access.tensor.nbytes) for access in stage.accesses]
        for (tensor, by_rows, writes), end in spans:
            rivals = history[tensor.storage, True] + (history[tensor.storage, False] if writes else [])
            for earlier, other, other_end in rivals:
                if tensor.offset < other_end and other.tensor.offset < end:
                    same_rows = by_rows and other.by_rows and tensor.is_same_memory(other.tensor)
                    local = same_rows and stage.by_sample and earlier.by_sample
                    waits[earlier] = waits.get(earlier, True) and local
        for access, end in spans:
            history[access.tensor.storage, access.writes].append((stage, access, end))
    return after
