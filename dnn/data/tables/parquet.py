"""Parquet files, through DuckDB."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from .base import Chunk, Column, has_long_integers, padded
from .duck import connect, filled, literal_path
from .seekable import Read, SeekableTable, Values

_SCAN = "read_parquet($path, hive_partitioning = false)"
_GROUPS = "SELECT row_group_num_rows FROM parquet_metadata($path) WHERE column_id = 0 ORDER BY row_group_id"
_NATIVE = {"boolean", "float", "double"} | {
    sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")
}
_WIDE = {"decimal", "hugeint", "uhugeint"}
_NESTED = {"struct", "map", "union", "list", "array"}


class ParquetTable(SeekableTable):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = {"path": literal_path(path)}
        self.columns = {}
        self._selections: dict[str, tuple[list[str], str]] = {}  # each level of lists, and the values
        self._digits: dict[str, str] = {}  # how to select, as text, the numbers that a float may round
        with connect(path) as db:
            self._rows = db.execute(f"SELECT count(*) FROM {_SCAN}", self._file).fetchall()[0][0]
            described = db.execute(f"SELECT * FROM {_SCAN} LIMIT 0", self._file).description
            for position, (name, kind, *_) in enumerate(described, 1):
                self.columns[name] = self._column(db, name, f"#{position}", kind)

    def _column(self, db: Any, name: str, reference: str, kind: Any) -> Column:
        element, levels = kind, list[str]()
        while element.id in ("list", "array"):
            levels.append(f"{'flatten(' * len(levels)}{reference}{')' * len(levels)}")
            element = element.children[0][1]
        is_number = element.id in _NATIVE | _WIDE
        if element.id in _NESTED or (levels and not is_number):
            return Column("unreadable")
        cast = "" if element.id in _NATIVE else "::DOUBLE" if is_number else "::VARCHAR"
        self._selections[name] = levels, (f"unnest({levels[-1]})" if levels else reference) + cast
        if not levels and element.id in {"bigint", "ubigint", *_WIDE}:
            self._digits[name] = f"{reference}::VARCHAR"
        if not levels:  # pandas stores a row index under such a name
            return Column("number" if is_number else "text", titled=not name.startswith("__index_level_"))
        rows = self._array(db, name, 0, 1000)
        return Column("number", rows.shape[1:], ragged=bool(np.isnan(rows).any()))

    def chunks(
        self, names: Sequence[str], start: int = 0, stop: int | None = None, text: Collection[str] = ()
    ) -> Iterator[Chunk]:
        """Nulls and decimals come as floats, so long integers among them are also given as written."""
        for chunk in super().chunks(names, start, stop):
            for name in self._digits.keys() & text:
                if chunk.values[name].dtype.kind == "f" and has_long_integers(chunk.values[name]):
                    with connect(self.path) as db:
                        end = chunk.start + chunk.rows
                        [chunk.written[name]] = self._fetch(db, [self._digits[name]], chunk.start, end)
            yield chunk

    @contextmanager
    def reading(self, names: Sequence[str]) -> Iterator[tuple[Read, Sequence[int]]]:
        with connect(self.path) as db:
            db.execute("SET parquet_metadata_cache = true")
            yield (
                partial(self._read, db),
                [0, *accumulate(rows for (rows,) in db.execute(_GROUPS, self._file).fetchall())],
            )

    def _read(self, db: Any, names: Sequence[str], start: int, stop: int) -> Values:
        values = {name: self._array(db, name, start, stop) for name in names if self.columns[name].shape}
        if scalars := [name for name in names if name not in values]:
            selections = [self._selections[name][1] for name in scalars]
            values.update(zip(scalars, self._fetch(db, selections, start, stop), strict=True))
        return values

    def _array(self, db: Any, name: str, start: int, stop: int) -> np.ndarray:
        levels, elements = self._selections[name]
        [values] = self._fetch(db, [elements], start, stop)
        for level in reversed(levels[:-1]):
            values = padded(values, *self._fetch(db, [f"coalesce(len(unnest({level})), 0)"], start, stop))
        return padded(values, *self._fetch(db, [f"coalesce(len({levels[0]}), 0)"], start, stop))

    def _fetch(self, db: Any, selections: Sequence[str], start: int, stop: int) -> list[np.ndarray]:
        listed = ", ".join(f"{selection} AS c{index}" for index, selection in enumerate(selections))
        if "file_row_number" in map(str.lower, self.columns):  # it hides DuckDB's own, which is faster
            rows = f"(SELECT * FROM {_SCAN} LIMIT {stop - start} OFFSET {start})"
        else:
            rows = f"{_SCAN} WHERE file_row_number >= {start} AND file_row_number < {stop}"
        return list(map(filled, db.execute(f"SELECT {listed} FROM {rows}", self._file).fetchnumpy().values()))
