from contextlib import closing

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.nets.contest import Contest, Outcome, Result, disagreement, staged
from benchmarks.nets.contestants import ours
from benchmarks.nets.random_nets import random_net
from benchmarks.nets.report import standing
from benchmarks.nets.worker import Withdrawn, Worker
from benchmarks.nets.workloads import WORKLOADS, Workload
from dnn import GRU, LSTM, RNN, AveragePool, BatchNorm, Conv, Dense, Flatten, MaxPool


def small(shape, *layers):
    return Workload("small", shape, 3, [*layers, Flatten(), Dense(4, "leaky_relu"), BatchNorm(), Dense(1)])


SMALL = [
    small(
        (4, 11, 9),
        Conv(6, (3, 2), 1, (2, 1), (2, 1), 2),
        BatchNorm(activation="gelu"),
        MaxPool(2),
        AveragePool(3, 2),
    ),
    small((2, 12), Conv(3, 2, 2, activation="elu"), MaxPool(3, 2), BatchNorm()),
    small((4, 3), LSTM(5, return_sequence=True), GRU(4, return_sequence=True), RNN(3)),
]


@pytest.mark.parametrize("library", ["pytorch", "xla"])
def test_a_peer_gets_the_same_net(library):
    with closing(Worker(threads=1)) as worker:
        for workload in SMALL:
            with staged(workload, threads=1) as job:
                try:
                    worker.ask("load", library=library, options={}, job=vars(job))
                except Withdrawn as reason:
                    assert reason.excused
                    pytest.skip(str(reason))
                expected = ours.Runner(job, "reference").outputs()
                np.testing.assert_allclose(worker.ask("outputs"), expected, rtol=1e-5)


def test_nothing_is_timed_if_pytorch_disagrees(monkeypatch):
    class Stubborn:
        def __init__(self, *settings):
            pass

        def send(self, command, library, **job):
            self.score = 0.5 if library == "ours" else 0.51

        def ask(self, command):
            assert command == "outputs"
            return [self.score]

        receive = close = __init__

    monkeypatch.setattr("benchmarks.nets.contest.Worker", Stubborn)
    outcome = Contest(["ours", "torch-eager"], ["train"], threads=1, duration=1, rounds=1).run(SMALL[1])
    assert "outputs differ" in outcome.failed["ours"] and not outcome.results


def test_scores_near_one_half_are_told_apart():
    logits = np.linspace(-0.05, 0.05, 9)
    assert disagreement(expit(logits), expit(logits * 1.0001), "float32") is None
    assert disagreement(expit(logits), expit(logits * 1.01), "float32")
    assert disagreement(expit(logits), expit(logits * np.nan), "float32")


def test_the_ratio_is_against_the_fastest_peer():
    results = {
        "ours": Result([1, 2, 4], peak_memory=10),
        "torch-eager": Result([9, 9, 9], peak_memory=50),
        "torch-compiled": Result([8, 8, 8], peak_memory=70),
        "jax-jit": Result([5, 6, 8], peak_memory=20),
    }
    workload = WORKLOADS["higgs-mlp"]
    found = standing(Outcome(workload, {"train": results}), "train", {"float32": workload.flops(True)})
    assert (found.peer, found.ratio, found.lowest, found.highest) == ("jax-jit", 3, 2, 5)
    assert (found.share_of_peak, found.memory, found.pytorch_memory) == (0.5, 10, 50)


def test_flops_leave_out_the_gradient_of_the_input():
    first, rest = 7 * 64, 3 * 64 * 64 + 64
    assert WORKLOADS["higgs-mlp"].flops(training=False) == 2 * 128 * (first + rest)
    assert WORKLOADS["higgs-mlp"].flops(training=True) == 2 * 128 * (2 * first + 3 * rest)


def test_random_nets_repeat_and_cover_the_ground():
    nets = [random_net(0, number) for number in range(200)]
    assert nets[7] == random_net(0, 7) != random_net(1, 7)
    layers = [layer for net in nets for layer in net.describe_layers()]
    convolutions = [layer for layer in layers if layer["kind"] == "Conv"]
    assert {"RNN", "LSTM", "GRU", "BatchNorm", "MaxPool"} <= {layer["kind"] for layer in layers}
    assert {len(layer["kernel"]) for layer in convolutions} == {1, 2, 3}
    assert {layer["kernel"][0] for layer in convolutions} == set(range(1, 8))
    assert all(
        any(np.max(layer[name]) > 1 for layer in convolutions) for name in ("stride", "dilation", "groups")
    )
    assert {net.dtype for net in nets} == {"float32", "float64"}
    assert min(net.batch for net in nets) == 1 and 3000 < max(net.batch for net in nets) <= 4096
