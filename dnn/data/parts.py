"""The training, validation and test events of a data set, in memory or in a scratch file."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from .pipeline import Events


class Scratch:
    """Decoded events on disk. The file has no name, so it goes with the process however that ends."""

    def __init__(self, folder: Path, block_bytes: int) -> None:
        self.block_bytes = block_bytes
        self._folder, self._lock = folder, threading.Lock()
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def store(self, events: Events) -> Callable[[], Events]:
        """Append events, and return the function that reads them back."""
        try:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.writelines(array.tobytes() for array in events if array is not None)
            self._file.flush()
        except OSError as error:
            message = f"cannot write decoded events in {self._folder} ({error.strerror}); see --scratch"
            raise OSError(message) from error
        layout = [None if array is None else (array.shape, array.dtype) for array in events]
        return lambda: self._load(offset, layout)

    def _load(self, offset: int, layout: list) -> Events:
        x, y, weights = (form and np.empty(*form) for form in layout)
        with self._lock:
            self._file.seek(offset)
            for array in (x, y) if weights is None else (x, y, weights):
                self._file.readinto(array.data)
        return x, y, weights

    def close(self) -> None:
        self._file.close()


class Part:
    """One process's events for one purpose, as the numbered blocks that `fit` streams."""

    is_share = True

    def __init__(self) -> None:
        self.block_sizes: list[int] = []
        self.finish: Callable[[Events], Events] = lambda events: events  # applied to each block read
        self._blocks: list[Callable[[], Events]] = []

    def add(self, events: Events, scratch: Scratch | None = None) -> None:
        if scratch is None:
            self._blocks.append(lambda: events)
            self.block_sizes.append(len(events[0]))
            return
        step = max(1, scratch.block_bytes // max(1, events[0][:1].nbytes))
        for first in range(0, len(events[0]), step):
            block = take(events, slice(first, first + step))
            self._blocks.append(scratch.store(block))
            self.block_sizes.append(len(block[0]))

    @property
    def events(self) -> int:
        return sum(self.block_sizes)

    def read(self, index: int) -> Events:
        return self.finish(self._blocks[index]())

    def blocks(self) -> Iterator[Events]:
        return map(self.read, range(len(self._blocks)))

    def sample(self, fraction: float) -> Iterator[Events]:
        """About that share of the events, drawn at random and the same every time."""
        rng = np.random.default_rng(0)
        for events in self.blocks():
            yield events if fraction >= 1 else take(events, rng.random(len(events[0])) < fraction)


class Reservoir:
    """A random sample of at most `size` of the events that go by."""

    def __init__(self, size: int) -> None:
        self._size, self._rng = size, np.random.default_rng(0)
        self._held: list[Events] = []
        self._keys = np.empty(0)

    def add(self, events: Events) -> None:
        if self._size:
            keys = np.r_[self._keys, self._rng.random(len(events[0]))]
            chosen = np.argsort(keys)[: self._size]
            self._held, self._keys = [take(join([*self._held, events]), chosen)], keys[chosen]

    @property
    def events(self) -> Events:
        return self._held[0]


def take(events: Events, rows: np.ndarray | slice) -> Events:
    x, y, weights = events
    return x[rows], y[rows], None if weights is None else weights[rows]


def join(pieces: list[Events]) -> Events:
    x, y, weights = zip(*pieces, strict=True)
    return np.concatenate(x), np.concatenate(y), None if weights[0] is None else np.concatenate(weights)
