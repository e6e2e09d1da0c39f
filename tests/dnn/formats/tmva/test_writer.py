"""Each exported file is read back, and is scored by the real Reader where there is a ROOT."""

from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import pytest

import dnn
from benchmarks import root_reader
from dnn import GRU, LSTM, RNN, Activation, AveragePool, BatchNorm, Conv, Dense, Flatten, MaxPool, Reshape
from dnn.data.pipeline import Variable
from tests.dnn.formats.nets import TRANSFORMED, assert_close, events, random_net, rows, transformed_net
from tests.dnn.formats.tmva import cases

BINARY, SOFTMAX = "binary_cross_entropy", "softmax_cross_entropy"
IMAGE = dnn.Pipeline(features=[Variable("image", size=16), Variable("ratio", "a<b&&c>d", 4)], flat=True)
NETS = {
    "dense": (
        (5,),
        [Dense(7, "gauss"), dnn.Dropout(0.5), Dense(4, "softsign", bias=False), Dense(1)],
        BINARY,
    ),
    "multiclass": ((5,), [Dense(4, "symmetric_relu"), Dense(3)], SOFTMAX),
    "several_labels": ((5,), [Dense(3)], BINARY),
    "softmax_layer": ((5,), [Dense(3, "softmax")]),
    "activations": ((5,), [Activation("tanh"), Dense(4), Activation("relu"), Activation("sigmoid")]),
    "no_weights": ((2, 3), [Flatten()]),
    "norm_first": ((5,), [BatchNorm(), Dense(4), BatchNorm(activation="relu"), Dense(1)], BINARY),
    "channel_norm": ((2, 4, 5), [Conv(3, 3, padding=1), BatchNorm(activation="relu"), Flatten(), Dense(2)]),
    "value_norm": ((2, 3, 4), [Conv(3, 2), BatchNorm(per_activation=True), Conv(2, 2)]),
    "volume_norm": ((2, 2, 3, 2), [BatchNorm(), Flatten(), Dense(1)], BINARY),
    "uneven_stride": ((2, 8, 7), [Conv(3, (3, 2), stride=(2, 3), activation="tanh")]),
    "same_padding": ((2, 6, 5), [Conv(3, 4, padding="same"), Conv(2, 3, stride=2, padding=((0, 2), (3, 1)))]),
    "groups_dilation": ((4, 6, 6), [Conv(6, 2, dilation=(2, 3), groups=2, bias=False)]),
    "one_axis": ((2, 9), [Conv(3, 3, padding="same", activation="relu"), MaxPool(2), AveragePool(2)]),
    "one_channel_one_axis": ((1, 9), [Conv(3, 3), dnn.GlobalAveragePool(), Dense(1)], BINARY),
    "uneven_pool": ((2, 7, 8), [MaxPool((2, 3)), Activation("tanh"), Flatten(), Dense(3)], SOFTMAX),
    "averages": ((2, 5, 6), [AveragePool(3, 2, padding=1), dnn.GlobalAveragePool()]),
    "reshapes": ((12,), [Dense(12), Reshape(2, 6), Reshape(1, 3, 4), dnn.Permute(1, 0, 2), Conv(2, 1)]),
    "recurrent": ((4, 3), [RNN(3, True), LSTM(4, True), GRU(2, reset_after=False), Dense(1)], BINARY),
    "gru_last": ((4, 3), [GRU(5), BatchNorm(), Dense(1)], BINARY),
    "gru_sequence": ((4, 3), [GRU(2, True), GRU(3, True)]),
    "one_step": ((1, 3), [LSTM(2, True), Dense(2)]),
    "mixed": ((2, 6), [Conv(3, 3), LSTM(4, True), BatchNorm(), Conv(2, 2), Flatten(), Dense(1)], BINARY),
    "arrays": ((1, 4, 5), [Conv(2, 2), Flatten(), Dense(1)], BINARY, IMAGE),
}
EXPORTS = [*NETS, *TRANSFORMED, "standardised_arrays", "norm_far_from_zero", *cases.NAMES]


@dataclass
class Export:
    path: object
    x: np.ndarray
    scores: np.ndarray


def net_and_events(name, folder):
    if name in NETS:
        net = random_net(*NETS[name])
        return net, events((20,) if name == "arrays" else net.input_shape)
    if name in TRANSFORMED:
        return transformed_net(*TRANSFORMED[name])
    if name == "standardised_arrays":
        x = 3 + 2 * events((20,))
        pipeline = dnn.Pipeline(features=IMAGE.features, transforms=[dnn.Standardize().fit(x)], flat=True)
        return random_net(*NETS["arrays"][:3], pipeline), x
    if name == "norm_far_from_zero":
        net = random_net((2, 3, 3), [BatchNorm()])
        net.set_weights({"0.running_mean": np.array([1e4, -1e4])})
        return net, events((2, 3, 3)) + np.float32([1e4, -1e4])[:, None, None]
    return dnn.load(cases.weight_file(name, folder)), cases.arrays(name)["inputs"]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder, result = tmp_path_factory.mktemp("exports"), {}
    for name in EXPORTS:
        net, x = net_and_events(name, folder)
        result[name] = Export(folder / f"{name}.out.xml", rows(x), rows(net.predict(x)))
        net.save(result[name].path)
    return result


@pytest.fixture(scope="module")
def real_scores(exports):
    if not root_reader.has_root():
        pytest.skip("ARCHNET_ROOT_PYTHON names no Python that has ROOT")
    return root_reader.score({export.path: export.x for export in exports.values()})


@pytest.mark.parametrize("name", EXPORTS)
def test_the_file_reads_back(name, exports):
    export = exports[name]
    assert_close(dnn.load(export.path).predict(export.x), export.scores)


@pytest.mark.parametrize("name", EXPORTS)
def test_the_real_reader_agrees(name, exports, real_scores):
    assert_close(real_scores[exports[name].path][0], exports[name].scores)


@pytest.mark.parametrize(
    "name", ["dense_decorr_expr", "cnn_array_input", "targets_spectators", "cnn_multiclass"]
)
def test_code_that_declared_the_original_variables_needs_no_change(name, exports):
    def declarations(root):
        entries = [
            entry
            for section in ("Variables", "Spectators", "Targets")
            for entry in root.findall(f"{section}/*")
        ]
        names = [(entry.tag, entry.get("Label"), entry.get("Expression")) for entry in entries]
        return names, [entry.attrib for entry in root.findall("Classes/Class")]

    assert declarations(ElementTree.parse(exports[name].path)) == declarations(
        ElementTree.fromstring(cases.text(name))
    )


def test_weights_keep_their_bits(tmp_path):
    net = random_net((5,), [Dense(40, "tanh"), Dense(1)], BINARY)
    net.save(tmp_path / "net.xml")
    np.testing.assert_equal(dnn.load(tmp_path / "net.xml").get_weights(), net.get_weights())


@pytest.mark.parametrize(
    ("shape", "layer", "cause"),
    [
        ((4,), Dense(3, "gelu"), "no activation 'gelu'"),
        ((4,), dnn.Residual(Dense(4)), "no such layer"),
        ((3, 4), Dense(3), "flat vector"),
        ((3, 4), dnn.Permute(1, 0), "no such layer"),
        ((3, 4), dnn.ConvTranspose(2, 2), "no such layer"),
        ((1, 3, 3, 3), Conv(2, 2), "two axes, not 3"),
        ((1, 5, 5), MaxPool(3, padding=1), "reach past"),
        ((1, 5, 5), MaxPool(2, ceil=True), "reach past"),
        ((1, 5, 5), AveragePool(2, ceil=True), "different sizes"),
        ((1, 5, 5), AveragePool(3, padding=1, count_padding=False), "different sizes"),
        ((3, 4), LSTM(2, mask_value=0), "mask"),
        ((3, 4), RNN(2, nonlinearity="relu"), "ReLU"),
    ],
)
def test_what_tmva_lacks_is_refused_by_name_and_nothing_is_lost(shape, layer, cause, tmp_path):
    (path := tmp_path / "net.xml").write_text("earlier")
    with pytest.raises(ValueError, match=rf"layer 1 \({type(layer).__name__}\).*{cause}"):
        random_net(shape, [Activation("tanh"), layer]).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        (dnn.Pipeline(transforms=[dnn.Normalize()]), "not been fitted"),
        (dnn.Pipeline(target_transforms=[dnn.Decorrelate(matrix=np.eye(2))]), "Decorrelate on targets"),
        (
            dnn.Pipeline(features=["a", "a"], transforms=[dnn.Decorrelate(matrix=np.eye(2))]),
            "same expression",
        ),
        (dnn.Pipeline(features=["a", "b\0"]), "XML cannot hold"),
        (dnn.Pipeline(targets=["a"]), "names 1 targets, but the net gives 2"),
        (
            dnn.Pipeline(transforms=[dnn.Standardize(mean=[0, 1.7e18], scale=[1, 1])]),
            "'x1' is too large and varies too little",
        ),
    ],
)
def test_a_pipeline_that_tmva_cannot_hold_is_refused(pipeline, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        random_net((2,), [Dense(2)], pipeline=pipeline).save(tmp_path / "net.xml")
