import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.architectures.conftest import arch, dtype, fast_arch  # noqa: F401

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def public_data():
    """Finds a public data set by its file name, or skips the test."""
    folder = Path(os.environ.get("ARCHNET_DATA", ROOT.parent / "shared" / "data"))

    def find(name):
        if not (folder / name).exists():
            pytest.skip(f"{name} is not in {folder}; set ARCHNET_DATA")
        return folder / name

    return find


@pytest.fixture(scope="session")
def child_environment():
    """Lets another Python process import the project and the tests' helpers."""
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}


@pytest.fixture
def python(child_environment, tmp_path):
    """Runs a Python process in the test's folder, and returns it once it has ended."""

    def run(*arguments, launcher=(), check=True):
        command = [*launcher, sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, env=child_environment, cwd=tmp_path, capture_output=True, text=True, timeout=300
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run
