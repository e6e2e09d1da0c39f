"""Dividing files between the ranks of an MPI job, and putting their results back in order."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..training.parallel import Team
from .tables import Table


def own_ranges(tables: Sequence[Table], team: Team) -> list[tuple[int, int, int | None]]:
    """This rank's (table, start, stop) ranges. Shares are equal, and in rank order they are all rows."""
    if team.size == 1:
        return [(index, 0, None) for index in range(len(tables))]
    counted = team.gather([table.count() for table in tables[team.rank :: team.size]])
    counts = [counted[index % team.size][index // team.size] for index in range(len(tables))]
    low, high = (sum(counts) * rank // team.size for rank in (team.rank, team.rank + 1))
    first = 0
    ranges: list[tuple[int, int, int | None]] = []
    for index, count in enumerate(counts):
        start, stop = max(low - first, 0), min(high - first, count)
        if start < stop:
            ranges.append((index, start, stop))
        first += count
    return ranges


def in_rank_order(items: Iterable[Any], team: Team) -> Iterator[Any]:
    """On rank 0, every rank's items; elsewhere, none.

    The other ranks make theirs at the same time, and keep them in a private file until their turn.
    """
    if team.rank == 0:
        yield from items
        for rank in range(1, team.size):
            for _ in range(team.communicator.recv(source=rank)):
                yield team.communicator.recv(source=rank)
        return
    with tempfile.TemporaryFile() as waiting:
        count = 0
        for item in items:
            pickle.dump(item, waiting)
            count += 1
        waiting.seek(0)
        team.communicator.send(count, dest=0)
        for _ in range(count):
            team.communicator.ssend(pickle.load(waiting), dest=0)
