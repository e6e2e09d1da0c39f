"""Recurrent layers over samples of shape (time, features)."""

from dataclasses import dataclass
from typing import final

from architectures.interface import Array, Cell
from architectures.interface.names import choose

from .. import checks
from .base import Parameter, Recorded, Step, WeightedLayer, rows
from .layout import Layout, Shape


@dataclass(frozen=True)
class Recurrent(WeightedLayer):
    """Gives the last state, or with `return_sequence` the state after every step.

    A step whose features all equal `mask_value` is skipped: the state carries over. Padding is recognised
    ahead of any Dense, Dropout and the like that come just before. Later recurrent layers on the same time
    axis skip the same steps, whatever their own `mask_value`.
    """

    units: int
    return_sequence: bool = False
    mask_value: float | None = None

    @property
    def cell(self) -> Cell:
        raise NotImplementedError

    def check(self) -> None:
        super().check()
        checks.whole("units", self.units)
        checks.flag("return_sequence", self.return_sequence)
        if self.mask_value is not None:
            self._set(mask_value=checks.finite("mask_value", self.mask_value))

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) != 2:
            raise ValueError("it needs samples of shape (time, features)")
        return (shape[0], self.units) if self.return_sequence else (self.units,)

    def parameters(self, x: Layout) -> dict[str, Parameter]:
        width, features = self.cell.gates * self.units, x.shape[1]
        return {
            "weight_ih": Parameter(Layout.plain((width, features)), fans=(features, self.units)),
            "weight_hh": Parameter(Layout.plain((width, self.units)), fans=(self.units, self.units)),
            "bias_ih": Parameter.of((width,), 0.0),
            "bias_hh": Parameter.of((width,), 0.0),
        }

    def record(self, step: Step, x: Array) -> Recorded:
        k, cell, (time, features) = step.k, self.cell, step.x.shape
        w_ih, w_hh, bias_ih, bias_hh = step.parameters.values()
        x, width, mask = rows(x, features), len(w_ih), step.mask
        projected, h = step.temporary(time, width), step.temporary(time, self.units)
        last = None if self.return_sequence else step.new_y()
        saved = step.temporary(time, cell.saved * self.units) if cell.saved and step.needs_backward else None
        k.MultiplyTranspose(rows(projected, width), x, w_ih, bias_ih)
        k.RecurrentForward(h, last, saved, projected, w_hh, bias_hh, mask, cell)

        def backward(dy: Array) -> Array | None:
            dprojected, dx = step.temporary(time, width), step.new_dx()
            dw_ih, dw_hh, dbias_ih, dbias_hh = map(step.gradients.get, step.parameters)
            dh, dlast = (dy, None) if self.return_sequence else (None, dy)
            k.RecurrentBackward(dprojected, dw_hh, dbias_hh, dh, dlast, h, saved, w_hh, mask, cell)
            k.Backward(rows(dx, features), dw_ih, dbias_ih, rows(dprojected, width), x, w_ih)
            return dx

        return h if self.return_sequence else last, backward


@final
@dataclass(frozen=True)
class RNN(Recurrent):
    """Elman's cell, with a `nonlinearity` of "tanh" or "relu"."""

    nonlinearity: str = "tanh"

    def check(self) -> None:
        super().check()
        choose("nonlinearity", self.nonlinearity, ("tanh", "relu"))

    @property
    def cell(self) -> Cell:
        return Cell(self.nonlinearity)


@final
@dataclass(frozen=True)
class LSTM(Recurrent):
    """Long short-term memory, with the gates in the order input, forget, cell, output."""

    @property
    def cell(self) -> Cell:
        return Cell.LSTM


@final
@dataclass(frozen=True)
class GRU(Recurrent):
    """The gated recurrent unit. Its reset gate acts after the projection, as in PyTorch, or before it."""

    reset_after: bool = True

    def check(self) -> None:
        super().check()
        checks.flag("reset_after", self.reset_after)

    @property
    def cell(self) -> Cell:
        return Cell.GRU if self.reset_after else Cell.GRU_RESET_BEFORE
