"""Losses and penalties."""

from collections.abc import Callable
from typing import Any

from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..routines import losses, moves, sums
from .passes import stream, sum_to_scalar


def _loss(name: str) -> Callable[..., None]:
    def lower(
        plan: Plan,
        total: Tensor,
        dy: Tensor | None,
        y: Tensor,
        target: Tensor,
        weights: Tensor | None,
        scale: float,
    ) -> None:
        lanes = plan.lanes(y.dtype)
        flat = name != "SoftmaxCrossEntropy" and (weights is None or y.width < 2 * lanes)

        def call(cut: Cut, **accumulator: Any) -> None:
            sizes, each = {"rows": cut.count, "width": y.width}, weights and cut.rows(weights)
            if flat and weights and y.width > 1:
                each = cut.scratch(y.dtype, cut.size * y.width + lanes)
                cut.call(moves.repeat, y.dtype, y=each, x=weights, **sizes)
            operands = {"dy": dy, "y": y, "target": target, "weights": each, **accumulator}
            cut.call(losses.loss, y.dtype, name, flat, scale=scale, **operands, **sizes)

        vectors = y.size / lanes + (0 if flat else y.rows)
        sum_to_scalar(plan, total, call, y.rows, 40 * vectors, [y, target, weights], [dy])

    return lower


MeanSquaredError = _loss("MeanSquaredError")
CrossEntropy = _loss("CrossEntropy")
SoftmaxCrossEntropy = _loss("SoftmaxCrossEntropy")


def sum_penalty(plan: Plan, total: Tensor, w: Tensor, l1: float, l2: float, keep: bool) -> None:
    def call(cut: Cut, **accumulator: Any) -> None:
        cut.call(sums.penalty, w.dtype, w=w, l1=l1, l2=l2, n=cut.count, **accumulator)

    sum_to_scalar(plan, total, call, w.size, 4 * w.size / plan.lanes(w.dtype), [w], keep=keep)


def Penalty(plan: Plan, total: Tensor, w: Tensor, l1: float, l2: float) -> None:
    sum_penalty(plan, total, w, l1, l2, keep=True)


def AddPenaltyGradients(plan: Plan, g: Tensor, w: Tensor, l1: float, l2: float) -> None:
    stream(plan, sums.penalty_gradient, writes={"g": g}, reads={"w": w}, l1=l1, l2=l2, cost=4)
