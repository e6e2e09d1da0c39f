import shutil
import sys

import pytest

from architectures import Cuda
from architectures.cuda.device import load_cupy
from tests.architectures.conftest import usable
from tests.architectures.cuda.shim.stand_in import emulated_cupy

EMULATED = emulated_cupy()


@pytest.fixture
def use_as_cupy(monkeypatch):
    """Makes a module, or None, what `import cupy` finds during one test."""

    def use(module):
        monkeypatch.setitem(sys.modules, "cupy", module)
        load_cupy.cache_clear()

    yield use
    load_cupy.cache_clear()


@pytest.fixture
def emulated(use_as_cupy):
    """Cuda on the host shim."""
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the host shim needs g++ on Linux")
    use_as_cupy(EMULATED)
    return Cuda


@pytest.fixture(params=["shim", "gpu"])
def cuda(request):
    """Cuda on the host shim, and on a GPU if there is one."""
    return request.getfixturevalue("emulated") if request.param == "shim" else usable("Cuda")
