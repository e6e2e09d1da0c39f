import numpy as np
import pytest

from tests.dnn.support import assert_gradients_match_differences, batch_for, build, relative_error, scramble
from tests.dnn.zoo import EVERY_NET


def prepared(arch, name, dtype="float64"):
    random = np.random.default_rng(1)
    net = scramble(build(arch, *EVERY_NET[name], dtype), random)
    return net, batch_for(net, 5, random)


@pytest.mark.parametrize("name", EVERY_NET)
def test_gradients_match_finite_differences(name):
    assert_gradients_match_differences(*prepared("reference", name))


@pytest.mark.parametrize("name", EVERY_NET)
def test_architectures_agree(fast_arch, dtype, name):
    net, batch = prepared(fast_arch, name, dtype)
    exact, tolerance = net.to("reference", dtype="float64"), {"float32": 1e-4, "float64": 1e-9}[dtype]
    assert relative_error(net.predict(batch[0]), exact.predict(batch[0])) < tolerance
    for found, expected in zip(net.gradients(*batch), exact.gradients(*batch), strict=True):
        assert relative_error(found, expected) < tolerance
