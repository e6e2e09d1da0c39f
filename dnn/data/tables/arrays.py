"""NumPy's .npy and .npz files. Neither is ever unpickled."""

import zipfile
import zlib
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from .base import Column, numbered
from .seekable import Read, SeekableTable


class ArrayTable(SeekableTable):
    """The columns are an archive's arrays, the fields of a structured array, or a matrix's columns."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._archive: dict[str, np.ndarray] | None = None
        arrays = self._arrays()
        lengths = {name: len(array) for name, array in arrays.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"{path} must hold arrays with one row for each event, but has rows {lengths}")
        self._rows = max(lengths.values())
        self.columns = {name: _column(array) for name, array in arrays.items()}

    def _arrays(self) -> dict[str, np.ndarray]:
        if self._archive is not None:
            return self._archive
        try:
            # Mapped anew for each chunk, so that the pages already read leave the process.
            stored = np.load(self.path, mmap_mode="r", allow_pickle=False)
            if not isinstance(stored, np.ndarray):
                with stored:
                    self._archive = {name: array for name, array in stored.items() if np.ndim(array)}
                return self._archive
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            message = f"{self.path} is damaged, or holds Python objects and not plain arrays"
            raise ValueError(message) from error
        stored = np.atleast_1d(stored)
        if stored.dtype.names:
            return {name: stored[name] for name in stored.dtype.names}
        self.has_header = False
        parts = list(stored.T) if stored.ndim == 2 else [stored]
        return dict(zip(numbered(len(parts)), parts, strict=True))

    def reading(self, names: Sequence[str]) -> nullcontext[tuple[Read, Sequence[int]]]:
        return nullcontext((self._read, ()))

    def _read(self, names: Sequence[str], start: int, stop: int) -> dict[str, np.ndarray]:
        arrays = dict(zip(self.columns, self._arrays().values(), strict=True))
        return {name: _copied(arrays[name][start:stop]) for name in names}


def _column(array: np.ndarray) -> Column:
    if array.dtype.kind in "biuf":
        return Column("number", array.shape[1:])
    return Column("text" if array.dtype.kind in "US" and array.ndim == 1 else "unreadable")


def _copied(rows: np.ndarray) -> np.ndarray:
    if rows.dtype.kind in "US":
        return (np.strings.decode(rows) if rows.dtype.kind == "S" else np.asarray(rows)).astype(object)
    return np.array(rows, rows.dtype.newbyteorder("="))
