import pytest

import architectures
from architectures.interface import ArchitectureUnavailable


def usable(name):
    try:
        return architectures.resolve(name)
    except ArchitectureUnavailable as error:
        pytest.skip(str(error))


@pytest.fixture(params=architectures.BUILT_IN, scope="session")
def arch(request):
    """Each architecture that can run here."""
    return usable(request.param)


@pytest.fixture(params=[name for name in architectures.BUILT_IN if name != "Reference"], scope="session")
def fast_arch(request):
    return usable(request.param)


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param
