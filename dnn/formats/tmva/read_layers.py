"""The <Weights> of a weight file, as layers and their parameters."""

import math
from xml.etree.ElementTree import Element

import numpy as np

from ...layers import Conv, Dense, Flatten, Layer, MaxPool, Reshape, Shape
from . import codes
from .document import children, code, flag, matrix, real, whole
from .stack import Stack, batch_norm

Weights = dict[str, np.ndarray]


def read_layers(section: Element, input_shape: Shape, outputs: int) -> tuple[list[Layer], Weights]:
    stack = Stack(input_shape)
    weights: Weights = {}
    images: dict[str, Shape] = {}
    for index, element in enumerate(children(section, "NetDepth")):
        try:
            if element.tag not in _READERS:
                raise ValueError(f"unknown layer; TMVA has {', '.join(_READERS)}")
            own = _READERS[element.tag](stack, element)
        except ValueError as error:
            raise ValueError(f"layer {index} ({element.tag:.40}): {error}") from None
        own = {f"{len(stack.layers) - 1}.{name}": values for name, values in own.items()}
        weights |= own
        if element.tag == "BatchNormLayer":  # spread last, so that a damaged file costs no memory
            images |= dict.fromkeys(own, stack.shape)
    if not stack.layers:
        raise ValueError("the net has no layers")
    stack.arrange((math.prod(stack.shape),))
    if stack.shape[0] < outputs:
        raise ValueError(f"the net has {stack.shape[0]} outputs, but the file lists {outputs}")
    if (width := stack.shape[0]) > outputs:  # the Reader returns the first ones
        stack.append(Dense(outputs, bias=False, trainable=False))
        weights[f"{len(stack.layers) - 1}.weight"] = np.eye(outputs, width)
    return stack.layers, weights | {name: _spread(weights[name], image) for name, image in images.items()}


def _activation(element: Element) -> str:
    return codes.ACTIVATION_OF_CODE[code(element, "ActivationFunction", codes.ACTIVATION_OF_CODE)]


def _sizes(element: Element, *names: str, least: int = 1) -> tuple[int, ...]:
    return tuple(whole(element, name, least) for name in names)


def _window(element: Element) -> tuple[Shape, Shape]:
    return _sizes(element, "FilterHeight", "FilterWidth"), _sizes(element, "StrideRows", "StrideCols")


def _weight_and_bias(element: Element, *shape: int) -> Weights:
    return {
        "weight": matrix(element, "Weights", shape[0], math.prod(shape[1:])).reshape(shape),
        "bias": matrix(element, "Biases", shape[0], 1).ravel(),
    }


def _dense(stack: Stack, element: Element) -> Weights:
    width = whole(element, "Width")
    return _weight_and_bias(element, width, *stack.append(Dense(width, _activation(element))))


def _convolution(stack: Stack, element: Element) -> Weights:
    filters, (kernel, stride) = whole(element, "Depth"), _window(element)
    padding = _sizes(element, "PaddingHeight", "PaddingWidth", least=0)
    channels = stack.append(Conv(filters, kernel, stride, padding, activation=_activation(element)))[0]
    return _weight_and_bias(element, filters, channels, *kernel)


def _max_pool(stack: Stack, element: Element) -> Weights:
    stack.append(MaxPool(*_window(element)))
    return {}


def _reshape(stack: Stack, element: Element) -> Weights:
    flat = code(element, "Flattening", ("0", "1")) == "1"
    stack.append(Flatten() if flat else Reshape(_sizes(element, "Depth", "Height", "Width")))
    return {}


def _batch_norm(stack: Stack, element: Element) -> Weights:
    follows_window = bool(stack.layers) and isinstance(stack.layers[-1], Conv | MaxPool)
    epsilon, shape = real(element, "Epsilon"), stack.shape
    if len(shape) > 1 and not follows_window:
        raise ValueError("TMVA can only normalise a flat vector, or the image from a convolution or pool")
    own = {name: matrix(element, tag, 1, shape[0])[0] for name, tag in codes.BATCH_NORM_TAGS.items()}
    if (own["running_var"] + epsilon <= 0).any():
        raise ValueError("a variance is not positive")
    stack.append(batch_norm(real(element, "Momentum"), epsilon, per_activation=follows_window))
    return own


def _spread(values: np.ndarray, image: Shape) -> np.ndarray:
    """TMVA stores an image pixel by pixel, and takes equal consecutive pieces of that for its channels."""
    pixels = math.prod(image[1:])
    return np.repeat(values.astype(np.float32), pixels).reshape(pixels, -1).T.reshape(image)


def _recurrent(stack: Stack, element: Element) -> Weights:
    kind = element.tag.removesuffix("Layer")
    units, inputs, steps = _sizes(element, "StateSize", "InputSize", "TimeSteps")
    flags = (flag(element, name) for name in ("RememberState", "ReturnSequence", "ResetGateAfter"))
    stack.append_recurrent(kind, units, inputs, steps, *flags)
    weight_ih, weight_hh, bias = (
        np.concatenate([matrix(element, gate[part], units, columns) for gate in codes.GATE_TAGS[kind]])
        for part, columns in enumerate((inputs, units, 1))
    )
    return {
        "weight_ih": weight_ih,
        "weight_hh": weight_hh,
        "bias_ih": bias.ravel(),
        "bias_hh": np.zeros(len(bias)),
    }


_READERS = {
    "DenseLayer": _dense,
    "ConvLayer": _convolution,
    "MaxPoolLayer": _max_pool,
    "ReshapeLayer": _reshape,
    "BatchNormLayer": _batch_norm,
    **{f"{kind}Layer": _recurrent for kind in codes.GATE_TAGS},
}
