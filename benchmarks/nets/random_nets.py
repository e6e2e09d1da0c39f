"""Nets that nobody tuned for."""

import math
import random

from dnn.layers import GRU, LSTM, RNN, AveragePool, BatchNorm, Conv, Dense, Flatten, Layer, MaxPool, Shape

from .workloads import Workload

_MOST_FLOPS = 3e9  # in training one batch
_MOST_VALUES = 2e7  # in all the layers' outputs for one batch
_ACTIVATIONS = ("relu", "relu", "relu", "tanh", "tanh", "sigmoid", "leaky_relu", "elu", "gelu", "silu")


def random_net(seed: int, number: int) -> Workload:
    """The same seed and number always give the same net."""
    rng = random.Random(f"{seed} {number}")
    family = (_dense, _convolutional, _recurrent, _convolutional, _convolutional)[number % 5]
    batch, dtype = _size(rng, 1, 4096), rng.choice(["float32"] * 4 + ["float64"])
    while True:
        shape, layers = family(rng, batch)
        net = Workload(f"random-{number}", shape, batch, (*layers, Dense(1)), dtype)
        values = batch * (math.prod(shape) + sum(math.prod(y) for _, _, y in net.walk()))
        if net.flops(training=True) <= _MOST_FLOPS and values <= _MOST_VALUES:
            return net


def _size(rng: random.Random, least: int, most: int) -> int:
    """Uniform in the logarithm."""
    return int(least * ((most + 1) / least) ** rng.random())


def _maybe_batch_norm(rng: random.Random, batch: int) -> list[Layer]:
    # PyTorch refuses to normalise a single value.
    return [BatchNorm()] if batch > 1 and rng.random() < 0.25 else []


def _head(rng: random.Random) -> list[Layer]:
    return [
        Flatten(),
        *(Dense(_size(rng, 4, 150), rng.choice(_ACTIVATIONS)) for _ in range(rng.randint(0, 1))),
    ]


def _dense(rng: random.Random, batch: int) -> tuple[Shape, list[Layer]]:
    layers: list[Layer] = []
    for _ in range(rng.randint(1, 6)):
        layers += [Dense(_size(rng, 3, 700), rng.choice(_ACTIVATIONS)), *_maybe_batch_norm(rng, batch)]
    return (_size(rng, 1, 500),), layers


def _recurrent(rng: random.Random, batch: int) -> tuple[Shape, list[Layer]]:
    cell, stacked = rng.choice([RNN, LSTM, GRU]), rng.randint(0, 1)
    sequences = [True] * stacked + [rng.random() < 0.3]
    layers = [cell(_size(rng, 2, 200), return_sequence=sequence) for sequence in sequences]
    return (_size(rng, 2, 60), _size(rng, 1, 100)), [*layers, *_head(rng)]


def _convolutional(rng: random.Random, batch: int) -> tuple[Shape, list[Layer]]:
    rank = rng.choice([1, 2, 2, 3])
    first = (
        _size(rng, 1, rng.choice([4, 200])),
        *(_size(rng, 4, (500, 64, 20)[rank - 1]) for _ in range(rank)),
    )
    shape, layers = first, list[Layer]()
    for _ in range(rng.randint(1, 4)):
        layers += [convolution := _convolution(rng, shape), *_maybe_batch_norm(rng, batch)]
        shape = convolution.output_shape(shape)
        if min(shape[1:]) >= 3 and rng.random() < 0.4:
            pool = rng.choice([MaxPool, MaxPool, AveragePool])(*rng.choice([(2, 2), (2, 2), (3, 2), (2, 1)]))
            layers.append(pool)
            shape = pool.output_shape(shape)
    return first, layers + _head(rng)


def _convolution(rng: random.Random, shape: Shape) -> Conv:
    channels, *sizes = shape
    groups = rng.choice([1, 1, 1, channels, rng.choice([g for g in range(1, 9) if channels % g == 0])])
    filters = groups * (rng.choice([1, 1, 2]) if groups == channels > 1 else _size(rng, 1, 200 // groups))
    kernels = [rng.choice([1, 2, 3, 3, 3, 4, 5, 6, 7]) for _ in sizes]
    kernels = kernels if rng.random() < 0.3 else kernels[:1] * len(sizes)
    stride, dilation = rng.choice([1, 1, 1, 2, 2, 3]), rng.choice([1, 1, 1, 1, 2, 3])
    reaches, valid = [(kernel - 1) * dilation + 1 for kernel in kernels], rng.random() < 0.4
    padding = [
        0 if valid and reach <= size else reach // 2 for reach, size in zip(reaches, sizes, strict=True)
    ]
    return Conv(
        min(filters, 200 // groups * groups),
        *(kernels, stride, padding, dilation, groups),
        activation=rng.choice(_ACTIVATIONS),
    )
