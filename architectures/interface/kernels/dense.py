"""Matrix products and their companions."""

from ..activation import IDENTITY, Activation
from ..declaration import In, InOut, Launcher, Out, kernel


class DenseKernels(Launcher):
    @kernel(y="m n", x="m k", w="n k", bias="n")
    def MultiplyTranspose(
        self, y: Out, x: In, w: In, bias: In | None = None, *, then: Activation = IDENTITY
    ) -> None:
        """y = then(x @ w.T + bias)"""

    @kernel(y="m n", a="m k", b="k n")
    def Multiply(self, y: Out, a: In, b: In) -> None:
        """y = a @ b"""

    @kernel(y="m n", a="k m", b="k n")
    def TransposeMultiply(self, y: Out, a: In, b: In) -> None:
        """y = a.T @ b"""

    @kernel(y="*rows n", bias="n")
    def AddRowWise(self, y: InOut, bias: In) -> None:
        """y[..., j] += bias[j]"""

    @kernel(sums="n", x="*rows n")
    def SumColumns(self, sums: Out, x: In) -> None:
        """sums[j] = the sum of x[..., j]"""

    @kernel(dx="m k", dw="n k", dbias="n", dy="m n", x="m k", w="n k", composed=True)
    def Backward(self, dx: Out | None, dw: Out | None, dbias: Out | None, dy: In, x: In, w: In) -> None:
        """The wanted gradients of y = x @ w.T + bias."""
        if dw is not None:
            self.TransposeMultiply(dw, dy, x)
        if dbias is not None:
            self.SumColumns(dbias, dy)
        if dx is not None:
            self.Multiply(dx, dy, w)
