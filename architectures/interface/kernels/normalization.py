"""Batch normalisation of the last axis, over all the others.

`moments` holds the batch's mean and its biased variance. The passes are split where processes that share
a batch exchange their sums. Below, xhat = (x - mean) / sqrt(variance + epsilon), and the subtraction
comes first, so that a mean far from zero costs no digits.
"""

from types import SimpleNamespace

from ..activation import IDENTITY, Activation
from ..declaration import In, InOut, Launcher, Out, kernel

_X, _MOMENTS = "*leading c", "2 c: float64"


def _has_rows(call: SimpleNamespace) -> None:
    if call.rows < 1:
        raise ValueError(f"rows must be at least 1, not {call.rows}")


class NormalizationKernels(Launcher):
    @kernel(moments=_MOMENTS, x=_X)
    def BatchNormStatistics(self, moments: Out, x: In) -> None:
        """moments = (mean(x), mean((x - mean(x))^2)) for each channel"""

    @kernel(y=_X, x=_X, moments=_MOMENTS, gamma="c", beta="c")
    def BatchNormNormalize(
        self, y: Out, x: In, moments: In, gamma: In, beta: In, epsilon: float, *, then: Activation = IDENTITY
    ) -> None:
        """y = then(gamma * xhat + beta)"""

    @kernel(mean="c", variance="c", batches="1: int64", moments=_MOMENTS, require=_has_rows)
    def BatchNormTrack(
        self, mean: InOut, variance: InOut, batches: InOut, moments: In, rows: int, momentum: float
    ) -> None:
        """batches += 1; running += share * (the batch's - running), for the mean and the variance.

        The share is `momentum`, or 1 / batches if that is negative. The batch's variance is first scaled
        by rows / (rows - 1). A batch of one row says nothing of the spread, and changes nothing at all.
        """

    @kernel(y=_X, x=_X, gamma="c", beta="c", mean="c", variance="c")
    def BatchNormForwardInference(
        self,
        y: Out,
        x: In,
        gamma: In,
        beta: In,
        mean: In,
        variance: In,
        epsilon: float,
        *,
        then: Activation = IDENTITY,
    ) -> None:
        """y = then(gamma * xhat + beta), with the given mean and variance"""

    @kernel(dgamma="c", dbeta="c", dy=_X, x=_X, moments=_MOMENTS)
    def BatchNormParameterGradients(
        self, dgamma: Out, dbeta: Out, dy: In, x: In, moments: In, epsilon: float
    ) -> None:
        """dgamma = sum(dy * xhat) and dbeta = sum(dy) for each channel"""

    @kernel(
        dx=_X,
        dy=_X,
        x=_X,
        moments=_MOMENTS,
        gamma="c",
        dgamma="c",
        dbeta="c",
        in_place="dy",
        require=_has_rows,
    )
    def BatchNormInputGradients(
        self, dx: Out, dy: In, x: In, moments: In, gamma: In, dgamma: In, dbeta: In, rows: int, epsilon: float
    ) -> None:
        """dx = gamma / sqrt(variance + epsilon) * (dy - (dbeta + xhat * dgamma) / rows)"""

    @kernel(y=_X, moments=_MOMENTS, x=_X, gamma="c", beta="c", composed=True)
    def BatchNormForwardTraining(
        self,
        y: Out,
        moments: Out,
        x: In,
        gamma: In,
        beta: In,
        epsilon: float = 1e-5,
        *,
        then: Activation = IDENTITY,
    ) -> None:
        """y = then(gamma * xhat + beta), with the batch's own moments"""
        self.BatchNormStatistics(moments, x)
        self.BatchNormNormalize(y, x, moments, gamma, beta, epsilon, then=then)

    @kernel(dx=_X, dgamma="c", dbeta="c", dy=_X, x=_X, moments=_MOMENTS, gamma="c", composed=True)
    def BatchNormBackward(
        self,
        dx: Out | None,
        dgamma: Out,
        dbeta: Out,
        dy: In,
        x: In,
        moments: In,
        gamma: In,
        epsilon: float = 1e-5,
    ) -> None:
        """The gradients of BatchNormForwardTraining, before its activation."""
        self.BatchNormParameterGradients(dgamma, dbeta, dy, x, moments, epsilon)
        if dx is not None:
            rows = x.size // x.shape[-1]
            self.BatchNormInputGradients(dx, dy, x, moments, gamma, dgamma, dbeta, rows, epsilon)
