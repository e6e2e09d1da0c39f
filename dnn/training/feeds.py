"""Putting an epoch's events in a store, all at once or a window at a time."""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from ..core import Core
from ..inputs import Events, Intake
from ..seeds import Purpose, generator, shuffled
from .batching import Batching, Run, samples_in, split
from .store import Store
from .streams import Blocks
from .weighting import Weighting

LEAST_BLOCKS = 8  # in a window, however large they are


class Feed(Protocol):
    store: Store
    rows: int

    def windows(self, epoch: int | None) -> Generator[list[Run], None, None]:
        """Make the store ready for the next events, and yield their batches.

        They are shuffled for `epoch`, or come in their own order if that is None.
        """


class MemoryFeed:
    """The `chosen` rows of a store that holds them all."""

    def __init__(self, store: Store, chosen: np.ndarray, batching: Batching, seed: int) -> None:
        self.store, self.chosen, self.batching, self.seed = store, chosen, batching, seed
        self.rows, self.runs = len(chosen), batching.even_runs(len(chosen))

    def windows(self, epoch: int | None) -> Generator[list[Run], None, None]:
        order = self.chosen
        if epoch is not None:
            order = shuffled(order, generator(self.seed, Purpose.ORDER, epoch))
        self.store.start(self.batching.own_part(order, self.runs))
        yield self.runs


class StreamFeed:
    """While the net trains on one window of blocks, a thread reads the next. Each rank reads only its own."""

    def __init__(
        self,
        core: Core,
        blocks: Blocks,
        intake: Intake,
        scaling: tuple[Weighting, np.ndarray] | None,
        batching: Batching,
        window_rows: int,
    ) -> None:
        self.blocks, self.intake, self.scaling, self.rank = blocks, intake, scaling, batching.team.rank
        holdings, largest = zip(
            *batching.team.gather((blocks.rows, int(blocks.sizes.max(initial=0)))), strict=True
        )
        runs = batching.runs_over(holdings) if blocks.is_share else batching.even_runs(blocks.rows)
        self.rows = samples_in(runs)
        self.skip = 0 if blocks.is_share else sum(samples_in(runs, rank) for rank in range(self.rank))
        per_update = max(max(run.shares) for run in runs) * batching.accumulate
        updates = -(-sum(run.steps for run in runs) // batching.accumulate)
        count = -(-updates // max(max(window_rows, LEAST_BLOCKS * max(largest)) // per_update, 1))
        # The windows are equal, since a small last one would end every epoch on poorly mixed events.
        self.plan = []
        for first, end in pairwise(updates * index // count for index in range(count + 1)):
            window, runs = split(runs, (end - first) * batching.accumulate)
            self.plan.append(window)
        self.capacity = max(samples_in(window, self.rank) for window in self.plan) or 1
        # In the host's memory the thread fills one half of the store while the net reads the other.
        self.halves = core.architecture.owns(np.empty(1))
        self.store = Store.empty(core, self.capacity * (1 + self.halves), scaling is not None)

    def windows(self, epoch: int | None) -> Generator[list[Run], None, None]:
        stop = threading.Event()
        windows = self._read(epoch, stop)
        with ThreadPoolExecutor(1, "dnn-reader") as reader:
            try:
                ahead = reader.submit(next, windows, None)
                for runs in self.plan:
                    window = ahead.result()
                    assert window is not None
                    if not self.halves:
                        self.store.load(window[0])
                    self.store.start(window[1])
                    ahead = reader.submit(next, windows, None)
                    yield runs
            finally:
                stop.set()

    def _read(self, epoch: int | None, stop: threading.Event) -> Iterator[tuple[Events, np.ndarray]]:
        store, rank = self.store, self.rank
        arrays: list[Any] = [store.x, store.y, store.w]
        buffer = Events(*(a if self.halves or a is None else np.empty(a.shape, a.dtype) for a in arrays))
        pieces, piece = self._pieces(epoch), buffer.take(slice(0))
        for number, runs in enumerate(self.plan):
            filled = first = self.capacity * (number % 2) * self.halves
            end = first + samples_in(runs, rank)
            while filled < end:
                if stop.is_set():
                    return
                piece = piece if len(piece.x) else next(pieces)
                count = min(len(piece.x), end - filled)
                for target, source in zip(buffer, piece, strict=True):
                    if target is not None and source is not None:
                        target[filled : filled + count] = source[:count]
                filled, piece = filled + count, piece.take(slice(count, None))
            order = np.arange(first, end)
            if epoch is not None:
                order = shuffled(order, generator(self.blocks.seed, Purpose.ORDER, epoch, number, rank))
            yield buffer.take(slice(first, end)), order

    def _pieces(self, epoch: int | None) -> Iterator[Events]:
        """The epoch's events from the start of this rank's stretch of them."""
        blocks, skip = self.blocks, self.skip
        for index in blocks.filled if epoch is None else blocks.mixed_order(epoch).tolist():
            if skip < blocks.sizes[index]:
                x, y, w = blocks.read(index, self.intake.convert).take(slice(skip, None))
                yield Events(x, y, self.scaling[0].scaled(y, w, self.scaling[1]) if self.scaling else None)
            skip = max(skip - int(blocks.sizes[index]), 0)
