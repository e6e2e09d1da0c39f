"""Turning a table's chunks into checked events: features, targets and weights of the rows that pass a cut."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from .expressions import Expression
from .pipeline import Variable, total_size
from .tables import Chunk, Table

SKIP = "skip"


@dataclass(frozen=True)
class Request:
    """What to read. `missing` is None to refuse a missing value, a number to fill features with, or SKIP."""

    features: Sequence[Variable]
    targets: Sequence[Variable] = ()
    weight: str | None = None
    cut: str | None = None
    missing: float | str | None = None
    text_labels: bool = False

    def __post_init__(self) -> None:
        if self.missing not in (None, SKIP) and (
            isinstance(self.missing, str) or not np.isfinite(self.missing)
        ):
            raise ValueError(f"--missing takes a finite number or {SKIP!r}, not {self.missing!r}")


@dataclass(frozen=True)
class Batch:
    """The rows of a chunk that pass the cut. Those not `usable` lack a value, and are to be skipped."""

    x: np.ndarray
    y: np.ndarray | None  # (events, targets) numbers, or (events,) text
    weights: np.ndarray | None
    usable: np.ndarray
    kept: dict[str, np.ndarray]


class EventReader:
    """Made before any row is read, so that a missing column is reported at once."""

    def __init__(self, table: Table, request: Request, keep: Sequence[Variable] = ()) -> None:
        self.table, self.request, self.keep = table, request, keep
        self.counts: Counter[str] = Counter()  # rows "read", "cut" and "skipped", and values "filled"
        texts = [variable.expression for variable in (*request.features, *request.targets, *keep)]
        texts += filter(None, (request.weight, request.cut))
        try:
            self._expressions = {text: Expression(text, table.columns) for text in texts}
        except ValueError as error:
            raise ValueError(f"{table.label}: {error}") from error

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        request = self.request
        expressions = self._expressions.values()
        names = list(dict.fromkeys(name for expression in expressions for name in expression.columns))
        as_text = {variable.expression for variable in self.keep}
        as_text |= {request.targets[0].expression} if request.text_labels else set()
        for chunk in self.table.chunks(names, start, stop, as_text):
            yield self._batch(chunk)

    def _batch(self, chunk: Chunk) -> Batch:
        request = self.request
        rows: Any = slice(None)
        if request.cut:
            decisions = self._matrix([Variable(request.cut)], chunk, rows)
            self._known(decisions, [Variable(request.cut)], chunk, rows)
            rows = np.flatnonzero(decisions)
        x = self._matrix(request.features, chunk, rows)
        usable = self._known(x, request.features, chunk, rows, fill=True)
        if request.cut:
            usable &= ~np.isnan(decisions[rows, 0])
        y = weights = None
        if request.text_labels:
            y = self._as_written(request.targets[0], chunk, rows)
            y = y if y.dtype == object else np.array(list(map(label_text, y)), object)
            usable &= self._known(np.where(y == "", np.nan, 0)[:, None], request.targets, chunk, rows)
        elif request.targets:
            y = self._matrix(request.targets, chunk, rows).astype(np.float64)
            usable &= self._known(y, request.targets, chunk, rows)
        if request.weight:
            weights = self._matrix([Variable(request.weight)], chunk, rows)[:, 0].astype(np.float64)
            usable &= self._known(weights[:, None], [Variable(request.weight)], chunk, rows)
        self.counts.update(read=chunk.rows, cut=chunk.rows - len(x), skipped=len(x) - int(usable.sum()))
        kept = {
            variable.name: self._matrix([variable], chunk, rows)
            if variable.size
            else self._as_written(variable, chunk, rows)
            for variable in self.keep
        }
        return Batch(x, y, weights, usable, kept)

    def _as_written(self, variable: Variable, chunk: Chunk, rows: Any) -> np.ndarray:
        if variable.expression in chunk.written:
            return chunk.written[variable.expression][rows]
        return self._expressions[variable.expression](chunk.values, chunk.rows)[rows]

    def _matrix(self, variables: Sequence[Variable], chunk: Chunk, rows: Any) -> np.ndarray:
        """A row for each chosen event, in float32 unless that would lose digits."""
        parts = [
            self._expressions[variable.expression](chunk.values, chunk.rows)[rows] for variable in variables
        ]
        for variable, part in zip(variables, parts, strict=True):
            if part.dtype == object:
                raise ValueError(f"{self.table.label}: {variable.expression!r} holds text, not numbers")
        dtype = np.result_type(np.float32, *{part.dtype for part in parts})
        # Filled a variable at a time, which is fast only if each is contiguous.
        matrix = np.empty((total_size(variables), len(parts[0])), dtype)
        first = 0
        for variable, part in zip(variables, parts, strict=True):
            part = part.reshape(len(part), int(np.prod(part.shape[1:]))).T
            size = variable.size or 1
            if len(part) > size:
                if len(longer := np.flatnonzero(~np.isnan(part[size:]).all(axis=0))):
                    place = self._place(chunk, rows, longer[0])
                    array = next(
                        name
                        for name in self._expressions[variable.expression].columns
                        if chunk.values[name].ndim > 1
                    )
                    raise ValueError(
                        f"{place}: {variable.expression!r} has more than the {size} values expected; "
                        f"choose elements, as in {array}[0], or a sum, as in Sum$({variable.expression})"
                    )
                part = part[:size]
            matrix[first : first + len(part)] = part
            matrix[first + len(part) : first + size] = np.nan
            first += size
        return np.ascontiguousarray(matrix.T)

    def _known(
        self, matrix: np.ndarray, variables: Sequence[Variable], chunk: Chunk, rows: Any, fill: bool = False
    ) -> np.ndarray:
        """Which events have all their values, after filling those that may be."""
        finite, missing = np.isfinite(matrix), self.request.missing
        if not finite.all():
            if missing == SKIP:
                return finite.all(axis=1)
            if missing is None or not fill:
                event, position = divmod(int(finite.argmin()), finite.shape[1])
                self._refuse(event, position, variables, chunk, rows, fill)
            matrix[~finite] = missing
            self.counts["filled"] += int((~finite).sum())
        return np.ones(len(matrix), bool)

    def _refuse(
        self, event: Any, position: Any, variables: Sequence[Variable], chunk: Chunk, rows: Any, fill: bool
    ) -> NoReturn:
        ends = np.cumsum([variable.size or 1 for variable in variables])
        variable = variables[np.searchsorted(ends, position, "right")]
        row = int(np.arange(chunk.rows)[rows][event])
        fault = f"{variable.expression!r} has no finite value"
        for name in self._expressions[variable.expression].columns:
            value = chunk.values[name][row]
            if variable.size:
                fault = f"{variable.expression!r} lacks some of its {variable.size} values"
            elif np.ndim(value) == 0 and (value == "" if isinstance(value, str) else not np.isfinite(value)):
                fault = f"column {name!r} {self.table.explain(chunk.start + row, name)}"
                break
        remedy = f"--missing {SKIP} leaves such rows out" + (", and --missing NUMBER fills them in" * fill)
        raise ValueError(f"{self._place(chunk, rows, event)}: {fault}; {remedy}")

    def _place(self, chunk: Chunk, rows: Any, event: Any) -> str:
        return (
            f"{self.table.label}, {self.table.locate(chunk.start + int(np.arange(chunk.rows)[rows][event]))}"
        )


def label_text(value: float) -> str:
    """A numeric class label as its name: 1.0 is "1"."""
    return "" if np.isnan(value) else repr(float(value) + 0.0).removesuffix(".0")


def describe_counts(counts: Counter[str], request: Request) -> list[str]:
    """What became of rows and values that were not taken as they stood."""
    notes = {
        "cut": f"{counts['cut']:,} of {counts['read']:,} rows fail the cut {request.cut}",
        "skipped": f"{counts['skipped']:,} of {counts['read']:,} rows lack a value and are skipped",
        "filled": f"{counts['filled']:,} missing values are taken as {request.missing}",
    }
    return [note for key, note in notes.items() if counts[key]]
