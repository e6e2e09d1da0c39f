"""Batch normalisation: passes over the samples, with small stages on the channels between them."""

from collections.abc import Callable
from typing import Any

from ...interface import RELU, Activation
from ..native.routine import Routine
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..plan.stage import Partial, Stage, affordable_slabs
from ..routines import indexed, normalization
from .elementwise import ActivationFunctionForward
from .passes import FLOAT64, fold_of, once, stream


def relu_input_behind(plan: Plan, dx: Tensor) -> Tensor | None:
    """If the next launch is a ReLU's backward pass on dx, in place: the values whose sign it goes by."""
    step = plan.upcoming("ActivationFunctionBackward")
    if step and step.activation == RELU and step.dx.is_same_memory(dx) and step.dy.is_same_memory(dx):
        return step.kept
    return None


def _reduce(
    plan: Plan,
    accumulate: Routine,
    inputs: dict[str, Tensor],
    rows_of_sums: int,
    merge: Callable[..., None],
    outputs: list[Tensor],
    merge_reads: list[Tensor],
    **whole: Tensor,
) -> None:
    x = inputs["x"]
    fold = fold_of(plan, x)
    width, lanes = fold * x.width, plan.lanes(x.dtype)
    partial = Partial(plan.temporary(FLOAT64, rows_of_sums * width + 1))

    def emit(cut: Cut) -> None:
        sums = {"sums": cut.accumulator(partial), "continues": cut.continues}
        cut.call(accumulate, x.dtype, rows=cut.count, width=width, **sums, **inputs, **whole)

    def emit_merge(cut: Cut) -> None:
        layout = {"sums": partial.tensor, "slabs": partial.slabs, "pitch": partial.pitch, "fold": fold}
        merge(cut, first=cut.first, n=cut.count, c=x.width, **layout)

    cycles = 3 * len(inputs) * x.rows // fold * -(-width // lanes)
    # The stages around it in a chain take several times as long, so its accumulators may cost as much as it.
    most_slabs = max(affordable_slabs(cycles, partial.tensor, 1.0), 2)
    reads, whole_reads = list(inputs.values()), list(whole.values())
    plan.add(
        Stage(emit, x.rows // fold, cycles, reads, [], whole_reads, partial=partial, most_slabs=most_slabs)
    )
    merging = 100 * width / lanes
    plan.add(
        Stage(emit_merge, x.width, merging, reads_whole=[partial.tensor, *merge_reads], writes_whole=outputs)
    )


def BatchNormStatistics(plan: Plan, moments: Tensor, x: Tensor) -> None:
    def merge(cut: Cut, **arguments: Any) -> None:
        cut.call(normalization.merge_moments, x.dtype, moments=moments, rows=x.rows, **arguments)

    _reduce(plan, normalization.shifted_sums, {"x": x}, 3, merge, [moments], [])


def _coefficients(
    plan: Plan, out: Tensor, routine: Routine, *variant: bool, fold: int, **inputs: Any
) -> Tensor:
    c, cycles = out.width // fold, 40 * out.width / plan.lanes(out.dtype)
    once(plan, routine, out.dtype, *variant, writes={"out": out}, cycles=cycles, c=c, fold=fold, **inputs)
    return out


def inference_coefficients(
    plan: Plan, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor, epsilon: float, fold: int = 1
) -> Tensor:
    inputs = {"gamma": gamma, "beta": beta, "mean": mean, "variance": variance}
    out = plan.derived(list(inputs.values()), 3, fold * gamma.size)
    routine = normalization.forward_coefficients
    return _coefficients(plan, out, routine, False, fold=fold, moments=None, epsilon=epsilon, **inputs)


def _normalize(plan: Plan, y: Tensor, x: Tensor, coefficients: Tensor, then: Activation) -> None:
    routine, width = normalization.normalize, coefficients.width
    stream(
        plan,
        routine,
        then == RELU,
        writes={"y": y},
        reads={"x": x},
        width=width,
        coefficients=coefficients,
        cost=4,
    )
    if then != RELU:
        ActivationFunctionForward(plan, y, y, then)


def BatchNormNormalize(
    plan: Plan,
    y: Tensor,
    x: Tensor,
    moments: Tensor,
    gamma: Tensor,
    beta: Tensor,
    epsilon: float,
    then: Activation,
) -> None:
    fold = fold_of(plan, x)
    inputs = {
        "moments": moments,
        "mean": None,
        "variance": None,
        "gamma": gamma,
        "beta": beta,
        "epsilon": epsilon,
    }
    out = plan.temporary(x.dtype, 3, fold * x.width)
    _normalize(
        plan,
        y,
        x,
        _coefficients(plan, out, normalization.forward_coefficients, True, fold=fold, **inputs),
        then,
    )


def BatchNormForwardInference(
    plan: Plan,
    y: Tensor,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
    then: Activation,
) -> None:
    _normalize(
        plan, y, x, inference_coefficients(plan, gamma, beta, mean, variance, epsilon, fold_of(plan, x)), then
    )


def BatchNormTrack(
    plan: Plan, mean: Tensor, variance: Tensor, batches: Tensor, moments: Tensor, rows: int, momentum: float
) -> None:
    def emit(cut: Cut) -> None:
        inputs = {"batches": batches, "moments": moments, "c": mean.size, "rows": rows, "momentum": momentum}
        cut.call(
            normalization.track_moments,
            mean.dtype,
            mean=mean,
            variance=variance,
            first=cut.first,
            n=cut.count,
            **inputs,
        )

    if rows > 1:
        once(plan, indexed.advance, FLOAT64, writes={"counter": batches}, by=1)
        plan.add(Stage(emit, mean.size, mean.size, writes=[mean, variance], reads_whole=[batches, moments]))


def BatchNormParameterGradients(
    plan: Plan, dgamma: Tensor, dbeta: Tensor, dy: Tensor, x: Tensor, moments: Tensor, epsilon: float
) -> None:
    def merge(cut: Cut, **arguments: Any) -> None:
        outputs = {"dgamma": dgamma, "dbeta": dbeta}
        cut.call(
            normalization.merge_gradients, x.dtype, moments=moments, epsilon=epsilon, **outputs, **arguments
        )

    fold = fold_of(plan, x)
    means = plan.temporary(x.dtype, fold * x.width)
    _coefficients(plan, means, normalization.rounded_means, fold=fold, moments=moments)
    _reduce(
        plan,
        normalization.gradient_sums,
        {"dy": dy, "x": x},
        2,
        merge,
        [dgamma, dbeta],
        [moments],
        means=means,
    )


def BatchNormInputGradients(
    plan: Plan,
    dx: Tensor,
    dy: Tensor,
    x: Tensor,
    moments: Tensor,
    gamma: Tensor,
    dgamma: Tensor,
    dbeta: Tensor,
    rows: int,
    epsilon: float,
) -> None:
    fold = fold_of(plan, x)
    out = plan.temporary(x.dtype, 4, fold * x.width)
    inputs = {
        "moments": moments,
        "gamma": gamma,
        "dgamma": dgamma,
        "dbeta": dbeta,
        "rows": rows,
        "epsilon": epsilon,
    }
    _coefficients(plan, out, normalization.backward_coefficients, fold=fold, **inputs)
    gate = relu_input_behind(plan, dx)
    if gated := gate is not None and gate.is_same_memory(x):
        plan.absorb()
    routine = normalization.input_gradients
    stream(
        plan,
        routine,
        gated,
        writes={"dx": dx},
        reads={"dy": dy, "x": x},
        width=out.width,
        coefficients=out,
        cost=5,
    )
