"""Writing a weight file that TMVA::Reader loads."""

import math
import re
from dataclasses import replace
from xml.etree.ElementTree import Element, indent, tostring

from ...data.pipeline import Pipeline, total_size
from ...layers import Activation, Dense, Layer
from ...net import DeepNet
from .. import PathLike, atomic_write
from ..exporting import contents, numbered
from . import codes
from .document import add
from .write_layers import write_layers
from .write_pipeline import write_pipeline


def write(net: DeepNet, path: PathLike) -> None:
    """Variables that the net has no names for are called x0, x1 and so on."""
    pipeline, weights = contents(net)
    pipeline, (layers, output_function) = _with_names(pipeline, net), _layers_and_output_function(net)
    root = Element("MethodSetup", Method="DL::DL")
    general = add(root, "GeneralInfo")
    add(general, "Info", name="TMVA Release", value="4.2.1 [262657]")
    add(general, "Info", name="Creator", value="archnet")
    add(general, "Info", name="AnalysisType", value=codes.ANALYSIS_TYPES[pipeline.task or ""])
    add(root, "Options")
    write_pipeline(root, pipeline)
    section = write_layers(root, layers, net.input_shape, weights)
    section.attrib |= {"LossFunction": codes.LOSS_CODES[net.loss][1], "OutputFunction": output_function}
    section.attrib |= {"Initialization": "X", "Regularization": "0", "WeightDecay": "0"}
    indent(root)
    text = tostring(root, "unicode")
    if control := re.search("[\x00-\x08\x0b\x0c\x0e-\x1f]", text):
        raise ValueError(f"a variable or class has {control[0]!r} in its name, which XML cannot hold")
    with atomic_write(path) as partial:
        partial.write_text(f'<?xml version="1.0"?>\n{text}\n', "utf-8")


def _layers_and_output_function(net: DeepNet) -> tuple[list[Layer], str]:
    """TMVA has softmax only as the output function, which is free if the loss has none."""
    layers, function = list(net.layers), codes.LOSS_CODES[net.loss][0]
    if function == "I" and len(net.output_shape) == 1:
        match layers[-1]:
            case Activation(name="softmax"):
                return layers[:-1], "M"
            case Dense(activation=Activation(name="softmax")) as last:
                return [*layers[:-1], replace(last, activation=None)], "M"
    return layers, function


def _with_names(pipeline: Pipeline, net: DeepNet) -> Pipeline:
    """The task decides which of the Reader's calls gives all outputs, so it follows their number."""
    outputs = math.prod(net.output_shape)
    features = pipeline.features or numbered("x", math.prod(net.input_shape))
    if pipeline.task == "regression" or (pipeline.task is None and net.loss == "mean_squared_error"):
        targets = pipeline.targets or numbered("y", outputs)
        if total_size(targets) != outputs:
            raise ValueError(f"the pipeline names {total_size(targets)} targets, but the net gives {outputs}")
        return replace(pipeline, task="regression", features=features, targets=targets)
    unnamed = ("Background", "Signal") if outputs == 1 else tuple(f"class{i}" for i in range(outputs))
    classes = pipeline.classes if len(pipeline.classes) == len(unnamed) else unnamed
    return replace(
        pipeline, task="binary" if outputs == 1 else "multiclass", features=features, classes=classes
    )
