"""`dnn predict` and `dnn evaluate`: applying a model to files, a chunk at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from architectures import Architecture

from ..data.events import Batch, EventReader, Request, describe_counts
from ..data.labels import class_indices
from ..data.parts import Reservoir
from ..data.pipeline import Events, Pipeline, Variable, element_names, total_size
from ..data.selection import Choice, match_model, select, select_one
from ..data.shares import in_rank_order, own_ranges
from ..data.sources import Sources
from ..data.tables import Files, Table, TextOptions, listed, open_tables
from ..data.writers import TEXT_SUFFIXES, WRITERS, Columns, with_exact_integers, write_table
from ..formats import PathLike, load
from ..net import DeepNet
from ..report import Evaluation
from ..training.parallel import Team
from .judging import importance_of, importance_sample_size, score_all, scores_of
from .models import describe_task, pipeline_of
from .outputs import REPORT_SUFFIXES, check_output, tell


def predict(
    model: DeepNet | PathLike,
    files: Files,
    output: PathLike | None = None,
    *,
    keep: Choice = (),
    features: Choice | None = None,
    cut: str | None = None,
    missing: float | str | None = None,
    architecture: type[Architecture] | str = "cpu",
    threads: int | None = None,
    communicator: Any = None,
    **text_options: Any,
) -> Columns | int:
    """Score every row of some files, in order. The options are those of `dnn predict`.

    Returns the number of rows written to `output`, or with no output the columns: those kept, then scores.
    """
    team, tables = Team.of(communicator), open_tables(files, TextOptions(**text_options))
    if not tables:
        raise ValueError("give at least one file to score")
    if output is not None and team.rank == 0:
        check_output(output, WRITERS, inputs=tables)
    net = model if isinstance(model, DeepNet) else load(model, architecture, threads=threads)
    pipeline = pipeline_of(net)
    missing = pipeline.missing if missing is None else missing
    requests = [Request(_features(net, t, tables[0], features), cut=cut, missing=missing) for t in tables]
    kept = [variable for variable, _ in select(keep, tables[0])]
    readers = [EventReader(table, request, kept) for table, request in zip(tables, requests, strict=True)]
    names = _score_names(pipeline, prod(net.output_shape))
    if clashes := [name for name in element_names(kept) if name in names]:
        raise ValueError(f"the scores take the name {clashes[0]!r}; rename with --keep 'old := {clashes[0]}'")
    tell(told := [note for table in tables for note in table.notes], team)
    as_written = output is not None and Path(output).suffix.lower() in TEXT_SUFFIXES

    def own_chunks() -> Iterator[Columns]:
        for index, start, stop in own_ranges(tables, team):
            for batch in readers[index].batches(start, stop):
                scores = np.full((len(batch.x), len(names)), np.nan, net.dtype)
                rows: Any = slice(None) if batch.usable.all() else batch.usable
                scores[rows] = scores_of(net, batch.x[rows])
                yield _copies(batch, kept, tables[index], as_written) | dict(
                    zip(names, scores.T, strict=True)
                )

    nothing = {name: np.empty(0, net.dtype) for name in element_names(kept) + names}
    chunks = _at_least_one(
        (chunk for chunk in in_rank_order(own_chunks(), team) if len(chunk[names[0]])), nothing
    )
    chunks = chunks if as_written else with_exact_integers(chunks)
    if output is not None and team.rank == 0:
        write_table(Path(output), chunks)
        columns = None
    else:
        collected = list(chunks)
        columns = {name: np.concatenate([chunk[name] for chunk in collected]) for name in nothing}
    tell([note for table in tables for note in table.notes if note not in told], team)
    counts: Counter[str] = sum(team.gather(sum((reader.counts for reader in readers), Counter())), Counter())
    tell((note.replace("are skipped", "score NaN") for note in describe_counts(counts, requests[0])), team)
    return columns if output is None and columns else counts["read"] - counts["cut"]


def evaluate(
    model: DeepNet | PathLike,
    files: Files = (),
    *,
    signal: Files = (),
    background: Files = (),
    target: Choice | None = None,
    features: Choice | None = None,
    weight: str | int | None = None,
    cut: str | None = None,
    missing: float | str | None = None,
    report: PathLike | None = None,
    architecture: type[Architecture] | str = "cpu",
    threads: int | None = None,
    **text_options: Any,
) -> Evaluation:
    """Judge a model on labelled files. The target, weight and cut are by default those of its training."""
    team = Team()
    if report is not None:
        check_output(report, REPORT_SUFFIXES)
    sources = Sources.open(files, signal, background, TextOptions(**text_options))
    net = model if isinstance(model, DeepNet) else load(model, architecture, threads=threads)
    pipeline, outputs = pipeline_of(net), prod(net.output_shape)
    if pipeline.task == "binary" and outputs > 1:
        raise ValueError(f"a model with {outputs} independent binary outputs cannot be evaluated")
    if sources.labels and len(pipeline.classes) != 2:
        raise ValueError(
            f"--signal and --background need a model of two classes, not {describe_task(pipeline)}"
        )
    if not (sources.labels or pipeline.targets or target is not None):
        raise ValueError("the model names no target column; give --target, or --signal and --background")

    def request_for(table: Table) -> Request:
        first = sources.tables[0]
        if pipeline.features and features is None:
            _features(net, table, first, None)  # names the columns of a file that has no header
        guide = _guide(table, first)
        targets = pipeline.targets if target is None else tuple(v for v, _ in select(target, guide))
        if not sources.labels and total_size(targets) != (needed := 1 if pipeline.classes else outputs):
            raise ValueError(
                f"the model needs {needed} target values for each event, not {total_size(targets)}"
            )
        own_weight = pipeline.weight if weight is None else select_one(weight, guide, "--weight")
        if weight is None and own_weight and own_weight.isidentifier() and own_weight not in table.columns:
            raise ValueError(
                f"{table.label} lacks the training's weight {own_weight!r}; for none, give --weight ''"
            )
        variables = _features(
            net, table, first, features, replace(pipeline, targets=targets, weight=own_weight)
        )
        return Request(
            variables,
            () if sources.labels else targets,
            own_weight,
            pipeline.cut if cut is None else cut,
            pipeline.missing if missing is None else missing,
            text_labels=bool(pipeline.classes)
            and not sources.labels
            and sources.has_text(targets[0].expression, True),
        )

    requests, counts = list(map(request_for, sources.tables)), Counter[str]()
    pipeline = replace(pipeline, features=tuple(requests[0].features))
    reservoir = Reservoir(importance_sample_size(pipeline) if report else 0)

    def labelled() -> Iterator[Events]:
        for x, y, weights in sources.events(requests, team, counts):
            if pipeline.classes:
                y = y[:, 0].astype(np.int64) if sources.labels else class_indices(y, pipeline.classes)
            reservoir.add((x, y, weights))
            yield x, y, weights

    scored = score_all(net, labelled(), team)
    tell(notes := sources.notes + describe_counts(counts, requests[0]), team)
    facts = {
        "Task": describe_task(pipeline),
        "Files": listed([table.label for table in sources.tables], 4),
        "Events": f"{len(scored.y):,}",
        "Weights": requests[0].weight or "1 for each event",
    }
    evaluation = Evaluation(
        "Evaluation" if isinstance(model, DeepNet) else Path(model).name,
        pipeline.classes or element_names(requests[0].targets),
        scored,
        importance=importance_of(net, pipeline, reservoir.events) if report else {},
        facts=facts,
        notes=notes,
    )
    if report is not None:
        evaluation.write_report(report)
    return evaluation


def _guide(table: Table, first: Table) -> Table:
    """Where positions and patterns are looked up, so that files may order their columns differently."""
    return first if first.has_header and table.has_header else table


def _features(
    net: DeepNet, table: Table, first: Table, choice: Choice | None, pipeline: Pipeline | None = None
) -> tuple[Variable, ...]:
    pipeline, inputs = pipeline or pipeline_of(net), prod(net.input_shape)
    if choice is None:
        return match_model(pipeline, inputs, table if pipeline.features else _guide(table, first))
    chosen = tuple(variable for variable, _ in select(choice, _guide(table, first)))
    if total_size(chosen) != inputs:
        raise ValueError(f"the model takes {inputs} values, but --features gives {total_size(chosen)}")
    return chosen


def _score_names(pipeline: Pipeline, outputs: int) -> list[str]:
    if pipeline.task == "regression":
        targets = pipeline.target_names or range(outputs)
        return [f"predicted_{name}" for name in targets]
    return ["score"] if outputs == 1 else [f"score_{name}" for name in pipeline.classes]


def _copies(batch: Batch, kept: list[Variable], table: Table, as_written: bool) -> Columns:
    """The kept variables, with an array as one column for each element."""
    columns: Columns = {}
    for variable in kept:
        values = batch.kept[variable.name]
        if variable.size:
            columns |= dict(zip(element_names([variable]), values.T, strict=True))
        else:
            is_cells = values.dtype == object and variable.expression in table.columns
            convert = table.plain if as_written else table.typed
            columns[variable.name] = convert(variable.expression, values) if is_cells else values
    return columns


def _at_least_one(chunks: Iterator[Columns], default: Columns) -> Iterator[Columns]:
    yield next(chunks, default)
    yield from chunks
