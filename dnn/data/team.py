"""The processes that share a job: the ranks of an MPI communicator, or this process alone."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .tables import Table


@dataclass(frozen=True)
class Team:
    communicator: Any = None

    @property
    def rank(self) -> int:
        return 0 if self.communicator is None else self.communicator.Get_rank()

    @property
    def size(self) -> int:
        return 1 if self.communicator is None else self.communicator.Get_size()

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, on every rank."""
        return [value] if self.communicator is None else self.communicator.allgather(value)

    def in_order(self, items: Iterable[Any]) -> Iterator[Any]:
        """On rank 0, every rank's items in rank order; elsewhere, none.

        The other ranks make theirs at the same time, and keep them in a private file until their turn.
        """
        if self.rank == 0:
            yield from items
            for rank in range(1, self.size):
                for _ in range(self.communicator.recv(source=rank)):
                    yield self.communicator.recv(source=rank)
            return
        with tempfile.TemporaryFile() as waiting:
            count = len([pickle.dump(item, waiting) for item in items])  # type: ignore[func-returns-value]
            waiting.seek(0)
            self.communicator.send(count, dest=0)
            for _ in range(count):
                self.communicator.ssend(pickle.load(waiting), dest=0)

    def share(self, tables: Sequence[Table]) -> list[tuple[int, int, int | None]]:
        """This rank's (table, start, stop) ranges. Shares are equal, and in rank order they are all rows."""
        if self.size == 1:
            return [(index, 0, None) for index in range(len(tables))]
        counted = self.gather([table.count() for table in tables[self.rank :: self.size]])
        counts = [counted[index % self.size][index // self.size] for index in range(len(tables))]
        start, stop = (sum(counts) * rank // self.size for rank in (self.rank, self.rank + 1))
        ranges: list[tuple[int, int, int | None]] = []
        for index, count in enumerate(counts):
            if max(start, 0) < min(stop, count):
                ranges.append((index, max(start, 0), min(stop, count)))
            start, stop = start - count, stop - count
        return ranges
