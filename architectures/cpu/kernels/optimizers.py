"""The optimizers' updates, and clipping."""

from collections.abc import Hashable
from typing import Any

from ..native.routine import Routine
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import ALIGNMENT, Home, Tensor
from ..plan.stage import Stage
from ..routines import optimizers
from .losses import sum_penalty
from .passes import FLOAT64, SlabSum, once, stream

_CYCLES_PER_VECTOR = 24  # a root, a division, and state that is seldom in the nearest cache


def _update(
    plan: Plan,
    routine: Routine,
    *variant: Hashable,
    w: Tensor,
    g: Tensor,
    state: dict[str, Tensor | None],
    **settings: Any,
) -> None:
    """Each gradient that is still to be added up from its slabs is applied by the thread that adds it."""
    line = ALIGNMENT // w.dtype.itemsize

    def piece(start: int, stop: int, pending: SlabSum | None) -> None:
        tensors = {
            name: t and t.view(stop - start, skip=start) for name, t in {"w": w, "g": g, **state}.items()
        }
        is_aligned = w.storage.home is Home.FIXED and (w.offset + start * w.dtype.itemsize) % ALIGNMENT == 0

        def emit(cut: Cut) -> None:
            if pending:
                pending.add(cut)
            publish = is_aligned and cut.is_parallel and len(plan.steps) > 1
            reclaim = pending is not None and cut.is_parallel and not pending.partial.is_needed
            cut.call(routine, w.dtype, publish, *variant, n=cut.count, reclaim=reclaim, **tensors, **settings)

        whole = [value for value in settings.values() if isinstance(value, Tensor)]
        reads, writes = [tensors["g"]], [t for name, t in tensors.items() if pending or name != "g"]
        cycles = _CYCLES_PER_VECTOR * (stop - start) / plan.lanes(w.dtype) + (
            pending.cycles if pending else 0
        )
        plan.add(
            Stage(
                emit,
                stop - start,
                cycles,
                reads,
                writes,
                whole,
                [pending.partial.tensor] if pending else [],
                multiple=line,
            )
        )

    done = 0
    for pending in SlabSum.withdraw_all(plan, g):
        start = (pending.total.offset - g.offset) // g.dtype.itemsize
        if done < start:
            piece(done, start, None)
        piece(start, done := start + pending.total.size, pending)
    if done < w.size:
        piece(done, w.size, None)


def SGDUpdate(
    plan: Plan, w: Tensor, velocity: Tensor | None, g: Tensor, rate: Tensor, momentum: float, nesterov: bool
) -> None:
    _update(
        plan, optimizers.sgd, nesterov, w=w, g=g, state={"velocity": velocity}, rate=rate, momentum=momentum
    )


def AdamUpdate(
    plan: Plan,
    w: Tensor,
    mean: Tensor,
    square: Tensor,
    g: Tensor,
    rate: Tensor,
    step: Tensor,
    beta1: float,
    beta2: float,
    epsilon: float,
    decay: float,
) -> None:
    factors, betas = plan.temporary(FLOAT64, 3), {"beta1": beta1, "beta2": beta2}
    settings: dict[str, Any] = {"rate": rate, "step": step, "epsilon": epsilon, "decay": decay, **betas}
    once(plan, optimizers.adam_factors, FLOAT64, writes={"factors": factors}, cycles=200, **settings)
    _update(plan, optimizers.adam, w=w, g=g, state={"mean": mean, "square": square}, factors=factors, **betas)


def AdagradUpdate(plan: Plan, w: Tensor, square: Tensor, g: Tensor, rate: Tensor, epsilon: float) -> None:
    _update(plan, optimizers.adagrad, w=w, g=g, state={"square": square}, rate=rate, epsilon=epsilon)


def RMSPropUpdate(
    plan: Plan,
    w: Tensor,
    square: Tensor,
    velocity: Tensor | None,
    g: Tensor,
    rate: Tensor,
    rho: float,
    epsilon: float,
    momentum: float,
) -> None:
    state = {"square": square, "velocity": velocity}
    _update(
        plan,
        optimizers.rmsprop,
        w=w,
        g=g,
        state=state,
        rate=rate,
        rho=rho,
        epsilon=epsilon,
        momentum=momentum,
    )


def AdadeltaUpdate(
    plan: Plan, w: Tensor, square: Tensor, change: Tensor, g: Tensor, rate: Tensor, rho: float, epsilon: float
) -> None:
    state: dict[str, Tensor | None] = {"square": square, "change": change}
    _update(plan, optimizers.adadelta, w=w, g=g, state=state, rate=rate, rho=rho, epsilon=epsilon)


def ClipByNorm(plan: Plan, g: Tensor, limit: float) -> None:
    squares = plan.temporary(FLOAT64, 1)
    sum_penalty(plan, squares, g, l1=0, l2=1, keep=False)
    stream(plan, optimizers.clip_norm, writes={"g": g}, reads={}, squares=squares, limit=limit)


def ClipByValue(plan: Plan, g: Tensor, limit: float) -> None:
    stream(plan, optimizers.clip_value, writes={"g": g}, reads={}, limit=limit)
