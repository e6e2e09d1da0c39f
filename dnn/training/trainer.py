"""Running the recorded steps over a feed."""

import math
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from architectures.interface import Program

from ..core import Core, Snapshot
from ..inputs import Events, require_finite
from ..prediction import BATCHES_PER_CALL, natural_batch
from .batching import Batching, Run, samples_in, split
from .datasets import Loader, Stores
from .feeds import Feed
from .optimizers import Optimizer
from .parallel import Team
from .steps import Recipe, Steps
from .store import Store

RUN_SECONDS = 0.1  # between looks at the loss, the progress bar and Ctrl-C


class TrainingDiverged(FloatingPointError):
    """The loss or the weights stopped being finite. The net keeps its last finite state."""


class Trainer:
    """Keeps what one net's calls can share: programs, small stores, and the pace of its steps."""

    def __init__(self, core: Core) -> None:
        self.core, self.stores, self.busy = core, Stores(core), False
        self._guard: tuple[Snapshot, Program] | None = None
        self._unchecked = False  # whether steps have run since the guard's snapshot
        self._pace: tuple[Hashable, int] = (None, 1)  # a batching, and its updates in about RUN_SECONDS

    @cached_property
    def steps(self) -> Steps:
        return Steps(self.core)

    def require_idle(self, call: str) -> None:
        if self.busy:
            raise RuntimeError(f"{call} cannot be called while the net is training")

    def use(self, optimizer: Optimizer | None) -> None:
        if optimizer != self.core.optimizer:
            self.core.use(optimizer)
            self._guard = None
            for store in self.stores.kept.values():
                store.programs.clear()

    def judging(self, team: Team) -> Batching:
        return Batching(team, min(natural_batch(self.core), 1024) * team.size)

    def roll_back(self) -> None:
        """Undo the steps whose outcome has not been checked."""
        if self._unchecked and self._guard:
            self._guard[0].put_back(self.core)
        self._unchecked = False

    def train_epoch(
        self,
        feed: Feed,
        batching: Batching,
        recipe: Recipe,
        rate: float,
        shuffle: bool,
        advance: Callable[[int], Any],
    ) -> float:
        """The mean loss. `advance` hears how many more samples are done."""
        core, total = self.core, 0.0
        self._clear_totals()  # only here, so that the sum's rounding does not depend on the pace
        core.architecture.assign(self.steps.rate, np.array([rate]))
        if batching.accumulate > 1:
            if self.steps.accumulated is None:
                self.steps.accumulated = core.architecture.empty(core.gradients.shape, core.dtype)
            core.architecture.assign(self.steps.accumulated, np.zeros(core.gradients.shape, core.dtype))
        for name in core.graph.counted_by_epoch:
            core.architecture.assign(core.counter(name), np.zeros(1, np.int64))
        if self._pace[0] != batching:
            self._pace = (batching, 1)
        with closing(feed.windows(core.epochs if shuffle else None)) as windows:
            for remaining in windows:
                while remaining:
                    runs, remaining = split(remaining, self._pace[1] * batching.accumulate)
                    total = self._guarded(feed.store, batching, recipe, runs)
                    advance(samples_in(runs))
        core.epochs += 1
        return total / feed.rows

    def _guarded(self, store: Store, batching: Batching, recipe: Recipe, runs: list[Run]) -> float:
        """Train on some batches and return the epoch's loss so far, or fail and undo them."""
        core, team = self.core, batching.team
        self._guard = snapshot, inspection = self._guard or (Snapshot(core), self.steps.inspection())
        programs = list(self._programs(store, batching, recipe, runs))
        snapshot.take(core)
        try:
            self._unchecked, start = True, time.perf_counter()
            core.version += 1
            for program, count in programs:
                program.run(count)
            inspection.run()
            totals = core.architecture.to_numpy(self.steps.totals).tolist()
            loss, size, seconds = team.sum(np.array([*totals, time.perf_counter() - start])).tolist()
            if not math.isfinite(loss + size):
                raise TrainingDiverged(
                    "the loss or a weight stopped being finite, so the net keeps its last finite weights; "
                    "lower the learning rate, set clip_norm, or standardise the inputs"
                )
            self._unchecked = False
        finally:
            self.roll_back()
        updates, seconds = samples_in(runs) / (batching.batch * batching.accumulate), seconds / team.size
        if updates > self._pace[1] - 1 or seconds > RUN_SECONDS:
            self._pace = (batching, max(int(RUN_SECONDS * updates / seconds), 1))
        return loss

    def _programs(
        self, store: Store, batching: Batching, recipe: Recipe, runs: list[Run]
    ) -> Iterator[tuple[Program, int]]:
        """Each with its number of steps."""
        steps, team = self.steps, batching.team

        def kept(record: Callable[..., Program], *arguments: Any) -> Program:
            key = (record.__name__, *(argument for argument in arguments if argument is not store))
            return store.program(key, partial(record, *arguments))

        if batching.accumulate == 1:
            yield from ((kept(steps.training, store, team, recipe, shares), count) for shares, count in runs)
            return
        while runs:
            group, runs = split(runs, batching.accumulate)
            for shares, count in group:
                yield kept(steps.accumulation, store, team, shares, samples_in(group)), count
            yield kept(steps.accumulated_update, team, recipe, samples_in(group, team.rank)), 1

    def mean_loss(self, feed: Feed, batching: Batching) -> float:
        """Without dropout or penalties, and with running statistics."""
        self._clear_totals()
        with closing(feed.windows(None)) as windows:
            for shares, count in chain.from_iterable(windows):
                if rows := shares[batching.team.rank]:
                    record = partial(self.steps.evaluation, feed.store, rows)
                    program = feed.store.program(("evaluation", rows), record)
                    for first in range(0, count, BATCHES_PER_CALL):
                        program.run(min(count - first, BATCHES_PER_CALL), reload=first == 0)
        return float(batching.team.sum(self.core.architecture.to_numpy(self.steps.totals))[0]) / feed.rows

    def evaluate(self, *data: Any) -> float:
        batching = self.judging(Team())
        return self.mean_loss(
            Loader(self.stores, self.core.intake, batching.team).scoring(data, batching), batching
        )

    def gradients(self, x: Any, y: Any, w: Any, recipe: Recipe) -> tuple[float, dict[str, np.ndarray]]:
        core, intake = self.core, self.core.intake
        x, y, w = intake.convert_all(intake.events(x, y, w))
        if w is not None:
            with np.errstate(over="ignore"):
                require_finite(
                    "sample_weight", w := w.astype(core.dtype), 0, f"is too large for {core.dtype}"
                )
        store = self.stores.holding("scoring", Events(x, y, w))
        store.start(np.arange(len(x)))
        self._clear_totals()
        store.program(
            ("gradients", recipe, len(x)), partial(self.steps.gradients, store, recipe, len(x))
        ).run()
        loss = float(core.architecture.to_numpy(self.steps.totals)[0]) / len(x)
        return loss, core.unpack(core.gradients, trainable_only=True)

    def rehearsal(self, x: np.ndarray, recipe: Recipe, steps: int) -> Program:
        """A training step that can be repeated `steps` times on one batch."""
        core = self.core
        self.use(recipe.optimizer)
        core.architecture.assign(self.steps.rate, np.array([recipe.optimizer.learning_rate]))
        store = Store.over(core.architecture, Events(x, np.eye(len(x), core.loss.width, dtype=x.dtype), None))
        store.order = core.architecture.asarray(np.tile(np.arange(len(x)), steps))
        return self.steps.training(store, Team(), recipe, (len(x),))

    def _clear_totals(self) -> None:
        self.core.architecture.assign(self.steps.totals, np.zeros(2))
