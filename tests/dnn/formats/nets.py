"""Nets with arbitrary weights, for the tests of exported files."""

import math

import numpy as np

import dnn


def random_net(shape, layers, loss="mean_squared_error", pipeline=None, architecture="cpu"):
    """Biases and statistics are drawn too: at their first values they would hide mistakes."""
    net, random = (
        dnn.DeepNet(architecture, shape, layers, loss=loss, pipeline=pipeline),
        np.random.default_rng(1),
    )
    net.set_weights(
        {
            name: np.exp(0.3 * noise) if name.endswith("running_var") else values + 0.2 * noise
            for name, values in net.get_weights().items()
            for noise in [random.normal(size=values.shape)]
        }
    )
    return net


def events(shape, count=6):
    return np.random.default_rng(2).normal(size=(count, *shape)).astype(np.float32)


def rows(x):
    return x.reshape(len(x), math.prod(x.shape[1:]))


def assert_close(found, expected):
    """Within 1e-5 of the scale of the output."""
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max(), equal_nan=False)


def transformed_net(chain, target_chain=(), offset=0.0):
    """A regression net with transforms fitted to skewed, correlated and discrete variables; and events."""
    random = np.random.default_rng(3)
    x = random.normal(size=(500, 4)) @ (np.eye(4) + 0.3)
    x[:, 1], x[:, 2] = np.exp(x[:, 1] / 2), np.round(x[:, 2])
    y = np.c_[100 + 5 * x[:, 0], np.exp(x[:, 3] / 3)]
    x = (x + offset).astype(np.float32)
    pipeline = dnn.Pipeline(
        features=["a", "b", "c", "d"],
        targets=["t", "u"],
        task="regression",
        transforms=chain,
        target_transforms=target_chain,
    )
    net = random_net(
        (4,), [dnn.Dense(5, "tanh"), dnn.Dense(2, "sigmoid")], pipeline=pipeline.fit(x[:400], y[:400])
    )
    return net, np.r_[x[380:], x[x.argmin(0)], x[x.argmax(0)], x[:4] + 9, x[:4] - 9]


TRANSFORMED = {
    "standardize": ([dnn.Standardize()], [dnn.Standardize()]),
    "standardize_far_from_zero": ([dnn.Standardize()], [], 1e4),
    "normalize": ([dnn.Normalize()], [dnn.Normalize(columns=(1,))]),
    "targets_only": ([], [dnn.Normalize()]),
    "decorrelate": ([dnn.Decorrelate()], []),
    "pca_far_from_zero": ([dnn.PCA()], [], 1e4),
    "gauss": ([dnn.Gaussianize()], [dnn.Gaussianize()]),
    "gauss_far_from_zero": ([dnn.Gaussianize()], [], 1e4),
    "uniform": ([dnn.Uniformize()], [dnn.Uniformize()]),
    "subsets": (
        [dnn.Uniformize(columns=(3, 1)), dnn.PCA(columns=(2, 0, 1)), dnn.Standardize(columns=(2,))],
        [],
    ),
}
