"""Opening, describing and converting model files."""

from dataclasses import replace
from math import prod

import architectures
from architectures.interface import ArchitectureUnavailable

from ..data.pipeline import Pipeline, element_names
from ..data.tables import listed
from ..formats import FORMATS, PathLike, load
from ..net import DeepNet
from .outputs import check_output


def pipeline_of(net: DeepNet) -> Pipeline:
    """The net's pipeline, with a task and class names even if it was built with none."""
    pipeline, outputs = net.pipeline or Pipeline(), prod(net.output_shape)
    by_loss = {"softmax_cross_entropy": "multiclass", "binary_cross_entropy": "binary"}
    task = pipeline.task or by_loss.get(net.loss, "regression")
    numbered = () if task == "regression" else tuple(map(str, range(max(2, outputs))))
    return replace(pipeline, task=task, classes=pipeline.classes or numbered)


def describe_task(pipeline: Pipeline) -> str:
    if pipeline.task == "regression":
        return f"regression of {listed(element_names(pipeline.targets))}".removesuffix(" of ")
    if pipeline.task == "binary" and len(pipeline.classes) == 2:
        background, signal = pipeline.classes
        return f"binary classification; scores run from 0 for {background!r} to 1 for {signal!r}"
    return f"{pipeline.task} classification into {listed(pipeline.classes)}"


def info(model: DeepNet | PathLike) -> str:
    """What a model reads and predicts, and its layers."""
    net = model if isinstance(model, DeepNet) else load(model, "reference")
    pipeline = pipeline_of(net)
    features = [
        feature.name
        + (f" := {feature.expression}" if feature.expression != feature.name else "")
        + (f" ({feature.size} values)" if feature.size else "")
        for feature in pipeline.features
    ]
    facts = {
        "Task": describe_task(pipeline),
        "Features": ", ".join(features) or f"unnamed, of shape {net.input_shape}",
        "Target": ", ".join(target.expression for target in pipeline.targets),
        "Weight": pipeline.weight,
        "Cut": pipeline.cut,
        "Missing": pipeline.missing is not None and f"taken as {pipeline.missing:g}",
        "Transforms": describe_transforms(pipeline),
    }
    return f"{tabulate({name: text for name, text in facts.items() if text})}\n\n{net}"


def describe_transforms(pipeline: Pipeline) -> str:
    inputs, targets = (
        ", ".join(t.name for t in chain) for chain in (pipeline.transforms, pipeline.target_transforms)
    )
    return (inputs or "none") + (f"; of targets: {targets}" if targets else "")


def tabulate(facts: dict[str, str]) -> str:
    return "\n".join(f"{name + ':':<12}{text}" for name, text in facts.items())


def convert(source: PathLike, destination: PathLike, *, force: bool = False) -> None:
    """Write a .safetensors or TMVA .xml model as .safetensors, .xml or .onnx."""
    check_output(destination, FORMATS, overwrite=force)
    load(source).save(destination)


def list_architectures() -> dict[str, str]:
    """What each built-in architecture would run on here, or why it cannot."""
    found = {}
    for name in architectures.BUILT_IN:
        try:
            found[name.lower()] = architectures.resolve(name).describe()
        except ArchitectureUnavailable as error:
            found[name.lower()] = f"not available: {error}"
    return found
