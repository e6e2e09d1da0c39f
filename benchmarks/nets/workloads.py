"""The nets to time. Each has one output, and trains with binary cross-entropy and Adam."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dnn.layers import LSTM, AveragePool, BatchNorm, Conv, Dense, Flatten, Layer, MaxPool, Recurrent, Shape

_FLOPS_PER_PASS = 1e10  # a fraction of a second, which dwarfs the cost of a call
_BYTES_PER_SET = 2**25


@dataclass(frozen=True)
class Workload:
    name: str
    input_shape: Shape
    batch: int
    layers: Sequence[Layer]
    dtype: str = "float32"
    target: float | None = None  # in training: the fastest peer's time over ours

    def walk(self) -> Iterator[tuple[Layer, Shape, Shape]]:
        """Each layer, with the shapes of its input and output."""
        shape = self.input_shape
        for layer in self.layers:
            yield layer, shape, (shape := layer.output_shape(shape))

    def flops(self, training: bool) -> float:
        """The direct algorithm's multiplications and additions in the products of one batch."""
        products = [count for step in self.walk() for count in _multiplications(*step)]
        # Training also finds the gradient of each product's two factors, except that of the net's input.
        return 2.0 * self.batch * (3 * sum(products) - products[0] if training else sum(products))

    def batches(self, training: bool) -> int:
        """The size of the data set."""
        size = self.batch * math.prod(self.input_shape) * (8 if self.dtype == "float64" else 4)
        fitting = min(
            _FLOPS_PER_PASS / self.flops(training), _BYTES_PER_SET / size, 128 if training else 1024
        )
        return 2 ** max(1 if training else 2, int(math.log2(fitting)))

    def describe_layers(self) -> list[dict[str, Any]]:
        """The layers as plain data, for a process that has only a peer installed."""
        return [_describe(*step) for step in self.walk()]

    def __str__(self) -> str:
        layers = ", ".join(map(_abbreviate, self.describe_layers()))
        return f"{_by(self.input_shape)}, batch {self.batch}, {self.dtype}: {layers}"


def _multiplications(layer: Layer, x: Shape, y: Shape) -> list[int]:
    if isinstance(layer, Dense):
        return [math.prod(y) * x[-1]]
    if isinstance(layer, Conv):
        return [math.prod(y) * layer.window(x).taps * x[0] // layer.groups]
    if isinstance(layer, Recurrent):
        width = layer.cell.gates * layer.units
        return [x[0] * width * x[1], (x[0] - 1) * width * layer.units]
    return []


def _describe(layer: Layer, x: Shape, y: Shape) -> dict[str, Any]:
    options = vars(layer)
    entry = {"kind": type(layer).__name__, "input": x, "output": y}
    entry["activation"] = options["activation"].name if "activation" in options else "identity"
    entry |= {name: options[name] for name in ("return_sequence", "epsilon", "momentum") if name in options}
    if isinstance(layer, Conv | MaxPool | AveragePool):
        window = layer.window(x)
        entry |= {name: getattr(window, name) for name in ("kernel", "stride", "dilation", "groups")}
        entry["padding"], after = zip(*window.padding, strict=True)
        if entry["padding"] != after or window.ceil:
            raise ValueError(f"{layer} pads unevenly, which not every peer can do")
    return entry


def _by(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def _abbreviate(entry: dict[str, Any]) -> str:
    words = [entry["kind"], _by(entry["output"])]
    if "kernel" in entry:
        words += [
            f"{name[0]}{_by(entry[name])}"
            for name in ("kernel", "stride", "dilation")
            if max(entry[name]) > 1
        ]
        words += [f"g{entry['groups']}"] * (entry["groups"] > 1)
    return " ".join(words + [entry["activation"]] * (entry["activation"] != "identity"))


def _conv(filters: int, activation: str | None = "relu", **options: Any) -> Conv:
    return Conv(filters, 3, padding=1, activation=activation, **options)


def _normalized(*convolutions: Conv) -> list[Layer]:
    return [layer for convolution in convolutions for layer in (convolution, BatchNorm(activation="relu"))]


def _separable(channels: int, filters: int, stride: int = 1) -> list[Layer]:
    return _normalized(_conv(channels, None, stride=stride, groups=channels), Conv(filters, 1))


def _workload(name: str, shape: Shape, batch: int, target: float, *layers: Layer) -> Workload:
    return Workload(name, shape, batch, (*layers, Dense(1)), target=target)


_POOL, _FLAT, _D100 = MaxPool(2), Flatten(), Dense(100, "relu")

WORKLOADS = {
    workload.name: workload
    for workload in (
        _workload("higgs-mlp", (7,), 128, 2, *[Dense(64, "tanh")] * 4),
        _workload("bn-mlp", (256,), 100, 2, *[_D100, BatchNorm()] * 3, _D100),
        _workload("wide-mlp", (28,), 1024, 1.1, *[Dense(300, "relu")] * 5),
        _workload(
            "tmva-cnn", (1, 16, 16), 100, 3, _conv(10), BatchNorm(), _conv(10), MaxPool(2, 1), _FLAT, _D100
        ),
        _workload("tmva-lstm", (10, 30), 100, 3, LSTM(10, return_sequence=True), _FLAT, Dense(64, "tanh")),
        _workload(
            "fashion-cnn", (1, 28, 28), 128, 2, _conv(32), _POOL, _conv(64), _POOL, _FLAT, Dense(128, "relu")
        ),
        _workload(
            *("vgg", (3, 32, 32), 64, 2),
            *(*_normalized(_conv(64, None), _conv(64, None)), _POOL),
            *(*_normalized(_conv(128, None), _conv(128, None)), _POOL, _FLAT),
        ),
        _workload(
            *("mobile", (3, 64, 64), 32, 2),
            *_normalized(_conv(32, None, stride=2)),
            *(*_separable(32, 64), *_separable(64, 128, stride=2), *_separable(128, 128), _POOL, _FLAT),
        ),
        _workload(
            "calo-3d", (1, 16, 16, 16), 32, 2, _conv(16), _POOL, _conv(32), _POOL, _FLAT, Dense(64, "relu")
        ),
    )
}
