"""Each loss together with its gradient, and the weight penalties.

With L = the sum over rows of weights[i] * loss(y[i], target[i]), a loss kernel does total += L and
dy = scale * dL/dy. No weights means weights of 1.
"""

from ..declaration import In, InOut, Launcher, Out, kernel

_loss = kernel(total="1: float64", dy="m n", y="m n", target="m n", weights="m")


class LossKernels(Launcher):
    @_loss
    def MeanSquaredError(
        self, total: InOut, dy: Out | None, y: In, target: In, weights: In | None = None, scale: float = 1.0
    ) -> None:
        """loss = mean((y - target)^2)"""

    @_loss
    def CrossEntropy(
        self, total: InOut, dy: Out | None, y: In, target: In, weights: In | None = None, scale: float = 1.0
    ) -> None:
        """loss = mean(max(y, 0) - y * target + log(1 + exp(-abs(y)))), for logits y"""

    @_loss
    def SoftmaxCrossEntropy(
        self, total: InOut, dy: Out | None, y: In, target: In, weights: In | None = None, scale: float = 1.0
    ) -> None:
        """loss = sum(target * (logsumexp(y) - y)), for logits y"""

    @kernel(total="1: float64", w="*shape")
    def Penalty(self, total: InOut, w: In, l1: float, l2: float) -> None:
        """total += l1 * sum(abs(w)) + l2 * sum(w^2)"""

    @kernel(g="*shape", w="*shape")
    def AddPenaltyGradients(self, g: InOut, w: In, l1: float, l2: float) -> None:
        """g += l1 * sign(w) + 2 * l2 * w, with sign(0) = 0"""
