"""Convolution of any rank.

Weights are (*kernel, d, f): d = c / groups input channels for each of f filters. Filter j belongs to
group g = j // (f / groups), which reads the channels from g * d. Padding reads as zero.
"""

from types import SimpleNamespace

import numpy as np

from ..activation import IDENTITY, Activation
from ..declaration import In, InOut, Out, kernel
from ..geometry import Window
from .dense import DenseKernels

_X, _Y, _W = "b *input c", "b *output f", "*kernel d f"


def _groups_divide(call: SimpleNamespace) -> None:
    if call.c != call.d * call.groups or call.f % call.groups:
        raise ValueError(
            f"{call.c} channels and {call.f} filters of {call.d} channels do not make {call.groups} groups"
        )


def _groups_rotate(call: SimpleNamespace) -> None:
    _groups_divide(call)
    if call.e * call.groups != call.f:
        raise ValueError(f"rotated must hold {call.f // call.groups} filters for each channel, not {call.e}")


class ConvolutionKernels(DenseKernels):
    @kernel(table="outputs taps: int64")
    def Im2colIndices(self, table: Out, window: Window) -> None:
        """table[o, t] = the input position that tap t of output o reads, or -1 in the padding"""

    @kernel(columns="b p t c", x=_X, table="p t: int64")
    def Im2colFast(self, columns: Out, x: In, table: In) -> None:
        """columns[n, o, t] = x[n, table[o, t]], or 0 where the entry is no position of x"""

    @kernel(x=_X, columns="b p t c", table="p t: int64")
    def Col2im(self, x: Out, columns: In, table: In) -> None:
        """x[n, i] = the sum of columns[n, o, t] over all entries with table[o, t] == i"""

    @kernel(rotated="*kernel e c", w=_W, require=_groups_rotate)
    def RotateWeights(self, rotated: Out, w: In, groups: int = 1) -> None:
        """rotated[taps - 1 - t, j, g * d + i] = w[t, i, g * e + j]: the filters that carry dy back to dx"""

    @kernel(y=_Y, x=_X, w=_W, bias="f", require=_groups_divide)
    def ConvLayerForward(
        self, y: Out, x: In, w: In, bias: In | None, window: Window, *, then: Activation = IDENTITY
    ) -> None:
        """y[n, o, j] = then(bias[j] + the sum over t, i of x[n, position(o, t), g * d + i] * w[t, i, j])"""

    @kernel(dx=_X, dy=_Y, w=_W, require=_groups_divide)
    def CalculateConvActivationGradients(self, dx: Out, dy: In, w: In, window: Window) -> None:
        """dx = the gradient of sum(dy * convolution(x, w)) by x; also the transposed convolution of dy"""

    @kernel(dw=_W, dy=_Y, x=_X, require=_groups_divide)
    def CalculateConvWeightGradients(self, dw: Out, dy: In, x: In, window: Window) -> None:
        """dw = the gradient of sum(dy * convolution(x, w)) by w"""

    @kernel(columns="b outputs taps c", x=_X, composed=True)
    def Im2col(self, columns: Out, x: In, window: Window) -> None:
        """Im2colFast with the window's own table, which is computed once, at this call."""
        architecture = self._architecture()
        table = architecture.empty((window.outputs, window.taps), np.int64)
        architecture.Im2colIndices(table, window)
        self.Im2colFast(columns, x, table)

    @kernel(y=_Y, bias="f", composed=True)
    def AddConvBiases(self, y: InOut, bias: In) -> None:
        """y[..., j] += bias[j]"""
        self.AddRowWise(y, bias)

    @kernel(dbias="f", dy=_Y, composed=True)
    def CalculateConvBiasGradients(self, dbias: Out, dy: In) -> None:
        """dbias[j] = the sum of dy[..., j]"""
        self.SumColumns(dbias, dy)

    @kernel(dx=_X, dw=_W, dbias="f", dy=_Y, x=_X, w=_W, require=_groups_divide, composed=True)
    def ConvLayerBackward(
        self, dx: Out | None, dw: Out | None, dbias: Out | None, dy: In, x: In, w: In, window: Window
    ) -> None:
        """The wanted gradients of a convolution with a bias."""
        if dw is not None:
            self.CalculateConvWeightGradients(dw, dy, x, window)
        if dbias is not None:
            self.CalculateConvBiasGradients(dbias, dy)
        if dx is not None:
            self.CalculateConvActivationGradients(dx, dy, w, window)
