"""Finding the separator, header and decimal mark of a text table from its first lines.

DuckDB's own detection takes a faulty first row for a header and short rows for a title, and skips them.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ... import checks

SEPARATORS = "\t;|, "  # in order of preference

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--"}
_BOOLEANS = {"true": 1.0, "false": 0.0}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([,.' \u00a0\u202f])\d{3})(?:\1\d{3})*(?:(?!\1)([,.])\d*)?")
_DECIMAL_COMMA = re.compile(r"[-+\u2212]?[\d.]*\d,\d+(?:[eE][-+]?\d+)?")

Line = tuple[int, str]


@dataclass(frozen=True)
class TextOptions:
    """What to assume about text files. Whatever is left out is found from each file."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_lines: int = 0
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)
        object.__setattr__(self, "separator", separator)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError(f"the separator must be one character, tab or space, not {separator!r}")
        checks.whole("skip_lines", self.skip_lines, 0)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}; try latin-1 or utf-16") from None


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    first_line: int  # of the data
    header: list[str] | None
    rows: list[list[str]]  # the first data rows
    width: int
    skipped: list[int]  # lines that are neither header, data nor comment


def split(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def to_number(cell: str, decimal: str, certain: bool = True) -> float | None:
    """A cell's number, or None. Unless `certain` of the decimal mark, 1,234 has none."""
    cell = cell.replace("\u2212", "-")
    if (grouped := _GROUPED.fullmatch(cell)) and grouped[1] != decimal:
        doubtful = not certain and not grouped[2] and grouped[1] in ",." and cell.count(grouped[1]) == 1
        cell = cell if doubtful else cell.replace(grouped[1], "")
    if ("," if decimal == "." else ".") in cell:
        return None
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return _BOOLEANS.get(cell.lower())


def is_number(cell: str) -> bool:
    return to_number(cell, ".") is not None or to_number(cell, ",") is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def number_share(cells: Sequence[str]) -> float:
    present = [cell for cell in cells if not is_missing(cell)]
    return sum(map(is_number, present)) / len(present) if present else 1


def holds_numbers(cells: Sequence[str]) -> bool:
    """Whether a column is one of numbers, in which any text is a fault."""
    return number_share(cells) >= 0.2


def is_comment(line: str, separator: str, width: int) -> bool:
    """A line that starts with # is data only if it fills a row, as one that starts with #N/A does."""
    if not line.startswith("#"):
        return False
    return line[1:2] in " #" or len(split(line, separator)) != width


def find_layout(label: str, head: Sequence[Line], options: TextOptions) -> Layout:
    sample = [line for _, line in head if not line.startswith("#")] or [line for _, line in head]
    sample = sample[min(len(sample) // 2, 50) :]  # past any titles
    separator = options.separator or _separator(sample)
    body = [split(line, separator) for line in sample]
    cells = Counter(map(len, body)).most_common(1)[0][0]
    body = [row for row in body if len(row) == cells]
    width = max(1, *map(_filled_width, body))
    numeric = [i for i in range(width) if holds_numbers([row[i] for row in body])]

    comments = [(number, line) for number, line in head if is_comment(line, separator, cells)]
    rows = [(number, split(line, separator)) for number, line in head if (number, line) not in comments]
    if options.header is None:
        header, start, skipped = _find_header(label, rows, numeric, width)
    else:
        header, start, skipped = (rows[0][1], 1, []) if options.header and rows else (None, 0, [])
    if start == len(rows) or (len(rows) == 1 and not numeric):
        raise ValueError(f"{label} has no rows of data")
    above = [line for number, line in comments if number < rows[start][0]]
    if header is None and options.header is None and above:  # NumPy writes its header as a comment
        names = split(above[-1].lstrip("# "), separator)
        header = names if _filled_width(names) == len(set(names)) == width > 1 else None
    data = rows[start:]
    width = max(_filled_width(header or []), *(_filled_width(row[:cells]) for _, row in data))
    if header is not None and len(header) < width:
        number, row = next((number, row) for number, row in data if _filled_width(row) > len(header))
        raise ValueError(f"{label}, line {number}: {len(row)} cells, but the header has {len(header)}")
    decimal = options.decimal or _decimal_mark(data, numeric)
    table = [row + [""] * (width - len(row)) for _, row in data]
    return Layout(separator, decimal, data[0][0], header, table, width, skipped)


def _filled_width(row: Sequence[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _separator(lines: Sequence[str]) -> str:
    """Of those that divide most lines, the one that leaves the most digits in cells that are numbers."""

    def digits(separator: str) -> int:
        rows = [split(line.replace("\n", " "), separator) for line in lines[-30:]]
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            return -1
        return sum(sum(map(str.isdigit, cell)) for row in rows for cell in row if is_number(cell))

    best = max(SEPARATORS, key=digits)
    return best if digits(best) >= 0 else ","


def _find_header(
    label: str, rows: Sequence[tuple[int, list[str]]], numeric: Sequence[int], width: int
) -> tuple[list[str] | None, int, list[int]]:
    """The header if there is one, the index of the first row of data, and the lines left unused."""

    def cells(row: list[str]) -> list[str]:
        return [row[i] for i in numeric if i < len(row) and row[i]]

    def is_names(row: list[str]) -> bool:
        worded = [cell for cell in cells(row) if not is_missing(cell)]
        if not worded or any(map(is_number, worded)):  # pandas numbers the columns that have no name
            counted = [cell for cell in row if is_number(cell)]
            over_index = not row[0] and [below[0] for _, below in rows[1:3]] == ["0", "1"]
            in_order = counted == list(map(str, range(len(counted))))
            return row is rows[0][1] and in_order and len(counted) > (0 if over_index else 2)
        return 2 * sum(map(bool, row)) > width or (width == 2 and not row[0])

    def is_data(row: list[str]) -> bool:
        gaps = bool(cells(row)) and all(map(is_missing, cells(row)))
        gaps |= len(row) >= width and not cells(row) and 0 < len(numeric) < width and not row[0]
        return not is_names(row) and (gaps or any(map(is_number, cells(row))))

    # Above a header, anything short of a row of numbers is a title. With no header, only words are.
    full = (i for i, (_, row) in enumerate(rows) if is_data(row) and len(cells(row)) == len(numeric))
    end = next((i for i in full if all(map(is_number, cells(rows[i][1])))), len(rows))
    candidates = [i for i in range(end) if is_names(rows[i][1])]
    if not candidates:
        start = next((i for i, (_, row) in enumerate(rows) if is_data(row)), 0 if not numeric else len(rows))
        return None, start, [number for number, _ in rows[:start]]
    start = next((i for i in range(candidates[0], end) if is_data(rows[i][1])), end)
    candidates = [i for i in candidates if i < start]
    named = [i for i in candidates if _could_name(rows[i][1], width)] or candidates
    if len(named) > 1 and end < len(rows):
        first, second = (rows[i][0] for i in named[:2])
        raise ValueError(
            f"{label}: lines {first} and {second} both look like the header; choose one with "
            f"--skip-lines {first - 1} --header or --skip-lines {second - 1} --header"
        )
    skipped = [number for i, (number, _) in enumerate(rows[:start]) if i != named[0]]
    return rows[named[0]][1], start, skipped


def _could_name(row: list[str], width: int) -> bool:
    """Whether a row of words is complete and distinct, unlike one of units or of group titles."""
    names = row[:width] if row[0] else row[1:width]
    in_brackets = all(re.fullmatch(r"[(\[].*[)\]]", name) for name in names)
    return len(row) >= width and all(names) and len(set(names)) == len(names) and not in_brackets


def _decimal_mark(rows: Sequence[tuple[int, list[str]]], numeric: Sequence[int]) -> str:
    cells = [row[i] for _, row in rows for i in numeric if i < len(row)]
    commas = sum(bool(_DECIMAL_COMMA.fullmatch(cell)) and to_number(cell, ".") is None for cell in cells)
    points = sum("." in cell and to_number(cell, ",") is None for cell in cells)
    return "," if commas > points else "."
