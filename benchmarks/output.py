"""Printing and saving results."""

import json
import platform
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .machine import allowed_cores, processor


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> None:
    """A Markdown table, whose first `labels` columns are text and the rest numbers."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (width - 1) + ("-" if i < labels else ":") for i, width in enumerate(widths)])
    for line in lines:
        cells = (
            cell.ljust(widths[i]) if i < labels else cell.rjust(widths[i]) for i, cell in enumerate(line)
        )
        print("|", " | ".join(cells), "|")
    print(flush=True)


def figure(value: float | None, unit: str = "") -> str:
    """Three significant digits, without an exponent for large values."""
    if value is None:
        return ""
    return (f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}") + unit


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def status(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def write_json(path: Path, **results: Any) -> None:
    machine = {"processor": processor(), "cores": allowed_cores(), "system": platform.platform()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"machine": machine, "arguments": sys.argv[1:], **results}, indent=1) + "\n")
