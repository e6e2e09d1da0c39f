"""Recurrent layers as ONNX's RNN, LSTM and GRU."""

from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from architectures.interface import Cell

from ...layers import Recurrent, Shape
from ..exporting import Weights
from .graph import Graph

# The operator, the order in which it wants this library's gates, and its attributes.
_CELLS: dict[Cell, tuple[str, list[int], dict[str, Any]]] = {
    Cell.TANH: ("RNN", [0], {}),
    Cell.RELU: ("RNN", [0], {"activations": ["Relu"]}),
    Cell.LSTM: ("LSTM", [0, 3, 1, 2], {}),
    Cell.GRU: ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    Cell.GRU_RESET_BEFORE: ("GRU", [1, 0, 2], {}),
}


class Mask(NamedTuple):
    """ONNX's cells cannot skip a step, so each event's real steps are moved to its front."""

    order: str  # (batch, time, 1): the steps, real ones first
    passed: str  # (batch, time, 1): how many real steps there are up to each one
    axis: int = 0  # where the time is in the current sample


def add_recurrent(
    graph: Graph, x: str, layer: Recurrent, shape: Shape, weights: Weights, mask: Mask | None
) -> tuple[str, Mask | None]:
    mask = mask if mask and mask.axis == 0 else None
    if mask:
        x = graph.node("GatherND", x, mask.order, batch_dims=1)
    operator, gates, attributes = _CELLS[layer.cell]
    w, r, w_bias, r_bias = (
        np.concatenate([np.split(weights[name], len(gates))[gate] for gate in gates])[None]
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    inputs = graph.node("Transpose", x, perm=[1, 0, 2]), w, r, np.hstack([w_bias, r_bias])
    if not (mask or layer.return_sequence):
        last = graph.results(operator, 2, *inputs, hidden_size=layer.units, **attributes)[1]
        return graph.node("Squeeze", last, [0]), None
    states = graph.node(operator, *inputs, hidden_size=layer.units, **attributes)
    states = graph.node("Transpose", graph.node("Squeeze", states, [1]), perm=[1, 0, 2])
    if mask:
        from_start = graph.node("Pad", states, [0, 1, 0, 0, 0, 0])
        states = graph.node("GatherND", from_start, mask.passed, batch_dims=1)
    return (
        (states, mask)
        if layer.return_sequence
        else (graph.node("Gather", states, shape[0] - 1, axis=1), None)
    )


def add_mask(graph: Graph, x: str, steps: int, value: float) -> Mask:
    differs = graph.node("Cast", graph.node("Not", graph.node("Equal", x, value)), to=TensorProto.FLOAT)
    real = graph.node("ReduceMax", differs, axes=[2])
    order = graph.results("TopK", 2, real, [steps], axis=1)[1]  # equal values stay in order
    return Mask(order, graph.node("Cast", graph.node("CumSum", real, 1), to=TensorProto.INT64))
