"""The programs that train on, and judge, events that lie on the architecture."""

from dataclasses import dataclass

import numpy as np

from architectures.interface import Array, Program, Recorder

from .. import checks
from ..core import CLOCK, UPDATES, Core
from ..tracing import Trace
from .optimizers import Optimizer, Update
from .parallel import Team, TeamBatch
from .store import Store


@dataclass(frozen=True)
class Recipe:
    """How a gradient becomes an update."""

    optimizer: Optimizer
    l1: float = 0.0
    l2: float = 0.0
    clip_norm: float | None = None
    clip_value: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, Optimizer):
            raise TypeError(f"optimizer must be one such as Adam(1e-3), not {self.optimizer!r}")
        for name in ("l1", "l2"):
            vars(self)[name] = checks.not_negative(name, getattr(self, name))
        for name in ("clip_norm", "clip_value"):
            if getattr(self, name) is not None:
                vars(self)[name] = checks.positive(name, getattr(self, name))


class Steps:
    """Each program adds its batch's summed loss to `totals[0]`, and moves the store's position on."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.totals = core.architecture.zeros((2,), np.float64)
        self.rate = core.architecture.zeros((1,), np.float64)
        self.accumulated: Array | None = None

    def training(self, store: Store, team: Team, recipe: Recipe, shares: tuple[int, ...]) -> Program:
        """A whole step on a batch, of which this rank takes its share."""
        k, rows = self._batch(store, team, shares, sum(shares)), shares[team.rank]
        self._update(k, team, recipe, self.core.gradients, rows)
        return k.finish()

    def accumulation(self, store: Store, team: Team, shares: tuple[int, ...], group: int) -> Program:
        """Add a batch's part of the gradient of `group` samples to the accumulated one."""
        k = self._batch(store, team, shares, group)
        if shares[team.rank]:
            k.label = "accumulate"
            k.ScaleAdd(self.accumulated, self.core.gradients)
        return k.finish()

    def accumulated_update(self, team: Team, recipe: Recipe, rows: int) -> Program:
        """`rows` is this rank's part of the group."""
        k = self.core.record()
        self._update(k, team, recipe, self.accumulated, rows)
        k.Fill(self.accumulated, 0.0)
        return k.finish()

    def gradients(self, store: Store, recipe: Recipe, samples: int) -> Program:
        """The gradient alone, with no change to the net."""
        k = self.core.record(samples)
        self._passes(Trace(self.core, k, training=True), store, 1 / samples)
        self._penalize(k, recipe, self.core.gradients, samples)
        return k.finish()

    def evaluation(self, store: Store, samples: int) -> Program:
        k = self.core.record(samples)
        self._passes(Trace(self.core, k), store, 1.0)
        k.Advance(store.position, samples)
        return k.finish(constants=[self.core.values])

    def inspection(self) -> Program:
        """Adds the size of the whole state to `totals[1]`, which is then finite only if the state is."""
        k = self.core.record()
        for array in self.core.changing[1:]:
            k.Penalty(self.totals[1:], array, 1.0, 0.0)
        return k.finish()

    def _batch(self, store: Store, team: Team, shares: tuple[int, ...], group: int) -> Recorder:
        core, rows = self.core, shares[team.rank]
        k = core.record(rows or 1)
        shared = TeamBatch(team, shares) if team.size > 1 else None
        self._passes(Trace(core, k, True, True, shared), store, 1 / group, counts=rows > 0)
        k.label = "next batch"
        k.Advance(store.position, rows)
        if core.graph.is_random:
            k.Advance(core.counter(CLOCK))
        return k

    def _passes(self, trace: Trace, store: Store, scale: float, counts: bool = True) -> None:
        core, k = self.core, trace.k
        x, target, w = store.gather(k, trace.batch)
        flow = trace.forward(x)
        k.label = "loss"
        dy = k.temporary(target.shape, core.dtype) if flow.needs_gradient else None
        total = self.totals[:1] if counts else core.architecture.zeros((1,), np.float64)
        core.loss.record(k, total, dy, flow.array.reshape(target.shape), target, w, scale)
        trace.backward(flow, dy)

    def _penalize(self, k: Recorder, recipe: Recipe, gradients: Array, samples: int) -> None:
        k.label = "penalty"
        for slot in self.core.graph.slots.values():
            l1, l2 = slot.option("l1", recipe.l1), slot.option("l2", recipe.l2)
            if slot.trainable and slot.parameter.value is None and (l1 or l2):
                w = self.core.values[slot.span]
                k.Penalty(self.totals[:1], w, l1 * samples, l2 * samples)
                k.AddPenaltyGradients(gradients[slot.span], w, l1, l2)

    def _update(self, k: Recorder, team: Team, recipe: Recipe, g: Array, rows: int) -> None:
        core = self.core
        if team.size > 1:
            k.pause(team.summing(core.architecture, g, absent=not rows))
        self._penalize(k, recipe, g, rows)
        k.label = "update"
        if recipe.clip_value is not None:
            k.ClipByValue(g, recipe.clip_value)
        if recipe.clip_norm is not None:
            k.ClipByNorm(g, recipe.clip_norm)
        recipe.optimizer.record(
            k, Update(core.values[: len(g)], g, core.moments, self.rate, core.counter(UPDATES))
        )
