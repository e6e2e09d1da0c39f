"""`dnn train`: read, split, fit, save and judge."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from architectures import Architecture, resolve

from ..data.dataset import Dataset, Split, parse_memory
from ..data.pipeline import total_size
from ..data.selection import Choice
from ..data.sources import Sources
from ..data.tables import Files, TextOptions, listed
from ..data.transforms import Transform
from ..formats import FORMATS, PathLike
from ..layers import Layer
from ..net import DeepNet
from ..report import Evaluation
from ..training import Checkpoint, TrainingDiverged
from ..training.parallel import Team
from .judging import judge_training
from .methods import Booked, Settings
from .models import describe_task, describe_transforms, tabulate
from .outputs import REPORT_SUFFIXES, check_output, printable, tell
from .preparation import Choices, load, plan_reading


@dataclass(frozen=True)
class Trained:
    net: DeepNet
    history: dict[str, list[float]]
    evaluation: Evaluation
    seconds: float  # spent in `fit`

    @property
    def metrics(self) -> dict[str, Any]:
        return self.evaluation.metrics


def train(
    files: Files = (),
    *,
    signal: Files = (),
    background: Files = (),
    target: Choice | None = None,
    features: Choice | None = None,
    weight: str | int | None = None,
    cut: str | None = None,
    missing: float | str | None = None,
    task: str | None = None,
    signal_class: str | None = None,
    output: PathLike | None = None,
    report: PathLike | None = None,
    force: bool = False,
    resume: bool = False,
    architecture: type[Architecture] | str | None = None,
    layout: str | Sequence[Layer] | None = None,
    input_shape: Sequence[int] | None = None,
    transforms: str | Sequence[Transform] | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    patience: int | None = None,
    tmva_options: str | None = None,
    balance: bool = True,
    validation: float | None = None,
    test: float = 0.2,
    seed: int | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    communicator: Any = None,
    progress: bool = True,
    **text_options: Any,
) -> Trained:
    """Train a model on files and judge it on held-out events. The options are those of `dnn train`."""
    team, notes = Team.of(communicator), list[str]()
    own = Settings(layout, input_shape, transforms, epochs, batch_size, learning_rate, patience)
    method = own if tmva_options is None else Booked(tmva_options, own)
    architecture = architecture and resolve(architecture)
    checkpoint = _check_outputs(output, report, force, resume, team)

    sources = Sources.open(files, signal, background, TextOptions(**text_options))
    choices = Choices(target, features, weight, cut, missing, task, signal_class)
    request = plan_reading(sources, choices, notes)
    if validation is None:
        validation = method.validation_share(sources, test)
    split, memory = Split(validation, test, method.seed if seed is None else seed), parse_memory(memory)
    if scratch is not None and not Path(scratch).is_dir():
        raise NotADirectoryError(f"there is no folder {scratch} for --scratch")
    folder = Path(scratch or (Path(output).resolve().parent if output else "."))

    with closing(Dataset(list(request.features), split, memory, folder, team)) as data:
        pipeline = load(data, sources, request, choices, notes)
        tell(notes := sources.notes + notes, team)
        pipeline = method.with_transforms(pipeline).fit_chunks(data.training.blocks, team.gather)
        outputs = {"binary": 1, "multiclass": len(pipeline.classes)}.get(
            data.outcome.task, total_size(pipeline.targets)
        )
        net = method.build(pipeline, outputs, architecture, seed=split.seed, threads=threads)
        if output and Path(output).suffix.lower() != ".safetensors":
            with tempfile.TemporaryDirectory() as trial:  # learn now whether the format can hold this net
                net.save(Path(trial, Path(output).name))
        balance = balance and bool(pipeline.classes)
        facts = _facts(sources, data, net, balance)
        if progress and team.rank == 0:
            print(printable(tabulate(facts)), flush=True)

        options = {"balance_classes": balance, "progress": progress, "communicator": communicator}
        options["checkpoint"] = checkpoint and Checkpoint(checkpoint, resume=resume)
        started = time.perf_counter()
        try:
            history = method.fit(net, data.sizes[0], **options, **_events(data))
        except TrainingDiverged:
            if checkpoint:  # resuming would only diverge again
                checkpoint.unlink(missing_ok=True)
            raise
        seconds = time.perf_counter() - started
        facts["Training"] = f"{history.epochs} epochs in {seconds:.1f} s"
        facts["Training"] += f"; kept epoch {history.best_epoch}" if history.best_epoch else ""
        if checkpoint and output and team.rank == 0:
            net.save(output)
            checkpoint.unlink(missing_ok=True)

        evaluation = judge_training(net, data, with_importance=report is not None)
    title = Path(output).name if output else "Training report"
    evaluation = replace(
        evaluation, title=title, history=history, best_epoch=history.best_epoch, facts=facts, notes=notes
    )
    if report and team.rank == 0:
        evaluation.write_report(report)
    return Trained(net, history, evaluation, seconds)


def _check_outputs(
    output: PathLike | None, report: PathLike | None, force: bool, resume: bool, team: Team
) -> Path | None:
    """The checkpoint's path."""
    checkpoint = None if output is None else Path(f"{output}.checkpoint")
    if resume and output is None:
        raise ValueError("resuming needs the output, next to which the checkpoint lies")
    if team.rank == 0 and report is not None:
        check_output(report, REPORT_SUFFIXES)
    if team.rank == 0 and output is not None and checkpoint is not None:
        check_output(output, FORMATS, overwrite=force)
        if checkpoint.exists() and not (resume or force):
            raise FileExistsError(
                f"{checkpoint} holds an unfinished run; give --resume, or --force to start again"
            )
        if resume and not checkpoint.exists():
            tell([f"there is no {checkpoint}, so training starts from the beginning"], team)
    return checkpoint


def _events(data: Dataset) -> dict[str, Any]:
    """The arguments that give `fit` its events."""
    if data.streamed:
        return {
            "x": data.training,
            "validation": data.validation,
            "buffer_size": data.buffer_size,
        }
    x, y, weights = data.training.read(0)
    return {"x": x, "y": y, "sample_weight": weights, "validation": data.validation.read(0)}


def _facts(sources: Sources, data: Dataset, net: DeepNet, balance: bool) -> dict[str, str]:
    pipeline = net.pipeline
    assert pipeline is not None
    training, validation, test = data.sizes
    return {
        "Task": describe_task(pipeline),
        "Files": listed([table.label for table in sources.tables], 4),
        "Events": f"{training:,} training, {validation:,} validation, {test:,} test"
        + "; streamed from a scratch file" * data.streamed,
        "Features": listed([feature.name for feature in pipeline.features]),
        "Weights": (pipeline.weight or "1 for each event")
        + "; classes balanced to equal total weight in training, as in TMVA" * balance,
        "Transforms": describe_transforms(pipeline),
        "Net": f"{len(net.layers)} layers, {net.parameter_count:,} parameters, on {net.architecture}",
    }
