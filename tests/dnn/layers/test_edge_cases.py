"""Small inputs on which other libraries have failed, through whole nets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dnn
from tests.dnn.support import SOFTMAX, build, events, fit, relative_error, small_net

NAN = np.nan


@pytest.mark.parametrize(
    ("layer", "weight", "x", "expected"),
    [
        (dnn.MaxPool(2), None, [NAN, 0, 0, NAN], [NAN, NAN]),
        (dnn.MaxPool(3, 1, 1), None, [-5, -3], [-3, -3]),
        (dnn.MaxPool(2), None, [1, 2, 3, 4, 5], [2, 4]),
        (dnn.MaxPool(2, ceil=True), None, [1, 2, 3, 4, 5], [2, 4, 5]),
        (dnn.Conv(1, 3, 2, "same"), [[[1, 1, 1]]], [1, 2, 3, 4], [6, 7]),
        (dnn.Conv(1, 4, 1, "same"), [[[1, 1, 1, 1]]], [1, 2, 3, 4], [6, 10, 9, 7]),
        (
            dnn.Conv(2, 2, dilation=2, groups=2),
            [[[1, 1]], [[1, -1]]],
            [range(1, 6), range(6, 11)],
            [[4, 6, 8], [-2] * 3],
        ),
        (dnn.ConvTranspose(1, 3, 2), [[[1, 1, 1]]], [1, 2, 3], [1, 1, 3, 2, 5, 3, 3]),
    ],
)
def test_windows(arch, dtype, layer, weight, x, expected):
    x = np.atleast_2d(x)
    net = build(arch, x.shape, [layer], dtype=dtype)
    net.set_weights({"0.weight": weight} if weight else {})
    assert_array_equal(net.predict([x])[0], np.atleast_2d(expected))


def test_the_first_of_tied_maxima_takes_the_gradient(arch):
    net = build(arch, (1,), [dnn.Dense(4), dnn.Reshape(1, 2, 2), dnn.MaxPool(2)])
    net.set_weights({"0.bias": [1, 2, 2, 2]})
    assert_array_equal(net.gradients([[0]], [1.5])[1]["0.bias"], [0, 1, 0, 0])


@pytest.mark.parametrize(("extra", "length"), [(0, 20), (1, 21)])
def test_undoing_a_strided_size(extra, length):
    assert dnn.ConvTranspose(1, 4, 2, 2, output_padding=extra).output_shape((1, 11)) == (1, length)


def test_variance_far_from_zero(arch):
    net = build(arch, (1,), [dnn.BatchNorm()], dtype="float32")
    assert net.gradients([9999, 10000, 10001], [-1.22474, 0, 1.22474])[0] < 1e-10


@pytest.mark.parametrize("layers", [[dnn.BatchNorm(), dnn.Dense(3)], [dnn.BatchNorm(), dnn.Conv(3, 1)]])
def test_predicting_far_from_zero_costs_no_digits(arch, layers):
    shape = (4,) if isinstance(layers[1], dnn.Dense) else (4, 5)
    net = build(arch, shape, layers, dtype="float32")
    net.set_weights({"0.running_mean": np.full(4, 1e4)})
    x = np.random.default_rng(0).normal(1e4, 1, (9, *shape)).astype("float32")
    assert relative_error(net.predict(x), net.to("reference", dtype="float64").predict(x)) < 1e-6


def test_weights_count_as_repeats(arch):
    (x, y, _), net = events(3), small_net(arch)
    weighted, repeated = net.gradients(x, y, [2, 1, 0]), net.gradients(x[[0, 0, 1]], y[[0, 0, 1]])
    assert max(map(relative_error, weighted, repeated)) < 1e-14


def test_weights_that_cancel_give_the_difference_of_two_gradients(arch):
    (x, y, _), net = events(3), small_net(arch)
    first, second = net.gradients(x[:1], y[:1]), net.gradients(x[1:2], y[1:2])
    loss, gradients = net.gradients(x, y, [1, -1, 0])
    assert loss == pytest.approx((first[0] - second[0]) / 3)
    assert (
        relative_error(gradients, {name: (g - second[1][name]) / 3 for name, g in first[1].items()}) < 1e-12
    )


def test_a_short_last_batch_counts_by_its_samples(arch):
    net, y = build(arch, (1,), [dnn.Dense(1)]), np.sqrt([10, 10, 9])
    history = fit(net, np.zeros(3), y, batch_size=2, optimizer=dnn.SGD(0), validation=(np.zeros(3), y))
    assert_allclose([history["loss"], history["validation_loss"]], 29 / 3)


def test_each_replayed_step_has_its_own_mask_which_the_gradient_shares(arch):
    # Each kept unit's bias halves, so its value tells in how many of the steps it was kept.
    def trained(steps):
        net = build(arch, (1,), [dnn.Dense(64), dnn.Dropout(0.5)])
        net.set_weights({"0.bias": np.ones(64)})
        fit(net, np.zeros(steps), np.zeros((steps, 64)), epochs=1, batch_size=1, optimizer=dnn.SGD(4))
        return -np.log2(net.get_weights()["0.bias"])

    masks = np.diff([trained(steps) for steps in range(1, 6)], axis=0, prepend=0)
    assert set(masks.ravel()) == {0, 1} and len(np.unique(masks, axis=0)) == 5


def test_huge_logits(arch, dtype):
    net = build(arch, (3,), [], SOFTMAX, dtype)
    assert_array_equal(net.predict([[1000, 0, -1000]]), [[1, 0, 0]])
    assert net.gradients([[1000, 0, -1000]], [2]) == (2000, {})


@pytest.mark.parametrize("kind", [dnn.RNN, dnn.LSTM, dnn.GRU])
@pytest.mark.parametrize("masks", [(-999, None), (-999, -999), (None, -999)])
@pytest.mark.parametrize("embedding", [[], [dnn.Residual(dnn.Dense(2)), dnn.Dense(4, "gelu")]])
def test_padded_steps_change_nothing_in_a_stack(arch, kind, masks, embedding):
    layers = [*embedding, kind(3, True, masks[0]), dnn.Dense(2, "tanh"), kind(2, mask_value=masks[1])]
    x, y = np.random.default_rng(0).normal(size=(2, 3, 2)), np.ones((2, 2))
    padded = np.full((2, 6, 2), -999.0)
    padded[0, :3], padded[1, [1, 3, 4]] = x
    short, long = build(arch, (3, 2), layers), build(arch, (6, 2), layers)
    assert relative_error(long.predict(padded), short.predict(x)) < 1e-14
    assert relative_error(long.gradients(padded, y)[1], short.gradients(x, y)[1]) < 1e-13
