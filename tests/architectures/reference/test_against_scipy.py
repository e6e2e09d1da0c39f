"""Reference against other people's arithmetic, since a fault in shared geometry passes a consistency test."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special, stats

from architectures import Reference
from architectures.interface import TANH, Cell, Window
from architectures.interface.conformance import CASES, Trial
from tests.architectures.calling import New, call
from tests.architectures.shapes import convolutions, pools, seeded

run = partial(call, Reference)
assert_close = partial(assert_allclose, rtol=1e-12, atol=1e-12)


def answered(kernel, **size):
    """The inputs of a call, and Reference's outputs."""
    trial = Trial(CASES[kernel], size)
    return trial.operands("float64"), trial.expected


def every(steps):
    return tuple(slice(None, None, step) for step in steps)


@seeded(100)
@given(convolutions(widest=3))
def test_convolution_is_scipys_correlation(size):
    (inputs, outputs), window = answered("ConvLayerForward", **size), size["window"]
    for j in range(size["f"]):
        channels = slice(j // size["e"] * size["d"], (j // size["e"] + 1) * size["d"])
        spaced = np.zeros((*((np.array(window.kernel) - 1) * window.dilation + 1), size["d"]))
        spaced[every(window.dilation)] = inputs["w"][..., j]
        padded = np.pad(inputs["x"][-1, ..., channels], (*window.padding, (0, 0)))
        expected = signal.correlate(padded, spaced, "valid", "direct")[every(window.stride)][..., 0]
        assert_close(outputs["y"][-1, ..., j], expected + inputs["bias"][j], strict=True)


@seeded(60)
@given(convolutions(widest=3))
def test_convolution_gradients_and_col2im_are_adjoints(size):
    (inputs, outputs), window = answered("ConvLayerBackward", **size), size["window"]
    x, w, dy = inputs["x"], inputs["w"], inputs["dy"]
    product = np.vdot(dy, run("ConvLayerForward", New(dy.shape), x, w, None, window))
    assert_close([np.vdot(outputs["dx"], x), np.vdot(outputs["dw"], w)], product)

    inputs, outputs = answered("Col2im", **size)
    columns = run("Im2col", New(inputs["columns"].shape), x, window)
    assert_close(np.vdot(outputs["x"], x), np.vdot(inputs["columns"], columns))


def test_im2col_times_the_weights_is_a_convolution():
    rng, window = np.random.default_rng(0), Window((5, 6), (2, 3), (1, 2), ((1, 0), 2), (2, 1))
    x, w = rng.normal(size=(2, 5, 6, 3)), rng.normal(size=(2, 3, 3, 4))
    y = run("ConvLayerForward", New((2, *window.output, 4)), x, w, None, window)
    columns = run("Im2col", New((2, window.outputs, 6, 3)), x, window)
    assert_close(columns.reshape(-1, 18) @ w.reshape(18, 4), y.reshape(-1, 4))


def test_rotated_weights_carry_the_gradient_back():
    rng = np.random.default_rng(0)
    dy, w = rng.normal(size=(2, 4, 3, 6)), rng.normal(size=(2, 3, 2, 6))
    dx = run("CalculateConvActivationGradients", New((2, 5, 5, 4)), dy, w, Window((5, 5), (2, 3), groups=2))
    rotated = run("RotateWeights", New((2, 3, 3, 4)), w, 2)
    full = Window((4, 3), (2, 3), padding=(1, 2), groups=2)
    assert_close(run("ConvLayerForward", New(dx.shape), dy, rotated, None, full), dx)


def patches(x, window, filler):
    """(samples, *outputs, channels, taps), with NaN beyond the padding."""
    padded = np.pad(x, ((0, 0), *window.padding, (0, 0)), constant_values=filler)
    overhang = [(0, stride - 1 if window.ceil else 0) for stride in window.stride]
    padded = np.pad(padded, ((0, 0), *overhang, (0, 0)), constant_values=np.nan)
    views = sliding_window_view(padded, window.kernel, range(1, x.ndim - 1))
    # A window must start within the input, or the padding before it.
    ends = [size + before for size, (before, _) in zip(window.input, window.padding, strict=True)]
    views = views[:, *(slice(0, end, stride) for end, stride in zip(ends, window.stride, strict=True))]
    return views.reshape(*views.shape[: x.ndim], -1)


@seeded(100)
@given(pools(widest=2))
def test_pooling_reduces_numpys_sliding_windows(size):
    (inputs, outputs), window = answered("Downsample", **size), size["window"]
    x, y = inputs["x"], outputs["y"]
    assert_array_equal(y, np.nanmax(patches(x, window, np.nan), axis=-1), strict=True)
    shape = (size["b"], -1, size["c"])
    assert_array_equal(
        np.take_along_axis(x.reshape(shape), outputs["winners"].reshape(shape), 1), y.reshape(shape)
    )
    for count_padding, filler in ((True, 0), (False, np.nan)):
        means = run("AveragePoolForward", New(y.shape), x, window, count_padding)
        assert_close(means, np.nanmean(patches(x, window, filler), axis=-1))


def test_products():
    inputs, outputs = answered("MultiplyTranspose", m=3, n=4, k=5, then=TANH)
    assert_close(outputs["y"], np.tanh(inputs["x"] @ inputs["w"].T + inputs["bias"]))
    inputs, outputs = answered("Backward", m=3, n=4, k=5)
    assert_close(outputs["dx"], inputs["dy"] @ inputs["w"])
    assert_close(outputs["dw"], inputs["dy"].T @ inputs["x"])
    assert_close(outputs["dbias"], inputs["dy"].sum(axis=0))


@pytest.mark.parametrize(
    ("kernel", "settings", "formula"),
    [
        ("Fill", {"value": 0.3}, lambda y: np.full(y.shape, 0.3)),
        ("Copy", {}, lambda y, x: x),
        ("Add", {}, lambda y, a, b: a + b),
        ("Hadamard", {}, lambda y, a, b: a * b),
        ("ScaleAdd", {"beta": -0.3}, lambda y, x: y - 0.3 * x),
        ("AddRowWise", {}, lambda y, bias: y + bias),
        ("Softmax", {}, lambda y, x: special.softmax(x, axis=-1)),
        ("Penalty", {"l1": 0.2, "l2": 0.3}, lambda total, w: total + np.sum(0.2 * abs(w) + 0.3 * w**2)),
        ("ClipByValue", {"limit": 0.3}, lambda g: np.clip(g, -0.3, 0.3)),
        ("ClipByNorm", {"limit": 0.3}, lambda g: g * 0.3 / (np.linalg.norm(g) + 1e-6)),
        ("ClipByNorm", {"limit": 30}, lambda g: g),
        (
            "Rearrange",
            {"source": (2, 3, 4), "target": (4, 2, 3), "axes": (2, 0, 1)},
            lambda y, x: x.transpose(2, 0, 1),
        ),
        ("Flatten", {"b": 2, "spatial": (3, 2), "c": 2}, lambda y, x: np.moveaxis(x, -1, 1).reshape(2, 12)),
        (
            "Deflatten",
            {"b": 2, "spatial": (3, 2), "c": 2},
            lambda y, x: np.moveaxis(x.reshape(2, 2, 3, 2), 1, -1),
        ),
        (
            "GatherBatch",
            {"b": 3, "sample": (2,), "p": 9, "start": 4},
            lambda y, x, order, position: x[order[4:7]],
        ),
        ("Advance", {"by": -7}, lambda counter: counter - 7),
        ("SequenceMask", {"b": 4, "t": 5, "f": 2, "value": 0.1}, lambda mask, x: (x != 0.1).any(axis=-1)),
    ],
)
def test_plain_formulas(kernel, settings, formula):
    inputs, outputs = answered(kernel, shape=(3, 4), rows=(2, 3), n=12, **settings)
    assert_close(*outputs.values(), formula(**inputs))


@pytest.mark.parametrize(
    ("kernel", "row_losses"),
    [
        ("MeanSquaredError", lambda y, t: np.mean((y - t) ** 2, axis=1)),
        (
            "CrossEntropy",
            lambda y, t: -np.mean(t * special.log_expit(y) + (1 - t) * special.log_expit(-y), axis=1),
        ),
        ("SoftmaxCrossEntropy", lambda y, t: -np.sum(t * special.log_softmax(y, axis=1), axis=1)),
    ],
)
def test_losses(kernel, row_losses):
    inputs, outputs = answered(kernel, m=6, n=3, scale=0.5)
    assert_close(
        outputs["total"], inputs["total"] + inputs["weights"] @ row_losses(inputs["y"], inputs["target"])
    )


def test_batch_norm_is_a_z_score():
    inputs, outputs = answered("BatchNormForwardTraining", leading=(4, 5), c=3, epsilon=0.0)
    assert_close(outputs["y"], inputs["gamma"] * stats.zscore(inputs["x"], axis=(0, 1)) + inputs["beta"])


def test_running_statistics_average_unbiased_estimates():
    batches = np.random.default_rng(0).normal(size=(4, 6, 3))
    mean, variance, count = np.zeros(3), np.ones(3), np.zeros(1, "int64")
    for batch in (*batches, batches[0, :1]):
        Reference.BatchNormTrack(
            mean, variance, count, run("BatchNormStatistics", New((2, 3)), batch), len(batch), -1
        )
    assert count == 4
    assert_close(mean, batches.mean(axis=(0, 1)))
    assert_close(variance, batches.var(axis=1, ddof=1).mean(axis=0))


def step(cell, p, h, c, w, bias):
    s = h @ w.T + bias
    gates = np.split(p + s, cell.gates, axis=1)
    if cell.gates == 1:
        return np.tanh(p + s) if cell is Cell.TANH else np.maximum(p + s, 0), c
    if cell is Cell.LSTM:
        c = special.expit(gates[1]) * c + special.expit(gates[0]) * np.tanh(gates[2])
        return special.expit(gates[3]) * np.tanh(c), c
    r, z = special.expit(gates[:2])
    recalled = np.tile(r, 3) * s if cell is Cell.GRU else (r * h) @ w.T + bias
    return (1 - z) * np.tanh(np.split(p + recalled, 3, axis=1)[2]) + z * h, c


@pytest.mark.parametrize("cell", Cell)
def test_recurrent_cells(cell):
    inputs, outputs = answered("RecurrentForward", b=5, t=6, u=3, cell=cell)
    state = np.zeros((2, 5, 3))
    for t in range(6):
        stepped = step(cell, inputs["projected"][:, t], *state, inputs["w"], inputs["bias"])
        state = np.where(inputs["mask"][:, t, None], stepped, state)
        assert_close(outputs["h"][:, t], state[0])
    assert_close(outputs["last"], state[0])
