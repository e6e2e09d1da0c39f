"""Labelled events from files: either with a target column, or as a signal and a background sample."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..training.parallel import Team
from .events import EventReader, Request
from .parts import take
from .pipeline import Events
from .shares import own_ranges
from .tables import Files, Table, TextOptions, open_tables


@dataclass(frozen=True)
class Sources:
    """`labels` has 1 for each signal table and 0 for each background table, or is None."""

    tables: list[Table]
    labels: list[int] | None

    @classmethod
    def open(cls, files: Files, signal: Files, background: Files, options: TextOptions) -> "Sources":
        if bool(signal) != bool(background) or bool(files) == bool(signal):
            raise ValueError("give either files with a --target column, or both --signal and --background")
        groups = [open_tables(group, options) for group in (files, signal, background)]
        tables = [table for group in groups for table in group]
        places = Counter(
            (table.path.resolve(), table.label.removeprefix(str(table.path))) for table in tables
        )
        if repeated := [f"{path}{tree}" for (path, tree), count in places.items() if count > 1]:
            raise ValueError(
                f"{repeated[0]} is given twice, which would put the same events in training and test"
            )
        return cls(tables, None if files else [1] * len(groups[1]) + [0] * len(groups[2]))

    @property
    def notes(self) -> list[str]:
        return [note for table in self.tables for note in table.notes]

    def has_text(self, expression: str, known_classes: bool) -> bool:
        """Whether a target is a column of text in any table. Classes may also mix words and numbers."""
        columns = filter(None, (table.columns.get(expression) for table in self.tables))
        return any(column.kind == "text" or (known_classes and column.worded) for column in columns)

    def events(self, requests: list[Request], team: Team, counts: Counter[str]) -> Iterator[Events]:
        """This rank's share, given a request for each table. `counts` learns what became of the rows."""
        readers = [EventReader(table, request) for table, request in zip(self.tables, requests, strict=True)]
        for index, start, stop in own_ranges(self.tables, team):
            for batch in readers[index].batches(start, stop):
                y = batch.y if self.labels is None else np.full((len(batch.x), 1), float(self.labels[index]))
                assert y is not None
                events = batch.x, y, batch.weights
                yield events if batch.usable.all() else take(events, batch.usable)
            counts.update(readers[index].counts)
