"""Each layer as ONNX operators, in the channels-first order that users see."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from architectures.interface import Window

from ... import layers
from ...layers import Layer, Shape
from ...layers.masks import padding_values
from ..exporting import Weights, far_from_zero, overhang, weights_of
from .graph import Graph
from .recurrent import Mask, add_mask, add_recurrent

_PLAIN_ACTIVATIONS = {
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "symmetric_relu": "Abs",
    "softsign": "Softsign",
}


def add_layers(graph: Graph, x: str, sequence: Sequence[Layer], shape: Shape, weights: Weights) -> str:
    return _add_sequence(graph, x, sequence, shape, weights, "", None)[0]


def _add_sequence(
    graph: Graph,
    x: str,
    sequence: Sequence[Layer],
    shape: Shape,
    weights: Weights,
    prefix: str,
    mask: Mask | None,
) -> tuple[str, Mask | None]:
    padding = padding_values(sequence)
    for index, layer in enumerate(sequence):
        name = f"{prefix}{index}"
        if index in padding and not (mask and mask.axis == 0):
            mask = add_mask(graph, x, shape[0], padding[index])
        if isinstance(layer, layers.Residual):
            (body, mask), (shortcut, _) = (
                _add_sequence(graph, x, branch, shape, weights, f"{name}.{role}.", given)
                for (role, branch), given in zip(layer.branches.items(), (mask, mask), strict=True)
            )
            x = graph.node("Add", body, shortcut)
        elif isinstance(layer, layers.RNN | layers.LSTM | layers.GRU):
            x, mask = add_recurrent(graph, x, layer, shape, weights_of(name, weights), mask)
        else:
            x = _add_layer(graph, x, layer, shape, weights_of(name, weights), name)
            axis = layer.follow_axis(mask.axis, shape) if mask else None
            mask = mask._replace(axis=axis) if mask and axis is not None else None
        shape = layer.output_shape(shape)
        activation = layer if isinstance(layer, layers.Activation) else getattr(layer, "activation", None)
        x = _activate(graph, x, layers.Activation.of(activation), len(shape))
    return x, mask


def _add_layer(graph: Graph, x: str, layer: Layer, shape: Shape, weights: Weights, name: str) -> str:
    """All but the layer's activation."""
    match layer:
        case layers.Activation() | layers.Dropout():
            return x
        case layers.Flatten() | layers.Reshape():
            return graph.reshape(x, shape, layer.output_shape(shape))
        case layers.Permute():
            return graph.node("Transpose", x, perm=[0, *(axis + 1 for axis in layer.axes)])
        case layers.Dense() if len(shape) == 1:
            return graph.node("Gemm", x, *_weight_and_bias(weights), transB=1)
        case layers.Dense():
            x = graph.node("MatMul", x, weights["weight"].T)
            return graph.node("Add", x, weights["bias"]) if layer.bias else x
        case layers.Conv():
            window = layer.window(shape)
            pads = _pads(window.padding)
            return graph.node("Conv", x, *_weight_and_bias(weights), pads=pads, **_filtering(window))
        case layers.ConvTranspose():
            window = layer.window(shape)
            pads = _pads(_padding_in_use(window))
            extra = [max(-reach, 0) for reach in overhang(window)]
            options = _filtering(window) | {"pads": pads, "output_padding": extra}
            return graph.node("ConvTranspose", x, *_weight_and_bias(weights), **options)
        case layers.MaxPool():
            return _pool(graph, x, shape[0], layer.window(shape), "MaxPool")
        case layers.AveragePool():
            return _average_pool(graph, x, shape[0], layer.window(shape), layer.count_padding)
        case layers.GlobalAveragePool():
            return graph.node("Flatten", graph.node("GlobalAveragePool", x))
        case layers.BatchNorm():
            return _batch_norm(graph, x, layer, shape, weights)
    raise ValueError(f"layer {name} ({type(layer).__name__}) is not built in, so it has no ONNX form")


def _activate(graph: Graph, x: str, activation: layers.Activation, rank: int) -> str:
    match activation.name:
        case "identity":
            return x
        case "softmax":
            return graph.node("Softmax", x, axis=activation.axis % rank + 1)
        case "leaky_relu" | "elu":
            return graph.node("Elu" if activation.name == "elu" else "LeakyRelu", x, alpha=activation.alpha)
        case "gauss":
            return graph.node("Exp", graph.node("Neg", graph.node("Mul", x, x)))
        case "silu":
            return graph.node("Mul", x, graph.node("Sigmoid", x))
        case "gelu":  # in the order that ONNX Runtime fuses into one operator
            gate = graph.node("Add", graph.node("Erf", graph.node("Div", x, math.sqrt(2))), 1.0)
            return graph.node("Mul", graph.node("Mul", x, gate), 0.5)
    return graph.node(_PLAIN_ACTIVATIONS[activation.name], x)


def _weight_and_bias(weights: Weights) -> list[np.ndarray]:
    return [weights[name] for name in ("weight", "bias") if name in weights]


def _filtering(window: Window) -> dict[str, Any]:
    return {
        "kernel_shape": window.kernel,
        "strides": window.stride,
        "dilations": window.dilation,
        "group": window.groups,
    }


def _pads(pairs: Sequence[tuple[int, int]]) -> list[int]:
    return [before for before, _ in pairs] + [after for _, after in pairs]


def _padding_in_use(window: Window) -> list[tuple[int, int]]:
    """Padding that ends where the last window does, which spares runtimes their own idea of `ceil`."""
    return [
        (before, max(reach, 0)) for (before, _), reach in zip(window.padding, overhang(window), strict=True)
    ]


def _pool(graph: Graph, x: str, channels: int, window: Window, operator: str, **options: Any) -> str:
    padding = _padding_in_use(window)
    if window.rank <= 3:
        return graph.node(
            operator, x, kernel_shape=window.kernel, strides=window.stride, pads=_pads(padding), **options
        )
    for axis in range(window.rank):  # runtimes stop at three axes, but a pool can take them one by one
        outer, inner = channels * math.prod(window.output[:axis]), math.prod(window.input[axis + 1 :])
        x = graph.node("Reshape", x, [0, outer, window.input[axis], inner])
        along = {"kernel_shape": (window.kernel[axis], 1), "strides": (window.stride[axis], 1)}
        x = graph.node(operator, x, pads=_pads([padding[axis], (0, 0)]), **along, **options)
    return graph.node("Reshape", x, [0, channels, *window.output])


def _average_pool(graph: Graph, x: str, channels: int, window: Window, count_padding: bool) -> str:
    past_padding = any(
        reach > after for reach, (_, after) in zip(overhang(window), window.padding, strict=True)
    )
    if count_padding and past_padding:  # the padding counts, but not what `ceil` adds to it
        x = graph.node("Pad", x, _pads([(0, 0), (0, 0), *window.padding]))
        padded = [size + sum(pair) for size, pair in zip(window.input, window.padding, strict=True)]
        ends = zip(overhang(window), window.padding, strict=True)
        beyond = [(0, max(reach - after, 0)) for reach, (_, after) in ends]
        window, count_padding = Window(padded, window.kernel, window.stride, beyond), False
    return _pool(graph, x, channels, window, "AveragePool", count_include_pad=int(count_padding))


def _batch_norm(graph: Graph, x: str, layer: layers.BatchNorm, shape: Shape, weights: Weights) -> str:
    gamma, beta, mean, variance = (
        weights[name] for name in ("weight", "bias", "running_mean", "running_var")
    )
    spread = np.sqrt(variance + layer.epsilon)
    if far_from_zero(mean, spread):  # runtimes scale first
        x = graph.node("Sub", x, mean.reshape(mean.shape + (1,) * (len(shape) - mean.ndim)))
        mean = np.zeros_like(mean)
    if mean.ndim > 1:
        return graph.node("Add", graph.node("Mul", x, gamma / spread), beta - mean * gamma / spread)
    return graph.node("BatchNormalization", x, gamma, beta, mean, variance, epsilon=float(layer.epsilon))
