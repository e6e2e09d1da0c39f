import re

import numpy as np
import pytest

import dnn
from tests.dnn.formats.nets import assert_close
from tests.dnn.formats.tmva import cases


@pytest.mark.parametrize("name", cases.SOUND)
def test_scores_are_the_readers(name, tmp_path):
    case = cases.arrays(name)
    assert_close(dnn.load(cases.weight_file(name, tmp_path)).predict(case["inputs"]), case["outputs"])


@pytest.mark.parametrize(
    "name", ["cnn_bnorm_pool", "dense_uniform_subset", "stacked_recurrent", "targets_spectators"]
)
def test_a_loaded_net_is_saved_moved_and_trained_like_any_other(name, tmp_path):
    case, net = cases.arrays(name), dnn.load(cases.weight_file(name, tmp_path))
    x, y = case["inputs"], case["outputs"]
    net.save(tmp_path / "net.safetensors")
    assert_close(dnn.load(tmp_path / "net.safetensors", "reference").predict(x[:3]), y[:3])
    targets = y[::-1] if net.pipeline.task == "regression" else y[:, 0] < np.median(y)
    history = net.fit(x, targets, epochs=10, batch_size=len(x), optimizer=dnn.Adam(1e-2), progress=False)
    assert history["loss"][-1] < history["loss"][0]


def test_variables_keep_their_labels_and_expressions(tmp_path):
    pipeline = dnn.load(cases.weight_file("dense_decorr_expr", tmp_path)).pipeline
    assert pipeline.feature_names == ["myvar1", "myvar2", "var3", "var4"]
    assert [feature.expression for feature in pipeline.features[:2]] == ["var1+var2", "var1-var2"]
    assert [spectator.expression for spectator in pipeline.spectators] == ["var1*2"]
    assert (pipeline.task, pipeline.classes) == ("binary", ("Background", "Signal"))


def test_arrays_are_one_variable_each(tmp_path):
    net = dnn.load(cases.weight_file("arrays_sequence", tmp_path))
    assert [(v.expression, v.size) for v in net.pipeline.features] == [(f"a{i}", 3) for i in range(4)]
    assert net.input_shape == (4, 3)


def test_a_transform_covers_every_element_of_an_array_as_in_training(tmp_path):
    net = dnn.load(cases.weight_file(cases.READER_IS_WRONG, tmp_path))
    extremes = re.findall(r'<Variable .* Min="(.*)" Max="(.*)"', cases.text(cases.READER_IS_WRONG))
    prepared = net.pipeline.prepare(np.array(extremes, float).T)
    np.testing.assert_allclose(prepared, np.repeat([[-1], [1]], 12, axis=1), atol=1e-6)


def test_batch_norm_after_a_convolution_is_per_activation(tmp_path):
    net = dnn.load(cases.weight_file("cnn_bnorm_pool", tmp_path))
    assert net.layers[1].per_activation
    assert net.get_weights()["1.weight"].shape == (4, 8, 8)


def test_the_signal_is_found_by_name(tmp_path):
    swap = ('"Background" Index="1"', '"Signal" Index="1"'), ('"Signal" Index="0"', '"qcd" Index="0"')
    assert dnn.load(cases.weight_file("dense_ftanh", tmp_path, *swap)).pipeline.classes == ("qcd", "Signal")


def test_a_file_older_than_the_sequence_flag_gives_the_last_state(tmp_path):
    case, path = (
        cases.arrays("rnn_last"),
        cases.weight_file("rnn_last", tmp_path, (' ReturnSequence="0"', "")),
    )
    assert_close(dnn.load(path).predict(case["inputs"]), case["outputs"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_on_windows(encoding, tmp_path):
    case, path = cases.arrays("dense_bnorm"), tmp_path / "WEIGHTS.XML"
    path.write_text(cases.text("dense_bnorm"), encoding, newline="\r\n")
    assert_close(dnn.load(path).predict(case["inputs"]), case["outputs"])


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("dense_ftanh", "DL::DL", "BDT::BDTG", "method 'BDT'"),
        ("dense_ftanh", "<MethodSetup", "<html><MethodSetup", "no TMVA weight file"),
        ("dense_ftanh", "</MethodSetup>", "", "truncated"),
        ("dense_ftanh", "</Variables>", "</Variable>", "not well-formed XML.*line"),
        ("dense_ftanh", "<MethodSetup", '<!DOCTYPE a [<!ENTITY b "c">]><MethodSetup', "entities"),
        (
            "dense_ftanh",
            'ActivationFunction="7"',
            'ActivationFunction="8"',
            "layer 0.*unknown Activation.*'8'",
        ),
        ("dense_ftanh", 'OutputFunction="S"', 'OutputFunction="Q"', "unknown OutputFunction code 'Q'"),
        ("dense_ftanh", '"Classification"', '"Ranking"', "unknown AnalysisType"),
        ("dense_ftanh", 'NetDepth="3"', 'NetDepth="4"', "has 3 entries, but NetDepth is 4"),
        ("dense_ftanh", 'InputWidth="7"', 'InputWidth="8"', "takes 8 variables, but the file lists 7"),
        ("dense_ftanh", 'Width="12"', 'Width="13"', "12 x 7 where 13 x 7 is needed"),
        ("dense_ftanh", 'Width="12"', "", "no attribute Width"),
        ("dense_ftanh", "</Biases>", "1 </Biases>", "<Biases> has too many numbers: 13 instead of 12"),
        ("dense_ftanh", "</Biases>", "1,5</Biases>", "not a number"),
        ("dense_chain_norm_pca", "-6.798188090e-01", "", "<Weights> has too few numbers: 76 instead of 77"),
        ("dense_chain_norm_pca", "-6.798188090e-01", "-nan", "NaN"),
        ("dense_chain_norm_pca", "-6.798188090e-01", "1e39", "too large"),
        ("dense_chain_norm_pca", 'Name="PCA"', 'Name="Magic"', "transform 1: unknown Name code 'Magic'"),
        (
            "dense_chain_norm_pca",
            'Label="m_jj" Expression="m_jj"/',
            'Label="x" Expression="x"/',
            "selects 'x'",
        ),
        ("regression_one_target", "4.9974637031555176e+00", "6.0290098190307617e-03", "constant variable"),
        ("cnn_bnorm_pool", "<MaxPoolLayer", "<MinPoolLayer", r"layer 3 \(MinPoolLayer\): unknown layer"),
        ("cnn_bnorm_pool", "1.106980443e+00", "-1", "variance is not positive"),
        ("lstm_sequence", 'RememberState="0"', 'RememberState="1"', "state between events"),
        ("lstm_sequence", 'TimeSteps="4"', 'TimeSteps="5"', "5 steps of 3 values"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(name, old, new, message, tmp_path):
    with pytest.raises(ValueError, match=f"{name}.xml: .*{message}"):
        dnn.load(cases.weight_file(name, tmp_path, (old, new)))
