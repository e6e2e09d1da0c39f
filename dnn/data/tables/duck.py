"""DuckDB, kept off the network and to a modest share of memory."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

_SETTINGS: dict = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
    "temp_directory": "",
    "threads": 2,
}


@contextmanager
def connect(label: object) -> Iterator[duckdb.DuckDBPyConnection]:
    """A private connection, whose failures become errors about the file `label`.

    No name or value from a user is ever part of a query's text, except through `identifier`.
    """
    try:
        with duckdb.connect(config=_SETTINGS) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection
    except duckdb.Error as error:
        raise ValueError(f"{label}: {str(error).splitlines()[0]}") from error
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):  # how DuckDB reports Ctrl-C
            raise KeyboardInterrupt from None
        raise


def literal_path(path: Path) -> str:
    """A path that DuckDB takes neither for an address nor for a pattern."""
    return glob.escape(str(path.resolve()))


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def filled(values: np.ndarray) -> np.ndarray:
    """A fetched column with NaN or empty text in place of NULL."""
    if not np.ma.is_masked(values):
        return np.ma.getdata(values)
    if values.dtype == object:
        return np.ma.filled(values, "")
    return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
