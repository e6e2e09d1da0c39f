import signal

import pytest

import dnn
from tests.dnn.support import BlockStream, assert_same_weights, events, fit, small_net, stateful_net

X, Y, W = events(60)
OPTIONS = {"epochs": 9, "validation": 0.25, "optimizer": dnn.Adam(0.1), "schedule": dnn.CosineDecay(9)}


def interrupt_in(epoch):
    def callback(net, history):
        if history.epochs == epoch:
            raise KeyboardInterrupt

    return callback


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


@pytest.mark.parametrize("data", [(X, Y, W), (BlockStream(X, Y, W),)], ids=["arrays", "stream"])
@pytest.mark.parametrize("stopping", [None, dnn.EarlyStopping(4)])
def test_a_resumed_run_ends_with_the_same_bits(arch, path, data, stopping):
    def new():
        return stateful_net(arch, dtype="float32", pipeline=dnn.Pipeline(transforms=[dnn.Standardize()]))

    options, unbroken = OPTIONS | {"early_stopping": stopping, "buffer_size": 1}, new()
    expected, checkpoint = fit(unbroken, *data, **options), dnn.Checkpoint(path, interval=0)
    for epoch in (3, 5):
        with pytest.raises(KeyboardInterrupt):
            fit(new(), *data, **options, checkpoint=checkpoint, callback=interrupt_in(epoch))
    for _ in ("to the end", "with nothing left to do"):
        history = fit(resumed := new(), *data, **options, checkpoint=checkpoint)
        assert history == expected and vars(history) == vars(expected)
        assert_same_weights(resumed, unbroken)
    assert fit(resumed, *data, **options) == fit(unbroken, *data, **options)


KILLED = """
import os, signal, dnn
from tests.dnn.support import events, fit, stateful_net

def die(net, history):
    if history.epochs == 3:
        os.kill(os.getpid(), signal.SIGKILL)

fit(stateful_net(), *events(), epochs=5, callback=die, checkpoint="run.safetensors")
"""


def test_resuming_after_a_kill(python, path):
    assert python("-c", KILLED, check=False).returncode == -signal.SIGKILL
    resumed, unbroken, epochs = stateful_net(), stateful_net(), []
    fit(
        resumed,
        *events(),
        epochs=5,
        checkpoint=path,
        callback=lambda net, history: epochs.append(history.epochs),
    )
    fit(unbroken, *events(), epochs=5)
    assert 1 not in epochs
    assert_same_weights(resumed, unbroken)
    assert_same_weights(dnn.load(path, "reference"), unbroken)


@pytest.mark.parametrize(
    ("net", "change", "cause"),
    [
        (small_net(), {}, "layers"),
        (stateful_net(seed=1), {}, "seed"),
        (stateful_net(pipeline=dnn.Pipeline(transforms=[dnn.PCA()])), {}, "pipeline"),
        (stateful_net(), {"batch_size": 9}, r"batch_size \(8, not 9\)"),
        (stateful_net(), {"optimizer": dnn.SGD()}, "optimizer"),
        (stateful_net(), {"sample_weight": W}, "data"),
        (stateful_net(), {"validation": 0.1}, "data"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(path, net, change, cause):
    fit(stateful_net(), X, Y, epochs=1, checkpoint=path)
    content, weights = path.read_bytes(), net.get_weights()
    with pytest.raises(ValueError, match=f"cannot resume .* differs in its {cause}"):
        fit(net, X, Y, checkpoint=path, **change)
    assert path.read_bytes() == content
    assert_same_weights(net, weights)
    assert fit(net, X, Y, checkpoint=dnn.Checkpoint(path, resume=False), **change).epochs == 2


def test_a_model_is_not_taken_for_a_checkpoint(path):
    small_net().save(path)
    with pytest.raises(ValueError, match="a model, not a checkpoint"):
        fit(small_net(), X, Y, checkpoint=path)
