"""The operator cases that ship in the onnx package."""

import importlib
import warnings

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx.backend.test.case import node as cases

import dnn
from tests.dnn.support import build, fit

MODULES = ("conv", "convtranspose", "maxpool", "averagepool", "globalaveragepool", "batch_normalization")
OPERATORS = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool", "BatchNormalization")


def operator_cases():
    # Importing a module makes its cases. The package's own collector would make those of every operator.
    with warnings.catch_warnings(action="ignore"):
        for name in MODULES:
            importlib.import_module(f"{cases.__name__}.{name}")
    for case in cases._NodeTestCases:
        node = case.model.graph.node[0]
        options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        dilated_pool = node.op_type.endswith("Pool") and set(options.get("dilations", [1])) != {1}
        if len(case.model.graph.node) == 1 and node.op_type in OPERATORS and not dilated_pool:
            yield pytest.param(node.op_type, options, *case.data_sets[0], id=case.name)


def padding_of(options, sizes, kernel, strides):
    mode, rank = options.get("auto_pad", b"NOTSET"), len(sizes)
    if mode == b"SAME_LOWER":
        totals = np.maximum((-(-np.array(sizes) // strides) - 1) * strides + kernel - sizes, 0)
        return [(total - total // 2, total // 2) for total in totals]
    return "same" if mode == b"SAME_UPPER" else np.reshape(options.get("pads", [0] * 2 * rank), (2, rank)).T


def layer_for(operator, options, x, weights):
    if operator == "GlobalAveragePool":
        return dnn.GlobalAveragePool()
    if operator == "BatchNormalization":
        return dnn.BatchNorm(epsilon=options.get("epsilon", 1e-5))
    sizes, ones = x.shape[2:], [1] * (x.ndim - 2)
    kernel, strides = options.get("kernel_shape") or weights[0].shape[2:], options.get("strides", ones)
    padding = padding_of(options, sizes, kernel, strides)
    if operator.endswith("Pool"):
        extra = {"count_padding": options.get("count_include_pad", 0)} if operator == "AveragePool" else {}
        return getattr(dnn, operator)(kernel, strides, padding, options.get("ceil_mode", 0), **extra)
    groups = options.get("group", 1)
    shared = kernel, strides, padding, options.get("dilations", ones), groups, len(weights) > 1
    if operator == "Conv":
        return dnn.Conv(len(weights[0]), *shared)
    extra = options.get("output_padding", 0)
    if "output_shape" in options:
        extra = options["output_shape"] - ((np.array(sizes) - 1) * strides + kernel)
    return dnn.ConvTranspose(weights[0].shape[1] * groups, *shared, output_padding=extra)


@pytest.mark.parametrize(("operator", "options", "inputs", "outputs"), list(operator_cases()))
def test_case(arch, operator, options, inputs, outputs):
    x, *weights = inputs
    if arch.__name__ == "Reference" and x.size > 20_000:
        pytest.skip("too large for plain Python")
    net = build(arch, x.shape[1:], [layer_for(operator, options, x, weights)], dtype="float32")
    net.set_weights(dict(zip(net.get_weights(), weights, strict=False)))
    if options.get("training_mode"):
        # The loss against the expected output shows what training computed.
        assert net.gradients(x, outputs[0])[0] < 1e-10
        fit(net, x, outputs[0], epochs=1, optimizer=dnn.SGD(0))
        assert_allclose(net.get_weights()["0.running_mean"], outputs[1], rtol=1e-5, atol=1e-6)
    else:
        expected = outputs[0].reshape(x.shape[:2]) if operator == "GlobalAveragePool" else outputs[0]
        assert_allclose(net.predict(x), expected, rtol=1e-3, atol=1e-6)
