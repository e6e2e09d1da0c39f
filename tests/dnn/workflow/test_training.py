import os
from pathlib import Path

import numpy as np
import pytest
import uproot

import dnn
from tests.dnn.workflow.samples import QUICK, events, without, write_csv

DATA = Path(os.environ.get("ARCHNET_DATA", Path(__file__).parents[4] / "shared" / "data")).resolve()


def test_defaults_learn_and_the_model_knows_its_events():
    trained = dnn.train("events.csv", target="label", output="m.safetensors", progress=False)
    pipeline = dnn.load("m.safetensors").pipeline
    assert trained.metrics["auc"] > 0.89
    assert trained.metrics["events"] == 400
    assert (pipeline.feature_names, pipeline.classes) == (["a", "b", "noise"], ("other", "signal"))
    assert trained.evaluation.best_epoch == 1 + np.argmin(trained.history["validation_loss"])
    assert sorted(os.listdir()) == ["events.csv", "m.safetensors"]
    dnn.convert("m.safetensors", "m.xml")


def test_transforms_see_training_rows_alone():
    write_csv("spike.csv", events(200) | {"spike": np.r_[1.0, np.zeros(199)]})
    means = {
        dnn.train("spike.csv", target="label", seed=seed, epochs=1, progress=False)
        .net.pipeline.transforms[0]
        .mean[-1]
        .round(9)
        for seed in range(10)
    }
    assert means == {0, round(1 / 140, 9)}


def test_classes_are_balanced_unless_told_otherwise():
    def mean_score(**options):
        trained = dnn.train("events.csv", target="label", features="noise", **QUICK, **options)
        return trained.evaluation.test.scores.mean()

    assert mean_score() == pytest.approx(0.5, abs=0.06)
    assert mean_score(balance=False) == pytest.approx(0.25, abs=0.06)


def test_regression_of_two_targets_on_their_own_scale():
    data = without(events(), "label")
    write_csv("r.csv", data | {"t1": 500 + 30 * data["a"], "t2": data["noise"] / 1000})
    trained = dnn.train("r.csv", target="t*", output="m.safetensors", **QUICK)
    assert trained.metrics["r2"] > 0.97
    assert list(dnn.predict("m.safetensors", "events.csv")) == ["predicted_t1", "predicted_t2"]
    assert dnn.evaluate("m.safetensors", "r.csv").metrics["rmse"]["t1"] < 5


def test_multiclass_with_weights_expressions_and_a_cut(caplog):
    data = without(events(), "label")
    write_csv(
        "m.csv", data | {"w": np.where(data["noise"] > 3, -0.5, 1), "k": np.digitize(data["a"], [0, 1]) * 5}
    )
    options = {"features": "a, log(noise)", "weight": "w", "cut": "noise > 0.1", "transforms": "G,D"}
    trained = dnn.train("m.csv", target=-1, **options, **QUICK)
    assert trained.metrics["accuracy"] > 0.9
    assert f"{(data['noise'] <= 0.1).sum()} of 2,000 rows fail the cut" in caplog.text
    assert list(dnn.predict(trained.net, "m.csv")) == ["score_0", "score_5", "score_10"]
    assert dnn.evaluate(trained.net, "m.csv").metrics["events"] == (data["noise"] > 0.1).sum()


def write_samples():
    data = events()
    is_signal = data.pop("label") == "signal"
    data |= {"Type": is_signal * 1.0, "number": np.arange(2000), "far": data["noise"] + 99 * is_signal}
    with uproot.recreate("samples.root") as file:
        for tree, rows in (("sig", is_signal), ("bkg", ~is_signal)):
            file.mktree(tree, {name: values[rows] for name, values in data.items()})
    return {"signal": "samples.root:sig", "background": "samples.root:bkg"}


def test_features_that_give_the_label_away(caplog):
    samples = write_samples()
    trained = dnn.train(**samples, **QUICK)
    assert trained.net.pipeline.feature_names == ["a", "b", "noise", "far"]
    assert "'Type' alone separates the classes perfectly; it is a copy" in caplog.text
    assert "'far' alone separates the classes perfectly; unless" in caplog.text
    assert dnn.evaluate(trained.net, **samples).metrics["auc"] > 0.95
    assert dnn.train(**samples, features="a,Type", **QUICK).net.pipeline.feature_names == ["a", "Type"]


@pytest.mark.parametrize(("shape", "first_layer"), [((1, 4, 4), dnn.Conv), ((8, 2), dnn.GRU)])
def test_array_branches_as_images_and_sequences(shape, first_layer):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    x = (rng.normal(size=(600, 16)) + y[:, None]).astype(np.float32)
    with uproot.recreate("images.root") as file:
        file.mktree("t", {"pixels": x, "y": y})
    trained = dnn.train("images.root", target="y", input_shape=shape, **QUICK)
    trained.net.save("m.xml")
    assert isinstance(trained.net.layers[0], first_layer)
    assert trained.metrics["auc"] > 0.95
    assert (dnn.predict(trained.net, "images.root")["score"] == trained.net.predict(x)[:, 0]).all()


def test_streamed_files_of_one_class_each_train_as_well_as_in_memory():
    data = events(60_000)
    for part in range(4):
        np.savez(f"part{part}.npz", **{name: np.split(values, 4)[part] for name, values in data.items()})
    held, streamed = (
        dnn.train("part*.npz", target="label", memory=m, report="r.html", **QUICK) for m in (None, "1M")
    )
    assert "streamed" in streamed.evaluation.facts["Events"]
    assert "streamed" not in held.evaluation.facts["Events"]
    assert streamed.metrics["auc"] == pytest.approx(held.metrics["auc"], abs=0.01)
    assert min(streamed.history["validation_loss"]) == pytest.approx(
        min(held.history["validation_loss"]), abs=0.02
    )
    np.testing.assert_allclose(*(t.net.pipeline.transforms[0].scale for t in (held, streamed)), rtol=0.02)


@pytest.mark.parametrize("loss", ["CROSSENTROPY", "SUMOFSQUARES"])
def test_a_booking_string_with_two_phases(loss):
    booking = (
        f"ErrorStrategy={loss}:"
        "!H:V:VarTransform=N,D_Signal:Layout=DENSE|16|TANH,DENSE|1|LINEAR:ValidationSize=300:RandomSeed=3:"
        "TrainingStrategy=LearningRate=1e-2,BatchSize=64,MaxEpochs=5|LearningRate=1e-3,BatchSize=32,MaxEpochs=2"
    )
    trained = dnn.train("events.csv", target="label", tmva_options=booking, output="m.xml", progress=False)
    assert trained.metrics["auc"] > 0.89
    assert "300 validation" in trained.evaluation.facts["Events"]
    assert (len(trained.history["loss"]), trained.net.seed) == (7, 3)
    scores = (dnn.predict(model, "events.csv")["score"] for model in (trained.net, "m.xml"))
    np.testing.assert_allclose(*scores, atol=1e-4)
    assert sorted(os.listdir()) == ["events.csv", "m.xml"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": None}, "--target"),
        ({"target": "lable"}, "did you mean 'label'"),
        ({"features": "a,label"}, "is the target"),
        ({"features": "log(a)"}, r"events.csv, line \d+: 'log\(a\)' has no finite value"),
        ({"cut": "a > 99"}, "no events"),
        ({"cut": "a > 4.2"}, "too few|nothing to learn"),
        ({"weight": "-1 * noise"}, "sum"),
        ({"task": "regression"}, "holds text"),
        ({"layout": "DENSE|8|RELU,DENSE|3|LINEAR"}, "needs 1 outputs"),
        ({"input_shape": (2, 2)}, "not the shape"),
        ({"test": 0.95}, "leave some events"),
        ({"epochs": 0}, "epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"seed": -1}, "seed"),
        ({"tmva_options": "V", "epochs": 3}, "leave out --epochs"),
        ({"output": "nowhere/m.safetensors"}, "cannot write nowhere"),
        ({"output": "m.pt"}, "must end in"),
        ({"report": "events.csv"}, "must end in"),
        ({"files": ["events.csv", "*.csv"]}, "given twice"),
    ],
)
def test_mistakes_are_named_and_leave_no_file(options, message):
    with pytest.raises((ValueError, OSError), match=message):
        dnn.train(
            **{"files": "events.csv", "target": "label", "output": "m.safetensors", "progress": False}
            | options
        )
    assert os.listdir() == ["events.csv"]


@pytest.mark.parametrize("name", ["m.safetensors", "m.safetensors.checkpoint"])
def test_earlier_work_is_replaced_only_by_force(name):
    Path(name).write_text("earlier")
    with pytest.raises(FileExistsError, match="--force"):
        dnn.train("events.csv", target="label", output="m.safetensors", **QUICK)
    assert Path(name).read_text() == "earlier"
    dnn.train("events.csv", target="label", output="m.safetensors", force=True, **QUICK)
    assert dnn.load("m.safetensors").output_shape == (1,)


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are absent")
@pytest.mark.parametrize(
    ("options", "figure", "least"),
    [
        (
            {
                "signal": f"{DATA}/Higgs_data.root:sig_tree",
                "background": f"{DATA}/Higgs_data.root:bkg_tree",
                "features": "m_*",
            },
            "auc",
            0.765,
        ),
        ({"files": DATA / "magic04.data", "target": -1}, "auc", 0.925),
        ({"files": DATA / "HTRU_2.csv", "target": -1}, "auc", 0.97),
        ({"files": DATA / "airfoil_self_noise.dat", "target": -1}, "r2", 0.85),
    ],
    ids=["higgs", "magic", "htru2", "airfoil"],
)
def test_public_data_with_default_options(options, figure, least):
    assert (
        np.mean([dnn.train(**options, seed=seed, progress=False).metrics[figure] for seed in range(3)])
        >= least
    )


def test_a_target_is_not_computed_from_the_features():
    with pytest.raises(ValueError, match="computed from the features"):
        dnn.train("events.csv", target="log(noise)", features="a,noise", **QUICK)
    residual = dnn.train("events.csv", target="noise - a", features="a", **QUICK)
    assert residual.net.pipeline.feature_names == ["a"]


def test_a_row_index_that_pandas_read_back_is_no_feature():
    write_csv("twice.csv", {"Unnamed: 0": np.arange(2000)} | without(events(), "label"))
    assert dnn.train("twice.csv", target="a", **QUICK).net.pipeline.feature_names == ["b", "noise"]


def test_a_constant_column_neither_swamps_new_events_nor_spoils_a_weight_file():
    write_csv("old.csv", events() | {"run": [300_000_000] * 2000})
    write_csv("new.csv", events() | {"run": [300_000_500] * 2000})
    dnn.train("old.csv", target="label", output="m.xml", **QUICK)
    old, new = (dnn.predict("m.xml", name)["score"] for name in ("old.csv", "new.csv"))
    np.testing.assert_allclose(new, old, atol=1e-3)


def test_an_index_and_two_numbered_columns_as_pandas_writes_them():
    columns = events()
    write_csv("frame.csv", {"": range(2000), "0": columns["a"], "1": columns["label"] == "signal"})
    pipeline = dnn.train("frame.csv", target=-1, signal_class="False", **QUICK).net.pipeline
    assert (pipeline.feature_names, pipeline.classes) == (["0"], ("1", "0"))
