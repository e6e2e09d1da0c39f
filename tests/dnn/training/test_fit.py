import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dnn
from tests.dnn.support import (
    BINARY,
    SOFTMAX,
    SQUARED,
    assert_same_weights,
    build,
    events,
    fit,
    relative_error,
    small_net,
    stateful_net,
)

X, Y, W = events()


def with_value(array, row, value):
    array = array.astype(float)
    array[row] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": X[:, :2]}, "x has shape"),
        ({"x": X[:0], "y": Y[:0]}, "x is empty"),
        ({"x": with_value(X, 7, np.nan)}, "x holds NaN or infinity in row 7"),
        ({"x": with_value(X, 7, 1e60)}, "x grows too large for float32 in row 7"),
        ({"y": None}, "y must be an array"),
        ({"y": Y[1:]}, "y has shape"),
        ({"y": np.zeros((24, 3))}, "y has shape"),
        ({"y": with_value(Y, 3, -1)}, r"y\[3\] is -1"),
        ({"y": with_value(Y, 3, np.inf)}, "y holds NaN or infinity in row 3"),
        ({"sample_weight": W[1:]}, "sample_weight has shape"),
        ({"sample_weight": with_value(W, 2, np.nan)}, "sample_weight holds NaN"),
        ({"sample_weight": -W}, "sample_weight sums to -"),
        ({"sample_weight": [0.1, 0.2, -0.3] * 8}, "sample_weight sums to"),
        ({"sample_weight": np.where(Y, 5, -1), "balance_classes": True}, "of class 0"),
        ({"validation": (with_value(X, 0, np.nan), Y)}, "validation x holds NaN"),
        ({"validation": (X, Y, 0 * W)}, "validation sample_weight sums to 0"),
        ({"validation": 1.5}, "fraction"),
        ({"validation": 0.001}, "empty"),
        ({"validation": X}, "validation must be"),
        ({"early_stopping": dnn.EarlyStopping()}, "needs a validation set"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 1}, r"layer 1 \(BatchNorm\) would erase its input"),
        ({"epochs": 1.5}, "epochs"),
        ({"optimizer": "adam"}, "optimizer"),
        ({"clip_norm": -1}, "clip_norm"),
        ({"checkpoint": "absent/folder/run.safetensors"}, "cannot write the checkpoint"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(change, message):
    net, untouched = stateful_net(dtype="float32"), stateful_net(dtype="float32")
    assert fit(net, X, Y, epochs=1) == fit(untouched, X, Y, epochs=1)
    with pytest.raises((TypeError, ValueError, OSError), match=message):
        fit(net, **{"x": X, "y": Y, "optimizer": dnn.SGD()} | change)
    assert fit(net, X, Y, epochs=1) == fit(untouched, X, Y, epochs=1)
    assert_same_weights(net, untouched)


@pytest.mark.parametrize("y", [[0, 3], [0, -1], [0, 1.5], [[1, 0, 0], [1, 1, 0]]])
def test_class_labels_are_checked(y):
    with pytest.raises(ValueError, match=r"y\[1\]"):
        fit(build("reference", (3,), [dnn.Dense(3)], SOFTMAX), X[:2], y)


def test_a_second_sigmoid_is_pointed_out():
    with pytest.warns(UserWarning, match="applies it again"):
        fit(build("reference", (3,), [dnn.Dense(1, "sigmoid")], BINARY), X, Y)


def test_transforms_that_would_undo_a_mask_are_refused():
    pipeline = dnn.Pipeline(transforms=[dnn.Standardize()])
    with pytest.raises(ValueError, match="padding that layer 0 masks"):
        fit(build("reference", (3, 1), [dnn.GRU(1, mask_value=0)], pipeline=pipeline), X[..., None], Y)


def one_weight_each(arch, rows):
    """A net whose i-th weight halves whenever sample i is trained on, alone in its batch."""
    net = build(arch, (rows,), [dnn.Dense(1, bias=False)])
    net.set_weights({"0.weight": np.ones((1, rows))})
    return net, (np.eye(rows), np.zeros(rows)), {"batch_size": 1, "optimizer": dnn.SGD(0.25)}


def test_each_sample_is_used_once_an_epoch_and_held_out_ones_never(arch):
    net, data, options = one_weight_each(arch, 10)
    for _ in range(2):
        history = fit(net, *data, validation=0.3, **options)
    assert sorted(net.get_weights()["0.weight"][0]) == [1 / 16] * 7 + [1] * 3
    assert history["validation_loss"] == [1, 1]


def test_every_epoch_has_its_own_order():
    # With a step that lands on the target, the bias tells which sample came last.
    net, last = build("reference", (1,), [dnn.Dense(1)]), []

    def note(net, history):
        last.append(net.get_weights()["0.bias"][0])

    for shuffle in (True, False):
        fit(
            net,
            np.zeros(9),
            range(9),
            epochs=8,
            batch_size=1,
            optimizer=dnn.SGD(0.5),
            callback=note,
            shuffle=shuffle,
        )
    assert len(set(last[:8])) > 3 and last[8:] == [8] * 8


def test_a_second_fit_goes_on_only_with_an_equal_optimizer(arch):
    whole, halves, reset, changed = (stateful_net(arch) for _ in range(4))
    fit(whole, X, Y, W, epochs=4)
    for net in (halves, reset, changed):
        fit(net, X, Y, W)
    reset.reset_optimizer()
    fit(changed, X, Y, W, epochs=0, optimizer=dnn.SGD())
    for net in (halves, reset, changed):
        fit(net, X, Y, W, optimizer=dnn.Adam(1e-3))
    assert_same_weights(halves, whole)
    assert_same_weights(reset, changed)
    assert relative_error(reset.get_weights(), whole.get_weights()) > 1e-5


def test_kept_programs_read_the_new_data(arch):
    net = small_net(arch)
    for data in (events(24, 1), events(24, 2), events(13, 3)[:2], events(30, 4)[:2], events(9, 5)[:2]):
        fresh = net.to(arch)
        assert fit(net, *data) == fit(fresh, *data)


def test_large_arrays_train_alike_and_are_not_kept(arch, monkeypatch):
    copied, shared, x = small_net(arch), small_net(arch), X.copy()
    fit(copied, x, Y, W, validation=0.25)
    monkeypatch.setattr("dnn.training.datasets.KEPT_BYTES", 0)
    fit(shared, x, Y, W, validation=0.25)
    assert_same_weights(shared, copied)
    alive = weakref.ref(x)
    del x
    assert alive() is None


def test_the_scale_of_the_weights_does_not_matter():
    histories = [fit(small_net(dtype="float32"), X, Y, W * scale) for scale in (1, 2.0**-200, 2.0**200)]
    assert histories[0] == histories[1] == histories[2]


def test_a_regression_has_no_classes_to_balance():
    with pytest.raises(ValueError, match="balance_classes needs"):
        fit(build("reference", (3,), [dnn.Dense(1)]), X, Y, balance_classes=True)


@pytest.mark.parametrize("loss", [BINARY, SQUARED])
def test_balancing_gives_each_class_the_same_sum(loss):
    pipeline = dnn.Pipeline(classes=["background", "signal"])
    balanced, by_hand = (build("reference", (3,), [dnn.Dense(1)], loss, pipeline=pipeline) for _ in range(2))
    fit(balanced, X, Y, W, balance_classes=True)
    fit(by_hand, X, Y, W / np.where(Y, W[Y].sum(), W[~Y].sum()))
    assert relative_error(balanced.get_weights(), by_hand.get_weights()) < 1e-12


def test_accumulated_batches_equal_one_large_batch(arch):
    large, accumulated, options = small_net(arch), small_net(arch), {"l2": 0.01, "clip_norm": 0.1}
    expected = fit(large, X, Y, W, batch_size=10, **options)
    assert_allclose(
        fit(accumulated, X, Y, W, batch_size=5, accumulate=2, **options)["loss"], expected["loss"]
    )
    assert relative_error(accumulated.get_weights(), large.get_weights()) < 1e-12


def test_a_layers_penalty_replaces_the_nets_and_spares_biases():
    net = build("reference", (3,), [dnn.Dense(2, l2=0.0), dnn.Dense(1)])
    weights, plain = net.get_weights(), net.gradients(X, Y)
    loss, gradients = net.gradients(X, Y, l2=0.5)
    assert loss - plain[0] == pytest.approx(0.5 * np.sum(weights["1.weight"] ** 2))
    assert (
        relative_error(gradients, plain[1] | {"1.weight": plain[1]["1.weight"] + weights["1.weight"]}) < 1e-14
    )


@pytest.mark.parametrize(
    ("momentum", "mean"), [(0.5, 1.5 / 16 + 3.5 / 8 + 5.5 / 4 + 7.5 / 2), (None, 4.5), (-1, 6.5)]
)
def test_running_statistics(arch, momentum, mean):
    net = build(arch, (1,), [dnn.BatchNorm(momentum)])
    for first in (1, 5):
        fit(net, np.arange(first, first + 4), np.zeros(4), epochs=1, batch_size=2, shuffle=False)
    assert net.get_weights()["0.running_mean"] == pytest.approx([mean])


@pytest.mark.parametrize("batch_size", [1, 24])
def test_divergence_stops_training_and_leaves_finite_weights(arch, batch_size):
    net = build(arch, (3,), [dnn.Dense(4), dnn.Dense(1)], dtype="float32")
    with pytest.raises(dnn.TrainingDiverged, match="lower the learning rate"):
        fit(net, X, Y, epochs=50, batch_size=batch_size, optimizer=dnn.SGD(1e3, 0.9))
    assert all(np.isfinite(w).all() for w in net.get_weights().values())


def test_an_update_that_overflows_is_caught_though_its_loss_was_finite(arch):
    net = small_net(arch, dtype="float32")
    with pytest.raises(dnn.TrainingDiverged, match="in epoch 1"):
        fit(net, X, Y, epochs=1, batch_size=24, optimizer=dnn.SGD(1e42))
    assert_same_weights(net, small_net(dtype="float32"))


def test_early_stopping_restores_the_best_epochs_whole_state(arch):
    stopped, shorter = stateful_net(arch), stateful_net(arch)
    options = {"optimizer": dnn.Adam(0.1), "validation": events(12, 9)[:2]}
    history = fit(stopped, X, Y, epochs=200, early_stopping=dnn.EarlyStopping(3), **options)
    assert history.stopped_early and len(history["loss"]) == history.best_epoch + 3
    assert history.best_epoch == np.argmin(history["validation_loss"]) + 1
    fit(shorter, X, Y, epochs=history.best_epoch, **options)
    assert fit(stopped, X, Y, **options) == fit(shorter, X, Y, **options)
    assert_same_weights(stopped, shorter)


def test_the_starting_weights_can_be_the_best():
    net, stopping = small_net(), dnn.EarlyStopping(3, every=2, from_start=True)
    history = fit(net, X, Y, epochs=9, optimizer=dnn.SGD(0.5), validation=(X, ~Y), early_stopping=stopping)
    assert (history.best_epoch, history.epochs) == (0, 4)
    assert_same_weights(net, small_net())


def test_a_callback_may_use_the_net_and_stop_training(arch):
    net, plain = stateful_net(arch), stateful_net(arch)

    def callback(net, history):
        assert net.evaluate(X[:9], Y[:9], W[:9]) == history["validation_loss"][-1]
        net.predict(X), net.gradients(X[:5], Y[:5])
        with pytest.raises(RuntimeError, match="while the net is training"):
            fit(net, X, Y)
        return history.epochs == 2

    history = fit(net, X, Y, epochs=9, validation=(X[:9], Y[:9], W[:9]), callback=callback)
    assert history["loss"] == fit(plain, X, Y)["loss"]


@pytest.mark.parametrize(("answer", "epochs"), [(np.True_, 1), (17, 3), (0.5, 3), (np.ones(2), 3)])
def test_only_true_from_a_callback_stops_training(answer, epochs):
    assert fit(small_net(), X, Y, epochs=3, callback=lambda net, history: answer).epochs == epochs


@pytest.mark.parametrize("layer", [dnn.BatchNorm(), dnn.BatchNorm(per_activation=True, trainable=False)])
def test_batches_of_one_serve_a_batch_norm_over_positions_or_a_frozen_one(layer):
    net = build("reference", (1, 3), [layer, dnn.Flatten(), dnn.Dense(1)], BINARY)
    first, second = fit(net, X[:, None], Y, batch_size=1)["loss"]
    assert second < first


def test_schedules():
    assert [dnn.StepDecay(2, 0.5)(epoch) for epoch in range(5)] == [1, 1, 0.5, 0.5, 0.25]
    assert dnn.ExponentialDecay(0.5)(3) == 0.125
    cosine = dnn.CosineDecay(5, floor=0.2, warmup=1)
    assert [cosine(epoch) for epoch in (0, 1, 3, 5, 9)] == pytest.approx([0.5, 1, 0.6, 0.2, 0.2])


def test_the_progress_bar(capsys):
    fit(small_net(), X, Y)
    assert capsys.readouterr() == ("", "")
    history = fit(small_net(), X, Y, progress=True)
    shown = capsys.readouterr().err
    assert "epoch 2/2 100%" in shown and f"loss {history['loss'][-1]:.4g}" in shown


def test_magic_reaches_the_reference_auc(fast_arch, public_data):
    from sklearn.metrics import roc_auc_score

    table = np.random.default_rng(0).permutation(np.loadtxt(public_data("magic04.data"), str, delimiter=","))
    x, y, test = table[:, :-1].astype(float), table[:, -1] == "g", len(table) // 5
    pipeline = dnn.Pipeline(transforms=[dnn.Standardize()])
    net = dnn.DeepNet(
        fast_arch, (10,), [dnn.Dense(64, "relu")] * 3 + [dnn.Dense(1)], BINARY, pipeline=pipeline
    )
    net.fit(x[test:], y[test:], epochs=20, progress=False)
    assert roc_auc_score(y[:test], net.predict(x[:test])) > 0.92
