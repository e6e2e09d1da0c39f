"""What choosing Cuda says on a machine that lacks something."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from architectures import resolve
from architectures.interface import ArchitectureUnavailable
from tests.architectures.cuda.shim.stand_in import CUDARuntimeError, emulated_cupy


def python(code, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CUPY_")}
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=inherited | environment,
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    return done.stdout + done.stderr


def failing(error):
    def call():
        raise error

    return call


def test_importing_cuda_leaves_cupy_alone():
    assert python("import sys; from architectures import Cuda; print('cupy' in sys.modules)") == "False\n"


def test_no_cupy(use_as_cupy):
    use_as_cupy(None)
    with pytest.raises(ArchitectureUnavailable, match=r"needs CuPy, which is not installed.*extra cuda12"):
        resolve("cuda")


@pytest.mark.parametrize(
    ("library", "function", "answer", "message"),
    [
        ("runtime", "driverGetVersion", lambda: 0, "needs an NVIDIA driver"),
        ("runtime", "getDeviceCount", failing(CUDARuntimeError("cudaErrorInsufficientDriver")), "too old"),
        ("runtime", "getDeviceCount", failing(CUDARuntimeError("cudaErrorNoDevice")), "needs a GPU"),
        ("nvrtc", "getVersion", failing(RuntimeError("no libnvrtc")), "needs NVRTC"),
    ],
)
def test_cupy_without_something(use_as_cupy, library, function, answer, message):
    cupy = emulated_cupy()
    setattr(getattr(cupy.cuda, library), function, answer)
    use_as_cupy(cupy)
    with pytest.raises(ArchitectureUnavailable, match=message):
        resolve("cuda")


@pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")
def test_the_real_cupy_with_no_device_and_no_home():
    said = python("from architectures import Cuda; Cuda.require()", CUDA_VISIBLE_DEVICES="", HOME=os.devnull)
    assert "ArchitectureUnavailable: Cuda needs a" in said
