"""Chaining, merging, recomputing and sharing memory must not change what a recording means."""

import numpy as np
import pytest

import dnn
from architectures import Architecture, Cpu
from architectures.cpu.kernels import winograd
from architectures.interface import KERNELS, Workspace
from benchmarks.nets.workloads import WORKLOADS
from dnn import GRU, LSTM, AveragePool, BatchNorm, Conv, Dense, Dropout, Flatten, MaxPool, Residual
from dnn.training.steps import Recipe


def _alone(kernel):
    def run(**arguments):
        getattr(Cpu, kernel.name)(**arguments)

    run.__signature__ = kernel.signature
    return run


class OneAtATime(Architecture):
    """Cpu's kernels, each finished on real arrays before the next begins."""

    implementations = {name: _alone(kernel) for name, kernel in KERNELS.items()}  # noqa: RUF012


def normalized(convolution):
    return [convolution, BatchNorm(activation="relu")]


NETS = {
    "dense": (
        (33,),
        500,
        [Dense(200, "relu"), BatchNorm(), Dropout(0.2), Dense(310, "tanh"), Dense(70, "relu")],
    ),
    "pooled": (
        (2, 20, 20),
        37,
        [Conv(24, 3, padding=1, activation="relu"), MaxPool(3, 2), Flatten(), Dense(90, "gelu")],
    ),
    "recomputed": (
        (3, 24, 24),
        16,
        [
            *normalized(Conv(32, 3, padding=1)),
            *normalized(Conv(32, 3, padding=1, groups=32)),
            Residual(normalized(Conv(32, 1)), activation="relu"),
            *normalized(Conv(40, 3, padding=1)),
            MaxPool(2),
            AveragePool(3),
            Flatten(),
        ],
    ),
    "narrow": (
        (2, 12, 12),
        75,
        [Conv(3, 3, activation="relu"), BatchNorm(), Conv(5, 3, 2, activation="relu"), Conv(2, 2), Flatten()],
    ),
    "one sample": (
        (20, 40, 40),
        1,
        [Conv(48, 3, activation="relu"), Conv(30, 3, 2, activation="elu"), Flatten()],
    ),
    "recurrent": (
        (9, 12),
        150,
        [GRU(40, return_sequence=True), GRU(45, True, reset_after=False), LSTM(50), Dense(20, "relu")],
    ),
}


def trained(name, architecture, dtype, threads=None):
    shape, batch, layers = NETS[name]
    rng = np.random.default_rng(1)
    x, y = rng.standard_normal((2 * batch + 3, *shape)), rng.integers(0, 3, 2 * batch + 3)
    net = dnn.DeepNet(
        architecture,
        shape,
        [*layers, Dense(3)],
        loss="softmax_cross_entropy",
        dtype=dtype,
        seed=0,
        threads=threads,
    )
    history = net.fit(x, y, epochs=1, batch_size=batch, optimizer=dnn.SGD(0.01, momentum=0.9), progress=False)
    return np.concatenate(
        [history["loss"], net.predict(x).ravel(), *map(np.ravel, net.get_weights().values())]
    )


@pytest.mark.parametrize("name", NETS)
def test_a_planned_step_equals_its_launches_one_at_a_time(name):
    np.testing.assert_allclose(
        trained(name, Cpu, "float64"), trained(name, OneAtATime, "float64"), rtol=0, atol=1e-11
    )


@pytest.mark.parametrize("name", NETS)
def test_any_number_of_threads_gives_the_same_bits(name):
    alone = trained(name, Cpu, "float32", threads=1)
    for threads in (2, 3, 24):
        np.testing.assert_array_equal(trained(name, Cpu, "float32", threads), alone)


def test_map_leaves_out_missing_rows_of_samples_only():
    """The scaled weights have as many rows as the batch, and all of them are needed."""
    recorder, w = Cpu.record(batch=8), np.arange(24.0).reshape(8, 3)
    x, y, scaled = np.zeros((8, 3)), np.zeros((8, 8)), recorder.temporary((8, 3), "float64")
    recorder.Hadamard(scaled, w, w)
    recorder.MultiplyTranspose(y, x, scaled)
    sources, results = np.arange(33.0).reshape(11, 3), np.full((12, 8), np.nan)
    program = recorder.finish(source=x, result=y)
    for rows in (2, 11):
        program.map(results[:rows], sources[:rows])
        np.testing.assert_array_equal(results[:rows], sources[:rows] @ (w * w).T)
        assert np.isnan(results[rows:]).all()


@pytest.mark.parametrize("rows", [1, 17, 300, 511, 512, 513, 1300])
def test_map_touches_only_the_rows_that_it_is_given(rows):
    rng, recorder = np.random.default_rng(0), Cpu.record(Workspace(3), batch=512)
    x, y, w = np.zeros((512, 200)), np.zeros((512, 150)), rng.standard_normal((150, 200))
    recorder.MultiplyTranspose(y, x, w)
    sources, results = rng.standard_normal((2048, 200)), np.full((2048, 150), np.nan)
    recorder.finish(constants=[w], source=x, result=y).map(results[:rows], sources[:rows])
    np.testing.assert_allclose(results[:rows], sources[:rows] @ w.T, atol=1e-12)
    assert np.isnan(results[rows:]).all()


def test_scratch_space_does_not_grow_with_the_batch():
    def scratch(batch):
        window = dnn.Conv(32, 3, padding=1).window((32, 16, 16))
        recorder, (x, y) = Cpu.record(Workspace(1)), np.empty((2, batch, 16, 16, 32), np.float32)
        recorder.ConvLayerForward(y, x, np.empty((3, 3, 32, 32), np.float32), None, window)
        return recorder.finish().player.tape.scratch_bytes

    assert scratch(2048) == scratch(256) > 0


@pytest.mark.parametrize("limit", [400_000, 600_000, 1_000_000, 2_000_000, 4_000_000])
@pytest.mark.parametrize("name", ["tmva-cnn", "fashion-cnn", "vgg", "calo-3d"])
def test_only_a_packed_panel_comes_on_top_of_the_scratch_limit(name, limit):
    workload = WORKLOADS[name]
    net = dnn.DeepNet(Cpu, workload.input_shape, workload.layers, "binary_cross_entropy", scratch_limit=limit)
    batch = np.zeros((workload.batch, *workload.input_shape), np.float32)
    program = net._trainer.rehearsal(batch, Recipe(dnn.Adam()), steps=1)
    assert program.player.tape.scratch_bytes <= limit + 192 * 1024


def calorimeter_hits(rng, events):
    """Images that are 96% zeros, of one broad shower or of two narrow ones."""
    labels = rng.integers(0, 2, events)
    centres = rng.uniform(5, 11, (events, 1, 2))
    sides = rng.choice([-1.3, 1.3], (events, 12, 1)) * np.array([1.0, 0.0])
    spread = np.where(labels, 0.7, 1.3)[:, None, None] * rng.standard_normal((events, 12, 2))
    cells = np.clip(centres + labels[:, None, None] * sides + spread, 0, 15).astype(int)
    images = np.zeros((events, 1, 16, 16), np.float32)
    np.add.at(
        images,
        (np.arange(events)[:, None], 0, cells[..., 0], cells[..., 1]),
        rng.exponential(1, (events, 12)),
    )
    return images, labels


def test_sparse_images_train_as_well_by_winograd_as_directly(monkeypatch):
    rng = np.random.default_rng(0)
    training, held_out = calorimeter_hits(rng, 3000), calorimeter_hits(rng, 3000)
    convolution = Conv(32, 3, padding=1, activation="relu")
    layers, choose, chosen = (
        [convolution, convolution, MaxPool(2), convolution, MaxPool(4), Flatten(), Dense(1)],
        winograd.choose,
        [],
    )

    def mean_loss():
        nets = [
            dnn.DeepNet(Cpu, (1, 16, 16), layers, loss="binary_cross_entropy", seed=seed) for seed in range(3)
        ]
        for net in nets:
            net.fit(*training, epochs=4, batch_size=64, progress=False)
        return np.mean([net.evaluate(*held_out) for net in nets])

    monkeypatch.setattr(winograd, "choose", lambda *a, **k: chosen.append(choose(*a, **k)) or chosen[-1])
    fast = mean_loss()
    monkeypatch.setattr(winograd, "choose", lambda *a, **k: None)
    direct = mean_loss()
    assert any(chosen)
    assert direct < 0.5  # far from chance, which is 0.69
    assert fast == pytest.approx(direct, rel=0.03)
