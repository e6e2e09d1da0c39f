"""Checkpoints: model files that also hold all that is needed to go on training."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import checks
from ..core import Core, State
from ..formats import PathLike, native
from .history import History
from .optimizers import Optimizer

if TYPE_CHECKING:
    from ..data.pipeline import Pipeline


@dataclass(frozen=True)
class Checkpoint:
    """A file that `fit` rewrites after an epoch, at most every `interval` seconds, and after the last.

    If the file exists, training goes on from it, and `epochs` counts those that it holds. With
    `resume=False` training starts again and overwrites it.
    """

    path: PathLike
    resume: bool = True
    interval: float = 3.0

    def __post_init__(self) -> None:
        vars(self)["path"] = Path(self.path)
        checks.flag("resume", self.resume)
        checks.not_negative("interval", self.interval)


@dataclass(frozen=True)
class Progress:
    """Where a training stands. `settings` are all that must be the same for it to go on."""

    settings: dict[str, Any]
    history: History
    state: State
    best: State | None
    pipeline: "Pipeline | None"

    def require_same(self, path: PathLike, settings: dict[str, Any]) -> None:
        for name, value in native.as_json(settings).items():
            if self.settings.get(name) != value:
                detail = "" if name == "data" else f" ({self.settings.get(name)}, not {value})"
                raise ValueError(f"cannot resume from {path}: it differs in its {name}{detail}")


def _moment_arrays(state: State, prefix: str) -> dict[str, np.ndarray]:
    moments = state.moments.items()
    return {
        f"{prefix}optimizer.{kind}.{name}": array
        for kind, arrays in moments
        for name, array in arrays.items()
    }


def write(path: PathLike, core: Core, progress: Progress) -> None:
    record, arrays = native.pack(core, progress.state)
    arrays |= _moment_arrays(progress.state, native.TRAINING)
    record["training"] = {
        "settings": progress.settings,
        "history": progress.history,
        **vars(progress.history),
    }
    if best := progress.best:
        record["training"]["best"] = {"counters": best.counters, "epochs": best.epochs}
        arrays |= {f"{native.TRAINING}best.{name}": array for name, array in best.weights.items()}
        arrays |= _moment_arrays(best, f"{native.TRAINING}best.")
    native.write_file(path, record, arrays)


def read(path: PathLike, core: Core, optimizer: Optimizer, settings: dict[str, Any]) -> Progress:
    """Refuses a checkpoint of another net, or one made with other `settings`."""
    record, arrays = native.read_file(path)
    if not isinstance(training := record.get("training"), dict):
        raise ValueError(f"cannot resume from {path}: it is a model, not a checkpoint")
    pipeline = core.pipeline.to_record()[0] if core.pipeline else None  # its steps, fitted or not
    for name, value in native.as_json(native.describe(core) | {"pipeline": pipeline}).items():
        if record.get(name) != value:
            raise ValueError(f"cannot resume from {path}: its net differs in its {name}")

    def with_moments(state: State, prefix: str) -> State:
        moments = {
            kind: native.take_weights(core.graph, arrays, f"{prefix}optimizer.{kind}.", trainable_only=True)
            for kind in optimizer.moments
        }
        return replace(state, optimizer=optimizer, moments=moments)

    with native.reading(path):
        history = History()
        for name in history:
            history[name] = [float(loss) for loss in training["history"][name]]
        history.stopped_early = checks.flag("stopped_early", training["stopped_early"])
        state = native.take_state(core.graph, record, arrays)
        progress = Progress(
            dict(training["settings"]), history, state, None, native.take_pipeline(record, arrays)
        )
    progress.require_same(path, settings)
    with native.reading(path):
        if "best" in training:
            history.best_epoch = checks.whole("best_epoch", training["best_epoch"], 0)
            history.best_loss = float(training["best_loss"])
            best = native.take_state(
                core.graph, training["best"], arrays, prefix := f"{native.TRAINING}best."
            )
            progress = replace(progress, best=with_moments(best, prefix))
        return replace(progress, state=with_moments(state, native.TRAINING))
