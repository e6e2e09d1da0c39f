"""Whole nets on Cuda, against Reference."""

import numpy as np
import pytest

import dnn
from architectures import Reference
from architectures.cuda.device import load_cupy
from benchmarks.nets.workloads import WORKLOADS
from tests.architectures.conftest import usable

NETS = {
    "dense": (
        (5,),
        [dnn.Dense(9, "tanh"), dnn.BatchNorm(activation="gelu"), dnn.Dropout(0.3), dnn.Dense(6, "relu")],
        {"optimizer": dnn.Adam(0.01), "l2": 0.01, "clip_norm": 0.5},
    ),
    "image": (
        (2, 6, 5),
        [
            dnn.Conv(4, 3, padding="same", activation="relu"),
            dnn.Residual([dnn.Conv(4, 3, padding=1, groups=4, bias=False), dnn.BatchNorm(activation="silu")]),
            dnn.MaxPool(2, ceil=True),
            dnn.ConvTranspose(2, 2, stride=2, activation="tanh"),
            dnn.AveragePool(3, stride=2, padding=1),
            dnn.Flatten(),
        ],
        {"optimizer": dnn.SGD(0.05, momentum=0.9), "accumulate": 2},
    ),
    "volume": (
        (1, 4, 4, 3),
        [dnn.Conv(3, 2, stride=(2, 1, 1), activation="elu"), dnn.GlobalAveragePool()],
        {"optimizer": dnn.Adadelta()},
    ),
    "sequence": (
        (4, 3),
        [dnn.LSTM(4, return_sequence=True, mask_value=0), dnn.GRU(3, return_sequence=True), dnn.RNN(3)],
        {"optimizer": dnn.RMSProp(0.01), "clip_value": 0.1},
    ),
}


def make(arch, name, dtype="float32"):
    shape, layers, _ = NETS[name]
    return dnn.DeepNet(arch, shape, [*layers, dnn.Dense(3)], dtype=dtype)


def events(name, count=22):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, *NETS[name][0]))
    x[::3, -1] = 0  # a masked step, in a sequence
    return x, rng.integers(0, 3, count), rng.uniform(0.5, 2, count)


def train(net, name, **options):
    options = {"epochs": 2, "batch_size": 8, "progress": False, **NETS[name][2], **options}
    return net.fit(*events(name), **options)


def assert_close(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for key in expected:
        np.testing.assert_allclose(found[key], expected[key], rtol=tolerance, atol=tolerance, err_msg=key)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("name", NETS)
def test_trains_to_the_weights_of_reference(cuda, name, dtype, tolerance):
    def outcome(net):
        history = train(net, name, validation=events(name, 5))
        return {**net.get_weights(), **history, "scores": net.predict(events(name)[0], batch_size=4)}

    assert_close(outcome(make(cuda, name, dtype)), outcome(make(Reference, name, "float64")), tolerance)


@pytest.mark.parametrize("name", NETS)
def test_training_repeats_exactly_with_or_without_branches(cuda, name):
    class Unbranched(cuda):
        branched_graphs = False

    first, *others = nets = [make(arch, name) for arch in (Unbranched, cuda, cuda)]
    for net in nets:
        train(net, name)
    for net in others:
        assert_close(net.get_weights(), first.get_weights(), 0)


def test_predict_takes_and_returns_device_arrays(cuda):
    net, x = make(cuda, "image"), events("image")[0]
    scores = net.predict(cuda.asarray(x), batch_size=8)
    assert isinstance(scores, load_cupy().ndarray)
    np.testing.assert_array_equal(cuda.to_numpy(scores), net.predict(x, batch_size=8))


@pytest.fixture
def leave_free(emulated, monkeypatch):
    pool = load_cupy().get_default_memory_pool()
    return lambda size: monkeypatch.setattr(pool, "capacity", pool.used + size)


def test_data_that_does_not_fit_streams_through(emulated, leave_free):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 200)).astype("float32")
    y = x[:, 0] > 0
    net = dnn.DeepNet(emulated, (200,), [dnn.Dense(1)], loss="binary_cross_entropy", scratch_limit=1 << 16)
    leave_free(x.nbytes * 3 // 4)
    net.fit(x, y, epochs=1, batch_size=64, optimizer=dnn.Adam(0.02), progress=False)
    assert np.mean((net.predict(x[:500])[:, 0] > 0.5) == y[:500]) > 0.85


def test_running_out_of_memory_leaves_the_net_usable(emulated, leave_free):
    net, twin = make(emulated, "image"), make(emulated, "image")
    for each in (net, twin):
        train(each, "image")
    leave_free(1 << 20)
    with pytest.raises(MemoryError, match=r"out of memory.*smaller batch_size"):
        net.fit(*events("image", 1000), batch_size=1000, progress=False, **NETS["image"][2])
    with pytest.raises(MemoryError, match="out of memory"):
        net.predict(events("image", 4096)[0])
    for each in (net, twin):
        train(each, "image")
    assert_close(net.get_weights(), twin.get_weights(), 0)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 5e-3), ("float64", 1e-10)])
@pytest.mark.parametrize("name", WORKLOADS)
def test_full_size_gradients_on_a_gpu_agree_with_cpu(name, dtype, tolerance):
    """In float32, rounding puts a few of the millions of ReLU inputs and pooled maxima on the other side."""
    gpu, workload, rng = usable("Cuda"), WORKLOADS[name], np.random.default_rng(0)
    x, y = rng.normal(size=(workload.batch, *workload.input_shape)), rng.integers(0, 2, workload.batch)

    def gradient(arch, dtype):
        net = dnn.DeepNet(arch, workload.input_shape, workload.layers, "binary_cross_entropy", dtype)
        return np.concatenate([part.ravel() for part in net.gradients(x, y)[1].values()])

    expected = gradient("cpu", "float64")
    assert np.linalg.norm(gradient(gpu, dtype) - expected) <= tolerance * np.linalg.norm(expected)
