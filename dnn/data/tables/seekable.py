"""Reading a binary file in chunks, although it may be compressed in far larger units."""

import pickle
import tempfile
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from math import prod

import numpy as np

from .base import CHUNK_ROWS, Chunk, Table

CHUNK_VALUES = 1 << 20
SPAN_VALUES = 1 << 23  # the most that are decoded at once, unless one column's unit is larger

Values = dict[str, np.ndarray]
Read = Callable[[Sequence[str], int, int], Values]


class SeekableTable(Table):
    """A table that can read any range of rows."""

    _rows: int

    @abstractmethod
    def reading(self, names: Sequence[str]) -> AbstractContextManager[tuple[Read, Sequence[int]]]:
        """A function that reads columns from a start to a stop, and the rows at which stored units begin.

        With no such rows, every range costs only its own length.
        """

    def count(self) -> int:
        return self._rows

    def chunks(
        self, names: Sequence[str], start: int = 0, stop: int | None = None, text: Collection[str] = ()
    ) -> Iterator[Chunk]:
        for name in names:
            if self.columns[name].kind == "unreadable":
                raise ValueError(f"{self.label}: column {name!r} holds neither numbers nor text")
        stop = self._rows if stop is None else stop
        width = max(1, sum(prod(self.columns[name].shape) for name in names))
        step = min(CHUNK_ROWS, max(1, CHUNK_VALUES // width))
        with self.reading(names) as (read, edges):
            edges = [*edges, self._rows] if len(edges) else []
            while start < stop:
                end = min(start + step, stop)
                end = (
                    min(edges[bisect_left(edges, end)], stop) if edges else end
                )  # so no unit is decoded twice
                firsts = range(0, end - start, step)
                if (end - start) * width <= max(SPAN_VALUES, width):
                    pieces = _sliced(read(names, start, end), firsts)
                else:
                    pieces = _parked(
                        read,
                        names,
                        max(1, SPAN_VALUES * len(names) // (width * (end - start))),
                        start,
                        firsts,
                    )
                for first, values in zip(firsts, pieces, strict=True):
                    yield Chunk(start + first, min(step, firsts.stop - first), values)
                start = end


def _sliced(values: Values, firsts: range) -> Iterator[Values]:
    return (
        {name: column[first : first + firsts.step] for name, column in values.items()} for first in firsts
    )


def _parked(read: Read, names: Sequence[str], together: int, start: int, firsts: range) -> Iterator[Values]:
    """Decode a few columns at a time into a private file, and fetch the chunks from there."""
    with tempfile.TemporaryFile() as file:
        places: list[list[int]] = [[] for _ in firsts]
        for index in range(0, len(names), together):
            pieces = _sliced(read(names[index : index + together], start, start + firsts.stop), firsts)
            for offsets, piece in zip(places, pieces, strict=True):
                offsets.append(file.tell())
                pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)
            del piece
        for offsets in places:
            values: Values = {}
            for offset in offsets:
                file.seek(offset)
                values |= pickle.load(file)
            yield values
