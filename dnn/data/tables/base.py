"""What every kind of file offers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

CHUNK_ROWS = 1 << 17
EXACT_INTEGERS = 2**53  # past this, float64 rounds whole numbers


@dataclass(frozen=True)
class Column:
    """`shape` is one event's; a `ragged` array varies in length, and `shape` is the longest seen so far.

    A column that is not `titled` lacks a name in a header that names the others, as a row index does.
    One that is `worded` has words among its numbers, which are faults unless it holds class labels.
    """

    kind: Literal["number", "text", "empty", "unreadable"]
    shape: tuple[int, ...] = ()
    ragged: bool = False
    titled: bool = True
    worded: bool = False


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. Text is an array of objects, a missing number NaN, and missing text empty.

    `written` has the cells of a text file as they stand, for the columns where that was asked for.
    """

    start: int
    rows: int
    values: dict[str, np.ndarray]
    written: dict[str, np.ndarray] = field(default_factory=dict)


class Table(ABC):
    """Rows of named columns, read a chunk at a time."""

    columns: dict[str, Column]
    has_header = True
    hand_written = False  # so the case of its names means little

    def __init__(self, path: Path) -> None:
        self.path, self.label = path, str(path)
        self.notes: list[str] = []  # what a user should know about how the file was read

    @abstractmethod
    def count(self) -> int:
        """The number of rows."""

    @abstractmethod
    def chunks(
        self, names: Sequence[str], start: int = 0, stop: int | None = None, text: Collection[str] = ()
    ) -> Iterator[Chunk]:
        """Rows `start` to `stop` of some columns. A text file also gives those in `text` as written."""

    def locate(self, row: int) -> str:
        return f"row {row} (counted from 0)"

    def explain(self, row: int, name: str) -> str:
        """Why a cell has no usable value."""
        return "has no finite value"

    def plain(self, name: str, cells: np.ndarray) -> np.ndarray:
        """A column as written, but with a point for the decimal mark."""
        return cells

    def typed(self, name: str, cells: np.ndarray) -> np.ndarray:
        """A column as written, in the type in which a binary file should hold a copy of it."""
        return cells

    def rename(self, names: Sequence[str]) -> None:
        """Give new names to the columns of a file that has no header, or is hand-written."""
        self.columns = dict(zip(names, self.columns.values(), strict=True))


def numbered(count: int) -> list[str]:
    return [f"column{index}" for index in range(count)]


def padded(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Consecutive runs of `values` as rows, filled with NaN to the length of the longest."""
    longest = int(lengths.max(initial=0))
    if (lengths == longest).all():
        return values.reshape(len(lengths), longest, *values.shape[1:])
    rows = np.full((len(lengths), longest, *values.shape[1:]), np.nan, np.result_type(values, np.float32))
    rows[np.arange(longest) < lengths[:, None]] = values
    return rows


def has_long_integers(values: np.ndarray) -> bool:
    """Whether any value is of a size that a 64-bit integer holds exactly and a float64 does not."""
    sizes = np.abs(values, dtype=np.float64)
    return bool(((sizes >= EXACT_INTEGERS) & (sizes <= 2.0**64)).any())


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
