"""The command for a GPU machine, as far as it can go without one."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dnn
from benchmarks import gpu, gpu_speed
from benchmarks.nets.workloads import Workload


def test_without_cuda_it_says_why_and_checks_nothing(use_as_cupy, capsys):
    use_as_cupy(None)
    with pytest.raises(SystemExit, match="1"):
        gpu.main([])
    assert "Cuda needs CuPy" in capsys.readouterr().err


def test_it_selects_the_tests_that_use_the_gpu():
    command = [*gpu.checks(["tests"], "")["kernel table"], "--collect-only"]
    listed = subprocess.run(command, cwd=Path(gpu.__file__).parents[1], capture_output=True, text=True).stdout
    assert "[Cuda-ConvLayerForward]" in listed and "test_every_tile_with_and_without_a_split[gpu-" in listed
    assert "[Reference" not in listed and "[Cpu" not in listed and "shim" not in listed


@pytest.mark.skipif(not shutil.which("timeout"), reason="needs coreutils")
def test_only_a_check_that_ran_to_a_good_end_passes(tmp_path):
    scripts = {"good": "print('fine')", "bad": "raise SystemExit(3)", "slow": "import time; time.sleep(60)"}
    commands = {name: [sys.executable, "-S", "-c", script] for name, script in scripts.items()}
    rows = gpu.run_together(commands | {"absent": [str(tmp_path / "absent")]}, tmp_path, seconds=2)
    assert [row[1].split(":")[0] for row in rows] == ["passed", "FAILED", "TIMED OUT", "NOT RUN"]


def test_a_race_times_those_who_can_run_and_names_the_others(emulated, monkeypatch, capsys):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch, "set_flush_denormal", lambda on: None)  # which would outlast this test
    monkeypatch.setattr(gpu_speed, "_MOST_BATCHES", 2)
    layers = [dnn.Conv(2, 3, activation="relu"), dnn.BatchNorm(), dnn.Flatten(), dnn.Dense(1)]
    outcome = gpu_speed.race(Workload("tiny", (1, 4, 4), 4, layers), 0.01, rounds=1, peer_device="cpu")
    assert list(outcome.seconds) == ["ours", "ours unbranched", "eager", "eager channels-last"]
    assert list(outcome.failures) == ["graph", "graph channels-last"]
    gpu_speed.report({"vgg": outcome})
    assert "vgg: graph FAILED" in capsys.readouterr().out
