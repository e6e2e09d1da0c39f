"""Events that are read a block at a time, because they need not fit in memory."""

import mmap
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ..inputs import Events, Intake
from ..seeds import Purpose, generator

GOLDEN_RATIO = (5**0.5 - 1) / 2


@runtime_checkable
class Stream(Protocol):
    """Events in numbered blocks. A block of one or two megabytes is best; it may hold a single class.

    Under MPI every rank is given the same stream, unless each has its own with an attribute `is_share` set.
    """

    @property
    def block_sizes(self) -> Sequence[int]:
        """The number of events in each block, which may be 0."""

    def read(self, index: int) -> tuple[ArrayLike, ArrayLike, ArrayLike | None]:
        """One block's raw (x, y, weights), the same every time. Calls come from one thread at a time."""


def _owner(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def is_mapped(array: np.ndarray) -> bool:
    return isinstance(_owner(array).base, mmap.mmap)


def _release(array: np.ndarray) -> None:
    """Stop counting a mapped file's pages as this process's memory. Private copies of pages must stay."""
    owner = _owner(array)
    shared = isinstance(owner, np.memmap) and owner.mode != "c"
    if shared and isinstance(owner.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        owner.base.madvise(mmap.MADV_DONTNEED)


class ArrayStream:
    """Arrays, mapped or not, cut into blocks."""

    def __init__(self, events: Events, rows: int, is_share: bool) -> None:
        self.events, self.rows, self.is_share = events, rows, is_share
        whole, rest = divmod(len(events.x), rows)
        self.block_sizes = [rows] * whole + [rest]

    def read(self, index: int) -> Events:
        for array in self.events:
            if array is not None:
                _release(array)
        return self.events.take(slice(index * self.rows, (index + 1) * self.rows))


class Blocks:
    """A stream whose blocks are checked as they are read, and may be split for validation.

    Of each block, a `fraction` of the rows is held out; `held_out` picks those rows or the others.
    """

    def __init__(
        self, stream: Stream, intake: Intake, fraction: float = 0.0, held_out: bool = False, seed: int = 0
    ) -> None:
        self.stream, self.intake, self.held_out, self.seed = stream, intake, held_out, seed
        self.is_share = bool(getattr(stream, "is_share", False))
        self.whole = np.array(stream.block_sizes, np.int64).reshape(-1)
        if (self.whole < 0).any():
            raise ValueError(f"a {intake.prefix}stream's block_sizes must not be negative")
        self.starts = np.cumsum(self.whole) - self.whole
        self.held = np.diff(np.rint(np.cumsum(self.whole) * fraction).astype(np.int64), prepend=0)
        self.sizes = self.held if held_out else self.whole - self.held
        self.rows = int(self.sizes.sum())
        self.filled: list[int] = np.flatnonzero(self.sizes).tolist()

    def read(self, index: int, convert: Callable[[Events, int], Events] | None = None) -> Events:
        """Raw events with finite values, or what `convert` makes of them and their first row's number."""
        events = self.intake.events(*self.stream.read(index), allow_empty=True)
        size, held, first = int(self.whole[index]), int(self.held[index]), int(self.starts[index])
        if len(events.x) != size:
            raise ValueError(
                f"block {index} of the stream has {len(events.x)} events where it declared {size}"
            )
        if convert:
            events = convert(events, first)
        else:
            self.intake.check_values(events, first)
        if not held:
            return events
        chosen = held_out_rows(size, held, self.seed, index)
        return events.take(np.flatnonzero(chosen == self.held_out))

    def mixed_order(self, epoch: int) -> np.ndarray:
        """The blocks in an order of which every stretch is spread evenly over the whole stream.

        So each window gets its due of every file and class, which a plain shuffle gives only on average.
        """
        random, count = generator(self.seed, Purpose.BLOCKS, epoch), len(self.filled)
        places = np.argsort(np.argsort((random.random() + np.arange(count) * GOLDEN_RATIO) % 1))
        # Neighbours trade places, so that other blocks meet in each epoch.
        neighbours = np.argsort(np.arange(count) + random.random(count) * max(count / 64, 2))
        return np.array(self.filled)[neighbours[places]]


def held_out_rows(rows: int, held: int, seed: int, block: int = 0) -> np.ndarray:
    """A mask that picks `held` rows at random."""
    chosen = np.zeros(rows, bool)
    chosen[generator(seed, Purpose.SPLIT, block).choice(rows, held, replace=False, shuffle=False)] = True
    return chosen


def joined(parts: Sequence[Events]) -> Events:
    weights = [np.ones(len(part.x)) if part.w is None else part.w for part in parts]
    w = np.concatenate(weights) if any(part.w is not None for part in parts) else None
    return Events(np.concatenate([part.x for part in parts]), np.concatenate([part.y for part in parts]), w)
