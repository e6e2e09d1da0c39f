import numpy as np
import pytest

import dnn
from tests.dnn.support import batch_for, build, relative_error, scramble
from tests.dnn.torch_twin import Twin
from tests.dnn.zoo import LIKE_TORCH


def assert_like_torch(net, random, samples, tolerance):
    batch, twin = batch_for(net, samples, random), Twin(scramble(net, random))
    assert relative_error(net.predict(batch[0]), twin.predict(batch[0])) < tolerance, net.layers
    for found, expected in zip(net.gradients(*batch), twin.gradients(*batch), strict=True):
        assert relative_error(found, expected) < tolerance, net.layers


@pytest.mark.parametrize("name", LIKE_TORCH)
def test_outputs_loss_and_gradients(arch, dtype, name):
    net = build(arch, *LIKE_TORCH[name], dtype)
    assert_like_torch(net, np.random.default_rng(0), 5, {"float32": 1e-4, "float64": 1e-9}[dtype])


def random_geometry(random):
    """One window layer, after a per-activation scale whose gradient shows the layer's input gradient."""
    rank, kind = (
        random.integers(1, 4),
        random.choice(["Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"]),
    )
    largest = 6 - rank
    kernel, stride = random.integers(1, largest + 1, rank), random.integers(1, 4, rank)
    groups = random.integers(1, 4)
    channels, filters = groups * random.integers(1, 3, 2)
    if kind.endswith("Pool"):
        sizes = kernel + random.integers(0, largest + 1, rank)
        options = {"count_padding": random.random() < 0.5} if kind == "AveragePool" else {}
        layer = getattr(dnn, kind)(
            kernel, stride, random.integers(0, kernel // 2 + 1), random.random() < 0.5, **options
        )
    else:
        dilation = random.integers(1, 3, rank)
        padding = ["same", "valid", random.integers(0, 3, rank), random.integers(0, 3, (rank, 2))][
            random.integers(4)
        ]
        sizes, options = random.integers(1, largest + 2, rank), {}
        if kind == "Conv":
            sizes += (kernel - 1) * dilation * (random.random() < 0.7)
        elif str(padding) != "same":
            options["output_padding"] = random.integers(0, stride)
        layer = getattr(dnn, kind)(
            filters, kernel, stride, padding, dilation, groups, random.random() < 0.7, **options
        )
    return (channels, *sizes), [dnn.BatchNorm(per_activation=True), layer]


def fits(shape, layer):
    try:
        return bool(layer.output_shape(shape))
    except ValueError:
        return False


@pytest.mark.parametrize("seed", range(4))
def test_a_hundred_random_geometries(arch, seed):
    random, done = np.random.default_rng(seed), 0
    while done < 100:
        shape, layers = random_geometry(random)
        if fits(shape, layers[1]):
            assert_like_torch(build(arch, shape, layers), random, 2, 1e-9)
            done += 1
