"""ROOT trees and RNTuples, through uproot."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from architectures.interface.names import choose

from .base import Column, padded
from .seekable import Read, SeekableTable, Values

_TABLES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


class RootTable(SeekableTable):
    """The file is open only while it is read, since a job may have more files than it may hold open."""

    def __init__(self, path: Path, tree: str | None) -> None:
        super().__init__(path)
        with self._opened() as file, self._blamed():
            classes = file.classnames(cycle=False)
        trees = [name for name, kind in classes.items() if kind in _TABLES]
        if not trees:
            raise ValueError(f"{path} holds no tree or RNTuple")
        if tree is None and len(trees) > 1:
            raise ValueError(f"{path} holds {', '.join(trees)}; name one, as in {path}:{trees[0]}")
        self._name = choose(f"tree in {path}:", tree or trees[0], trees)
        self.label = f"{path}:{self._name}"
        with self._opened() as file, self._blamed():
            table = file[self._name]
            self._rows = int(table.num_entries)
            self._paths = self._leaves(table)
            self.columns = {name: self._column(table, name) for name in self._paths}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        # An open file, unlike a name, cannot be taken for an address or for `file:object`.
        with self.path.open("rb") as stream:
            with self._blamed():
                file = uproot.open(stream, array_cache=None, use_threads=False)
            with file:
                yield file

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # uproot meets damage with errors of many kinds
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise ValueError(f"{self.label} cannot be read as a ROOT file: {cause}") from error

    @staticmethod
    def _leaves(table: Any) -> dict[str, tuple[str, str | None]]:
        """Each column's branch, and its leaf if the branch has a list of them."""
        if not isinstance(table, uproot.TTree):
            paths = table.keys()
            parents = {path.rpartition(".")[0] for path in paths}
            return {path: (path, None) for path in paths if path not in parents}
        leaves: dict[str, tuple[str, str | None]] = {}
        for path, branch in table.iteritems():
            if not branch.branches:
                name = path.replace("/", ".") if branch.name in leaves else branch.name
                fields = getattr(getattr(branch.interpretation, "to_dtype", None), "names", None)
                leaves |= {f"{name}.{leaf}": (path, leaf) for leaf in fields or ()} or {name: (path, None)}
        return leaves

    def _column(self, table: Any, name: str) -> Column:
        path, leaf = self._paths[name]
        interpretation = getattr(table[path], "interpretation", None)
        if isinstance(interpretation, uproot.AsDtype) and leaf is None:
            return Column("number", interpretation.to_dtype.shape)
        # An RNTuple's nested field names its own type even if it lies within a collection.
        if interpretation is None and "." not in path and table[path].typename in ("float", "double"):
            return Column("number")
        try:
            sample = self._values(table, name, 0, min(self._rows, 1000))
        except (ValueError, TypeError, NotImplementedError, uproot.DeserializationError):
            return Column("unreadable")
        if sample.dtype == object:
            return Column("text")
        ragged = sample.ndim > 1 and bool(sample.size == 0 or np.isnan(sample).any())
        return Column("number", sample.shape[1:], ragged)

    def locate(self, row: int) -> str:
        return f"entry {row}"

    @contextmanager
    def reading(self, names: Sequence[str]) -> Iterator[tuple[Read, Sequence[int]]]:
        def read(names: Sequence[str], start: int, stop: int) -> Values:
            with self._blamed():
                return {name: self._values(table, name, start, stop) for name in names}

        with self._opened() as file:
            with self._blamed():
                table = file[self._name]
                if isinstance(table, uproot.TTree):
                    baskets = (table[self._paths[name][0]].entry_offsets for name in names)
                    edges: Sequence[int] = min(baskets, key=len, default=[])
                else:
                    edges = [cluster.num_first_entry for cluster in table.cluster_summaries]
            yield read, edges

    def _values(self, table: Any, name: str, start: int, stop: int) -> np.ndarray:
        path, leaf = self._paths[name]
        array = table[path].array(entry_start=start, entry_stop=stop)
        return _rectangular(array if leaf is None else array[leaf])


def _rectangular(array: ak.Array) -> np.ndarray:
    if array.ndim > 1:
        inner = _rectangular(ak.flatten(array))
        if inner.dtype == object:
            raise ValueError("an array of text")
        return padded(inner, ak.to_numpy(ak.num(array)))
    values = ak.to_numpy(array)
    if values.dtype.kind not in "biufU":
        raise ValueError("neither numbers nor text")
    if values.dtype.kind == "U":
        return np.ma.filled(values, "").astype(object)
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values
