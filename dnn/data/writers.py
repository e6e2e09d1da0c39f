"""Writing chunks of columns as one CSV, Parquet or ROOT file, in bounded memory."""

import csv
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..formats import atomic_write
from .tables import has_long_integers

TREE = "scores"
TEXT_SUFFIXES = {".csv": ",", ".tsv": "\t"}

_FORMULA = re.compile(r"(?![-+][\d.,]+(?:[eE][-+]?\d+)?\Z)(?:\s*[-+=@]|[\t\r])")

Columns = dict[str, np.ndarray]


def write_table(path: Path, chunks: Iterable[Columns]) -> None:
    """The file appears only once it is whole. There must be a first chunk, which may have no rows."""
    with atomic_write(path) as partial:
        WRITERS[path.suffix.lower()](partial, chunks)


def with_exact_integers(chunks: Iterable[Columns]) -> Iterator[Columns]:
    """Chunks that are to become one typed table, refused if joining them would round an integer."""
    kinds: dict[str, set[str]] = {}
    long: set[str] = set()
    for columns in chunks:
        for name, values in columns.items():
            kinds.setdefault(name, set()).add(values.dtype.kind)
            if values.dtype.kind in "iu" and has_long_integers(values):
                long.add(name)
            if name in long and len(kinds[name] - {"O"}) > 1:
                raise ValueError(
                    f"column {name!r} has integers of 16 digits or more in some rows and another type of "
                    "number in others; only CSV can keep every digit"
                )
        yield columns


def _inert(cell: str) -> str:
    """Text that a spreadsheet would run as a formula, behind the apostrophe that keeps it text."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _copy(db: Any, columns: Columns, path: Path, options: str) -> None:
    """Write one chunk under the column names c0, c1 and so on."""
    arrays, selections = {}, []
    for index, values in enumerate(columns.values()):
        arrays[f"c{index}"] = np.ascontiguousarray(values)
        selections.append(f"c{index}::VARCHAR AS c{index}" if values.dtype == object else f"c{index}")
    db.register("chunk", arrays)
    db.execute(f"COPY (SELECT {', '.join(selections)} FROM chunk) TO $path ({options})", {"path": str(path)})


def _write_text(path: Path, chunks: Iterable[Columns]) -> None:
    from .tables.duck import connect

    separator = TEXT_SUFFIXES[path.suffix.lower()]
    with (
        path.open("w", encoding="utf-8", newline="") as file,
        tempfile.TemporaryDirectory() as folder,
        connect("writing the scores") as db,
    ):
        for index, columns in enumerate(chunks):
            if index == 0:
                csv.writer(file, delimiter=separator, lineterminator="\n").writerow(map(_inert, columns))
                file.flush()
            safe = {
                name: np.array(list(map(_inert, values)), object) if values.dtype == object else values
                for name, values in columns.items()
            }
            # A lone empty cell would make a blank line, which readers drop.
            _copy(
                db,
                safe,
                piece := Path(folder, "piece"),
                f"FORMAT csv, HEADER false, NULL 'nan', DELIMITER '{separator}'",
            )
            with piece.open("rb") as rows:
                shutil.copyfileobj(rows, file.buffer)


def _write_parquet(path: Path, chunks: Iterable[Columns]) -> None:
    from .tables.duck import connect, identifier, literal_path

    with (
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".dnn") as folder,
        connect("writing the scores") as db,
    ):
        pieces = []
        for index, columns in enumerate(chunks):
            if len(set(map(str.lower, columns))) < len(columns):  # DuckDB would rename one
                raise ValueError(
                    f"two of the names {', '.join(columns)} differ only in case; "
                    "for Parquet, rename one with --keep 'new := old'"
                )
            _copy(db, columns, piece := Path(folder, str(index)), "FORMAT parquet")
            pieces.append(literal_path(piece))
        names = ", ".join(f"c{index} AS {identifier(name)}" for index, name in enumerate(columns))
        rows = "read_parquet($pieces, union_by_name = true, hive_partitioning = false)"
        db.execute("SET threads = 1")  # keeping the order then needs no buffer
        db.execute(
            f"COPY (SELECT {names} FROM {rows}) TO $path (FORMAT parquet, USE_TMP_FILE false)",
            {"pieces": pieces, "path": str(path)},
        )


def _write_root(path: Path, chunks: Iterable[Columns]) -> None:
    import awkward as ak
    import uproot

    # Scores hardly compress, and trying would take longer than computing them.
    with path.open("w+b") as stream, uproot.recreate(stream, compression=None) as file:
        for index, columns in enumerate(chunks):
            # ROOT reads brackets, slashes and colons in a branch's name as its layout.
            branches = {re.sub(r"[][/:]", "_", name.removesuffix("]")): v for name, v in columns.items()}
            if len(branches) < len(columns):
                raise ValueError(f"the names {', '.join(columns)} are not distinct as ROOT branches")
            if index == 0:
                types = {name: values.dtype for name, values in branches.items()}
                tree = file.mktree(
                    TREE, {name: "string" if t.kind == "O" else t for name, t in types.items()}
                )
            for name, values in branches.items():
                if not np.can_cast(values.dtype, types[name]) or (values.dtype.kind == "O") != (
                    types[name].kind == "O"
                ):
                    raise ValueError(
                        f"column {name!r} changes from {types[name]} to {values.dtype}; write CSV or Parquet"
                    )
                branches[name] = (
                    ak.Array(list(values)) if values.dtype == object else values.astype(types[name])
                )
            if len(values):
                tree.extend(branches)


WRITERS = dict.fromkeys(TEXT_SUFFIXES, _write_text) | {".parquet": _write_parquet, ".root": _write_root}
