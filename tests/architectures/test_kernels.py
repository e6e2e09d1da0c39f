"""Every architecture against Reference, on the table of cases."""

import pytest

from architectures import Reference
from architectures.interface import KERNELS, Workspace
from architectures.interface.conformance import CASES, check_kernel
from architectures.interface.conformance.programs import check_programs
from architectures.interface.conformance.trial import trials_of
from tests.architectures.conftest import usable


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_agrees_with_reference(arch, kernel):
    # In float64, Reference would only be compared with itself.
    check_kernel(arch, kernel, ["float32"] if arch is Reference else ["float32", "float64"])


def test_programs_replay_pause_and_map(arch):
    check_programs(arch)


@pytest.mark.parametrize("kernel", KERNELS)
def test_cpu_gives_the_same_bits_on_any_number_of_threads(kernel):
    cpu, workspaces = usable("Cpu"), [Workspace(threads=threads) for threads in (1, 2, 3)]
    for trial in trials_of(CASES[kernel]):
        alone, *shared = (
            {name: array.tobytes() for name, array in trial.run(cpu, workspace=workspace).items()}
            for workspace in workspaces
        )
        assert all(bits == alone for bits in shared), trial
