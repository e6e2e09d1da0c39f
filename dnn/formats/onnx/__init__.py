"""Writing a net as an ONNX graph that leads from raw events to final scores."""

import json
import math
from typing import TYPE_CHECKING

from onnx import TensorProto, helper

from ...losses import BINARY, SOFTMAX
from .. import PathLike, atomic_write
from ..exporting import contents
from .graph import Graph
from .layers import add_layers
from .transforms import add_transforms

if TYPE_CHECKING:
    from ...net import DeepNet

OPSET, IR_VERSION = 13, 7  # old enough for the runtimes in experiments' frameworks


def write(net: "DeepNet", path: PathLike) -> None:
    pipeline, weights = contents(net)
    graph, row, outputs = Graph(), (math.prod(net.input_shape),), (math.prod(net.output_shape),)
    given = row if pipeline.flat else net.input_shape
    x, shape = "input", given
    if pipeline.transforms:
        x, shape = add_transforms(graph, graph.reshape(x, shape, row), pipeline.transforms, row[0]), row
    x = add_layers(graph, graph.reshape(x, shape, net.input_shape), net.layers, net.input_shape, weights)
    if net.loss == BINARY:
        x = graph.node("Sigmoid", x)
    elif net.loss == SOFTMAX:  # the classes may lie along any one axis, as in (classes, 1, 1)
        x = graph.node("Softmax", x, axis=1 + net.output_shape.index(outputs[0]))
    if pipeline.target_transforms:
        x = graph.reshape(x, net.output_shape, outputs)
        x = add_transforms(graph, x, pipeline.target_transforms, outputs[0], inverse=True)
        x = graph.reshape(x, outputs, net.output_shape)
    graph.name_result(x, "output")
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *sample])]
        for name, sample in (("input", given), ("output", net.output_shape))
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "archnet", ends[0], ends[1], graph.constants),
        producer_name="archnet",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    metadata = {
        "feature_names": pipeline.feature_names,
        "feature_expressions": {feature.name: feature.expression for feature in pipeline.features},
        "class_names": pipeline.classes,
        "target_names": pipeline.target_names if pipeline.task == "regression" else (),
    }
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items() if value})
    with atomic_write(path) as partial:
        partial.write_bytes(model.SerializeToString())
