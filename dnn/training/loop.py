"""One call of `fit`, from its checks to its last epoch."""

import math
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import checks
from ..core import Core, Snapshot
from ..formats import native
from ..graph import walk
from ..layers import BatchNorm, Recurrent
from . import checkpoint as checkpoints
from .batching import Batching
from .checkpoint import Checkpoint, Progress
from .datasets import Loader
from .history import EarlyStopping, History
from .parallel import Team, abort_on_failure
from .schedules import Schedule
from .steps import Recipe
from .trainer import Trainer, TrainingDiverged

if TYPE_CHECKING:
    from ..net import DeepNet


@dataclass(frozen=True)
class Plan:
    """The options of `DeepNet.fit`, checked."""

    recipe: Recipe
    epochs: int
    batch_size: int
    accumulate: int
    shuffle: bool
    balance_classes: bool
    buffer_size: int
    progress: bool
    schedule: Schedule | None
    early_stopping: EarlyStopping | None
    callback: "Callable[[DeepNet, History], bool | None] | None"
    checkpoint: Checkpoint | None

    def __post_init__(self) -> None:
        for name, least in (("epochs", 0), ("batch_size", 1), ("accumulate", 1), ("buffer_size", 1)):
            vars(self)[name] = checks.whole(name, getattr(self, name), least)
        for name in ("shuffle", "balance_classes"):
            vars(self)[name] = checks.flag(name, getattr(self, name))
        for name in ("schedule", "callback"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise TypeError(f"{name} must be a function, not {getattr(self, name)!r}")
        if not isinstance(self.early_stopping, EarlyStopping | None):
            raise TypeError(f"early_stopping must be an EarlyStopping, not {self.early_stopping!r}")

    def settings(self) -> dict[str, Any]:
        """What decides the course of training, apart from the net and the data."""
        names = ("batch_size", "accumulate", "shuffle", "balance_classes", "schedule", "early_stopping")
        chosen = vars(self.recipe) | {name: getattr(self, name) for name in names}
        return {name: _plain(value) for name, value in chosen.items()}

    def rate(self, epoch: int) -> float:
        factor = checks.not_negative(f"schedule({epoch})", self.schedule(epoch)) if self.schedule else 1.0
        return self.recipe.optimizer.learning_rate * factor


def _plain(option: Any) -> Any:
    if is_dataclass(option) and not isinstance(option, type):
        return {"type": type(option).__name__, **asdict(option)}
    return "function" if callable(option) else option


def train(
    net: "DeepNet",
    trainer: Trainer,
    make_plan: Callable[[], Plan],
    data: tuple[Any, ...],
    validation: Any,
    communicator: Any,
) -> History:
    team = Team.of(communicator)
    with abort_on_failure(communicator):
        try:
            trainer.busy = True
            return _Training(net, trainer, make_plan(), team, data, validation).run()
        finally:
            trainer.busy = False


def _check_net(core: Core, batch_size: int) -> None:
    if not core.graph.trainable_size:
        raise ValueError("the net has no trainable weights")
    for node in walk(core.graph.nodes) if core.intake.transforms else ():
        if isinstance(node.layer, Recurrent) and node.layer.mask_value is not None:
            raise ValueError(
                f"the pipeline's transforms would change the padding that layer {node.name} masks; "
                "transform the real steps yourself, and pad afterwards"
            )
    for node in walk(core.graph.nodes) if batch_size == 1 else ():
        if isinstance(node.layer, BatchNorm) and node.trains and node.layer.values_per_mean(node.x) == 1:
            raise ValueError(
                f"layer {node.name} (BatchNorm) would erase its input in batches of one; "
                "raise batch_size, or freeze the layer"
            )
    if getattr(core.graph.nodes[-1].layer, "name", "") == core.loss.function:
        warnings.warn(
            f"the net ends with {core.loss.function}, and {core.loss.name} applies it again; "
            "leave the last layer linear",
            stacklevel=5,
        )


class _Training:
    def __init__(
        self, net: "DeepNet", trainer: Trainer, plan: Plan, team: Team, data: tuple[Any, ...], validation: Any
    ) -> None:
        """Checks everything first, and only then touches the net."""
        self.net, self.trainer, self.core, self.plan, self.team = net, trainer, trainer.core, plan, team
        core = self.core
        _check_net(core, plan.batch_size)
        if team.size > 1:
            views = team.gather(
                (native.describe(core), plan.settings(), plan.epochs, plan.buffer_size, bool(plan.checkpoint))
            )
            if any(view != views[0] for view in views):
                raise ValueError("every rank must train the same net, with the same seed and options")
        resumed = team.broadcast(self._open_checkpoint() if plan.checkpoint and team.rank == 0 else None)

        self.batching = Batching(team, plan.batch_size, plan.accumulate)
        self.judging = trainer.judging(team)
        intake = replace(core.intake, pipeline=resumed.pipeline) if resumed else core.intake
        checksums: list[int] | None = [] if plan.checkpoint else None
        loader = Loader(trainer.stores, intake, team, plan.balance_classes, plan.buffer_size, checksums)
        self.feed, *others = feeds = loader.feeds(data, validation, self.batching, self.judging)
        self.validation = others[0] if others else None
        if plan.early_stopping and not self.validation:
            raise ValueError("early_stopping needs a validation set")
        self.data = {"data": {"rows": [feed.rows for feed in feeds], "checksums": checksums}}
        if resumed and plan.checkpoint:
            resumed.require_same(plan.checkpoint.path, self.data)

        if loader.intake.pipeline is not core.pipeline:
            net.pipeline = loader.intake.pipeline
        trainer.use(plan.recipe.optimizer)
        self.history = resumed.history if resumed else History()
        self.best = Snapshot(core) if plan.early_stopping else None
        if resumed and resumed.best and self.best:
            core.restore(resumed.best)
            self.best.take(core)
        if resumed or team.size > 1:
            core.restore(resumed.state if resumed else team.broadcast(core.state()))
        self.saved_at = -math.inf

    def _open_checkpoint(self) -> Progress | None:
        assert self.plan.checkpoint
        path = Path(self.plan.checkpoint.path)
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            raise OSError(
                error.errno, f"cannot write the checkpoint: {error.strerror}", os.fspath(path)
            ) from None
        if not (self.plan.checkpoint.resume and path.exists()):
            return None
        return checkpoints.read(path, self.core, self.plan.recipe.optimizer, self.plan.settings())

    def run(self) -> History:
        plan, history, stopping = self.plan, self.history, self.plan.early_stopping
        if stopping and stopping.from_start and history.best_epoch is None:
            self._judge(self._validation_loss())
        with ExitStack() as stack:
            bar = None
            if plan.progress and self.team.rank == 0:
                from .progress import ProgressBar

                bar = stack.enter_context(ProgressBar(history, plan.epochs, self.feed.rows))
            try:
                while history.epochs < plan.epochs and not history.stopped_early:
                    stop = self._epoch(bar.update if bar is not None else lambda samples: None)
                    if bar is not None:
                        bar.end_epoch()
                    if stop:
                        break
            except TrainingDiverged as error:
                raise TrainingDiverged(f"in epoch {history.epochs + 1}, {error}") from None
            finally:
                if self.best and history.best_epoch is not None:
                    self.best.put_back(self.core)
        return history

    def _epoch(self, advance: Callable[[int], Any]) -> bool:
        """Says whether the callback asked to stop."""
        plan, history = self.plan, self.history
        rate = plan.rate(history.epochs)
        loss = self.trainer.train_epoch(self.feed, self.batching, plan.recipe, rate, plan.shuffle, advance)
        if self.validation:
            history["validation_loss"].append(self._validation_loss())
        history["loss"].append(loss)
        if self.validation:
            self._judge(history["validation_loss"][-1])
        answer = plan.callback(self.net, history) if plan.callback else None
        # A lambda that logs returns whatever its last call did, such as a count of bytes.
        stop = any(self.team.gather(answer is True or answer is np.True_))
        self._save(last=stop or history.stopped_early or history.epochs >= plan.epochs)
        return stop

    def _validation_loss(self) -> float:
        assert self.validation
        if not math.isfinite(loss := self.trainer.mean_loss(self.validation, self.judging)):
            raise TrainingDiverged(
                "the validation loss is not finite, so training stopped; "
                "lower the learning rate, or standardise the inputs"
            )
        return loss

    def _judge(self, loss: float) -> None:
        stopping, last = self.plan.early_stopping, self.history.epochs >= self.plan.epochs
        if stopping and self.best and stopping.judge(self.history, loss, last):
            self.best.take(self.core)

    def _save(self, last: bool) -> None:
        checkpoint, core, history = self.plan.checkpoint, self.core, self.history
        if (
            checkpoint
            and self.team.rank == 0
            and (last or time.monotonic() - self.saved_at >= checkpoint.interval)
        ):
            best = core.state(self.best) if self.best and history.best_epoch is not None else None
            progress = Progress(self.plan.settings() | self.data, history, core.state(), best, core.pipeline)
            checkpoints.write(checkpoint.path, core, progress)
            self.saved_at = time.monotonic()
