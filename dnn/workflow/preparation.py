"""From the user's files and choices to a split data set and the pipeline that describes it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from architectures.interface.names import choose

from ..data.dataset import Dataset
from ..data.events import SKIP, Request, describe_counts
from ..data.labels import SAMPLE_CLASSES, LabelCensus
from ..data.pipeline import TASKS, Events, Pipeline, Variable, total_size
from ..data.selection import Choice, select, select_features, select_one
from ..data.sources import Sources
from ..data.tables import listed

LEAK_SAMPLE = 100_000
LEAK_CLASS_SIZE = 5  # in smaller classes a feature may separate by chance


@dataclass(frozen=True)
class Choices:
    """What the user says about the columns, as `train` takes it."""

    target: Choice | None
    features: Choice | None
    weight: str | int | None
    cut: str | None
    missing: float | str | None
    task: str | None
    signal_class: str | None


def plan_reading(sources: Sources, choices: Choices, notes: list[str]) -> Request:
    """Settle the variables, from the first table's columns."""
    first = sources.tables[0]
    targets = [] if choices.target is None else [variable for variable, _ in select(choices.target, first)]
    if bool(targets) == bool(sources.labels):
        raise ValueError(
            "--signal and --background give the classes, so leave out --target"
            if sources.labels
            else f"say which column to learn with --target; {first.label} has {listed(list(first.columns))}"
        )
    for table in sources.tables:
        if table.has_header != first.has_header or not (
            table.has_header or table.columns.keys() == first.columns.keys()
        ):
            raise ValueError(
                f"without headers, the columns of {first.label} and {table.label} cannot be matched"
            )
    weight = select_one(choices.weight, first, "--weight")
    if choices.task is not None:
        choose("task", choices.task, TASKS)
    if total_size(targets) > 1 and choices.task not in (None, "regression"):
        raise ValueError(f"classes come from one target column, not {total_size(targets)}")
    text_labels = (
        total_size(targets) == 1
        and choices.task != "regression"
        and sources.has_text(targets[0].expression, bool(choices.task))
    )
    features = select_features(choices.features, first, targets, weight, notes)
    return Request(features, targets, weight, choices.cut, choices.missing, text_labels)


def load(data: Dataset, sources: Sources, request: Request, choices: Choices, notes: list[str]) -> Pipeline:
    """Fill `data`, and describe it in a pipeline that has no transforms yet."""
    counts: Counter[str] = Counter()
    task = "regression" if total_size(request.targets) > 1 else choices.task
    census = LabelCensus("sample", SAMPLE_CLASSES) if sources.labels else LabelCensus(request.targets[0].name)
    if sources.labels and (task not in (None, "binary") or choices.signal_class):
        raise ValueError("--signal and --background make a binary task, with no need of --signal-class")
    events = sources.events([request] * len(sources.tables), data.team, counts)
    data.load(events, census, task, choices.signal_class)
    notes += describe_counts(sum(data.team.gather(counts), Counter()), request)
    if data.outcome.classes:
        _call_out_leaks(data, may_drop=choices.features is None, notes=notes)
    first = sources.tables[0]
    return Pipeline(
        features=tuple(data.features),
        targets=tuple(request.targets),
        classes=data.outcome.classes,
        task=data.outcome.task,
        flat=True,
        weight=request.weight,
        cut=request.cut,
        missing=None if request.missing in (None, SKIP) else float(request.missing),
        file_columns=() if first.has_header else tuple(first.columns),
    )


def _call_out_leaks(data: Dataset, may_drop: bool, notes: list[str]) -> None:
    """A copy of the label, or a serial number of events sorted by class, is dropped unless asked for."""
    most = min(LEAK_SAMPLE, 40 * LEAK_SAMPLE // total_size(data.features) + 1)
    separating, copies = _separating(data.sample(0, most), data.features)
    dropped = copies if may_drop and len(copies) < len(data.features) else []
    for feature in separating:
        verdict = (
            "it is a copy of the label or a serial number, and is left out"
            if feature in dropped
            else "unless new events really have it, choose --features without it"
        )
        notes.append(f"feature {feature.name!r} alone separates the classes perfectly; {verdict}")
    if dropped:
        data.drop(dropped)


def _separating(events: Events, features: list[Variable]) -> tuple[list[Variable], list[Variable]]:
    """The features whose classes occupy disjoint ranges, and the labels and serial numbers among them."""
    x, y, _ = events
    labels, sizes = np.unique(y, return_counts=True)
    if len(labels) < 2 or np.sort(sizes)[-2] < LEAK_CLASS_SIZE:
        return [], []
    ranges = np.array([(rows.min(axis=0), rows.max(axis=0)) for rows in (x[y == label] for label in labels)])
    low, high = np.take_along_axis(ranges, ranges[:, :1].argsort(axis=0), axis=0).transpose(1, 0, 2)
    disjoint = (high[:-1] < low[1:]).all(axis=0)
    owners = np.repeat(np.arange(len(features)), [feature.size or 1 for feature in features])
    separating = [features[index] for index in np.unique(owners[disjoint])]
    copies = [
        features[owners[column]]
        for column in np.flatnonzero(disjoint)
        if (low[:, column] == high[:, column]).all() or _is_serial(x[:, column])
    ]
    return separating, [feature for feature in copies if feature.size is None]


def _is_serial(values: np.ndarray) -> bool:
    return not (values % 1).any() and len(np.unique(values)) == len(values)
