"""Max and average pooling of any rank."""

from types import SimpleNamespace

from ..declaration import In, Launcher, Out, kernel
from ..geometry import Window

_X, _Y, _WINNERS = "b *input c", "b *output c", "b *output c: int32"


def _poolable(call: SimpleNamespace) -> None:
    call.window.require_input_in_every_window()


class PoolingKernels(Launcher):
    @kernel(y=_Y, winners=_WINNERS, x=_X, require=_poolable)
    def Downsample(self, y: Out, winners: Out | None, x: In, window: Window) -> None:
        """y = each window's maximum, and winners = its position within the sample.

        Padding never wins. The first of equal values wins; a NaN beats everything before it.
        """

    @kernel(dx=_X, dy=_Y, winners=_WINNERS, require=_poolable)
    def MaxPoolLayerBackward(self, dx: Out, dy: In, winners: In, window: Window) -> None:
        """dx[n, i, c] = the sum of dy[n, o, c] over the windows o that hold i and whose winner is i"""

    @kernel(y=_Y, x=_X, require=_poolable)
    def AveragePoolForward(self, y: Out, x: In, window: Window, count_padding: bool = True) -> None:
        """y = each window's sum over its count of taps.

        Taps in the padding count if `count_padding`; those that `ceil` puts beyond the padding never do.
        """

    @kernel(dx=_X, dy=_Y, require=_poolable)
    def AveragePoolBackward(self, dx: Out, dy: In, window: Window, count_padding: bool = True) -> None:
        """dx[n, i, c] = the sum of dy[n, o, c] / count(o) over the windows o that hold i"""
