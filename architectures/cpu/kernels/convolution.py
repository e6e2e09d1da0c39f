"""Convolution's kernels, and the choice of a route for each."""

from types import ModuleType

import numpy as np

from ...interface import Activation, Window
from ...interface.tables import window_table
from ..native.routine import Routine
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..plan.stage import Stage
from ..routines import elementwise, indexed
from . import across, direct, winograd
from .elementwise import ActivationFunctionForward
from .epilogue import Epilogue
from .passes import FLOAT64, move_blocks
from .sweeps import Pass, backward_pass, forward_pass

_SQUARE = 64  # the side of the blocks that are transposed at a time


def _plain_route(plan: Plan, work: Pass, dw: Tensor | None = None) -> tuple[ModuleType, float]:
    """The cheaper of the two routes that do every multiplication, and its cycles."""
    by_filters, by_samples = direct.cycles(plan, work), across.cycles(plan, work, dw)
    return (across, by_samples) if by_samples < 0.8 * by_filters else (direct, by_filters)


def ConvLayerForward(
    plan: Plan, y: Tensor, x: Tensor, w: Tensor, bias: Tensor | None, window: Window, then: Activation
) -> None:
    epilogue, work = Epilogue.forward(plan, y, bias, then), forward_pass(x, y.width, window)
    route, cycles = _plain_route(plan, work)
    if tiling := winograd.choose(plan, window, x, y.width, not plan.is_constant(w), cycles):
        winograd.convolve(plan, tiling, x, w, epilogue)
    else:
        route.convolve(plan, work, w, epilogue)
    ActivationFunctionForward(plan, epilogue.y, epilogue.y, epilogue.rest)


def CalculateConvActivationGradients(plan: Plan, dx: Tensor, dy: Tensor, w: Tensor, window: Window) -> None:
    epilogue, work = Epilogue.backward(plan, dx), backward_pass(dy, dx.width, window)
    route, cycles = _plain_route(plan, work)
    if tiling := winograd.choose(plan, window, dy, dx.width, not plan.is_constant(w), cycles, reverse=True):
        rotated = plan.derived([w], *window.kernel, dy.width // window.groups, dx.width)
        RotateWeights(plan, rotated, w, window.groups)
        winograd.convolve(plan, tiling, dy, rotated, epilogue)
    else:
        route.convolve(plan, work, w, epilogue)


def CalculateConvWeightGradients(plan: Plan, dw: Tensor, dy: Tensor, x: Tensor, window: Window) -> None:
    work = forward_pass(x, dy.width, window)
    route, cycles = _plain_route(plan, work, dw)
    if tiling := winograd.choose(plan, window, x, dy.width, True, cycles):
        winograd.weight_gradient(plan, tiling, dw, dy, x)
    else:
        route.weight_gradient(plan, work, dw, dy)


def RotateWeights(plan: Plan, rotated: Tensor, w: Tensor, groups: int) -> None:
    (d, filters), (e, channels) = w.shape[-2:], rotated.shape[-2:]
    taps = w.size // (d * filters)
    tap, group, top, left = np.ix_(range(taps), range(groups), range(0, e, _SQUARE), range(0, d, _SQUARE))
    targets = ((taps - 1 - tap) * e + top) * channels + group * d + left
    sources = (tap * d + left) * filters + group * e + top
    fields = targets, sources, np.minimum(e - top, _SQUARE), np.minimum(d - left, _SQUARE), channels
    move_blocks(plan, rotated, w, fields, filters, transpose=True)


def Im2colIndices(plan: Plan, table: Tensor, window: Window) -> None:
    def emit(cut: Cut) -> None:
        source = cut.table(window, lambda: window_table(window)) + cut.first
        cut.call(elementwise.activation, FLOAT64, "identity", y=table, x=source, alpha=0, n=cut.count)

    plan.add(Stage(emit, table.size, table.size / 4, writes=[table]))


def _through_table(
    plan: Plan, routine: Routine, columns: Tensor, x: Tensor, table: Tensor, written: Tensor
) -> None:
    def emit(cut: Cut) -> None:
        sizes = {"entries": table.size, "positions": x.rows // x.shape[0], "c": x.width}
        cut.call(routine, x.dtype, columns=columns, x=x, table=table, samples=cut.count, **sizes)

    read = x if written is columns else columns
    plan.add(Stage(emit, x.shape[0], columns.rows * (4 + x.width / 4), [read], [written], [table]))


def Im2colFast(plan: Plan, columns: Tensor, x: Tensor, table: Tensor) -> None:
    _through_table(plan, indexed.im2col, columns, x, table, written=columns)


def Col2im(plan: Plan, x: Tensor, columns: Tensor, table: Tensor) -> None:
    _through_table(plan, indexed.col2im, columns, x, table, written=x)
