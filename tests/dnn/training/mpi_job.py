"""Run by every rank: `python -m tests.dnn.training.mpi_job SCENARIO ARCHITECTURE`."""

import sys

import numpy as np
from mpi4py import MPI
from numpy.testing import assert_allclose

import dnn
from tests.dnn.support import BINARY, BlockStream, build, events, fit, relative_error, stateful_net

WORLD, ARCHITECTURE = MPI.COMM_WORLD, sys.argv[2]
X, Y, W = events(50)
OWN = slice(*[(0, 37), (37, 37), (37, 50)][WORLD.rank])


def new():
    return stateful_net(ARCHITECTURE, threads=1, pipeline=dnn.Pipeline(transforms=[dnn.Standardize()]))


def assert_like_one_process(data, **options):
    team, alone = new(), new()
    found = fit(team, *data, **options, communicator=WORLD)
    expected = fit(
        alone, X, Y, W, **{name: option for name, option in options.items() if name != "checkpoint"}
    )
    assert relative_error(team.get_weights(), alone.get_weights()) < 1e-10, options
    for name, losses in expected.items():
        assert_allclose(found[name], losses, rtol=1e-10)


def agree():
    # A batch of 2 leaves a rank without samples, and so do the last batches of 1.
    for options in (
        {"batch_size": 7},
        {"batch_size": 2, "l2": 0.01, "epochs": 1},
        {"batch_size": 7, "accumulate": 7, "clip_norm": 0.1, "l1": 0.01},
        {"validation": 0.04, "early_stopping": dnn.EarlyStopping(1)},
        {"balance_classes": True},
    ):
        assert_like_one_process((X, Y, W), **options)
    assert_like_one_process((X[OWN], Y[OWN], W[OWN]), validation=0.2)
    assert_like_one_process((BlockStream(X, Y, W),))
    assert_like_one_process((BlockStream(X[OWN], Y[OWN], W[OWN], is_share=True),))

    for is_share in (False, True):
        # A weight shrinks by a fixed factor each time that its event is trained on.
        rows = OWN if is_share else slice(None)
        stream = BlockStream(np.eye(50)[rows], np.zeros(50)[rows], is_share=is_share)
        net = build(ARCHITECTURE, (50,), [dnn.Dense(1, bias=False)], threads=1)
        net.set_weights({"0.weight": np.ones((1, 50))})
        options = {"batch_size": 5, "optimizer": dnn.SGD(1.25), "buffer_size": 1, "validation": stream}
        history = fit(net, stream, **options, communicator=WORLD)
        assert_allclose(net.get_weights()["0.weight"], 1 / 4)
        assert_allclose(history["validation_loss"], [1 / 4, 1 / 16])
        assert is_share or len(stream.reads) < 6 * 20 / 2  # of six passes over twenty blocks

    # Each rank holds one class, so only shared statistics see both.
    x, y = X[np.argsort(Y)], np.sort(Y)
    net = build(ARCHITECTURE, (3,), [dnn.BatchNorm(None), dnn.Dense(1)], BINARY, threads=1)
    fit(net, BlockStream(x[OWN], y[OWN], is_share=True), batch_size=25, buffer_size=1, communicator=WORLD)
    assert_allclose(net.get_weights()["0.running_mean"], X.mean(axis=0))
    assert len({w.tobytes() for w in WORLD.allgather(net.get_weights()["1.weight"])}) == 1


def fail():
    def callback(net, history):
        if WORLD.rank == 1 and history.epochs == 3:
            raise OSError("this node lost its disk")

    fit(new(), X, Y, W, epochs=4, callback=callback, checkpoint="run.safetensors", communicator=WORLD)


def resume():
    epochs = []
    assert_like_one_process(
        (X, Y, W),
        epochs=4,
        checkpoint="run.safetensors",
        progress=False,
        callback=lambda net, history: epochs.append(history.epochs),
    )
    assert epochs[0] > 1


globals()[sys.argv[1]]()
print("done")
