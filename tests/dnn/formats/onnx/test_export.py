import json
from dataclasses import dataclass

import numpy as np
import onnx
import pytest

import dnn
from architectures.interface.activation import FORMULAS
from dnn import (
    GRU,
    LSTM,
    RNN,
    Activation,
    AveragePool,
    BatchNorm,
    Conv,
    ConvTranspose,
    Dense,
    Flatten,
    MaxPool,
    Permute,
    Residual,
)
from dnn.layers import BUILT_IN
from tests.dnn.formats.nets import TRANSFORMED, assert_close, events, random_net, transformed_net
from tests.dnn.formats.tmva import cases

onnxruntime = pytest.importorskip("onnxruntime")

NETS = {
    **{name: ((4,), [Dense(5, name), Dense(2)]) for name in FORMULAS},
    "alpha": ((4,), [Activation("leaky_relu", 0.3), Activation("elu", 0.5)]),
    "nothing": ((4,), [dnn.Dropout(0.5)]),
    "binary": ((4,), [Dense(1, bias=False)], "binary_cross_entropy"),
    "multiclass": ((4,), [Dense(3)], "softmax_cross_entropy"),
    "classes_as_channels": ((2, 3, 3), [Conv(4, 3)], "softmax_cross_entropy"),
    "softmax_axes": (
        (2, 3, 4),
        [Conv(3, 1, activation="softmax"), Activation("softmax", axis=1), Dense(2, "softmax")],
    ),
    "dense_on_steps": ((3, 4), [Dense(5), Dense(2, bias=False)]),
    "shapes": ((2, 3, 4), [Permute(2, 0, 1), dnn.Reshape(-1, 3), Permute(1, 0), Flatten(), Dense(2)]),
    "conv_1d": ((2, 9), [Conv(4, 4, stride=2, padding="same"), Conv(2, 2, dilation=2, groups=2, bias=False)]),
    "conv_2d": ((2, 6, 7), [Conv(3, (3, 2), (1, 2), ((0, 2), (1, 0)), activation="relu")]),
    "conv_3d": (
        (2, 4, 4, 4),
        [Conv(2, 2, padding=1), MaxPool(2), AveragePool(2, 1), dnn.GlobalAveragePool()],
    ),
    "conv_4d": ((1, 3, 4, 3, 5), [Conv(2, 2, padding=1), MaxPool(2, ceil=True), AveragePool(2, 1, 1)]),
    "transposed_1d": (
        (2, 5),
        [ConvTranspose(4, 4, 2, 2, output_padding=1), ConvTranspose(2, 2, 3, "same", groups=2)],
    ),
    "transposed_2d": (
        (2, 3, 3),
        [ConvTranspose(3, 3, (2, 3), dilation=(2, 1), output_padding=(1, 2), activation="elu")],
    ),
    "transposed_3d": ((1, 2, 3, 2), [ConvTranspose(2, 3, 2, "same", bias=False)]),
    "max_pool": ((2, 7, 6), [MaxPool(3, 2, 1, ceil=True), MaxPool(2, 1, "same"), MaxPool(3)]),
    "ceil_drops_a_window": ((2, 5), [MaxPool(2, 2, 1, ceil=True)]),
    "average_pool": ((2, 6, 7), [AveragePool(3, 2, 1, ceil=True), AveragePool(3, 1, 1)]),
    "average_of_inputs": ((2, 6, 7), [AveragePool(3, 2, 1, ceil=True, count_padding=False)]),
    "batch_norm": (
        (2, 3, 4),
        [BatchNorm(activation="relu"), BatchNorm(per_activation=True), Flatten(), BatchNorm()],
    ),
    "residual": (
        (2, 4),
        [Residual([Conv(3, 1), Residual(BatchNorm())], Conv(3, 3, padding=1), "relu"), Conv(1, 1)],
    ),
    "recurrent": ((4, 3), [RNN(3, True), RNN(3, True, nonlinearity="relu"), GRU(4, True), LSTM(2)]),
    "gru_reset_before": ((4, 3), [LSTM(3, True), GRU(2, reset_after=False)]),
}
MASKED = {
    "last": [LSTM(3, mask_value=-9)],
    "sequence": [GRU(3, True, mask_value=-9)],
    "carried": [RNN(3, True, mask_value=-9), Dense(2), Permute(1, 0), BatchNorm(), Permute(1, 0), LSTM(2)],
    "embedded": [Dense(4, "relu"), BatchNorm(), Residual(GRU(4, True, mask_value=-9)), LSTM(2)],
    "lost": [RNN(3, True, mask_value=-9), Flatten(), dnn.Reshape(5, 3), LSTM(2)],
    "other_axis": [RNN(5, True, mask_value=-9), Permute(1, 0), LSTM(2)],
    "into_residual": [GRU(3, True, mask_value=-9), Residual(LSTM(3, True), RNN(3, True)), GRU(2)],
    "out_of_residual": [Residual(LSTM(3, True, mask_value=-9)), GRU(2)],
    "out_of_shortcut": [Residual(Dense(3), LSTM(3, True, mask_value=-9)), GRU(2)],
}


def exported(net, folder):
    """The checked model, and a function that runs it."""
    net.save(path := folder / "net.onnx")
    onnx.checker.check_model(model := onnx.load(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return model, lambda x: session.run(["output"], {"input": x})[0]


def assert_agrees(net, x, folder):
    run, expected = exported(net, folder)[1], net.predict(x)
    assert_close(np.r_[run(x[:1]), run(x[1:])], expected)


def test_the_nets_cover_every_layer():
    assert {type(layer) for _, layers, *_ in NETS.values() for layer in layers} == set(BUILT_IN)


@pytest.mark.parametrize("name", NETS)
def test_layers(name, tmp_path):
    assert_agrees(random_net(*NETS[name]), 2 * events(NETS[name][0]), tmp_path)


@pytest.mark.parametrize("name", MASKED)
def test_masked_steps_at_the_start_in_the_middle_at_the_end_and_everywhere(name, tmp_path):
    x = events((5, 3))
    x[0, :2] = x[1, 1:4:2] = x[2, 3:] = x[3] = x[4, 2, :2] = -9
    assert_agrees(random_net((5, 3), MASKED[name]), x, tmp_path)


@pytest.mark.parametrize("name", TRANSFORMED)
def test_transforms(name, tmp_path):
    assert_agrees(*transformed_net(*TRANSFORMED[name]), tmp_path)


def test_rotated_targets(tmp_path):
    assert_agrees(*transformed_net([], [dnn.PCA(), dnn.Decorrelate()]), tmp_path)


@pytest.mark.parametrize("name", cases.SOUND)
def test_converted_weight_files_give_the_readers_scores(name, tmp_path):
    case, run = cases.arrays(name), exported(dnn.load(cases.weight_file(name, tmp_path)), tmp_path)[1]
    assert_close(run(case["inputs"]), case["outputs"])


@pytest.mark.parametrize("shape", [(3,), (3, 4)])
def test_batch_norm_far_from_zero(shape, tmp_path):
    net = random_net(shape, [BatchNorm()])
    net.set_weights({"0.running_mean": np.full(3, 1e4)})
    assert_agrees(net, events(shape) + 1e4, tmp_path)


@pytest.mark.parametrize("name", ["gauss", "uniform"])
def test_nan_spoils_its_own_event_alone(name, tmp_path):
    net, x = transformed_net(*TRANSFORMED[name])
    x[0, 1] = np.nan
    scores = exported(net, tmp_path)[1](x)
    assert np.isnan(scores[0]).all()
    assert_close(scores[1:], net.predict(x[1:]))


def test_a_float64_net_becomes_float32(tmp_path):
    net = dnn.DeepNet("cpu", (4,), [Dense(3, "tanh")], loss="mean_squared_error", dtype="float64")
    model, run = exported(net, tmp_path)
    assert {constant.data_type for constant in model.graph.initializer} == {onnx.TensorProto.FLOAT}
    assert_close(run(events((4,))), net.predict(events((4,))))


def test_names_are_metadata(tmp_path):
    model = exported(dnn.load(cases.weight_file("dense_decorr_expr", tmp_path)), tmp_path)[0]
    metadata = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert metadata["feature_names"] == ["myvar1", "myvar2", "var3", "var4"]
    assert metadata["feature_expressions"]["myvar1"] == "var1+var2"
    assert metadata["class_names"] == ["Background", "Signal"]


def test_a_plain_net_is_plain_operators(tmp_path):
    layers = [Conv(2, 3, activation="relu"), BatchNorm(), MaxPool(2), Flatten(), Dense(1)]
    model = exported(random_net((1, 6, 6), layers, "binary_cross_entropy"), tmp_path)[0]
    operators = ["Conv", "Relu", "BatchNormalization", "MaxPool", "Flatten", "Gemm", "Sigmoid"]
    assert [node.op_type for node in model.graph.node] == operators


def test_a_custom_layer_is_refused_by_name(tmp_path):
    @dataclass(frozen=True)
    class Mine(dnn.Layer):
        def record(self, step, x):
            return x, lambda dy: dy

    with pytest.raises(ValueError, match=r"layer 0.body.1 \(Mine\)"):
        random_net((3,), [Residual([Dense(3), Mine()])]).save(tmp_path / "net.onnx")
