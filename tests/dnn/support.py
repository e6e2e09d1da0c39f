"""Small nets, data and comparisons that the network tests share."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import dnn

SQUARED, BINARY, SOFTMAX = "mean_squared_error", "binary_cross_entropy", "softmax_cross_entropy"


def build(arch, shape, layers, loss=SQUARED, dtype="float64", **options):
    return dnn.DeepNet(arch, shape, layers, loss, dtype, **options)


def small_net(arch="reference", **options):
    return build(arch, (3,), [dnn.Dense(4, "tanh"), dnn.Dense(1)], BINARY, **options)


def stateful_net(arch="reference", **options):
    """Has every kind of state: running statistics, their counters, and dropout's clock."""
    layers = [
        dnn.Dense(4, bias=False),
        dnn.BatchNorm(None, activation="tanh"),
        dnn.Dropout(0.25),
        dnn.Dense(1),
    ]
    return build(arch, (3,), layers, BINARY, **options)


def events(rows=24, seed=0):
    """Inputs, labels and weights for the two nets above."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3))
    return x, x[:, 0] + 0.5 * random.normal(size=rows) > 0, random.uniform(-0.2, 2, rows)


def fit(net, *data, **options):
    return net.fit(*data, **{"epochs": 2, "batch_size": 8, "progress": False} | options)


def scramble(net, random):
    """Move biases, scales and statistics off their special starting values."""
    net.set_weights({name: w + random.uniform(-0.3, 0.3, w.shape) for name, w in net.get_weights().items()})
    return net


def batch_for(net, samples, random):
    x = random.normal(size=(samples, *net.input_shape))
    if net.loss == SOFTMAX:
        y = np.eye(*net.output_shape)[random.integers(*net.output_shape, size=samples)]
    else:
        y = random.random((samples, *net.output_shape))
    return x, y, random.uniform(-0.5, 2, samples)


def relative_error(found, expected):
    """In the L2 norm, over an array or a whole dict of them."""
    if isinstance(expected, dict):
        assert {name: w.shape for name, w in found.items()} == {name: w.shape for name, w in expected.items()}
        found, expected = (np.concatenate([d[name].ravel() for name in expected]) for d in (found, expected))
    assert np.shape(found) == np.shape(expected)
    return np.linalg.norm(found - expected) / (np.linalg.norm(expected) or 1)


def assert_same_weights(net, other):
    weights = other if isinstance(other, dict) else other.get_weights()
    assert net.get_weights().keys() == weights.keys()
    for name, array in net.get_weights().items():
        assert_array_equal(array, weights[name], name)


def assert_gradients_match_differences(net, batch):
    weights, random, step = net.get_weights(), np.random.default_rng(2), 1e-6
    for key, gradient in net.gradients(*batch)[1].items():
        direction, losses = random.normal(size=gradient.shape), []
        for sign in (1, -1):
            net.set_weights(weights | {key: weights[key] + sign * step * direction})
            losses.append(net.gradients(*batch)[0])
        slope = (losses[0] - losses[1]) / (2 * step)
        assert_allclose(np.sum(gradient * direction), slope, rtol=1e-6, atol=1e-8, err_msg=key)


class BlockStream:
    """Arrays as a Stream, which notes the blocks that are read."""

    def __init__(self, x, y, w=None, sizes=None, is_share=False):
        self.arrays, self.is_share, self.reads = (x, y, w), is_share, []
        self.block_sizes = sizes or [len(part) for part in np.array_split(x, 20)]
        self.edges = np.cumsum([0, *self.block_sizes])

    def read(self, index):
        self.reads.append(index)
        return tuple(None if a is None else a[self.edges[index] : self.edges[index + 1]] for a in self.arrays)
