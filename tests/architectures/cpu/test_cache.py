"""The compile cache, from processes of their own."""

import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

SCRIPT = """
import sys
import numpy as np
from architectures import Cpu
x, counter = np.ones(20, np.float32), np.zeros(1, np.int64)
Cpu.ScaleAdd(x, x, 2.0)
Cpu.Advance(counter, 4)
print(x.sum() + counter[0], "numba" in sys.modules)
"""


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def start(child_environment, cache):
    def start(folder=ROOT, **environment):
        environment = child_environment | {"ARCHNET_CACHE": str(cache)} | environment
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=folder, env=environment, **pipes)

    return start


def compiled(process):
    """Whether it compiled anything. It must say so, and its result must be right."""
    output, messages = process.communicate(timeout=300)
    assert process.returncode == 0, messages
    assert output.split() == ["64.0", str("compiling" in messages)]
    return "compiling" in messages


def test_several_processes_fill_it_at_once_and_the_next_compiles_nothing(start):
    assert any([compiled(process) for process in [start() for _ in range(3)]])  # noqa: C419
    assert not compiled(start())


def test_damaged_code_is_compiled_again(start, cache):
    compiled(start())
    for index, file in enumerate(sorted(cache.glob("*/*"))):
        code = file.read_bytes()
        file.write_bytes(code[: len(code) // 2] if index % 2 else code[:-200] + bytes(200))
    assert compiled(start())
    assert not compiled(start())


def test_an_upgrade_never_meets_the_old_code(start, tmp_path):
    compiled(start())
    shutil.copytree(ROOT / "architectures", tmp_path / "new" / "architectures")
    with (tmp_path / "new" / "architectures" / "cpu" / "native" / "values.py").open("a") as source:
        source.write("# changed\n")
    assert compiled(start(tmp_path / "new"))


def test_no_writable_folder(start, tmp_path):
    (nowhere := tmp_path / "a file").touch()  # not even root can make a folder in it
    assert compiled(start(ARCHNET_CACHE="", HOME=str(nowhere), XDG_CACHE_HOME=str(nowhere)))
