import json
import os
import random
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import dnn
from tests.dnn.support import (
    assert_same_weights,
    build,
    events,
    fit,
    relative_error,
    scramble,
    small_net,
    stateful_net,
)
from tests.dnn.zoo import EVERY_NET

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def contents(path):
    with safetensors.safe_open(path, "np") as file:
        record = json.loads(file.metadata()["archnet"])
    del record["checksum"]
    return record, safetensors.numpy.load_file(path)


def rewrite(path, record, arrays):
    safetensors.numpy.save_file(arrays, path, {"archnet": json.dumps(record)})


@pytest.mark.parametrize("name", EVERY_NET)
def test_every_layer_comes_back(path, name):
    net = scramble(build("reference", *EVERY_NET[name], seed=4), np.random.default_rng(0))
    net.save(path)
    loaded = dnn.load(path, "reference")
    assert (loaded.layers, loaded.input_shape, loaded.loss, loaded.seed) == (
        net.layers,
        net.input_shape,
        net.loss,
        4,
    )
    assert_same_weights(loaded, net)
    assert_same_weights(net, safetensors.numpy.load_file(path))


def test_state_and_pipeline_move_to_another_architecture(fast_arch, path):
    data, net = (
        events(),
        stateful_net(pipeline=dnn.Pipeline(features=["a", "b", "c"], transforms=[dnn.PCA()])),
    )
    fit(net, *data)
    net.save(path)
    loaded = dnn.load(path, fast_arch, threads=1)
    assert loaded.pipeline.feature_names == ["a", "b", "c"]
    assert_allclose(loaded.predict(data[0]), net.predict(data[0]), rtol=1e-12)
    for each in (net, loaded):
        fit(each, *data, optimizer=dnn.SGD(0.1))
    assert relative_error(loaded.get_weights(), net.get_weights()) < 1e-10
    assert dnn.load(path, "reference", dtype="float32").predict(data[0]).dtype == np.float32


def test_version_1_files_open_and_resume(tmp_path):
    expected = np.load(FIXTURES / "version-1.npz")
    net = dnn.load(FIXTURES / "version-1.safetensors", "reference")
    assert_allclose(net.predict(expected["x"]), expected["scores"], rtol=1e-9)

    (checkpoint := tmp_path / "run.safetensors").write_bytes(
        (FIXTURES / "version-1-checkpoint.safetensors").read_bytes()
    )
    resumed = build("reference", net.input_shape, net.layers, net.loss, pipeline=net.pipeline)
    options = {"validation": 0.25, "early_stopping": dnn.EarlyStopping(5), "checkpoint": checkpoint}
    history = fit(resumed, expected["x"], expected["y"], epochs=3, **options)
    assert_allclose(history["loss"], expected["losses"], rtol=1e-9)


@dataclass(frozen=True)
class Twice(dnn.Layer):
    def record(self, step, x):
        step.k.Add(y := step.new_y(), x, x)
        return y, None


def test_a_custom_layer_loads_only_if_its_class_is_given(path):
    build("reference", (2,), [Twice()]).save(path)
    with pytest.raises(ValueError, match="'Twice'; pass that class in custom_layers="):
        dnn.load(path, "reference")
    assert_array_equal(dnn.load(path, "reference", custom_layers=[Twice]).predict([[1, 2]]), [[2, 4]])


def nested(depth):
    layer = {"type": "Flatten", "options": {}}
    for _ in range(depth):
        layer = {"type": "Residual", "options": {"body": [layer]}}
    return [layer]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version 2; upgrade"),
        ({"input_shape": [10**12]}, "a sample may hold"),
        ({"input_shape": [10**8]}, r"lacks 0.weight of shape \(4, 100000000\)"),
        ({"input_shape": [1] * 100}, "axes"),
        ({"layers": nested(200)}, "nested 32 deep"),
        ({"layers": nested(0) * 20_000}, "10000 layers"),
        ({"layers": [{"type": "this", "options": {}}]}, "unknown layer 'this'"),
        ({"layers": [{"type": "custom:this.s", "options": {}}]}, "custom_layers"),
        ({"layers": [{"type": "Reshape", "options": {"shape": [10**999] * 3000}}]}, "16 entries"),
        ({"layers": [{"type": "MaxPool", "options": {"size": [2**30] * 9000}}]}, "16 axes"),
        ({"layers": []}, "no layer has a weight named"),
        ({"dtype": "object"}, "unknown dtype"),
        ({"counters": {"clock": 2**70}}, "at most"),
        ({"padding": " " * 2**24}, "limit"),
    ],
)
def test_an_absurd_description_is_refused(path, change, message):
    small_net().save(path)
    record, arrays = contents(path)
    rewrite(path, record | change, arrays)
    with pytest.raises(ValueError, match=f"cannot open .*model.safetensors: .*{message}"):
        dnn.load(path, "reference")
    assert "this" not in sys.modules


def test_other_files_are_refused(path):
    with pytest.raises(FileNotFoundError):
        dnn.load(path, "reference")
    path.write_text("a,b\n1,2\n3,4\n")
    with pytest.raises(ValueError, match="not a safetensors file"):
        dnn.load(path, "reference")
    safetensors.numpy.save_file(small_net().get_weights(), path)
    with pytest.raises(ValueError, match="no description"):
        dnn.load(path, "reference")
    with pytest.raises(ValueError, match="must end in"):
        small_net().save(path.with_suffix(".h5"))


def test_damaged_bytes_never_give_other_weights(path):
    (net := stateful_net()).save(path)
    whole, chance = path.read_bytes(), random.Random(0)
    for trial in range(400):
        damaged, place = bytearray(whole), chance.randrange(len(whole))
        damaged[place] ^= 1 << chance.randrange(8)
        path.write_bytes(damaged if trial % 4 else whole[:place])
        try:
            loaded = dnn.load(path, "reference")
        except ValueError:
            continue
        assert loaded.layers == net.layers
        assert_same_weights(loaded, net)


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    3,
    2**31,
    10**30,
    10**400,
    1e308,
    float("nan"),
    "",
    "same",
    [],
    [[]],
    [2**40] * 3,
    {},
]


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def test_fuzzed_descriptions_load_or_give_a_value_error(path):
    (record, arrays), chance, refused = contents(FIXTURES / "version-1.safetensors"), random.Random(0), 0
    for _ in range(int(os.environ.get("ARCHNET_FUZZ", 400))):
        fuzzed = json.loads(json.dumps(record))
        holder, key = chance.choice(list(places_in(fuzzed)))
        if chance.random() < 0.1:
            del holder[key]
        else:
            holder[key] = chance.choice(ODD_VALUES)
        rewrite(path, fuzzed, arrays)
        try:
            dnn.load(path, "reference")
        except ValueError:
            refused += 1
    assert refused > 200


SAVING = """
import resource, signal, sys, dnn
net = dnn.DeepNet("reference", (100,), [dnn.Dense(100)])
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
net.save("model.safetensors")
"""


@pytest.mark.parametrize("outcome", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_save_that_breaks_off_leaves_the_earlier_file_whole(python, path, outcome):
    small_net().save(path)
    done = python("-B", "-c", SAVING, outcome, check=False)
    if outcome == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "OSError" in done.stderr and list(path.parent.iterdir()) == [path]
    assert_same_weights(dnn.load(path, "reference"), small_net())


def test_saving_again_keeps_a_link_and_the_permissions(path):
    path.touch(0o600)
    (link := path.with_name("latest.safetensors")).symlink_to(path)
    small_net().save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600 and path.stat().st_size
