"""Layers as the <Weights> of a weight file. What TMVA lacks is built exactly from what it has, or refused."""

import math
from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from architectures.interface import Cell, Window

from ... import layers
from ...layers import Layer, Shape
from ..exporting import Weights, far_from_zero, overhang, weights_of
from . import codes
from .document import add, add_matrix

_CODES = {name: code for code, name in reversed(codes.ACTIVATION_OF_CODE.items())}
_LINEAR = _CODES["identity"]
_SATURATING = 100.0  # as a bias, this makes a sigmoid or tanh reach its limit in float32


def write_layers(root: Element, net_layers: Sequence[Layer], shape: Shape, weights: Weights) -> Element:
    section = _Section(add(root, "Weights"), math.prod(shape))
    for index, layer in enumerate(net_layers):
        try:
            section.append(layer, shape, weights_of(str(index), weights))
        except ValueError as error:
            raise ValueError(f"TMVA cannot express layer {index} ({type(layer).__name__}): {error}") from None
        shape = layer.output_shape(shape)
    section.finish(math.prod(shape))
    return section.element


def _image(shape: Shape) -> Shape:
    if len(shape) > 3:
        raise ValueError(f"its images have two axes, not {len(shape) - 1}")
    return shape if len(shape) == 3 else (shape[0], 1, shape[1])


def _diagonal(scale: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Filters that apply one kernel to each channel alone."""
    return np.multiply.outer(np.diag(scale), kernel)


def _add_weights(element: Element, tag: str, values: np.ndarray) -> None:
    add_matrix(element, tag, values.astype(np.float32))


def _one_tap(kernel: Sequence[int], tap: int) -> np.ndarray:
    taps = np.zeros(kernel)
    taps.flat[tap] = 1
    return taps


class _Section:
    """Every reshape is row-major, so each layer just asks for the shape it needs: (W,) or (C, H, W)."""

    def __init__(self, element: Element, variables: int) -> None:
        self.element = element
        self.input_shape = self.shape = tuple[int, ...]([variables])

    def append(self, layer: Layer, shape: Shape, weights: Weights) -> None:
        match layer:
            case layers.Flatten() | layers.Reshape() | layers.Dropout():
                pass
            case layers.Permute() if (moved := [a for a in layer.axes if shape[a] > 1]) == sorted(moved):
                pass
            case layers.Activation():
                self.activate(layer, shape)
            case layers.Dense():
                if math.prod(shape[:-1]) > 1:
                    raise ValueError(f"its dense layers take a flat vector, not samples of shape {shape}")
                self.dense(weights["weight"], weights.get("bias"))
            case layers.Conv():
                self.windowed(shape, layer.window(shape), weights["weight"], weights.get("bias"))
            case layers.MaxPool():
                self.max_pool(shape, layer.window(shape))
            case layers.AveragePool():
                self.average(shape, layer.window(shape), layer.count_padding)
            case layers.GlobalAveragePool():
                pixels = math.prod(shape[1:])
                self.convolve((1, shape[0], pixels), np.full((1, 1, 1, pixels), 1 / pixels))
            case layers.BatchNorm() if layer.per_activation or len(shape) == 1:
                self.batch_norm(weights, layer.epsilon, layer.momentum)
            case layers.BatchNorm():
                self.channel_norm(shape, weights, layer.epsilon)
            case layers.RNN() | layers.LSTM() | layers.GRU():
                self.recurrent(layer, shape, weights)
            case _:
                raise ValueError("it has no such layer")
        if isinstance(layer, layers.Dense | layers.Conv | layers.BatchNorm):
            self.activate(layers.Activation.of(layer.activation), layer.output_shape(shape))

    def finish(self, outputs: int) -> None:
        if not len(self.element):
            self.dense(np.eye(outputs), None)
        self.arrange(outputs)
        depth, height, width = (1, 1, *self.input_shape)[-3:]
        sizes = {
            "NetDepth": len(self.element),
            "InputDepth": depth,
            "InputHeight": height,
            "InputWidth": width,
        }
        # BatchDepth marks the input as flat if it is 1; the Reader then overruns a one-row image.
        marker = 1 if len(self.input_shape) == 1 else 2
        sizes |= {"BatchSize": 1, "BatchDepth": marker, "BatchHeight": depth, "BatchWidth": height * width}
        self.element.attrib |= {name: str(size) for name, size in sizes.items()}

    def arrange(self, *shape: int, sequence: bool = False) -> None:
        """A recurrent layer's output is no image to TMVA, even where the sizes agree."""
        if not len(self.element):
            self.input_shape = shape
        elif shape != self.shape or ("TimeSteps" in self.element[-1].attrib and not sequence):
            if len(self.shape) > 1:
                add(self.element, "ReshapeLayer", Depth=1, Height=1, Width=math.prod(shape), Flattening=1)
            if len(shape) > 1:
                add(
                    self.element,
                    "ReshapeLayer",
                    Depth=shape[0],
                    Height=shape[1],
                    Width=shape[2],
                    Flattening=0,
                )
        self.shape = shape

    def activate(self, activation: layers.Activation, shape: Shape) -> None:
        if activation.name not in _CODES:
            raise ValueError(f"it has no activation {activation.name!r}")
        if activation.name == "identity":
            return
        if not len(self.element) or self.element[-1].get("ActivationFunction") != _LINEAR:
            self.convolve((1, 1, math.prod(shape)), np.ones((1, 1, 1, 1)))
        self.element[-1].set("ActivationFunction", _CODES[activation.name])

    def dense(self, weight: np.ndarray, bias: np.ndarray | None) -> None:
        self.arrange(weight.shape[1])
        self._weighted(add(self.element, "DenseLayer", Width=len(weight)), weight, bias)
        self.shape = (len(weight),)

    def convolve(
        self,
        image: Shape,
        weight: np.ndarray,
        bias: np.ndarray | None = None,
        stride: Shape = (1, 1),
        padding: Shape = (0, 0),
    ) -> None:
        self.arrange(*image)
        element = self._sliding(
            "ConvLayer", len(weight), Window(image[1:], weight.shape[2:], stride, padding)
        )
        element.attrib |= {
            "Depth": str(len(weight)),
            "PaddingHeight": str(padding[0]),
            "PaddingWidth": str(padding[1]),
        }
        self._weighted(element, weight, bias)

    def windowed(self, shape: Shape, window: Window, weight: np.ndarray, bias: np.ndarray | None) -> None:
        """Any convolution as a plain one: zeros in the filters stand for groups, dilation and uneven ends."""
        image, padding, kernel, taps = _image(shape), [], [], []
        for axis, (before, after) in enumerate(window.padding):
            padding.append(pad := max(before, after))
            kernel.append(window.input[axis] + 2 * pad - (window.output[axis] - 1) * window.stride[axis])
            taps.append(slice(pad - before, pad - before + window.reach[axis], window.dilation[axis]))
        filters = np.zeros((len(weight), shape[0], *kernel))
        for group, (whole, own) in enumerate(
            zip(*(np.split(w, window.groups) for w in (filters, weight)), strict=True)
        ):
            np.split(whole, window.groups, axis=1)[group][:, :, *taps] = own
        filters = filters.reshape(len(weight), shape[0], -1, kernel[-1])
        self.convolve(image, filters, bias, (1, *window.stride)[-2:], (0, *padding)[-2:])

    def max_pool(self, shape: Shape, window: Window) -> None:
        image = _image(shape)
        if any(before for before, _ in window.padding) or max(overhang(window)) > 0:
            raise ValueError("its pooling windows cannot reach past the image")
        if any(overhang(window)):  # TMVA aborts unless the windows end exactly at the edge
            crop = _one_tap([1 - extra for extra in (0, *overhang(window))[-2:]], 0)
            self.convolve(image, _diagonal(np.ones(shape[0]), crop))
        else:
            self.arrange(*image)
        kernel, stride = (1, *window.kernel)[-2:], (1, *window.stride)[-2:]
        self._sliding("MaxPoolLayer", shape[0], Window(self.shape[1:], kernel, stride))

    def average(self, shape: Shape, window: Window, count_padding: bool) -> None:
        for extra, (before, after) in zip(overhang(window), window.padding, strict=True):
            if extra > after or (not count_padding and (before or extra > 0)):
                raise ValueError("it cannot average windows of different sizes")
        weight = _diagonal(np.ones(shape[0]), np.full(window.kernel, 1 / window.taps))
        self.windowed(shape, window, weight, None)

    def batch_norm(self, weights: Weights, epsilon: float, momentum: float | None = None) -> None:
        if not len(self.element):  # as the first layer, it crashes TMVA
            self.convolve((1, 1, weights["weight"].size), np.ones((1, 1, 1, 1)))
        self.arrange(weights["weight"].size)
        decay = -1 if momentum is None or momentum < 0 else 1 - momentum
        element = add(self.element, "BatchNormLayer", Momentum=decay, Epsilon=epsilon)
        for name, tag in codes.BATCH_NORM_TAGS.items():
            _add_weights(element, tag, weights[name].reshape(1, -1))

    def channel_norm(self, shape: Shape, weights: Weights, epsilon: float) -> None:
        """A diagonal pointwise convolution, since TMVA's own layer would mix the channels."""
        image = shape if len(shape) == 3 else (shape[0], 1, math.prod(shape[1:]))
        mean, spread = weights["running_mean"], np.sqrt(weights["running_var"] + epsilon)
        if far_from_zero(mean, spread):
            self.convolve(image, _diagonal(np.ones(shape[0]), np.ones((1, 1))), -mean)
            mean = np.zeros_like(mean)
        scale = weights["weight"] / spread
        self.convolve(image, _diagonal(scale, np.ones((1, 1))), weights["bias"] - mean * scale)

    def recurrent(self, layer: layers.Recurrent, shape: Shape, weights: Weights) -> None:
        if layer.mask_value is not None or layer.cell is Cell.RELU:
            raise ValueError("its recurrent layers have neither a mask nor a ReLU")
        w, u, bias, state_bias = (
            weights[name].reshape(layer.cell.gates, layer.units, -1)
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        if layer.cell is Cell.GRU and state_bias[2].any():
            self._gru_with_state_bias(layer, shape, np.dstack([bias, w]), np.dstack([state_bias, u]))
        else:
            self._cell(layer, shape[0], w, u, bias + state_bias)

    def _gru_with_state_bias(
        self, layer: layers.Recurrent, shape: Shape, w: np.ndarray, u: np.ndarray
    ) -> None:
        """TMVA's GRU has no bias under its reset gate, so both biases become weights of a constant 1.

        For the input that is an added first column. For the state it is an added first unit, which a leading
        step of zeros switches on while the others stay at 0. The extra unit and step are then cut off.
        """
        ones = np.zeros((shape[0] + 1, shape[1] + 1))
        ones[1:, 0] = 1
        self.convolve((1, *shape), _one_tap((1, 1, 2, 2), 0), padding=(1, 1))
        one, epsilon = np.ones_like(ones), 2.0**-10
        shift = {"running_mean": 0 * one, "running_var": one - epsilon, "weight": one, "bias": ones}
        self.batch_norm(shift, epsilon)
        bias = np.zeros((3, layer.units + 1, 1))
        bias[:, 0, 0] = 0, -_SATURATING, _SATURATING
        first_unit = (0, 0), (1, 0), (0, 0)
        self._cell(layer, len(ones), np.pad(w, first_unit), np.pad(u, first_unit), bias)
        steps = len(ones) if layer.return_sequence else 1
        self.convolve((1, steps, layer.units + 1), _one_tap((1, 1, min(steps, 2), 2), -1))

    def _cell(
        self, layer: layers.Recurrent, steps: int, w: np.ndarray, u: np.ndarray, bias: np.ndarray
    ) -> None:
        kind, (_, units, inputs) = type(layer).__name__, w.shape
        self.arrange(steps, 1, inputs, sequence=True)
        own = {"LSTM": {"CellSize": units}, "GRU": {"ResetGateAfter": int(layer.cell is Cell.GRU)}}
        element = add(
            self.element,
            f"{kind}Layer",
            StateSize=units,
            InputSize=inputs,
            TimeSteps=steps,
            RememberState=0,
            ReturnSequence=int(layer.return_sequence),
            **own.get(kind, {}),
        )
        for tags, *matrices in zip(codes.GATE_TAGS[kind], w, u, bias, strict=True):
            for tag, values in zip(tags, matrices, strict=True):
                _add_weights(element, tag, values)
        self.shape = (steps if layer.return_sequence else 1, 1, units)

    def _sliding(self, tag: str, depth: int, window: Window) -> Element:
        self.shape = (depth, *window.output)
        (height, width), (down, across) = window.kernel, window.stride
        return add(
            self.element, tag, FilterHeight=height, FilterWidth=width, StrideRows=down, StrideCols=across
        )

    @staticmethod
    def _weighted(element: Element, weight: np.ndarray, bias: np.ndarray | None) -> None:
        element.set("ActivationFunction", _LINEAR)
        _add_weights(element, "Weights", weight)
        _add_weights(element, "Biases", np.zeros(len(weight)) if bias is None else bias)
