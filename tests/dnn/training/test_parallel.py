import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
pytestmark = pytest.mark.skipif(not (MPIEXEC and importlib.util.find_spec("mpi4py")), reason="needs MPI")


@pytest.fixture
def job(python):
    def run(ranks, *arguments, check=True):
        return python(
            "-m", "tests.dnn.training.mpi_job", *arguments, launcher=(MPIEXEC, "-n", str(ranks)), check=check
        )

    return run


def test_three_ranks_train_like_one_process(job):
    assert job(3, "agree", "cpu").stdout.count("done") == 3


def test_a_failing_rank_ends_the_job_which_then_resumes(job):
    failed = job(2, "fail", "reference", check=False)
    assert failed.returncode and "rank 1 failed: OSError: this node lost its disk" in failed.stderr
    assert job(2, "resume", "reference").stdout.count("done") == 2
