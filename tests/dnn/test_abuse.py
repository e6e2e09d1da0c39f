"""Forks, threads, signals and long lives. What could hang or crash runs in a process of its own."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import dnn
from tests.dnn.support import BINARY, BlockStream, assert_same_weights, build, events, fit

X, Y, W = events(600)


def threaded_net(**options):
    layers = [dnn.Dense(64), dnn.BatchNorm(activation="tanh"), dnn.Dense(64, "relu"), dnn.Dense(1)]
    return build("cpu", (3,), layers, BINARY, "float32", threads=2, **options)


def trained_scores(net):
    fit(net, X, Y, W, batch_size=128)
    return net.predict(X)


@pytest.fixture
def isolated(python):
    """Calls a function of this module in a new process."""
    return lambda call: python("-c", f"import tests.dnn.test_abuse as module; module.{call}")


def in_a_fork(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            work()
            os._exit(0)
        finally:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def fork_and_pool():
    net = threaded_net()
    trained_scores(net)
    expected = trained_scores(net.to("cpu"))
    in_a_fork(lambda: assert_array_equal(trained_scores(net), expected))
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            for scores in pool.map(trained_scores, [net] * 3, chunksize=1):
                assert_array_equal(scores, expected)

    stop = threading.Event()
    with ThreadPoolExecutor() as executor:
        training = executor.submit(
            fit, net, X, Y, epochs=10**9, batch_size=128, callback=lambda *_: stop.is_set()
        )
        try:
            for _ in range(5):
                time.sleep(0.03)
                in_a_fork(lambda: assert_array_equal(trained_scores(net.to("cpu")), trained_scores(net)))
        finally:
            stop.set()
        training.result()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forks_and_pools_even_while_another_thread_trains(isolated):
    isolated("fork_and_pool()")


def test_threads_on_several_nets():
    expected = [trained_scores(threaded_net(seed=seed)) for seed in range(4)]
    with ThreadPoolExecutor(4) as executor:
        assert_array_equal(
            list(executor.map(lambda seed: trained_scores(threaded_net(seed=seed)), range(4))), expected
        )


def test_threads_on_one_net_take_turns():
    net, serial = threaded_net(), threaded_net()
    states = [serial.predict(X), *(trained_scores(serial) for _ in range(4))]

    def use(index):
        if index % 10 == 0:
            fit(net, X, Y, W, batch_size=128)
        scores = net.predict(X[index:])
        assert any(np.allclose(scores, state[index:], atol=1e-6) for state in states)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(use, range(40)))
    assert_same_weights(net, serial)


def interrupt_long_calls():
    net = threaded_net()
    trained_scores(net)
    many, stream = np.broadcast_to(X[:1], (10**8, 3)), BlockStream(X, Y)
    for work in (
        lambda: fit(net, X, Y, epochs=10**9, batch_size=128),
        lambda: fit(net, stream, epochs=10**9, batch_size=128, buffer_size=1),
        lambda: net.predict(many),
    ):
        timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
        start = time.monotonic()
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            work()
        assert time.monotonic() - start < 0.3 + 1
        assert_array_equal(trained_scores(net.to("cpu")), trained_scores(net))


def test_ctrl_c_answers_within_a_second_and_leaves_a_usable_net(isolated):
    isolated("interrupt_long_calls()")


def usage():
    """Resident megabytes and threads."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return np.array([pages * os.sysconf("SC_PAGESIZE") / 2**20, len(os.listdir("/proc/self/task"))])


def churn():
    net, x = threaded_net(), np.zeros((8000, 3), "float32")

    def work(rounds):
        for index in rounds:
            fit(build("cpu", (3,), [dnn.Dense(1)], BINARY, "float32", threads=2), X[:8], Y[:8], epochs=1)
            net.predict(x[: 1 + 7 * index], batch_size=1 + index if index % 2 else None)

    work(range(0, 1000, 21))
    before = usage()
    work(range(1000))
    megabytes, threads = usage() - before
    assert megabytes < 4 and threads <= 0, (megabytes, threads)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_thousand_nets_and_batch_sizes_leak_nothing(isolated):
    isolated("churn()")
