import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dnn
from architectures import Reference
from tests.dnn.support import (
    BINARY,
    BlockStream,
    assert_same_weights,
    build,
    events,
    fit,
    relative_error,
    small_net,
    stateful_net,
)

X, Y, W = events(100)
TINY = {"buffer_size": 1}  # a window then holds just eight blocks


def test_a_stream_that_fits_is_read_once_and_trains_like_arrays(arch):
    streamed, plain, stream = stateful_net(arch), stateful_net(arch), BlockStream(X, Y, W)
    assert fit(streamed, stream, validation=0.2) == fit(plain, X, Y, W, validation=0.2)
    assert sorted(stream.reads) == list(range(20))


@pytest.mark.parametrize("options", [{}, {"accumulate": 3}, {"balance_classes": True}])
def test_unshuffled_windows_train_like_arrays(arch, options):
    def train(*data, **more):
        net = stateful_net(arch, pipeline=dnn.Pipeline(transforms=[dnn.Standardize()]))
        return fit(net, *data, shuffle=False, batch_size=7, **options, **more), net.get_weights()

    sizes = [0, 3, 1, 6, 0, *[5] * 18, 0]
    found = train(BlockStream(X, Y, W, sizes), validation=BlockStream(X[::-1], Y, None, sizes), **TINY)
    expected = train(X, Y, W, validation=(X[::-1], Y))
    assert_allclose(list(found[0].values()), list(expected[0].values()))
    assert relative_error(found[1], expected[1]) < 1e-10


def test_each_event_is_used_once_an_epoch_and_held_out_ones_never(arch):
    net, stream = build(arch, (60,), [dnn.Dense(1, bias=False)]), BlockStream(np.eye(60), np.zeros(60))
    net.set_weights({"0.weight": np.ones((1, 60))})
    history = fit(net, stream, batch_size=1, optimizer=dnn.SGD(0.25), validation=0.2, **TINY)
    assert sorted(net.get_weights()["0.weight"][0]) == [1 / 4] * 48 + [1] * 12
    assert history["validation_loss"] == [1, 1]


def test_events_sorted_by_class_train_as_well_as_in_memory(fast_arch):
    x, y, _ = events(40_000)
    order, losses = np.argsort(y), []
    for data in [(x, y), (BlockStream(x[order], y[order], sizes=[100] * 400),)]:
        net = build(fast_arch, (3,), [dnn.Dense(16), dnn.BatchNorm(activation="relu"), dnn.Dense(1)], BINARY)
        fit(net, *data, epochs=3, batch_size=128, optimizer=dnn.Adam(3e-3), buffer_size=200_000)
        losses.append(net.evaluate(x, y))
    assert losses[1] < 1.01 * losses[0]


def test_the_next_window_is_read_while_the_net_trains():
    readers = set()

    class Watched(BlockStream):
        def read(self, index):
            readers.add(threading.current_thread())
            return super().read(index)

    fit(small_net(), Watched(X, Y), **TINY)
    background = readers - {threading.current_thread()}
    assert background and not any(thread.is_alive() for thread in background)


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        (BlockStream(np.where(np.arange(100)[:, None] == 97, np.nan, X), Y), "NaN or infinity in row 97"),
        (BlockStream(X, Y, -W), "sums to"),
        (BlockStream(X, Y, sizes=[5] * 21), "block 20 .* has 0 events"),
        (BlockStream(X, Y, sizes=[0]), "empty"),
    ],
)
def test_a_bad_stream_is_refused_before_any_weight_changes(stream, message):
    net = small_net()
    with pytest.raises(ValueError, match=message):
        fit(net, stream, **TINY)
    assert_same_weights(net, small_net())


def test_a_failure_of_the_reader_reaches_the_caller():
    class Failing(BlockStream):
        def read(self, index):
            if len(self.reads) == 35:
                raise OSError("the disk is gone")
            return super().read(index)

    with pytest.raises(OSError, match="the disk is gone"):
        fit(small_net(), Failing(X, Y), **TINY)


def test_arrays_too_large_for_a_device_go_to_it_in_windows():
    sizes = []

    class SmallDevice(Reference):
        @classmethod
        def free_memory(cls):
            return 4000

        @classmethod
        def empty(cls, shape, dtype="float32"):
            sizes.append(shape[0])
            return super().empty(shape, dtype)

    windowed, whole = small_net(SmallDevice), small_net()
    for net in (windowed, whole):
        fit(net, X, Y, W, shuffle=False)
    assert max(sizes) < len(X) and relative_error(windowed.get_weights(), whole.get_weights()) < 1e-12


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_mapped_arrays_are_streamed_and_unsaved_changes_survive(tmp_path, mode):
    np.save(tmp_path / "x.npy", X if mode == "r" else 0 * X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode=mode)
    if mode != "r":
        mapped[:] = X
    streamed, plain = small_net(), small_net()
    fit(streamed, mapped, Y, shuffle=False, buffer_size=2000)
    fit(plain, X, Y, shuffle=False)
    assert_same_weights(streamed, plain)
    assert_array_equal(mapped, X)


MAPPED_TRAINING = """
import numpy as np, dnn
from benchmarks.machine import peak_memory

x, y = np.load("x.npy", mmap_mode="r"), np.load("y.npy", mmap_mode="r")
net = dnn.DeepNet("cpu", (64,), [dnn.Dense(1)], "binary_cross_entropy")
net.fit(np.array(x[:1000]), y[:1000], epochs=1, progress=False)
before = peak_memory()
net.fit(x, y, epochs=1, buffer_size=4 << 20, progress=False)
print((peak_memory() - before) / x.nbytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_mapped_array_trains_in_a_tenth_of_its_size(tmp_path, python):
    x = np.random.default_rng(0).random((800_000, 64), "float32")
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", x[:, 0] > 0.5)
    assert float(python("-c", MAPPED_TRAINING).stdout) < 0.1
    (tmp_path / "x.npy").unlink()
