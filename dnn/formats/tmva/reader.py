"""Opening a MethodDL weight file."""

from typing import Any

from architectures import Architecture

from ...data.pipeline import total_size
from ...net import DeepNet
from .. import PathLike
from . import codes, document
from .read_layers import read_layers
from .read_pipeline import read_pipeline
from .stack import sample_shape


def read(path: PathLike, architecture: type[Architecture] | str = "cpu", **options: Any) -> DeepNet:
    """The net in a weight file. It takes raw (events, variables) rows. `options` go to DeepNet."""
    try:
        root = document.parse(path)
        pipeline, section = read_pipeline(root), document.child(root, "Weights")
        shape = [document.whole(section, f"Input{axis}") for axis in ("Depth", "Height", "Width")]
        if (needed := shape[0] * shape[1] * shape[2]) != (listed := total_size(pipeline.features)):
            raise ValueError(f"the net takes {needed} variables, but the file lists {listed}")
        # The scores depend on the output function alone, so further training takes the loss that suits it.
        losses = {output: loss for loss, (output, _) in codes.LOSS_CODES.items()}
        loss = losses[document.code(section, "OutputFunction", losses)]
        outputs = len(pipeline.classes) if pipeline.task == "multiclass" else total_size(pipeline.targets)
        layers, weights = read_layers(section, sample_shape(*shape), outputs or 1)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    net = DeepNet(architecture, sample_shape(*shape), layers, loss=loss, pipeline=pipeline, **options)
    net.set_weights(weights)
    return net
