"""Checks on the files that a job will write, made before it starts, and its notes to the user."""

import logging
import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from ..data.tables import Table
from ..formats import PathLike
from ..training.parallel import Team

REPORT_SUFFIXES = (".html", ".htm")


def check_output(
    path: PathLike, suffixes: Collection[str], *, overwrite: bool = True, inputs: Iterable[Table] = ()
) -> Path:
    path = Path(path)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if path.exists():
        if not path.is_file():
            raise ValueError(f"cannot write {path}: it is not a regular file")
        if any(path.samefile(table.path) for table in inputs):
            raise ValueError(f"{path} is also an input; write to another file")
        if not overwrite:
            raise FileExistsError(f"{path} exists; give --force to replace it")
        if not os.access(path, os.W_OK):
            raise PermissionError(f"cannot write {path}: it is read-only")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror}") from None
    return path


def printable(text: str) -> str:
    """Text from a file, without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def tell(notes: Iterable[str], team: Team) -> None:
    """Log what a user must not miss. Unless logging is configured, it goes to standard error."""
    for note in notes if team.rank == 0 else ():
        logging.getLogger("dnn").warning("Note: %s", printable(note))
