"""The kernel table and the edge cases on the host shim. The tests one folder up run them on a GPU."""

import pytest

from architectures.interface import KERNELS
from architectures.interface.conformance import check_kernel
from architectures.interface.conformance.programs import check_programs
from tests.architectures.test_activations import *  # noqa: F403
from tests.architectures.test_edge_cases import *  # noqa: F403


@pytest.fixture
def arch(emulated):
    return emulated


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_agrees_with_reference(arch, kernel):
    check_kernel(arch, kernel)


def test_programs_replay_pause_and_map(arch):
    check_programs(arch)
