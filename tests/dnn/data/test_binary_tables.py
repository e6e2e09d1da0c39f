import csv

import awkward as ak
import duckdb
import numpy as np
import pytest
import uproot

from dnn.data import Variable
from dnn.data.events import EventReader, Request
from dnn.data.selection import select, select_features
from dnn.data.tables import open_tables, seekable
from dnn.data.tables.duck import connect
from dnn.data.writers import write_table

N = 10
COLUMNS = {
    "m_a": np.arange(N, dtype=np.float32),
    "m_b": np.arange(N) * 2,
    "image": np.arange(N * 6.0).reshape(N, 2, 3),
    "name": np.array([f"n{i}" for i in range(N)]),
}
JETS = [[float(j) for j in range(i % 3)] for i in range(N)]


def write(folder, kind):
    if kind in ("tree", "rntuple"):
        columns = COLUMNS | {"name": ak.Array(COLUMNS["name"].tolist()), "jets": ak.Array(JETS)}
        with uproot.recreate(path := folder / "events.root") as file:
            (file.mktree if kind == "tree" else file.mkrntuple)("events", columns)
    elif kind == "parquet":
        duckdb.execute(
            f"""COPY (SELECT i::FLOAT m_a, 2 * i m_b,
            [range(6 * i, 6 * i + 3), range(6 * i + 3, 6 * i + 6)] image,
            'n' || i AS name, range(i % 3) jets FROM range({N}) t(i)) TO ?""",
            [str(path := folder / "it's [1].parquet")],
        )
    elif kind == "npz":
        np.savez(path := folder / "events.npz", **COLUMNS)
    else:
        fields = [(name, values.dtype, values.shape[1:]) for name, values in COLUMNS.items()]
        np.save(path := folder / "events.npy", np.array(list(zip(*COLUMNS.values(), strict=True)), fields))
    return open_tables(path)[0]


def read(table, features, **request):
    variables = [variable for variable, _ in select(features, table)]
    return np.concatenate([batch.x for batch in EventReader(table, Request(variables, **request)).batches()])


@pytest.mark.parametrize("kind", ["tree", "rntuple", "parquet", "npz", "npy"])
@pytest.mark.parametrize("span", [1000, 20])
def test_every_format_gives_the_same_events(tmp_path, monkeypatch, kind, span):
    monkeypatch.setattr(seekable, "SPAN_VALUES", span)
    monkeypatch.setattr(seekable, "CHUNK_ROWS", 4)
    x = read(write(tmp_path, kind), "m_*, image, image[1][0] / 2", cut='name != "n3"')
    expected = np.c_[
        COLUMNS["m_a"], COLUMNS["m_b"], COLUMNS["image"].reshape(N, 6), COLUMNS["image"][:, 1, 0] / 2
    ]
    assert x.tolist() == np.delete(expected, 3, axis=0).tolist()


@pytest.mark.parametrize("kind", ["tree", "rntuple", "parquet"])
def test_arrays_of_varying_length(tmp_path, kind):
    table = write(tmp_path, kind)
    assert read(table, "jets", missing=-1)[:3].tolist() == [[-1, -1], [0, -1], [0, 1]]
    assert read(table, "Length$(jets)").ravel().tolist() == list(map(len, JETS))
    with pytest.raises(ValueError, match=r"(entry|row) 0.*'jets' lacks some of its 2 values"):
        read(table, "jets")
    with pytest.raises(ValueError, match="more than the 1 values"):
        list(EventReader(table, Request([Variable("jets", size=1)], missing=0)).batches())


def test_choosing_columns(tmp_path):
    table, notes = write(tmp_path, "parquet"), []

    def names(choice):
        return [variable.name for variable, _ in select(choice, table)]

    assert names([-1, "0", "1:3"]) == ["jets", "m_a", "m_b", "image"]
    assert names("r := max(m_a, m_b), m_a*m_b, m_?") == ["r", "m_a*m_b", "m_a", "m_b"]
    assert select_features(None, table, [Variable("log(m_a)")], "m_b", notes) == [Variable("image", size=6)]
    assert notes[0].endswith("name, jets")
    assert select_features("m_*", table, [Variable("m_a")], None, notes) == [Variable("m_b")]
    for choice, message in [("2 * m_a", "is the target"), ("x_*", "no column matches"), (9, "position 9")]:
        with pytest.raises(ValueError, match=message):
            select_features(choice, table, [Variable("m_a")], None, notes)


def test_globs_and_tree_names(tmp_path):
    for name in ("b.root", "a.root"):
        with uproot.recreate(tmp_path / name) as file:
            for tree in ("sig", "dir/bkg"):
                file.mktree(tree, {"x": np.arange(3.0)})
    labels = [table.label for table in open_tables(f"{tmp_path}/*.root:dir/bkg")]
    assert labels == [f"{tmp_path}/{name}.root:dir/bkg" for name in "ab"]
    for name, message in [
        ("a.root", "name one"),
        ("a.root:sgi", "did you mean 'sig'"),
        ("c*", "no file matches"),
    ]:
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            open_tables(tmp_path / name)


@pytest.mark.parametrize("kind", ["tree", "rntuple", "parquet", "npz", "npy"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5])
def test_a_truncated_file_is_named(tmp_path, kind, share):
    path = write(tmp_path, kind).path
    path.write_bytes(path.read_bytes()[: int(min(path.stat().st_size, 2000) * share)])
    with pytest.raises(ValueError, match=path.suffix):
        read(open_tables(path)[0], "m_a")


def test_pickled_arrays_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match="Python objects"):
        open_tables(tmp_path / "objects.npy")


def test_duckdb_fetches_no_extension():
    with connect("settings") as db:
        for setting in ("autoinstall_known_extensions", "autoload_known_extensions"):
            assert db.execute("SELECT current_setting(?)", [setting]).fetchone() == (False,)


OUTPUT = {
    'x"; --': np.array([0.1, np.nan], np.float32),
    "=id": np.array([2**62 + 1, -1]),
    "text": np.array(["=1+1", 'a,"b'], object),
}


@pytest.mark.parametrize("suffix", [".parquet", ".root"])
def test_written_tables_read_back(tmp_path, suffix):
    write_table(path := tmp_path / f"out{suffix}", [OUTPUT, OUTPUT])
    [chunk] = open_tables(path)[0].chunks(list(OUTPUT))
    for name, values in OUTPUT.items():
        np.testing.assert_array_equal(chunk.values[name], np.tile(values, 2), strict=True)
    assert list(tmp_path.iterdir()) == [path]


def test_csv_keeps_formulas_as_text(tmp_path):
    write_table(path := tmp_path / "out.csv", [OUTPUT])
    assert list(csv.reader(path.read_text().splitlines())) == [
        ['x"; --', "'=id", "text"],
        ["0.1", str(2**62 + 1), "'=1+1"],
        ["nan", "-1", 'a,"b'],
    ]


def test_an_rntuple_collection_of_records_gives_arrays(tmp_path):
    with uproot.recreate(path := tmp_path / "events.root") as file:
        fields = {"muons": ak.zip({"pt": JETS}), "met": ak.zip({"pt": COLUMNS["m_a"]})}
        file.mkrntuple("events", ak.Array(fields))
    [table] = open_tables(path)
    assert [feature.name for feature in select_features(None, table, [], None, [])] == ["met.pt"]
    features = [variable for variable, _ in select("muons.pt[1]", table)]
    [batch] = EventReader(table, Request(features, missing=-1)).batches()
    assert batch.x[:3, 0].tolist() == [-1, -1, 1]
    with pytest.raises(ValueError, match=r"as in muons\.pt\[0\]"):
        next(EventReader(table, Request(features, cut="muons.pt > 0")).batches())
