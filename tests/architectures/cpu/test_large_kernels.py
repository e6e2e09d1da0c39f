"""Sizes that Reference would take too long over, where work is cut into slabs, chunks, parts and blocks."""

import itertools

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from architectures import Cpu
from architectures.cpu.kernels import winograd
from architectures.cpu.native import host
from architectures.interface import RELU, Window, Workspace

THREADS = (1, 2, 3, 16)


def on_any_threads(launch, shape, dtype, **workspace):
    """The output, which must have the same bits on every number of threads."""
    outputs = []
    for threads in THREADS:
        recorder, out = Cpu.record(Workspace(threads, **workspace)), np.full(shape, np.nan, dtype)
        launch(recorder, out)
        recorder.finish().run()
        outputs.append(out)
    for out in outputs[1:]:
        np.testing.assert_array_equal(out, outputs[0])
    return outputs[0]


def assert_close(found, expected, bound=None):
    bound = bound or (2e-6 if found.dtype == np.float32 else 1e-14)
    assert np.linalg.norm(found - expected) <= bound * np.linalg.norm(expected)


def normal(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def check_products(m, n, k, dtype):
    x, w, bias, dy = normal(dtype, (m, k), (n, k), n, (m, n))
    exact = x.astype(float) @ w.T + bias
    y = on_any_threads(lambda r, y: r.MultiplyTranspose(y, x, w, bias, then=RELU), (m, n), dtype)
    assert_close(y, np.maximum(exact, 0))
    assert_close(on_any_threads(lambda r, dx: r.Multiply(dx, dy, w), (m, k), dtype), dy.astype(float) @ w)
    assert_close(
        on_any_threads(lambda r, dw: r.TransposeMultiply(dw, dy, x), (n, k), dtype), dy.astype(float).T @ x
    )


@pytest.mark.parametrize(
    ("m", "n", "k"),
    [(1, 900, 700), (3, 650, 1100), (70, 333, 1301), (1031, 130, 77), (5000, 2, 300), (520, 520, 400)],
)
def test_products(m, n, k, dtype):
    check_products(m, n, k, dtype)


def test_narrow_vectors_send_large_products_to_blas_and_restore_its_threads(monkeypatch, dtype):
    monkeypatch.setattr(host, "vector_unit", lambda: host.NEON)
    recorder, (a, b, y) = Cpu.record(), normal(dtype, *[(256, 256)] * 3)
    recorder.Multiply(y, a, b)
    program, before = recorder.finish(), threadpool_info()
    assert program.player.around_runs is not None
    check_products(600, 270, 290, dtype)
    assert threadpool_info() == before


def convolve_by_taps(x, w, dy, window):
    """y, dx and dw in float64, from one strided slice of the padded input for each tap."""
    padded = np.pad(x.astype(float), [(0, 0), *window.padding, (0, 0)])
    y, dpadded, dw = np.zeros(dy.shape), np.zeros(padded.shape), np.zeros(w.shape)

    def grouped(array):
        return array.reshape(-1, window.groups, array.shape[-1] // window.groups).transpose(1, 0, 2)

    for tap in itertools.product(*map(range, window.kernel)):
        axes = zip(tap, window.dilation, window.stride, window.output, strict=True)
        where = (slice(None), *(slice(t * d, t * d + (o - 1) * s + 1, s) for t, d, s, o in axes))
        patch, filters = grouped(padded[where]), grouped(w[tap])
        y += (patch @ filters).transpose(1, 0, 2).reshape(y.shape)
        dpadded[where] += (
            (grouped(dy) @ filters.mT.astype(float)).transpose(1, 0, 2).reshape(padded[where].shape)
        )
        dw[tap] = (patch.mT @ grouped(dy)).transpose(1, 0, 2).reshape(w[tap].shape)
    inside = (
        slice(before, before + size) for (before, _), size in zip(window.padding, window.input, strict=True)
    )
    return y, dpadded[(slice(None), *inside)], dw


def check_convolution(batch, channels, filters, window, dtype, bound=None, **workspace):
    w_shape = (*window.kernel, channels // window.groups, filters)
    x, w, dy = normal(dtype, (batch, *window.input, channels), w_shape, (batch, *window.output, filters))
    launches = [
        lambda r, y: r.ConvLayerForward(y, x, w, None, window),
        lambda r, dx: r.CalculateConvActivationGradients(dx, dy, w, window),
        lambda r, dw: r.CalculateConvWeightGradients(dw, dy, x, window),
    ]
    for launch, exact in zip(launches, convolve_by_taps(x, w, dy, window), strict=True):
        assert_close(on_any_threads(launch, exact.shape, dtype, **workspace), exact, bound)


DIRECT = {
    "samples in the lanes": (70, 5, 3, Window((9, 12), (3, 4), (2, 1), 2)),
    "samples in the lanes, grouped": (150, 6, 12, Window((2, 21), 5, 1, 2, groups=3)),
    "one sample": (1, 40, 90, Window((37, 41), 3, 2, 1)),
    "few channels": (33, 3, 20, Window((19, 23), 5, 1, "same")),
    "pointwise": (3, 100, 150, Window((30, 31), 1)),
    "depthwise": (5, 83, 83, Window((40, 33), 3, (1, 2), 1, groups=83)),
    "groups": (1, 24, 66, Window((50, 30), 4, 3, 2, 2, groups=6)),
    "taps that stay in the padding": (70, 50, 70, Window((1, 3, 2), 7, 1, 3)),
}
FAST = {
    "3x3": (9, 48, 72, Window((23, 26), 3, 1, 1)),
    "one large sample": (1, 32, 50, Window((70, 90), 3, 1, 0)),
    "5x2 dilated": (7, 40, 40, Window((30, 27), (5, 2), 1, ((1, 5), (2, 0)), 2)),
    "one axis": (20, 64, 37, Window((201,), 4, 1, "same")),
    "volume": (3, 29, 48, Window((5, 12, 16), 3, 1, 1)),
    "groups": (3, 96, 120, Window((24, 28), 3, 1, 1, groups=3)),
}


@pytest.fixture
def tilings(monkeypatch):
    """What was chosen for each convolution: a Winograd tiling, or None."""
    chosen, choose = [], winograd.choose
    monkeypatch.setattr(winograd, "choose", lambda *a, **k: chosen.append(choose(*a, **k)) or chosen[-1])
    return chosen


@pytest.mark.parametrize("name", DIRECT)
def test_direct_convolution(name, dtype, tilings):
    check_convolution(*DIRECT[name], dtype)
    assert not any(tilings)


@pytest.mark.parametrize("name", FAST)
def test_winograd_stays_ten_times_within_its_promise(name, tilings):
    check_convolution(*FAST[name], "float32", bound=1e-5)
    assert all(tilings)


def test_float64_and_a_tight_scratch_limit_take_the_direct_route(tilings):
    check_convolution(*FAST["3x3"], "float64")
    check_convolution(*FAST["3x3"], "float32", scratch_limit=250_000)
    assert not any(tilings)


def test_a_limit_below_one_sample_is_refused():
    with pytest.raises(ValueError, match=r"one sample needs \d+ bytes .* scratch_limit is 1000"):
        check_convolution(*FAST["3x3"], "float32", scratch_limit=1000)


def test_winograd_keeps_a_nan_within_its_sample(tilings):
    window = Window((6, 7), 3, 1, 1)
    x, w, y = normal("float32", (64, 6, 7, 64), (3, 3, 64, 64), (64, 6, 7, 64))
    x[20], x[41, 5, 6] = np.nan, np.inf
    Cpu.ConvLayerForward(y, x, w, None, window)
    assert all(tilings)
    assert np.flatnonzero(~np.isfinite(y).all(axis=(1, 2, 3))).tolist() == [20, 41]


def test_indexing_past_two_to_the_31():
    try:
        x = np.zeros((2**17 + 8, 32, 32, 16), np.float32)  # pages that are only read take no memory
    except MemoryError:
        pytest.skip("needs 8 GiB of address space")
    x[-1, -1, -1] = marks = np.arange(1, 17)
    last, sums, maxima = (np.empty(shape, np.float32) for shape in [(1, 32, 32, 16), 16, (len(x), 2, 2, 16)])
    Cpu.GatherBatch(last, x, None, np.array([len(x) - 1]))
    Cpu.SumColumns(sums, x)
    Cpu.Downsample(maxima, None, x, Window((32, 32), 1, 31))
    for found in (last[0, -1, -1], sums, maxima[-1, -1, -1]):
        np.testing.assert_array_equal(found, marks)
    y, ones = np.empty((len(x), 2, 2, 1), np.float32), np.ones((1, 1, 16, 1), np.float32)
    Cpu.ConvLayerForward(y, x, ones, None, Window((32, 32), 1, 31))
    assert y[-1, -1, -1, 0] == y.sum() == marks.sum()


def test_a_repeated_call_sees_new_values_and_a_changed_array_is_checked_again():
    x, y = np.ones((4, 6), np.float32), np.empty((4, 6), np.float32)
    for value in (1.0, 2.0):
        x[...] = value
        Cpu.Copy(y, x)
        assert (y == value).all()
    y.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        Cpu.Copy(y, x)
