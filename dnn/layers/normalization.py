"""Batch normalisation."""

from dataclasses import dataclass
from typing import ClassVar, final

from architectures.interface import Array

from .. import checks
from .base import Parameter, Recorded, Step, WeightedLayer
from .elementwise import Activation, ActivationOption
from .layout import Layout


@final
@dataclass(frozen=True)
class BatchNorm(WeightedLayer):
    """Normalises each channel, or with `per_activation` each value of a sample, over the batch.

    `momentum` is a batch's share of the running statistics; None averages all batches equally, and a
    negative number those of the latest epoch. Per activation, the four arrays have the sample's shape.
    A frozen layer keeps its statistics, and uses them in training too.
    """

    momentum: float | None = 0.1
    epsilon: float = 1e-5
    per_activation: bool = False
    activation: ActivationOption = None

    fuses_activation: ClassVar[bool] = True

    def check(self) -> None:
        super().check()
        if self.momentum is not None and checks.finite("momentum", self.momentum) > 1:
            raise ValueError(f"momentum must be at most 1, not {self.momentum}")
        checks.not_negative("epsilon", self.epsilon)
        checks.flag("per_activation", self.per_activation)
        self._set(activation=Activation.of(self.activation, axis=0))

    @property
    def averages_epoch(self) -> bool:
        return self.momentum is not None and self.momentum < 0

    def _each_value(self, x: Layout) -> bool:
        return self.per_activation or len(x.shape) == 1

    def values_per_mean(self, x: Layout) -> int:
        """How many of one sample's values share their statistics."""
        return 1 if self._each_value(x) else x.size // x.shape[0]

    def layouts(self, given: Layout) -> tuple[Layout, Layout]:
        layout = given if self._each_value(given) else Layout.channels_last(given.shape)
        return layout, layout

    def parameters(self, x: Layout) -> dict[str, Parameter]:
        layout = x if self._each_value(x) else Layout.plain(x.shape[:1])
        return {
            "weight": Parameter(layout, 1.0),
            "bias": Parameter(layout, 0.0),
            "running_mean": Parameter(layout, 0.0, statistic=True),
            "running_var": Parameter(layout, 1.0, statistic=True),
        }

    def record(self, step: Step, x: Array) -> Recorded:
        gamma, beta, mean, variance = (array.reshape(-1) for array in step.parameters.values())
        x = x.reshape(step.batch, -1) if self._each_value(step.x) else x
        k, y, epsilon, shared = step.k, step.temporary(*x.shape[1:]), self.epsilon, step.shared

        if not (step.training and self.trainable):
            k.BatchNormForwardInference(y, x, gamma, beta, mean, variance, epsilon, then=step.then)

            def rescale(dy: Array) -> Array:
                dx, zero = step.temporary(*x.shape[1:]), k.architecture.zeros(gamma.shape, step.dtype)
                k.BatchNormForwardInference(dx, dy.reshape(x.shape), gamma, zero, zero, variance, epsilon)
                return dx

            return y, rescale

        count = (shared.total if shared else step.batch) * self.values_per_mean(step.x)
        moments = k.architecture.zeros((2, len(gamma)), "float64")
        k.BatchNormStatistics(moments, x)
        if shared:
            shared.pool_moments(k, moments)
        k.BatchNormNormalize(y, x, moments, gamma, beta, epsilon, then=step.then)
        if step.counter is not None:
            momentum = -1.0 if self.momentum is None else self.momentum
            k.BatchNormTrack(mean, variance, step.counter, moments, count, momentum)

        def backward(dy: Array) -> Array | None:
            dy, sums = dy.reshape(x.shape), [array.reshape(-1) for array in step.gradients.values()]
            k.BatchNormParameterGradients(sums[0], sums[1], dy, x, moments, epsilon)
            if not step.needs_dx:
                return None
            dgamma, dbeta = shared.summed(k, *sums) if shared else sums
            k.BatchNormInputGradients(dy, dy, x, moments, gamma, dgamma, dbeta, count, epsilon)
            return dy

        return y, backward
