"""Reading labelled events once, and splitting them into training, validation and test."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import checks
from ..training.parallel import Team
from .labels import LabelCensus, Outcome
from .parts import Part, Scratch, join, take
from .pipeline import Events, Variable

MAX_STRATA = 1000
BLOCKS_PER_BUFFER = 128  # so that a shuffle window, which is half of it, mixes 64 places in the data
COPIES = 4  # of events in memory: as read, split, prepared for the net, and room to work


@dataclass(frozen=True)
class Split:
    """The shares of the events held out."""

    validation: float
    test: float
    seed: int

    def __post_init__(self) -> None:
        checks.whole("seed", self.seed, 0)
        if not (self.validation > 0 and self.test > 0 and self.validation + self.test < 1):
            raise ValueError(
                "the validation and test shares must be above 0 and leave some events for training, "
                f"but are {self.validation:g} and {self.test:g}"
            )

    @property
    def bounds(self) -> list[float]:
        return [1 - self.validation - self.test, 1 - self.test]


def assign_roles(
    strata: np.ndarray, bounds: list[float], rng: np.random.Generator, phase: float = 0.5
) -> np.ndarray:
    """0, 1 and so on for each event, at random, dividing each stratum at the `bounds` to within one event."""
    shuffled = rng.permutation(len(strata))
    order = shuffled[np.argsort(strata[shuffled].astype(np.int16), kind="stable")]
    sizes = np.bincount(strata)
    position = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    roles = np.empty(len(strata), np.int8)
    roles[order] = np.searchsorted(bounds, (position + phase) / np.repeat(sizes, sizes))
    return roles


class Dataset:
    """Events stay in memory while they fit in `memory` bytes. Past that, all go to a file in `folder`."""

    outcome: Outcome

    def __init__(self, features: list[Variable], split: Split, memory: int, folder: Path, team: Team) -> None:
        self.features, self.team = features, team
        self.parts = self.training, self.validation, self.test = Part(), Part(), Part()
        self._split, self._memory, self._folder = split, memory, folder
        self._scratch: Scratch | None = None
        self._kept: np.ndarray | None = None
        self._rng = np.random.default_rng([split.seed, team.rank])

    @property
    def buffer_size(self) -> int:
        """The bytes of streamed events that training holds at a time. More would not train faster."""
        return min(self._memory // 2, 1 << 27)

    @property
    def streamed(self) -> bool:
        return self._scratch is not None

    def load(
        self, chunks: Iterable[Events], census: LabelCensus, task: str | None, signal: str | None
    ) -> None:
        held: list[Events] = []
        size = 0
        for x, y, weights in chunks:
            held.append((x, census.store(y), weights))
            size += sum(array.nbytes for array in held[-1] if array is not None)
            if size * COPIES > self._memory:
                self._spill(held)
        if not any(self.team.gather(size)):
            raise ValueError("no events are left to train on")
        self.outcome = census.conclude(task, signal, self.team)
        if any(self.team.gather(self.streamed)):
            self._spill(held)
        else:
            self._divide(held)
        for part in self.parts:
            part.finish = self._finish
        self.sizes = np.sum(self.team.gather([part.events for part in self.parts]), axis=0).tolist()
        if not all(self.sizes):
            raise ValueError(f"{sum(self.sizes)} events are too few for training, validation and test")

    def _spill(self, held: list[Events]) -> None:
        self._scratch = self._scratch or Scratch(
            self._folder, max(self.buffer_size // BLOCKS_PER_BUFFER, 1 << 12)
        )
        while held:
            events = held.pop(0)
            values, strata = np.unique(events[1][:, 0], return_inverse=True)
            roles = assign_roles(
                strata * (len(values) <= MAX_STRATA), self._split.bounds, self._rng, self._rng.random()
            )
            for role, part in enumerate(self.parts):
                part.add(take(events, roles == role), self._scratch)

    def _divide(self, held: list[Events]) -> None:
        """Split as one process would, whatever the number of ranks."""
        # A rank with no rows still needs empty arrays of the right form.
        forms = [form for form in self.team.gather(held and take(held[0], slice(0))) if form]
        events = join(forms + held)
        held.clear()
        y = self.outcome.convert(events[1])
        strata = self.team.gather(y if self.outcome.classes else np.zeros(len(y), np.int64))
        roles = assign_roles(
            np.concatenate(strata), self._split.bounds, np.random.default_rng(self._split.seed)
        )
        roles = roles[sum(map(len, strata[: self.team.rank])) :][: len(y)]
        for role, part in enumerate(self.parts):
            part.add(take(events, roles == role))

    def sample(self, role: int, most: int) -> Events:
        """About `most` events of a part, or all if it has fewer, from all ranks."""
        pieces = list(self.parts[role].sample(most / self.sizes[role]))
        return join([piece for own in self.team.gather(pieces) for piece in own])

    def drop(self, unwanted: list[Variable]) -> None:
        """Leave out some of the features that were read. Call this once."""
        self._kept = np.repeat(
            [f not in unwanted for f in self.features], [f.size or 1 for f in self.features]
        )
        self.features = [feature for feature in self.features if feature not in unwanted]

    def _finish(self, events: Events) -> Events:
        x, y, weights = events
        return x if self._kept is None else x.compress(self._kept, axis=1), self.outcome.convert(y), weights

    def close(self) -> None:
        if self._scratch:
            self._scratch.close()


def parse_memory(amount: int | str | None) -> int:
    """Bytes from a number or text such as 500M. By default 4 GB, or half of a lower limit on the process."""
    if amount is None:
        return min([4 << 30, *(limit // 2 for limit in _memory_limits())])
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt]?)(?:i?b)?", str(amount).lower())):
        raise ValueError(f"cannot read {amount!r} as an amount of memory, such as 500M or 8G")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def _memory_limits() -> list[int]:
    """The machine's memory, and what a container or batch system allows this process, on Linux."""
    groups = Path("/proc/self/cgroup")
    if not groups.exists():
        return []
    own = Path(groups.read_text().splitlines()[-1].split(":", 2)[2])
    files = [Path(f"/sys/fs/cgroup{group}/memory.max") for group in (own, *own.parents)]
    texts = [file.read_text().strip() for file in files if file.exists()]
    texts += re.findall(r"Max (?:data size|address space) +(\d+)", Path("/proc/self/limits").read_text())
    return [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *map(int, filter(str.isdigit, texts))]
