import json
import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import dnn
from dnn.cli import main
from tests.dnn.workflow.conftest import in_folder  # noqa: F401
from tests.dnn.workflow.samples import events, write_csv

ROOT = Path(__file__).parents[3]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
DNN = [sys.executable, "-m", "dnn"]
TRAIN = ["train", "events.csv", "--target", "-1", "--threads", "1", "--quiet"]
MPIEXEC = shutil.which(
    "mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
)
needs_mpi = pytest.mark.skipif(not (MPIEXEC and find_spec("mpi4py")), reason="MPI is absent")


def run(*command):
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=200)


def on_two_ranks(*arguments):
    return run(MPIEXEC, "-n", "2", *DNN, *arguments, "--mpi")


def test_the_commands_in_turn(capsys):
    def output(line):
        assert main(line.split()) == 0
        return capsys.readouterr().out

    trained = output("train --target label events.csv --epochs 3 --report r.html")
    assert all(words in trained for words in ("binary classification", "balanced", "Test AUC", "r.html"))
    assert "2,000 rows" in output("predict model.safetensors -o s.csv events.csv --keep a label")
    assert Path("s.csv").read_text().startswith("a,label,score\n")
    assert json.loads(output("evaluate model.safetensors events.csv --json --report e.html"))["auc"] > 0.89
    assert "a, b, noise" in output("info model.safetensors")
    assert "m.onnx" in output("convert model.safetensors m.onnx")
    assert "reference" in output("architectures")
    assert all(Path(name).stat().st_size > 1000 for name in ("r.html", "e.html", "m.onnx"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train events.csv --target label --epoch 3", "did you mean --epochs?"),
        ("train absent.csv --target label", "no file matches absent.csv"),
        ("train events.csv --target label --architecture cpux", "did you mean 'cpu'?"),
        ("train events.csv --target label --layout DENSE|8|RLEU", "RELU"),
        ("train events.csv --target a --learning-rate 1e30 --quiet", "finite"),
        ("predict absent.safetensors events.csv -o s.csv", "absent.safetensors"),
        ("info events.csv", "must end in"),
        ("", "COMMAND"),
    ],
)
def test_a_mistake_gives_one_message(capsys, line, message):
    with pytest.raises(SystemExit) as status:
        sys.exit(main(line.split()))
    [error] = [text for text in capsys.readouterr().err.splitlines() if not text.startswith("Note:")]
    assert status.value.code
    assert message in error
    assert os.listdir() == ["events.csv"]


def test_help_and_import_load_nothing_heavy():
    code = (
        "import sys, dnn.cli; dnn.cli.build_parser(); print(*sys.modules); dnn.DeepNet; print(*sys.modules)"
    )
    for_help, for_a_net = (set(line.split()) for line in run(sys.executable, "-c", code).stdout.splitlines())
    assert "numpy" not in for_help
    assert not for_a_net & {"uproot", "duckdb", "matplotlib", "formulate", "sklearn"}


@pytest.mark.parametrize(("stop", "memory"), [(signal.SIGKILL, "1G"), (signal.SIGINT, "40K")])
def test_resuming_gives_the_same_bits(stop, memory):
    arguments = [*TRAIN, "--epochs", "150", "--patience", "150", "--memory", memory]
    code = (  # a checkpoint after every epoch, so that the run can be short
        "import functools, sys, dnn.cli, dnn.workflow.training as training;"
        "training.Checkpoint = functools.partial(training.Checkpoint, interval=0); sys.exit(dnn.cli.main())"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code, *arguments], env=ENVIRONMENT, stderr=subprocess.PIPE
    ) as process:
        while not Path("model.safetensors.checkpoint").exists() and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
        message = process.communicate(timeout=30)[1].decode()
    assert not Path("model.safetensors").exists()
    assert stop == signal.SIGKILL or (process.returncode == 130 and "--resume" in message)
    assert main([*arguments, "--resume"]) == main([*arguments, "-o", "whole.safetensors"]) == 0
    resumed, whole = (dnn.load(f"{name}.safetensors").get_weights() for name in ("model", "whole"))
    np.testing.assert_equal(resumed, whole)


@needs_mpi
def test_two_ranks_train_and_predict_as_one_process():
    write_csv("more.csv", events(701, seed=1))
    arguments = [*TRAIN, "more.csv", "--epochs", "3", "--cut", "a < 1 || noise > 1", "--weight", "noise + 1"]
    result = on_two_ranks(*arguments, "-o", "two.safetensors", "--report", "r.html")
    assert (result.returncode, result.stdout.count("Test AUC")) == (0, 1), result.stderr
    assert main(arguments) == 0
    one, two = (dnn.load(f"{name}.safetensors").get_weights() for name in ("model", "two"))
    for name in one:
        np.testing.assert_allclose(two[name], one[name], atol=1e-4)

    arguments = [
        "predict",
        "model.safetensors",
        "more.csv",
        "events.csv",
        "--keep",
        "label",
        "--threads",
        "1",
    ]
    assert on_two_ranks(*arguments, "-o", "two.csv").returncode == main([*arguments, "-o", "one.csv"]) == 0
    assert Path("two.csv").read_text() == Path("one.csv").read_text()


@needs_mpi
def test_two_ranks_stream_shares_of_different_classes():
    write_csv("events.csv", events(20_000))
    result = on_two_ranks(
        *TRAIN, "--epochs", "3", "--memory", "200K", "--cut", "a < 1 || noise > 0.5", "--json"
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["auc"] > 0.89


@needs_mpi
def test_a_fault_in_one_share_ends_the_job():
    Path("events.csv").write_text(Path("events.csv").read_text() + "1,oops,1,other\n")
    result = on_two_ranks(*TRAIN)
    assert result.returncode
    assert "line 2002: column 'b' holds 'oops'" in result.stderr


def test_the_report_example():
    result = run(sys.executable, ROOT / "examples" / "report.py", "demo")
    assert result.returncode == 0, result.stderr
    assert "ROC curve" in Path("demo/report.html").read_text("utf-8")


def test_values_may_start_with_a_minus_sign():
    assert main([*TRAIN, "--epochs", "1", "--features", "-3:-1", "--missing", "-1e3"]) == 0
    pipeline = dnn.load("model.safetensors").pipeline
    assert (pipeline.feature_names, pipeline.missing) == (["b", "noise"], -1000)
