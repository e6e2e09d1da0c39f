"""CSV, TSV and space-separated files. DuckDB converts them a piece at a time, which bounds its memory."""

import csv
import gzip
import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np

from .base import CHUNK_ROWS, Chunk, Column, Table, listed, numbered
from .duck import connect, filled, literal_path
from .text_layout import (
    Line,
    TextOptions,
    find_layout,
    holds_numbers,
    is_comment,
    is_missing,
    number_share,
    split,
    to_number,
)

MAX_LINE = 1 << 22
HEAD_LINES, HEAD_CHARACTERS = 1000, 1 << 18
PIECE_CHARACTERS = 1 << 23

_BLANK = ' \t\n,;|"\ufeff\x1a'
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t| ])"(?:[^"]|"")*+$')
_UNTITLED = re.compile(r"|Unnamed: \d+(?:\.\d+)?")  # what pandas calls a row index that it has read back
_LONG_INTEGER = re.compile(r"-?\d{16,}")  # more digits than a float keeps
_TOTALS = re.compile(r'"?(?:(?:grand )?totals?|sum):?"?[,;\t|]', re.IGNORECASE)
_SCAN = """read_csv($path, columns = $columns, delim = $separator, quote = '"', escape = '"', header = false,
    auto_detect = false, new_line = '\\n', hive_partitioning = false, max_line_size = 16777216,
    buffer_size = 16777216, parallel = false)"""


class TextTable(Table):
    hand_written = True

    def __init__(self, path: Path, options: TextOptions) -> None:
        super().__init__(path)
        self._options, self._noted_hollow = options, False
        head, size = [], 0
        for line in islice(self._lines(), HEAD_LINES):
            head.append(line)
            if (size := size + len(line[1])) > HEAD_CHARACTERS and len(head) > 20:
                break
        if not head:
            raise ValueError(f"{path} is empty")
        if "\0" in head[0][1]:
            raise ValueError(f"{path} is not a text table; if it is saved as UTF-16, add --encoding utf-16")
        try:
            self._layout = layout = find_layout(self.label, head, options)
        except csv.Error as error:
            raise ValueError(f"{path} is not a text table: {error}") from error
        self._line_length = size // len(head) + 1
        self._has_many_totals = any(_TOTALS.match(f"{row[0]},") for row in layout.rows[:-1])  # so a category
        self.has_header = layout.header is not None
        if layout.skipped:
            self.notes.append(
                f"{path}: skipped titles or units on line {listed(list(map(str, layout.skipped)))}"
            )

        self.columns, self._positions = {}, {}
        titles = [unicodedata.normalize("NFC", title) for title in layout.header or [""] * layout.width]
        if repeated := [title for title, count in Counter(titles).items() if title and count > 1]:
            raise ValueError(f"{path} has more than one column named {repeated[0]!r}")
        for position, (title, number) in enumerate(zip(titles, numbered(layout.width), strict=False)):
            cells = [row[position] for row in layout.rows]
            is_empty = not any(cells)
            if title or not is_empty or (position > 0 and not self.has_header):
                kind: Any = "empty" if is_empty else "number" if holds_numbers(cells) else "text"
                titled = not (self.has_header and _UNTITLED.fullmatch(title))
                self.columns[title or number] = Column(kind, titled=titled, worded=number_share(cells) < 1)
                self._positions[title or number] = position

    def rename(self, names: Sequence[str]) -> None:
        super().rename(names)
        self._positions = dict(zip(names, self._positions.values(), strict=True))

    def _lines(self, hollow: list[int] | None = None) -> Iterator[Line]:
        """Each line that is not blank, with its number. A quoted cell may run on over several.

        `hollow` learns of the rows of empty cells past the start of the data.
        """
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with opener(self.path, "rt", encoding=self._options.encoding) as file:
                lines = enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1)
                for number, line in islice(lines, self._options.skip_lines, None):
                    if len(line) == MAX_LINE:
                        raise ValueError(f"{self.path}, line {number}: longer than {MAX_LINE} characters")
                    if '"' in line and line.count('"') % 2 and _OPEN_QUOTE.search(line):
                        line = self._completed(number, line, lines)
                    if line.strip(_BLANK):
                        yield number, line.rstrip("\n")
                    elif hollow is not None and number > self._layout.first_line and line.strip(" \n"):
                        if self._layout.width == 1 and '"' in line:  # how a lone empty cell is written
                            yield number, '""'
                        else:
                            hollow.append(number)
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {self._options.encoding.removesuffix('-sig')} text; name its encoding, "
                "as in --encoding cp1252 (Excel's CSV) or --encoding utf-16 (Excel's Unicode text)"
            ) from error
        except (EOFError, gzip.BadGzipFile) as error:
            raise ValueError(f"{self.path} is damaged: {error}") from error

    def _completed(self, number: int, line: str, lines: Iterator[Line]) -> str:
        for _, more in islice(lines, 100):
            line += more
            if more.count('"') % 2:
                return line
        raise ValueError(f"{self.path}, line {number}: a quotation mark is never closed")

    def _rows(self) -> Iterator[Line]:
        """The lines of data, each with exactly the table's cells."""
        separator, width = self._layout.separator, self._layout.width
        hollow: list[int] = []
        for number, line in dropwhile(lambda line: line[0] < self._layout.first_line, self._lines(hollow)):
            if hollow and not self._noted_hollow:  # those after the last row shift nothing
                self.notes.append(f"{self.path}: skipped rows of empty cells, the first on line {hollow[0]}")
                self._noted_hollow = True
            if line[0] == "#" and is_comment(line, separator, width):
                continue
            if line[0] in 'TtSsGg"' and _TOTALS.match(line) and not self._has_many_totals:
                raise ValueError(
                    f"{self.path}, line {number}: a row of totals; delete it or put '# ' before it"
                )
            if separator == " ":
                line = " ".join(line.split())
            if line.count(separator) != width - 1 or '"' in line:
                line = self._regular(number, line)
            yield number, line

    def _regular(self, number: int, line: str) -> str:
        separator, width = self._layout.separator, self._layout.width
        try:
            cells = split(line, separator)
        except csv.Error as error:
            raise ValueError(f"{self.path}, line {number}: {error}") from error
        if len(cells) < width or any(cells[width:]):
            raise ValueError(
                f"{self.path}, line {number}: {len(cells)} cells where the table has {width}; mend the line, "
                "or if the table is misread, give --separator or --skip-lines"
            )
        return '"' + f'"{separator}"'.join(cell.replace('"', '""') for cell in cells[:width]) + '"'

    def count(self) -> int:
        return sum(1 for _ in self._rows())

    def chunks(
        self, names: Sequence[str], start: int = 0, stop: int | None = None, text: Collection[str] = ()
    ) -> Iterator[Chunk]:
        numbers = [name for name in names if self.columns[name].kind != "text"]
        words = [name for name in names if name in text or self.columns[name].kind == "text"]
        # A cast of the bare column would be moved into the scan, where it fails and does not give NULL.
        cell = "translate(c{}, ',.', '.x')" if self._layout.decimal == "," else "ltrim(c{})"
        selections = [f"TRY_CAST({cell.format(self._positions[name])} AS DOUBLE)" for name in numbers]
        selections += [f"nfc_normalize(trim(c{self._positions[name]}))" for name in words]
        query = f"SELECT {', '.join(selections) or 0} FROM {_SCAN}"
        rows = (line for _, line in islice(self._rows(), start, stop))
        with tempfile.TemporaryDirectory() as folder, connect(self.path) as db:
            piece = Path(folder, "piece.csv")
            parameters = {
                "path": literal_path(piece),
                "columns": {f"c{position}": "VARCHAR" for position in range(self._layout.width)},
                "separator": self._layout.separator,
            }
            while lines := list(islice(rows, min(CHUNK_ROWS, PIECE_CHARACTERS // self._line_length + 1))):
                piece.write_text("\n".join(chain(lines, [""])), "utf-8", newline="\n")
                fetched = list(db.execute(query, parameters).fetchnumpy().values())
                values = dict(zip(numbers, fetched, strict=False))
                self._read_unusual_numbers(values, lines)
                written = dict(zip(words, map(filled, fetched[len(numbers) :]), strict=False))
                yield Chunk(start, len(lines), written | {k: filled(v) for k, v in values.items()}, written)
                start += len(lines)

    def _read_unusual_numbers(self, values: dict[str, Any], lines: Sequence[str]) -> None:
        """Fill in what DuckDB could not convert, such as true, 1 234.5 or a typeset minus sign."""
        rows: dict[int, list[str]] = {}
        for name, column in values.items():
            for row in np.flatnonzero(np.ma.getmask(column)).tolist():
                if row not in rows:
                    rows[row] = split(lines[row], self._layout.separator)
                if (number := self.to_number(rows[row][self._positions[name]])) is not None:
                    column[row] = number

    def to_number(self, cell: str) -> float | None:
        return to_number(cell, self._layout.decimal, certain=self._options.decimal is not None)

    def locate(self, row: int) -> str:
        return f"line {next(islice(self._rows(), row, None))[0]}"

    def explain(self, row: int, name: str) -> str:
        _, line = next(islice(self._rows(), row, None))
        cell = split(line, self._layout.separator)[self._positions[name]]
        readings = {to_number(cell, ","), to_number(cell, ".")} - {None}
        if readings and self.to_number(cell) is None:
            return f"holds {cell!r}, whose decimal mark is unclear (give --decimal . or --decimal ,)"
        return f"holds {cell[:50]!r}, which is not a finite number" if cell else "is empty"

    def plain(self, name: str, cells: np.ndarray) -> np.ndarray:
        if self._layout.decimal == "." or self.columns[name].kind != "number":
            return cells
        numbers = (self.to_number(cell) if "," in cell or "." in cell else None for cell in cells)
        return np.array([c if n is None else repr(n) for c, n in zip(cells, numbers, strict=True)], object)

    def typed(self, name: str, cells: np.ndarray) -> np.ndarray:
        first = [row[self._positions[name]] for row in self._layout.rows]
        if self.columns[name].kind != "number" or any(re.match(r"0\d", cell) for cell in first):
            return cells
        if any(map(_LONG_INTEGER.fullmatch, chain(first, cells))):
            try:
                return cells.astype(np.int64)
            except (ValueError, OverflowError):  # with gaps, or longer still, only text keeps every digit
                return cells
        try:
            return np.array([np.nan if is_missing(cell) else float(self.to_number(cell)) for cell in cells])  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            raise ValueError(f"{self.path}: column {name!r} mixes types, so only CSV can keep it") from None
