"""The code for other processors' vectors. LLVM splits or widens them, so it runs anywhere, if slowly."""

import pytest

from architectures import Cpu
from architectures.cpu.native import host
from architectures.interface.conformance import check_kernel
from tests.architectures.cpu.test_large_kernels import FAST, check_convolution

SHAPED_BY_THE_UNIT = [
    "MultiplyTranspose",
    "TransposeMultiply",
    "ConvLayerForward",
    "CalculateConvActivationGradients",
    "CalculateConvWeightGradients",
    "BatchNormStatistics",
    "Rearrange",
    "DropoutForward",
]


@pytest.fixture(params=[host.AVX512, host.AVX2, host.NEON], ids=lambda unit: unit.name, autouse=True)
def other_unit(request, monkeypatch):
    if request.param == host.vector_unit():
        pytest.skip("the other tests use this one")
    monkeypatch.setattr(host, "vector_unit", lambda: request.param)


@pytest.mark.parametrize("kernel", SHAPED_BY_THE_UNIT)
def test_kernels(kernel):
    check_kernel(Cpu, kernel)


def test_winograd():
    check_convolution(*FAST["3x3"], "float32", bound=1e-5)
