"""Each benchmark command, at its shortest."""

import json

import pytest

from benchmarks import kernels, scaling
from benchmarks.nets import __main__ as nets
from benchmarks.nets.contestants import ENTRIES, Entry


def saved_by(main, folder, *arguments):
    path = folder / "results.json"
    status = main([*arguments, "--duration", "0.01", "--json", str(path)])
    return status, json.loads(path.read_text())


def test_the_microbenchmark_counts_flops_and_bytes(tmp_path, capsys):
    arguments = [
        "multiply",
        "ScaleAdd",
        "--sizes",
        "tiny",
        "--architectures",
        "reference",
        "cpu",
        "--threads",
        "1",
    ]
    results = saved_by(kernels.main, tmp_path, *arguments)[1]["results"]
    slow, _, product, update = results
    assert [(r["architecture"], r["kernel"]) for r in results[1:3]] == [
        ("Reference", "ScaleAdd"),
        ("Cpu", "Multiply"),
    ]
    assert product["gflops"] * 1e9 * product["seconds"] == pytest.approx(2 * 16**3)
    assert update["gigabytes_per_second"] * 1e9 * update["seconds"] == pytest.approx(3 * 256 * 4)
    assert update["bound"] == "memory" and 0 < slow["share"] < product["share"]
    assert "GFLOP/s" in capsys.readouterr().out


def test_nets_are_timed_beside_the_peers_that_are_installed(tmp_path, capsys, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setitem(ENTRIES, "absent", Entry("absent"))
    chart, contestants = tmp_path / "chart.png", ["ours", "onnx", "absent"]
    arguments = ["higgs-mlp", "--contestants", *contestants, "--rounds", "2", "--chart", str(chart)]
    status, results = saved_by(nets.main, tmp_path, *arguments)

    times, [standing] = results["nets"]["higgs-mlp"], results["standings"]["predict"]
    assert status == 0 and not times["failed"] and chart.read_bytes().startswith(b"\x89PNG")
    assert (
        standing["ratio"] == times["predict"]["onnxruntime"]["seconds"] / times["predict"]["ours"]["seconds"]
    )
    assert list(times["train"]) == ["ours"] and len(times["train"]["ours"]["rounds"]) == 2
    assert "absent left out" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("main", "arguments", "message"),
    [
        (kernels.main, ["Multiplied"], "no such kernel"),
        (nets.main, ["higgs"], "choose from higgs-mlp"),
        (nets.main, ["--contestants", "keras"], "no contestant is called keras"),
        (nets.main, ["--rounds", "0"], "must be positive"),
    ],
)
def test_bad_arguments_are_named(main, arguments, message, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert message in capsys.readouterr().err


def test_an_idle_pool_is_measured_in_its_own_process(tmp_path):
    [row] = saved_by(scaling.main, tmp_path, "--studies", "idle", "--nets", "higgs-mlp")[1]["idle"]
    assert row["net"] == "higgs-mlp" and row["% of a core"] >= 0
