import csv
import os
from pathlib import Path

import duckdb
import numpy as np
import pytest
import uproot

import dnn
from dnn.data import Pipeline, Variable
from dnn.data.tables import open_tables, seekable
from dnn.report import auc
from tests.dnn.workflow.samples import QUICK, events, without, write_csv

NEW = events(50, seed=1)
X = np.c_[NEW["a"], NEW["b"], NEW["noise"]]


@pytest.fixture
def net():
    return dnn.train("events.csv", target="label", output="m.safetensors", **QUICK).net


def test_columns_go_by_name_and_rows_keep_their_order(net, monkeypatch):
    monkeypatch.setattr(seekable, "CHUNK_ROWS", 16)
    write_csv("new.csv", {"NOISE": NEW["noise"], "extra": NEW["label"], "b": NEW["b"], "a": NEW["a"]})
    np.savez("new.npz", **NEW)
    scores = dnn.predict("m.safetensors", ["new.csv", "new.npz"])["score"]
    np.testing.assert_allclose(scores, np.tile(net.predict(X)[:, 0], 2), atol=1e-6)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".root"])
def test_kept_columns_come_before_the_scores(net, suffix):
    write_csv("new.csv", NEW | {"event": 2**60 + np.arange(50), "run": ["007"] * 50})
    assert dnn.predict(net, "new.csv", f"out{suffix}", keep="event,run,label,a,twice := 2 * a") == 50
    [table] = open_tables(f"out{suffix}")
    [chunk] = table.chunks(list(table.columns), text=["event", "run"])
    values = chunk.values | chunk.written
    assert list(table.columns) == ["event", "run", "label", "a", "twice", "score"]
    assert (int(values["event"][1]), values["run"][0], values["label"][0]) == (2**60 + 1, "007", "signal")
    np.testing.assert_allclose(np.c_[values["a"], values["twice"]], np.c_[NEW["a"], 2 * NEW["a"]])
    np.testing.assert_allclose(values["score"], net.predict(X)[:, 0], atol=1e-7)


@pytest.mark.parametrize("label_first", [False, True])
def test_files_with_no_header_with_or_without_their_label(label_first):
    def ordered(columns):
        return {"label": None} | columns if label_first else columns

    write_csv("bare.csv", ordered(events()), header=False)
    net = dnn.train("bare.csv", target=0 if label_first else -1, **QUICK).net
    write_csv("labelled.csv", ordered(NEW), header=False)
    write_csv("plain.csv", without(NEW, "label"), header=False)
    write_csv("short.csv", without(NEW, "label", "a"), header=False)
    np.save("plain.npy", X)
    for file in ("labelled.csv", "plain.csv", "plain.npy"):
        assert (dnn.predict(net, file)["score"] == net.predict(X)[:, 0]).all()
    assert dnn.evaluate(net, "labelled.csv").metrics["auc"] == auc(NEW["label"] == "signal", net.predict(X))
    with pytest.raises(ValueError, match="its 2 columns cannot be matched"):
        dnn.predict(net, "short.csv")
    with pytest.raises(ValueError, match="--features 0:3"):
        dnn.predict(net, "events.csv")
    assert dnn.predict(net, "events.csv", "out.csv", features="0:3") == 2000


def test_a_fault_leaves_the_earlier_scores_and_skipping_keeps_every_row(net):
    write_csv("new.csv", NEW | {"a": [*NEW["a"][:-1], ""]})
    Path("out.csv").write_text("earlier")
    with pytest.raises(ValueError, match="line 51: column 'a' is empty"):
        dnn.predict(net, "new.csv", "out.csv")
    assert Path("out.csv").read_text() == "earlier"
    dnn.predict(net, "new.csv", "out.csv", missing="skip")
    rows = list(csv.reader(Path("out.csv").read_text().splitlines()))
    assert (len(rows), rows[-1]) == (51, ["nan"])


def test_mistakes_are_named(net):
    write_csv("new.csv", without(NEW, "b"))
    write_csv("strange.csv", NEW | {"label": ["muon"] * 50})
    before = sorted(os.listdir())
    for attempt, message in [
        (lambda: dnn.predict(net, ["events.csv", "new.csv"], "out.csv"), "new.csv: unknown column 'b'"),
        (lambda: dnn.predict(net, "events.csv", "events.csv"), "also an input"),
        (lambda: dnn.predict(net, "events.csv", "out.csv", keep="score := a"), "take the name 'score'"),
        (lambda: dnn.evaluate(net, "strange.csv"), "'muon' is none of the model's classes"),
        (lambda: dnn.convert("m.safetensors", "m.safetensors"), "--force"),
    ]:
        with pytest.raises((ValueError, OSError), match=message):
            attempt()
    assert sorted(os.listdir()) == before


def test_a_cut_that_nothing_passes_writes_a_header(net):
    assert dnn.predict(net, "events.csv", "out.csv", cut="a > 99", keep="label") == 0
    assert Path("out.csv").read_text() == "label,score\n"


def test_a_net_built_in_python_takes_columns_in_order():
    net = dnn.DeepNet("cpu", (1, 3), [dnn.Flatten(), dnn.Dense(2)])
    np.savez("new.npz", x=(x := X - [0, 1e6, 0]), y=(y := np.arange(50) % 2))
    assert (dnn.predict(net, "new.npz", features="x")["score_1"] == net.predict(x[:, None])[:, 1]).all()
    assert dnn.evaluate(net, "new.npz", target="y").metrics["accuracy"] == np.mean(
        net.predict(x[:, None]).argmax(1) == y
    )


def test_a_tmva_file_brings_its_expressions_and_arrays():
    features = [Variable("s", "TMath::Abs(a)+noise"), Variable("v", size=3)]
    pipeline = Pipeline(features=features, task="binary", flat=True)
    net = dnn.DeepNet("cpu", (4,), [dnn.Dense(1)], "binary_cross_entropy", pipeline=pipeline)
    net.save("m.safetensors")
    dnn.convert("m.safetensors", "weights.xml")
    v = np.random.default_rng(0).normal(size=(50, 3))
    with uproot.recreate("new.root") as file:
        file.mktree("tree", without(NEW, "label") | {"v": v})
    write_csv("new.csv", NEW | {f"v[{i}]": v[:, i] for i in range(3)})
    expected = net.predict(np.c_[abs(NEW["a"]) + NEW["noise"], v])[:, 0]
    for file in ("new.root:tree", "new.csv"):
        np.testing.assert_allclose(dnn.predict("weights.xml", file)["score"], expected, atol=1e-6)
    assert "s := TMath::Abs(a)+noise, v (3 values)" in dnn.info("weights.xml")


def test_positions_and_patterns_mean_the_same_columns_in_every_file(net):
    columns = NEW | {"w": 1 + NEW["noise"]}
    write_csv("one.csv", columns)
    write_csv("other.csv", dict(reversed(columns.items())))
    files = ["one.csv", "other.csv"]
    for features in ("0:3", "[ab]*,noise"):
        scores = dnn.predict(net, files, features=features)["score"]
        np.testing.assert_allclose(scores, np.tile(net.predict(X)[:, 0], 2), atol=1e-6)
    by_position, by_name = (
        dnn.evaluate(net, files, target=t, weight=w) for t, w in [(3, -1), ("label", "w")]
    )
    assert by_position.metrics["auc"] == by_name.metrics["auc"]


@pytest.mark.parametrize("source", ["new.csv", "new.parquet"])
@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.root"])
def test_long_event_numbers_with_a_gap_keep_their_digits(net, source, output):
    numbers = ["", *map(str, range(2**60 + 1, 2**60 + 50))]
    write_csv("new.csv", NEW | {"event": numbers})
    duckdb.execute("COPY (FROM 'new.csv') TO 'new.parquet'")
    dnn.predict(net, source, output, keep="event")
    [table] = open_tables(output)
    [chunk] = table.chunks(["event"], text=["event"])
    assert list((chunk.values | chunk.written)["event"]) == numbers


@pytest.mark.parametrize("output", [None, "out.parquet", "out.root"])
def test_long_event_numbers_are_not_joined_to_floats(net, output):
    write_csv("short.csv", NEW | {"event": np.arange(50)})
    np.savez("long.npz", **NEW, event=2**60 + np.arange(50))
    with pytest.raises(ValueError, match="only CSV can keep every digit"):
        dnn.predict(net, ["short.csv", "long.npz"], output, keep="event")


def test_kept_numbers_lose_their_decimal_comma(net):
    Path("new.csv").write_text("a;b;noise;name\n0,5;1000000;1,25;x,y\n1,5;1000001;2,5;z\n")
    dnn.predict(net, "new.csv", "out.csv", keep="a,b,name")
    assert Path("out.csv").read_text().splitlines()[1].startswith('0.5,1000000,"x,y",')


def test_parquet_does_not_rename_a_kept_column(net):
    with pytest.raises(ValueError, match="differ only in case"):
        dnn.predict(net, "events.csv", "out.parquet", keep="a,A := b")


def test_no_row_of_empty_cells_goes_unmentioned(net, caplog):
    Path("new.csv").write_text("a,b,noise\n1,2,3\n,,\n4,5,6\n,,\n")
    assert len(dnn.predict(net, "new.csv")["score"]) == 2
    assert "empty cells, the first on line 3" in caplog.text
    Path("one.csv").write_text('a\n1\n""\n3\n')
    scores = dnn.predict(net, "one.csv", features="a,2 * a,3 * a", missing="skip")["score"]
    assert np.isnan(scores).tolist() == [False, True, False]
