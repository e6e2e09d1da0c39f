"""Small inputs on which other libraries have failed, with values worked out by hand."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from architectures.interface import Window
from tests.architectures.calling import New, call

NAN = np.nan


@pytest.fixture
def run(arch, dtype):
    return partial(call, arch, dtype=dtype)


def signal(values):
    """One sample of one channel."""
    return np.array(values)[None, ..., None].tolist()


def weights(values):
    return np.reshape(values, (-1, 1, 1)).tolist()


@pytest.mark.parametrize(
    ("values", "window", "maxima"),
    [
        ([NAN, 0], Window((2,), 2), [NAN]),
        ([0, NAN], Window((2,), 2), [NAN]),
        ([-5, -3], Window((2,), 3, 1, 1), [-3, -3]),
        ([1, 2, 3, 4, 5], Window((5,), 2, 2), [2, 4]),
        ([1, 2, 3, 4, 5], Window((5,), 2, 2, ceil=True), [2, 4, 5]),
    ],
)
def test_max_pooling(run, values, window, maxima):
    assert_array_equal(
        run("Downsample", New((1, *window.output, 1)), None, signal(values), window), signal(maxima)
    )


def test_the_first_of_tied_maxima_takes_the_gradient(run):
    window, pooled = Window((2, 2), 2), (1, 1, 1, 1)
    _, winners = run("Downsample", New(pooled), New(pooled, "int32"), signal([[1, 2], [2, 2]]), window)
    dx = run("MaxPoolLayerBackward", New((1, 2, 2, 1)), signal([[1]]), winners, window)
    assert_array_equal(dx, signal([[0, 1], [0, 0]]))


@pytest.mark.parametrize(("count_padding", "means"), [(True, [3, 9, 7.5]), (False, [4.5, 9, 15])])
def test_an_overhang_never_counts_in_an_average(run, count_padding, means):
    window = Window((4,), 3, 2, 1, ceil=True)
    found = run("AveragePoolForward", New((1, 3, 1)), signal([3, 6, 6, 15]), window, count_padding)
    assert_allclose(found, signal(means), rtol=1e-6)


@pytest.mark.parametrize(("kernel", "stride", "sums"), [(3, 2, [6, 7]), (4, 1, [6, 10, 9, 7])])
def test_same_padding_puts_the_extra_zero_last(run, kernel, stride, sums):
    window = Window((4,), kernel, stride, "same")
    found = run(
        "ConvLayerForward", New((1, len(sums), 1)), signal([1, 2, 3, 4]), weights([1] * kernel), None, window
    )
    assert_array_equal(found, signal(sums))


def test_groups_with_dilation(run):
    x, w = [[[1, 6], [2, 7], [3, 8], [4, 9], [5, 10]]], [[[1, 1]], [[1, -1]]]
    found = run("ConvLayerForward", New((1, 3, 2)), x, w, None, Window((5,), 2, dilation=2, groups=2))
    assert_array_equal(found[0].T, [[4, 6, 8], [-2, -2, -2]])


def test_transposed_convolution(run):
    window = Window((7,), 3, 2)
    found = run(
        "CalculateConvActivationGradients", New((1, 7, 1)), signal([1, 2, 3]), weights([1, 1, 1]), window
    )
    assert_array_equal(found, signal([1, 1, 3, 2, 5, 3, 3]))


def test_variance_far_from_zero(run):
    x = [[9999], [10000], [10001]]
    y, moments = run("BatchNormForwardTraining", New((3, 1)), New((2, 1), "float64"), x, [1], [0])
    assert_allclose(y[:, 0], [-1.22474, 0, 1.22474], atol=1e-5)
    assert_allclose(moments[:, 0], [10000, 2 / 3], rtol=1e-6)


def test_predicting_far_from_zero_costs_no_digits(run):
    x = np.random.default_rng(0).normal(1e4, 1, (50, 1)).astype("float32").astype(float)
    y = run("BatchNormForwardInference", New(x.shape), x.tolist(), [1.5], [0.25], [1e4], [0.75], 1e-5)
    assert_allclose(y, 1.5 * (x - 1e4) / np.sqrt(0.75 + 1e-5) + 0.25, atol=2e-6)


def test_huge_logits(run):
    logits = [[1000, 0, -1000]]
    assert_array_equal(run("Softmax", New((1, 3)), logits), [[1, 0, 0]])
    total, dy = run("SoftmaxCrossEntropy", New((1,), "float64"), New((1, 3)), logits, [[0, 0, 1]])
    assert_allclose(total, [2000], rtol=1e-6)
    assert_allclose(dy, [[1, 0, -1]], atol=1e-6)


@pytest.mark.parametrize("loss", ["MeanSquaredError", "CrossEntropy", "SoftmaxCrossEntropy"])
def test_event_weights_count_as_repeats_and_may_be_negative(run, loss):
    y, target = np.array([[0.5, -1], [2, 0.25], [-3, 1]]), np.array([[1, 0], [0, 1], [1, 0]])

    def evaluate(rows, weights=None):
        outputs = New((1,), "float64"), New((len(rows), 2))
        return run(loss, *outputs, y[rows].tolist(), target[rows].tolist(), weights)

    total, dy = evaluate([0, 1, 2], [2, 1, 0])
    repeated_total, repeated_dy = evaluate([0, 0, 1])
    assert_allclose(total, repeated_total, rtol=1e-6)
    assert_allclose(dy, [repeated_dy[0] + repeated_dy[1], repeated_dy[2], [0, 0]], rtol=1e-6)
    assert_allclose(evaluate([0, 1, 2], [1, -1, 0])[0], evaluate([0])[0] - evaluate([1])[0], rtol=1e-5)


def test_replayed_dropout_draws_a_new_mask_each_step_and_applies_it_to_the_gradient(arch):
    ones, counter = arch.asarray(np.ones(2000, "float32")), arch.zeros((1,), "int64")
    y, dx = arch.empty((2000,)), arch.empty((2000,))
    recorder = arch.record()
    recorder.DropoutForward(y, ones, counter, 0.75, key=5)
    recorder.DropoutBackward(dx, ones, counter, 0.75, key=5)
    recorder.Advance(counter)
    program, masks = recorder.finish(), set()
    for _ in range(5):
        program.run()
        kept = arch.to_numpy(y)
        assert set(kept) == {0, 4} and 400 < np.count_nonzero(kept) < 600
        assert_array_equal(arch.to_numpy(dx), kept)
        masks.add(kept.tobytes())
    assert len(masks) == 5


def test_products_keep_every_bit_of_float32(arch):
    x = np.full((256, 64), 1 + 2**-12, "float32")
    assert_array_equal(
        call(arch, "Multiply", New(x.shape), x, np.eye(64, dtype="float32"), dtype="float32"), x
    )
