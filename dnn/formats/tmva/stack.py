"""TMVA's layers as this library's, for layout strings and weight files alike."""

import math

from ...layers import GRU, LSTM, RNN, BatchNorm, Conv, Dense, Flatten, Layer, Layout, MaxPool, Reshape, Shape

MAX_LAYERS = 1000
MAX_PARAMETERS = 1 << 28
MAX_ACTIVATIONS = 1 << 25  # the values that one event has in all layers together


def sample_shape(depth: int, height: int, width: int) -> Shape:
    """TMVA gives everything three axes: a vector is (1, 1, W), and a sequence (T, 1, D)."""
    return (depth, height, width) if height > 1 else (depth, width) if depth > 1 else (width,)


def batch_norm(decay: float, epsilon: float, per_activation: bool) -> BatchNorm:
    """`decay` is the share that the running statistics keep; if negative, they average an epoch."""
    if decay > 1:
        raise ValueError(f"momentum must be at most 1, not {decay:g}")
    return BatchNorm(-1 if decay < 0 else 1 - decay, epsilon, per_activation)


class Stack:
    """A growing list of layers, with the reshapes that TMVA leaves implicit, and within limits."""

    def __init__(self, input_shape: Shape) -> None:
        self.layers: list[Layer] = []
        self.shape = input_shape
        self._activations = self._parameters = 0
        self._count(math.prod(input_shape), 0)

    def append(self, layer: Layer) -> Shape:
        """Returns the shape of the layer's input."""
        if isinstance(layer, Dense):
            self.arrange((math.prod(self.shape),))
        elif isinstance(layer, Conv | MaxPool) and len(self.shape) < 3:
            self.arrange((math.prod(self.shape[:-1]), 1, self.shape[-1]))
        given, self.shape = self.shape, layer.output_shape(self.shape)
        parameters = layer.parameters(Layout.plain(given)).values()
        self._count(math.prod(self.shape), sum(math.prod(parameter.shape) for parameter in parameters))
        self.layers.append(layer)
        return given

    def append_recurrent(
        self, kind: str, units: int, inputs: int, steps: int, remember: int, sequence: int, reset_after: int
    ) -> None:
        if remember:
            raise ValueError(
                "it remembers its state between events (RememberState=1), so a score would depend on "
                "the events before it; train with that flag at 0"
            )
        if inputs != self.shape[-1] or steps * inputs != math.prod(self.shape):
            raise ValueError(f"it takes {steps} steps of {inputs} values, but its input is {self.shape}")
        self.arrange((steps, inputs))
        if kind == "GRU":
            self.append(GRU(units, bool(sequence), reset_after=bool(reset_after)))
        else:
            self.append({"RNN": RNN, "LSTM": LSTM}[kind](units, bool(sequence)))

    def arrange(self, shape: Shape) -> None:
        if shape != self.shape:
            self.append(Flatten() if len(shape) == 1 else Reshape(shape))

    def _count(self, activations: int, parameters: int) -> None:
        self._activations += activations
        self._parameters += parameters
        for count, limit, what in (
            (len(self.layers) + 1, MAX_LAYERS, "layers"),
            (self._parameters, MAX_PARAMETERS, "parameters"),
            (self._activations, MAX_ACTIVATIONS, "values for one event"),
        ):
            if count > limit:
                raise ValueError(f"the net would have {count} {what}; the limit is {limit}")
