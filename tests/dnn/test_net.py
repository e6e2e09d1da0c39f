import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dnn
from tests.dnn.support import (
    BINARY,
    SOFTMAX,
    assert_same_weights,
    batch_for,
    build,
    events,
    fit,
    relative_error,
    small_net,
    stateful_net,
)
from tests.dnn.zoo import EVERY_NET


def launches(net, **options):
    return [name for name, _ in net.profile(2, steps=1, **options)]


def test_importing_is_light(python):
    heavy = ("numba", "scipy", "uproot", "duckdb", "matplotlib", "onnx", "mpi4py", "tqdm")
    script = (
        f"import sys, dnn; print('numpy' in sys.modules); dnn.DeepNet; print(set({heavy}) & set(sys.modules))"
    )
    assert python("-c", script).stdout.split() == ["False", "set()"]


def test_every_public_name_exists():
    assert all(getattr(dnn, name) for name in dnn.__all__)


def test_weights_have_pytorchs_names_and_shapes():
    layers = [dnn.Conv(6, (3, 2), groups=2), dnn.Residual(dnn.BatchNorm()), dnn.Reshape(6, -1), dnn.GRU(5)]
    shapes = {name: w.shape for name, w in build("reference", (4, 5, 5), layers).get_weights().items()}
    assert shapes == {
        "0.weight": (6, 2, 3, 2),
        "0.bias": (6,),
        **{f"1.body.0.{name}": (6,) for name in ("weight", "bias", "running_mean", "running_var")},
        "3.weight_ih": (15, 12),
        "3.weight_hh": (15, 5),
        "3.bias_ih": (15,),
        "3.bias_hh": (15,),
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"0.wieght": 0}, "did you mean '0.weight'"),
        ({"0.weight": np.zeros((3, 4))}, r"shape \(4, 3\)"),
        ({"1.bias": [0, 0, 0, np.inf]}, "1.bias holds NaN"),
        ({"1.running_var": [1, 1, 1, -1]}, "negative"),
    ],
)
def test_a_refused_weight_changes_none(change, message):
    net = stateful_net()
    with pytest.raises(ValueError, match=message):
        net.set_weights({"3.bias": [5]} | change)
    assert_same_weights(net, stateful_net())


def test_predictions_follow_every_change_of_the_weights(arch):
    (x, y, _), net = events(), stateful_net(arch)
    for change in (
        lambda: net.set_weights({"3.bias": [1]}),
        lambda: fit(net, x, y),
        lambda: net.reinitialize(5),
    ):
        before = net.predict(x)
        net.predict(x[:1])
        change()
        assert not np.allclose(net.predict(x), before)
        assert_allclose(net.predict(x[:1]), net.to("reference").predict(x[:1]))


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(b"_" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        *(lambda x, kind=kind: x.astype(kind) for kind in ("uint8", "int64", "bool", "float16", ">f4", "O")),
    ],
)
def test_any_real_array_is_input_and_stays_as_it_was(arch, convert):
    x = (events()[0] > 0).astype("float32")
    given, nets = convert(x), [small_net(arch, dtype="float32") for _ in range(2)]
    fit(nets[0], x, x[:, :1], x[:, 1:2])
    fit(nets[1], given, convert(x[:, :1].copy()), convert(x[:, 1:2].copy()))
    assert_same_weights(*nets)
    assert_array_equal(nets[1].predict(given), nets[0].predict(x))
    assert_array_equal(np.asarray(given, float), x)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((2, 4)), r"x has shape \(2, 4\), but this net takes \(samples, 3\)"),
        (np.zeros(3), r"pass x\[None\]"),
        ([[1, 2, 3], [4]], "regular array"),
        (np.zeros((2, 3), complex), "real numbers"),
        ([["a", "b", "c"]], "real numbers"),
        (np.ma.masked_equal([[1, 2, 3]], 2), "masked"),
    ],
)
def test_predict_refuses(x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        small_net().predict(x)


def test_scores_do_not_depend_on_the_batch_or_on_a_neighbours_nan(arch):
    net, x = stateful_net(arch), events(70)[0]
    scores = net.predict(x)
    x[5] = scores[5] = np.nan
    for batch_size in (1, 3, 64, 10**9):
        assert_allclose(net.predict(x, batch_size), scores, rtol=1e-13)
    assert net.predict(x[:0]).shape == (0, 1)


def test_labels_may_be_integers_booleans_or_one_hot():
    x, y, _ = events(5)
    for net in (small_net(), build("reference", (3,), [dnn.Dense(2)], SOFTMAX)):
        forms = (y, y.astype(int), y.astype(float)[:, None], np.eye(2)[y.astype(int)])
        assert len({net.gradients(x, labels)[0] for labels in forms}) == 1


def test_gradients_and_profile_change_nothing(arch):
    data, net, untouched = events(), stateful_net(arch), stateful_net(arch)
    assert net.gradients(*data)[0] == net.gradients(*data)[0]
    assert all(seconds >= 0 for training in (True, False) for _, seconds in net.profile(4, training, steps=2))
    assert fit(net, *data) == fit(untouched, *data)
    assert_same_weights(net, untouched)


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda net: pickle.loads(pickle.dumps(net)),
        copy.deepcopy,
        copy.copy,
        lambda net: net.to(net.architecture),
    ],
)
def test_a_copy_is_independent_and_trains_on_alike(arch, duplicate):
    data, net = events(), stateful_net(arch)
    fit(net, *data)
    twin, before = duplicate(net), net.get_weights()
    fit(net, *data)
    assert_same_weights(twin, before)
    fit(twin, *data)
    assert_same_weights(twin, net)


def test_one_seed_trains_alike_on_every_architecture(fast_arch):
    nets = stateful_net(seed=3), stateful_net(fast_arch, seed=3), stateful_net(fast_arch, seed=4)
    for net in nets:
        fit(net, *events(), validation=0.25)
    assert relative_error(nets[1].get_weights(), nets[0].get_weights()) < 1e-9
    assert relative_error(nets[2].get_weights(), nets[0].get_weights()) > 0.1


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ((7,), [dnn.Dense(64, "tanh"), dnn.BatchNorm(), dnn.Dropout(0.1), dnn.Dense(64, "relu")]),
        (
            (3, 12, 12),
            [
                dnn.Conv(16, 3),
                dnn.BatchNorm(activation="relu"),
                dnn.Conv(16, 3),
                dnn.MaxPool(2),
                dnn.Flatten(),
            ],
        ),
        ((6, 5), [dnn.LSTM(10, True), dnn.GRU(7)]),
    ],
)
def test_any_number_of_threads_gives_the_same_bits(shape, layers):
    nets = [build("cpu", shape, [*layers, dnn.Dense(1)], BINARY, "float32", threads=n) for n in (1, 2, 3)]
    data = batch_for(nets[0], 300, np.random.default_rng(0))
    histories = [fit(net, *data, batch_size=128, validation=0.1, clip_norm=1) for net in nets]
    for net, history in zip(nets[1:], histories[1:], strict=True):
        assert history == histories[0]
        assert_same_weights(net, nets[0])
        assert_array_equal(net.predict(data[0]), nets[0].predict(data[0]))


def test_a_scratch_limit_does_not_change_results(fast_arch):
    nets = [build(fast_arch, *EVERY_NET["residual"], scratch_limit=limit) for limit in (None, 1 << 16)]
    data = batch_for(nets[0], 40, np.random.default_rng(0))
    assert relative_error(*(net.gradients(*data)[1] for net in nets)) < 1e-12


def test_frozen_layers_keep_weights_and_statistics(arch):
    data, net = events(), stateful_net(arch)
    net.freeze(0, "1")
    before = net.get_weights()
    fit(net, *data, optimizer=dnn.AdamW(), l2=0.1)
    changed = {name for name, w in net.get_weights().items() if (w != before[name]).any()}
    assert changed == net.gradients(*data)[1].keys() == {"3.weight", "3.bias"}
    net.freeze()
    with pytest.raises(ValueError, match="no trainable weights"):
        fit(net, *data)
    net.unfreeze()
    assert net.layers == stateful_net().layers


def test_freezing_reaches_into_a_residual():
    net = build("reference", (2,), [dnn.Residual([dnn.Dense(2), dnn.Dense(2)], dnn.Dense(2))] * 2)
    net.freeze(0, "1.body.0")
    assert {name.rpartition(".")[0] for name in net.gradients([[1, 2]], [[0, 0]])[1]} == {
        "1.body.1",
        "1.shortcut.0",
    }


def test_nothing_is_launched_that_nothing_needs():
    layers = [dnn.Permute(2, 0, 1), dnn.Conv(2, 2, trainable=False), dnn.Activation("gelu"), dnn.MaxPool(2)]
    net = build("reference", (5, 5, 3), [*layers, dnn.Flatten(), dnn.Dense(1)])
    assert [name.split()[-1] for name in launches(net, optimizer=dnn.SGD())] == [
        *("GatherBatch", "GatherBatch", "ConvLayerForward", "Downsample", "MultiplyTranspose"),
        *("MeanSquaredError", "TransposeMultiply", "SumColumns", "Advance", "SGDUpdate"),
    ]
    assert launches(net, training=False)[0] == "1 Conv ConvLayerForward"


def test_reinitializing_gives_a_new_net(arch):
    data, net, new = events(), stateful_net(arch), stateful_net(arch, seed=7)
    fit(net, *data)
    net.reinitialize(7)
    assert fit(net, *data) == fit(new, *data)
    assert_same_weights(net, new)


def test_summary(capsys):
    table = build("reference", *EVERY_NET["frozen"]).summary()
    assert capsys.readouterr().out == table + "\n"
    assert "BatchNorm tanh (frozen)" in table and "26 parameters, 12 trainable" in table


def test_a_pipeline_is_fitted_to_training_rows_and_applied_everywhere(arch):
    x, _, _ = events(40)
    x, y = 100 + 10 * x, 50 + 5 * x[:, 0]
    pipeline = dnn.Pipeline(transforms=[dnn.Standardize()], target_transforms=[dnn.Standardize()], flat=True)
    net = build(arch, (1, 3), [dnn.Dense(1), dnn.Flatten()], pipeline=pipeline)
    fit(net, x[:30], y[:30], epochs=30, optimizer=dnn.SGD(0.2), validation=(x[30:], y[30:]))
    assert_allclose(net.pipeline.prepare(x[:30], "float64").mean(axis=0), 0, atol=1e-12)
    assert_allclose(net.predict(x)[:, 0], y, rtol=1e-6)
    assert max(net.gradients(x, y)[0], net.evaluate(x, y)) < 1e-10


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [(dnn.Pipeline(features=["a", "b"]), "names 2 variables"), ([dnn.Standardize()], "pipeline must be")],
)
def test_a_pipeline_that_does_not_fit_the_net_is_refused(pipeline, message):
    with pytest.raises((TypeError, ValueError), match=message):
        small_net(pipeline=pipeline)
    with pytest.raises((TypeError, ValueError), match=message):
        small_net().pipeline = pipeline


class Frame:
    """As much of a data frame as a net uses."""

    def __init__(self, values, columns):
        self.values, self.columns = values, columns

    def __getitem__(self, names):
        return self.values[:, [self.columns.index(name) for name in names]]

    def __array__(self, dtype=None, copy=None):
        return self.values


def test_a_frames_columns_are_taken_by_name_or_refused():
    x, net = events()[0], small_net(pipeline=dnn.Pipeline(features=["pt", "eta", "mass"]))
    assert_array_equal(net.predict(Frame(x[:, ::-1], ["mass", "eta", "pt"])), net.predict(x))
    assert_array_equal(net.predict(Frame(x, [0, 1, 2])), net.predict(x))
    with pytest.raises(ValueError, match="no column 'pt'"):
        net.predict(Frame(x[:, ::-1], ["mass", "eta", "pT"]))
