"""Updates of flat parameters w from their gradient g. The learning rate is a buffer, so it can change."""

from ..declaration import In, InOut, Launcher, kernel

_RATE = "1: float64"


class OptimizerKernels(Launcher):
    @kernel(w="n", velocity="n", g="n", rate=_RATE)
    def SGDUpdate(
        self, w: InOut, velocity: InOut | None, g: In, rate: In, momentum: float = 0.0, nesterov: bool = False
    ) -> None:
        """velocity = momentum * velocity + g; w -= rate * (g + momentum * velocity if nesterov else velocity)

        With no velocity, w -= rate * g.
        """

    @kernel(w="n", mean="n", square="n", g="n", rate=_RATE, step="1: int64")
    def AdamUpdate(
        self,
        w: InOut,
        mean: InOut,
        square: InOut,
        g: In,
        rate: In,
        step: In,
        beta1: float,
        beta2: float,
        epsilon: float,
        decay: float = 0.0,
    ) -> None:
        """mean = beta1 * mean + (1 - beta1) * g; square = beta2 * square + (1 - beta2) * g^2;
        w = (1 - rate * decay) * w - rate * mean / (1 - beta1^t) / (sqrt(square / (1 - beta2^t)) + epsilon)

        `step` counts the earlier updates, so t = step + 1.
        """

    @kernel(w="n", square="n", g="n", rate=_RATE)
    def AdagradUpdate(self, w: InOut, square: InOut, g: In, rate: In, epsilon: float) -> None:
        """square += g^2; w -= rate * g / (sqrt(square) + epsilon)"""

    @kernel(w="n", square="n", velocity="n", g="n", rate=_RATE)
    def RMSPropUpdate(
        self,
        w: InOut,
        square: InOut,
        velocity: InOut | None,
        g: In,
        rate: In,
        rho: float,
        epsilon: float,
        momentum: float = 0.0,
    ) -> None:
        """square = rho * square + (1 - rho) * g^2; d = g / (sqrt(square) + epsilon);
        velocity = momentum * velocity + d; w -= rate * velocity, or rate * d with no velocity
        """

    @kernel(w="n", square="n", change="n", g="n", rate=_RATE)
    def AdadeltaUpdate(
        self, w: InOut, square: InOut, change: InOut, g: In, rate: In, rho: float, epsilon: float
    ) -> None:
        """square = rho * square + (1 - rho) * g^2; d = g * sqrt(change + epsilon) / sqrt(square + epsilon);
        change = rho * change + (1 - rho) * d^2; w -= rate * d
        """

    @kernel(g="n")
    def ClipByNorm(self, g: InOut, limit: float) -> None:
        """g *= min(1, limit / (sqrt(sum(g^2)) + 1e-6)), with the sum in float64"""

    @kernel(g="n")
    def ClipByValue(self, g: InOut, limit: float) -> None:
        """g = min(max(g, -limit), limit); a NaN stays"""
