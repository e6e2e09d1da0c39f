"""Recurrent cells over whole sequences; `Cell` has the formulas.

The state starts at zero. A step whose mask is 0 is skipped whatever its input holds: the state carries
over, the step saves zeros (but an LSTM's carried c), and its gradient is zero.
"""

from ..cell import Cell
from ..declaration import In, Launcher, Out, kernel

_STATES, _GATES, _SAVED, _W = "b t u", "b t gates*u", "b t blocks*u", "gates*u u"


class RecurrentKernels(Launcher):
    @kernel(mask="b t", x="b t f")
    def SequenceMask(self, mask: Out, x: In, value: float) -> None:
        """mask = 0 where all of a step's features equal `value` (rounded to x's dtype), and 1 elsewhere"""

    @kernel(h=_STATES, last="b u", saved=_SAVED, projected=_GATES, w=_W, bias="gates*u", mask="b t")
    def RecurrentForward(
        self,
        h: Out,
        last: Out | None,
        saved: Out | None,
        projected: In,
        w: In,
        bias: In | None,
        mask: In | None,
        cell: Cell,
    ) -> None:
        """h[:, t] = the state after step t, and last = h[:, -1]"""

    @kernel(
        h=_STATES,
        dprojected=_GATES,
        dw=_W,
        dbias="gates*u",
        dh=_STATES,
        dlast="b u",
        saved=_SAVED,
        w=_W,
        mask="b t",
        require=lambda call: _has_saved(call.cell, call.saved),
    )
    def RecurrentBackward(
        self,
        dprojected: Out,
        dw: Out | None,
        dbias: Out | None,
        dh: In | None,
        dlast: In | None,
        h: In,
        saved: In | None,
        w: In,
        mask: In | None,
        cell: Cell,
    ) -> None:
        """The gradients of sum(dh * h) + sum(dlast * last) by RecurrentForward's projected, w and bias."""


def _has_saved(cell: Cell, saved: object) -> None:
    if cell.saved and saved is None:
        raise ValueError(f"a {cell.value} cell needs what its forward pass saved")
