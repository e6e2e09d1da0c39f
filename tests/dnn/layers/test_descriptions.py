import dataclasses
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dnn
from dnn.layers import Layout
from tests.dnn.support import BINARY, SOFTMAX, build


def test_a_layer_is_an_immutable_value():
    layer = dnn.Conv(np.int64(4), [3, 2], padding=[[0, 1], 2], activation="relu")
    assert {layer} == {dnn.Conv(4, (3, 2), padding=((0, 1), 2), activation=dnn.Activation("relu"))}
    with pytest.raises(dataclasses.FrozenInstanceError):
        layer.filters = 5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dnn.Dense(3, "rleu"), "did you mean 'relu'"),
        (lambda: dnn.Dense(0), "Dense: units must be at least 1"),
        (lambda: dnn.Dense(2.5), "whole number"),
        (lambda: dnn.Dense(2, initializer="glorot_unifrom"), "did you mean 'glorot_uniform'"),
        (lambda: dnn.Conv(3, 3, groups=2), "3 filters do not make 2 groups"),
        (lambda: dnn.Conv(3, (3, 3), stride=(1, 1, 1)), "entries"),
        (lambda: dnn.Conv(3, 3, padding="full"), "padding"),
        (lambda: dnn.MaxPool(0), "between 1"),
        (lambda: dnn.Dropout(1), "below 1"),
        (lambda: dnn.Reshape(-1, -1), "one -1"),
        (lambda: dnn.Permute(1, 2), "counting from 0"),
        (lambda: dnn.Residual([dnn.Dense]), r"body\[0\] must be a layer"),
        (lambda: dnn.LSTM(2, mask_value=np.nan), "finite"),
    ],
)
def test_a_wrong_option_is_refused_at_once(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    ("shape", "layers", "message"),
    [
        ((4,), [dnn.Dense(4), dnn.Conv(2, 3)], r"layer 1 \(Conv\) cannot take \(4,\)"),
        ((1, 2, 2), [dnn.Conv(2, 3)], r"layer 0 \(Conv\).*spans 3"),
        ((3, 5), [dnn.Conv(2, 3, groups=2)], "3 channels do not make 2 groups"),
        ((1, 5), [dnn.MaxPool(2, padding=2)], "smaller than the pooling size"),
        ((1, 5), [dnn.ConvTranspose(1, 3, 2, output_padding=2)], "smaller than the stride"),
        ((6,), [dnn.Reshape(4, -1)], "6 values"),
        ((6,), [dnn.GRU(2)], r"\(time, features\)"),
        ((6,), [dnn.Residual([dnn.Dense(5)])], r"layer 0 \(Residual\).*\(5,\).*\(6,\)"),
        ((6,), [dnn.Residual([dnn.Dense(6), dnn.MaxPool(2)])], r"layer 0.body.1 \(MaxPool\)"),
        ((0,), [], "input_shape"),
        ((10**5,), [dnn.Dense(10**5)], "limit of .* parameters"),
        ((1, 9, 9), [dnn.Conv(1, 1, padding=20_000)], "a sample may hold"),
        ((1,), [dnn.Flatten()] * 10_001, "10000 layers"),
    ],
)
def test_layers_that_do_not_fit_are_named(shape, layers, message):
    with pytest.raises(ValueError, match=message):
        build("reference", shape, layers)


@pytest.mark.parametrize(("shape", "message"), [((1,), BINARY), ((3, 2), "Flatten")])
def test_softmax_needs_one_output_for_each_of_several_classes(shape, message):
    with pytest.raises(ValueError, match=message):
        build("reference", shape, [], SOFTMAX)


def test_weights_start_he_before_a_relu_and_glorot_otherwise():
    layers = [
        dnn.Dense(300),
        dnn.BatchNorm(activation="relu"),
        dnn.Dense(100, "tanh"),
        dnn.Dense(200, "relu"),
    ]
    weights = build("reference", (100,), layers).get_weights()
    variances = [weights[f"{index}.weight"].var() for index in (0, 2, 3)]
    assert variances == pytest.approx([2 / 100, 2 / 400, 2 / 100], rel=0.03)


@pytest.mark.parametrize(
    ("name", "variance"),
    [
        ("gauss", 2 / 90),
        ("he_normal", 2 / 90),
        ("uniform", 2 / 270),
        ("glorot_normal", 2 / 1890),
        ("zero", 0),
    ],
)
def test_initializers_of_the_net_and_of_one_layer(name, variance):
    layers = [dnn.Conv(200, 3), dnn.Conv(200, 3, padding=1, initializer="identity")]
    weights = build("reference", (10, 3, 3), layers, initializer=name).get_weights()
    assert weights["0.weight"].var() == pytest.approx(variance, rel=0.03)
    assert_array_equal(weights["1.weight"][..., 1, 1], np.eye(200))
    assert weights["1.weight"].sum() == 200


def test_moves_lead_from_any_layout_to_any_other():
    values = np.arange(24)
    layouts = [
        Layout((24,), factors, axes)
        for factors in [(2, 3, 1, 4), (4, 6)]
        for axes in itertools.permutations(range(len(factors)))
    ]
    for source, target in itertools.product(layouts, repeat=2):
        stored = source.store(values)
        for shape, axes in source.moves_to(target):
            stored = stored.reshape(shape).transpose(axes)
        assert_array_equal(stored.ravel(), target.store(values).ravel())
