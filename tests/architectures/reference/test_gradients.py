"""Reference's backward kernels against central differences of its forward kernels."""

from functools import partial

import numpy as np
import pytest

from architectures import Reference
from architectures.interface import Cell, Window
from architectures.interface.conformance.cases.common import ACTIVATIONS
from tests.architectures.calling import New, call

run = partial(call, Reference)
STEP = 1e-6


@pytest.fixture
def normal():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(size=shape)


def assert_gradients(objective, *pairs):
    """Each pair is an array that `objective` reads, and the claimed gradient by it."""
    for array, claimed in pairs:
        measured = np.empty(array.shape)
        for index, value in np.ndenumerate(array.copy()):
            array[index] = value + STEP
            above = objective()
            array[index] = value - STEP
            measured[index] = (above - objective()) / (2 * STEP)
            array[index] = value
        np.testing.assert_allclose(claimed, measured, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(
    "window",
    [
        Window((7,), 3, 2, [(2, 1)], 2),
        Window((6,), 2, 3, ceil=True),
        Window((4, 3), (2, 3), (2, 1), "same", groups=2),
        Window((2, 3, 2), 2, (1, 2, 1), (0, 1, (1, 0))),
    ],
)
def test_convolution(normal, window):
    x, w, bias = normal(2, *window.input, 2), normal(*window.kernel, 2 // window.groups, 4), normal(4)
    dy = normal(2, *window.output, 4)
    found = run("ConvLayerBackward", New(x.shape), New(w.shape), New((4,)), dy, x, w, window)
    assert_gradients(
        lambda: np.vdot(dy, run("ConvLayerForward", New(dy.shape), x, w, bias, window)),
        *zip((x, w, bias), found, strict=True),
    )


@pytest.mark.parametrize(
    "window",
    [Window((7,), 2, 3), Window((4, 6), 3, 2, 1, ceil=True), Window((3, 2, 3), 2, 1, (0, (1, 0), 0))],
)
def test_pooling(normal, window):
    x, dy = normal(2, *window.input, 2), normal(2, *window.output, 2)
    _, winners = run("Downsample", New(dy.shape), New(dy.shape, "int32"), x, window)
    dx = run("MaxPoolLayerBackward", New(x.shape), dy, winners, window)
    assert_gradients(lambda: np.vdot(dy, run("Downsample", New(dy.shape), None, x, window)), (x, dx))
    for counted in (True, False):
        dx = run("AveragePoolBackward", New(x.shape), dy, window, counted)
        forward = partial(run, "AveragePoolForward", New(dy.shape), x, window, counted)
        assert_gradients(lambda forward=forward: np.vdot(dy, forward()), (x, dx))


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_activations(normal, activation):
    x, dy = 2 * normal(30), normal(30)
    forward = partial(run, "ActivationFunctionForward", New(x.shape), x, activation)
    dx = run(
        "ActivationFunctionBackward", New(x.shape), dy, x if activation.needs_input else forward(), activation
    )
    assert_gradients(lambda: np.vdot(dy, forward()), (x, dx))


def test_softmax(normal):
    x, dy = normal(3, 4), normal(3, 4)
    forward = partial(run, "Softmax", New(x.shape), x)
    assert_gradients(lambda: np.vdot(dy, forward()), (x, run("SoftmaxBackward", New(x.shape), dy, forward())))


@pytest.mark.parametrize("loss", ["MeanSquaredError", "CrossEntropy", "SoftmaxCrossEntropy"])
def test_losses(normal, loss):
    y = normal(4, 3)
    evaluate = partial(run, loss, New((1,)), New(y.shape), y, abs(normal(4, 3)), normal(4), 0.25)
    assert_gradients(lambda: 0.25 * evaluate()[0].item(), (y, evaluate()[1]))


def test_penalties(normal):
    w = normal(9)
    g = run("AddPenaltyGradients", New(w.shape), w, 0.2, 0.3)
    assert_gradients(lambda: run("Penalty", New((1,)), w, 0.2, 0.3).item(), (w, g))


def test_batch_norm(normal):
    x, dy, gamma, beta = normal(3, 2, 2), normal(3, 2, 2), normal(2), normal(2)
    forward = partial(run, "BatchNormForwardTraining", New(x.shape), New((2, 2)), x, gamma, beta, 0.1)
    found = run("BatchNormBackward", New(x.shape), New((2,)), New((2,)), dy, x, forward()[1], gamma, 0.1)
    assert_gradients(lambda: np.vdot(dy, forward()[0]), *zip((x, gamma, beta), found, strict=True))


@pytest.mark.parametrize("mask", [None, [[1, 0, 1, 0], [0, 1, 1, 1]]])
@pytest.mark.parametrize("cell", Cell)
def test_recurrent_cells(normal, cell, mask):
    width = 2 * cell.gates
    projected, w, bias, dh, dlast = (
        normal(2, 4, width),
        normal(width, 2),
        normal(width),
        normal(2, 4, 2),
        normal(2, 2),
    )
    saved = np.empty((2, 4, 2 * cell.saved)) if cell.saved else None
    forward = partial(
        run, "RecurrentForward", New(dh.shape), New(dlast.shape), saved, projected, w, bias, mask, cell
    )

    def objective():
        h, last = forward()
        return np.vdot(dh, h) + np.vdot(dlast, last)

    outputs = New(projected.shape), New(w.shape), New(bias.shape)
    found = run("RecurrentBackward", *outputs, dh, dlast, forward()[0], saved, w, mask, cell)
    assert_gradients(objective, *zip((projected, w, bias), found, strict=True))
