"""Variable transforms as ONNX operators on (batch, variables) rows."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.polynomial import Polynomial
from onnx import TensorProto
from scipy.special import ndtri

from ...data.transforms import (
    PCA,
    TABLE_BINS,
    Cumulative,
    Decorrelate,
    Gaussianize,
    Normalize,
    Standardize,
    Transform,
)
from ..exporting import centre_and_scale
from .graph import Graph

_CELLS = TABLE_BINS - 1


def add_transforms(
    graph: Graph, x: str, chain: Sequence[Transform], width: int, inverse: bool = False
) -> str:
    add = _backward if inverse else _forward
    for transform in reversed(chain) if inverse else chain:
        if transform.columns is None:
            x = add(graph, x, transform)
            continue
        part = add(graph, graph.node("Gather", x, transform.columns, axis=1), transform)
        source = np.arange(width)
        source[list(transform.columns)] = width + np.arange(transform.width)
        x = graph.node("Gather", graph.node("Concat", x, part, axis=1), source, axis=1)
    return x


def _forward(graph: Graph, x: str, transform: Transform) -> str:
    match transform:
        case Standardize() | Normalize():
            return graph.standardize(x, *centre_and_scale(transform))
        case Decorrelate():
            return graph.node("MatMul", x, transform.matrix.T)
        case PCA():
            rounded = transform.mean.astype(np.float32)
            remainder = (rounded - transform.mean) @ transform.eigenvectors
            return graph.node("Gemm", graph.node("Sub", x, rounded), transform.eigenvectors, remainder)
        case Gaussianize():
            tail, side = _nearer_tail(graph, x, transform)
            return graph.node("Mul", _lower_quantile(graph, tail, transform.margin), side)
        case Cumulative():
            tail, side = _nearer_tail(graph, x, transform)
            tail = graph.node("Clip", tail, 0.0, 1.0)
            return graph.node("Add", graph.node("Mul", graph.node("Sub", tail, 0.5), side), 0.5)
    raise ValueError(f"the transform {transform.name} is not built in, so it has no ONNX form")


def _backward(graph: Graph, y: str, transform: Transform) -> str:
    match transform:
        case Standardize() | Normalize():
            centre, scale = centre_and_scale(transform)
            return graph.node("Add", graph.node("Mul", y, scale), centre)
        case Decorrelate():
            return graph.node("MatMul", y, np.linalg.inv(transform.matrix).T)
        case PCA():
            return graph.node("Gemm", y, np.linalg.inv(transform.eigenvectors), transform.mean)
        case Gaussianize():
            error = graph.node("Erf", graph.node("Div", y, math.sqrt(2)))
            return _inverse_table(graph, graph.node("Mul", graph.node("Add", error, 1.0), 0.5), transform)
        case Cumulative():
            return _inverse_table(graph, y, transform)
    raise ValueError(f"the transform {transform.name} is not built in, so it has no ONNX form")


def _look_up(graph: Graph, cell: str, *tables: np.ndarray) -> list[str]:
    return [graph.node("Gather", table.ravel(), cell) for table in tables]


def _nearer_tail(graph: Graph, x: str, transform: Cumulative) -> tuple[str, str]:
    """(u, 1) in the lower half and (1 - u, -1) in the upper, where float32 could not resolve u itself."""
    start, step, samples = transform.table
    knots = start[:, None] + step[:, None] * np.arange(_CELLS)
    rounded, slope = knots.astype(np.float32), np.diff(samples) / step[:, None]
    at_knots = samples[:, :-1] + (rounded - knots) * slope
    side = np.where(at_knots > 0.5, -1.0, 1.0)
    position = graph.node("Clip", graph.standardize(x, start, step), 0.0, float(_CELLS - 1))
    cell = graph.node("Clip", graph.node("Cast", position, to=TensorProto.INT64), 0, _CELLS - 1)  # for NaN
    cell = graph.node("Add", cell, _CELLS * np.arange(transform.width))
    knot, base, rise, sign = _look_up(graph, cell, rounded, 0.5 + side * (at_knots - 0.5), side * slope, side)
    return graph.node("Add", base, graph.node("Mul", graph.node("Sub", x, knot), rise)), sign


def _lower_quantile(graph: Graph, tail: str, margin: float) -> str:
    """The normal quantile, which ONNX lacks. Up to a half, it is nearly a polynomial in log(-log(tail))."""
    # A steep cell can carry the tail past a half; the quantile is odd about that point.
    other = graph.node("Sub", 1.0, tail)
    sign = graph.node("Sign", graph.node("Sub", other, tail))
    tail = graph.node("Clip", graph.node("Min", tail, other), margin, 0.5)
    points = np.linspace(math.log(math.log(2)), math.log(-math.log(margin)), 200)
    fit = Polynomial.fit(points, ndtri(np.exp(-np.exp(points))), deg=9)
    offset, scale = fit.mapparms()
    t = graph.node("Log", graph.node("Neg", graph.node("Log", tail)))
    t = graph.node("Add", graph.node("Mul", t, scale), offset)
    total = fit.coef[-1]
    for coefficient in fit.coef[-2::-1]:
        total = graph.node("Add", graph.node("Mul", t, total), coefficient)
    return graph.node("Mul", total, sign)


def _inverse_table(graph: Graph, u: str, transform: Cumulative) -> str:
    """Bisects each variable's table, led by a 0, for the last sample that is not above u."""
    start, step, samples = transform.table
    rising = np.pad(np.maximum.accumulate(samples, axis=1), ((0, 0), (1, 0)))
    size = 1 << TABLE_BINS.bit_length()
    levels = np.pad(rising, ((0, 0), (0, size - TABLE_BINS - 1)), constant_values=np.inf)
    table, cell = graph.constant(levels.ravel()), graph.constant(size * np.arange(transform.width))
    u = graph.node("Min", u, rising[:, -1])
    for bit in reversed(range(TABLE_BINS.bit_length())):
        further = graph.node("Add", cell, 1 << bit)
        reached = graph.node("LessOrEqual", graph.node("Gather", table, further), u)
        cell = graph.node("Where", reached, further, cell)
    rise = np.pad(np.diff(rising), ((0, 0), (0, size - TABLE_BINS)))
    knots = start[:, None] + step[:, None] * np.arange(-1, size - 1)
    knot, slope = _look_up(graph, cell, knots, step[:, None] / np.where(rise > 1e-10, rise, np.inf))
    excess = graph.node("Sub", u, graph.node("Gather", table, cell))
    return graph.node("Add", knot, graph.node("Mul", excess, slope))
