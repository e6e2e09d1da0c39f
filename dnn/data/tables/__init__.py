"""Opening files of events. Each reader is imported when a file first needs it."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from .base import Chunk, Column, Table, has_long_integers, listed
from .text_layout import TextOptions

__all__ = ["Chunk", "Column", "Files", "Table", "TextOptions", "has_long_integers", "listed", "open_tables"]

Files = str | os.PathLike | Sequence[str | os.PathLike]

_SPREADSHEETS = (".xls", ".xlsx", ".ods")


def open_tables(files: Files, options: TextOptions | None = None) -> list[Table]:
    """The tables behind paths or glob patterns, each of which may end in `:tree` for a ROOT file."""
    tables = []
    for name in map(str, [files] if isinstance(files, str | os.PathLike) else files):
        tree = None
        if not os.path.exists(name) and (match := re.fullmatch(r"(.*?\.root(?:\.\d+)?|.*):(.+)", name, re.I)):
            name, tree = (match[1], match[2]) if _matches(match[1]) else (name, None)
        if not (paths := _matches(name)):
            raise FileNotFoundError(f"no file matches {name}")
        tables += [_open(Path(path), tree, options or TextOptions()) for path in paths]
    return tables


def _matches(pattern: str) -> list[str]:
    pattern = os.path.expanduser(pattern)
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))


def _open(path: Path, tree: str | None, options: TextOptions) -> Table:
    if not path.is_file():
        hint = f"; for the files in a folder, give a pattern such as '{path}/*.root'" if path.is_dir() else ""
        raise ValueError(f"{path} is not a regular file{hint}")
    suffix = path.suffix.lower()
    if re.search(r"\.root(\.\d+)?$", path.name, re.I):  # grid jobs number their files after the suffix
        from .root import RootTable

        return RootTable(path, tree)
    if tree is not None:
        raise ValueError(f"only a .root file has trees, so {path} has no {tree!r}")
    if suffix in (".parquet", ".pq"):
        from .parquet import ParquetTable

        return ParquetTable(path)
    if suffix in (".npy", ".npz"):
        from .arrays import ArrayTable

        return ArrayTable(path)
    if suffix in _SPREADSHEETS:
        raise ValueError(f"{path} is a spreadsheet; save it as CSV")
    from .text import TextTable

    return TextTable(path, options)
