"""Kernels that treat each element, or each row, on its own."""

from types import SimpleNamespace

from ..activation import Activation
from ..declaration import In, InOut, Launcher, Out, kernel

_ANY, _ROWS = "*shape", "*rows n"


def _is_rate(call: SimpleNamespace) -> None:
    if not 0 <= call.rate < 1:
        raise ValueError(f"rate must be at least 0 and below 1, not {call.rate}")


class ElementwiseKernels(Launcher):
    @kernel(y=_ANY)
    def Fill(self, y: Out, value: float) -> None:
        """y = value"""

    @kernel(y=_ANY, x=_ANY)
    def Copy(self, y: Out, x: In) -> None:
        """y = x"""

    @kernel(y=_ANY, a=_ANY, b=_ANY, in_place="a b")
    def Add(self, y: Out, a: In, b: In) -> None:
        """y = a + b"""

    @kernel(y=_ANY, a=_ANY, b=_ANY, in_place="a b")
    def Hadamard(self, y: Out, a: In, b: In) -> None:
        """y = a * b"""

    @kernel(y=_ANY, x=_ANY, in_place="x")
    def ScaleAdd(self, y: InOut, x: In, beta: float = 1.0) -> None:
        """y += beta * x"""

    @kernel(y=_ANY, x=_ANY, in_place="x")
    def ActivationFunctionForward(self, y: Out, x: In, activation: Activation) -> None:
        """y = activation(x)"""

    @kernel(dx=_ANY, dy=_ANY, kept=_ANY, in_place="dy")
    def ActivationFunctionBackward(self, dx: Out, dy: In, kept: In, activation: Activation) -> None:
        """dx = dy * slope. `kept` is the forward input if `activation.needs_input`, else the output.

        For relu, dx = dy if kept > 0 else 0, whatever dy is.
        """

    @kernel(y=_ROWS, x=_ROWS, in_place="x")
    def Softmax(self, y: Out, x: In) -> None:
        """y = exp(x - max(x)) / sum(exp(x - max(x))) along the last axis"""

    @kernel(dx=_ROWS, dy=_ROWS, y=_ROWS, in_place="dy")
    def SoftmaxBackward(self, dx: Out, dy: In, y: In) -> None:
        """dx = y * (dy - sum(dy * y)) along the last axis"""

    @kernel(y=_ANY, x=_ANY, counter="1: int64", in_place="x", require=_is_rate)
    def DropoutForward(self, y: Out, x: In, counter: In, rate: float, key: int, offset: int = 0) -> None:
        """y[i] = x[i] / (1 - rate) if draw(stream(key, counter), offset + i) >= threshold(rate) else 0

        i is the flat index, and `random.py` defines the three functions.
        """

    @kernel(dx=_ANY, dy=_ANY, counter="1: int64", in_place="dy", require=_is_rate, composed=True)
    def DropoutBackward(self, dx: Out, dy: In, counter: In, rate: float, key: int, offset: int = 0) -> None:
        """The forward pass's mask and scale, applied to the gradient."""
        self.DropoutForward(dx, dy, counter, rate, key, offset)
