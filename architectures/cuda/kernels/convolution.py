"""Convolution as a matrix product that reads its patches through a table, or directly if depthwise."""

import math

from ...interface import Activation, Array, Window
from ..plan import Plan
from ..source import Module
from . import tables
from .launching import Struct, activated, divisor, each, matrix_shape, merged_slope, sum_rows
from .product import Order, matrix, product
from .shapes import restride


def _module(array: Array) -> Module:
    return Module("convolution", array.dtype)


def _depthwise(w: Array, window: Window) -> bool:
    return window.groups > 1 and w.shape[-2] == 1


def _grouped(array: Array, groups: int) -> Struct:
    """The Matrix of one group's share of the last axis."""
    rows, pitch = matrix_shape(array)
    return matrix(array, rows, pitch // groups, pitch=pitch, group_step=pitch // groups)


def _unfolded(plan: Plan, array: Array, window: Window, backward: bool = False) -> Struct:
    """The Matrix with a patch of `array` in each row: for each output, or going backward for each input."""
    if window.pointwise:
        return _grouped(array, window.groups)
    table = plan.constant(tables.outputs_fed(window) if backward else tables.inputs_read(window))
    channels = array.shape[-1] // window.groups
    return matrix(
        array,
        len(array) * len(table),
        channels,
        pitch=array.shape[-1],
        taps=window.taps,
        group_step=channels,
        table=table,
        inputs=math.prod(array.shape[1:-1]),
    )


def _depthwise_reading(plan: Plan, x: Array, w: Array, window: Window) -> Struct:
    return {
        "x": x,
        "filters": divisor(w.shape[-1]),
        "multiplier": divisor(w.shape[-1] // window.groups),
        "channels": window.groups,
        "patches": tables.patches(plan.constant(tables.inputs_read(window)), window.inputs),
    }


def ConvLayerForward(
    plan: Plan, y: Array, x: Array, w: Array, bias: Array | None, window: Window, then: Activation
) -> None:
    finish = activated(then)
    if _depthwise(w, window):
        reading = _depthwise_reading(plan, x, w, window)
        each(plan, _module(y), "depthwise_forward", y.size, y=y, w=w, bias=bias, finish=finish, **reading)
    else:
        a, b = _unfolded(plan, x, window), _grouped(w, window.groups)
        product(plan, Order.PLAIN, y, a, b, groups=window.groups, bias=bias, finish=finish)


def CalculateConvActivationGradients(plan: Plan, dx: Array, dy: Array, w: Array, window: Window) -> None:
    (d, f), groups, finish = w.shape[-2:], window.groups, merged_slope(plan, dx)
    if _depthwise(w, window):
        each(
            plan,
            _module(dx),
            "depthwise_input_gradients",
            dx.size,
            dx=dx,
            dy=dy,
            w=w,
            finish=finish,
            channels=divisor(groups),
            multiplier=f // groups,
            patches=tables.patches(plan.constant(tables.outputs_fed(window)), window.outputs),
        )
    else:
        a = _unfolded(plan, dy, window, backward=True)
        b = matrix(w, d, f // groups, pitch=f, taps=window.taps, tap_step=d * f, group_step=f // groups)
        product(plan, Order.B_TRANSPOSED, dx, a, b, groups=groups, finish=finish)


def CalculateConvWeightGradients(plan: Plan, dw: Array, dy: Array, x: Array, window: Window) -> None:
    if _depthwise(dw, window):
        extents, reading = (len(x) * window.outputs, dw.size), _depthwise_reading(plan, x, dw, window)
        sum_rows(plan, _module(dw), "depthwise_weight_gradients", extents, dw=dw, dy=dy, **reading)
    else:
        a, b = _unfolded(plan, x, window), _grouped(dy, window.groups)
        product(plan, Order.A_TRANSPOSED, dw, a, b, groups=window.groups)


def Im2colIndices(plan: Plan, table: Array, window: Window) -> None:
    narrow = plan.constant(tables.inputs_read(window))
    each(plan, Module.of_integers("convolution"), "widen", table.size, wide=table, narrow=narrow)


def _tabled(x: Array, columns: Array, table: Array) -> Struct:
    sizes = {"channels": divisor(x.shape[-1]), "inputs": math.prod(x.shape[1:-1])}
    return {"x": x, "columns": columns, "table": table, **sizes}


def Im2colFast(plan: Plan, columns: Array, x: Array, table: Array) -> None:
    each(plan, _module(x), "im2col", columns.size, entries=divisor(table.size), **_tabled(x, columns, table))


def Col2im(plan: Plan, x: Array, columns: Array, table: Array) -> None:
    each(plan, _module(x), "col2im", len(x) * x.shape[-1], entries=table.size, **_tabled(x, columns, table))


def RotateWeights(plan: Plan, rotated: Array, w: Array, groups: int) -> None:
    d, f = w.shape[-2:]
    taps, e = w.size // (d * f), f // groups
    restride(plan, rotated, w, [(taps, -d * f), (e, 1), (groups, e), (d, f)], origin=w.size - d * f)
