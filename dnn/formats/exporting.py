"""What the TMVA and ONNX writers share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from architectures.interface import Window

from ..data.pipeline import Pipeline, Variable
from ..data.transforms import Normalize, Standardize

if TYPE_CHECKING:
    from ..net import DeepNet

Weights = Mapping[str, np.ndarray]


def contents(net: "DeepNet") -> tuple[Pipeline, Weights]:
    """The net's pipeline, and its weights in float64."""
    pipeline = net.pipeline or Pipeline()
    if not pipeline.fitted:
        raise ValueError("the net's transforms have not been fitted; train it first")
    return pipeline, {name: values.astype(np.float64) for name, values in net.get_weights().items()}


def numbered(stem: str, count: int) -> tuple[Variable, ...]:
    """Variables for a net that was given no names."""
    return tuple(Variable(f"{stem}{index}") for index in range(count))


def weights_of(layer: str, weights: Weights) -> Weights:
    prefix = f"{layer}."
    return {name.removeprefix(prefix): values for name, values in weights.items() if name.startswith(prefix)}


def centre_and_scale(transform: Standardize | Normalize) -> tuple[np.ndarray, np.ndarray]:
    """Both transforms are (x - centre) / scale."""
    if isinstance(transform, Standardize):
        return transform.mean, transform.scale
    return (transform.maximum + transform.minimum) / 2, (transform.maximum - transform.minimum) / 2


def far_from_zero(centre: np.ndarray, scale: np.ndarray) -> bool:
    """Whether float32 loses digits of (x - centre) / scale by rounding the centre or by scaling first."""
    return bool((np.abs(centre) > 8 * np.abs(scale)).any())


def overhang(window: Window) -> list[int]:
    """For each axis, how far the last window reaches past the input; negative where it stops short."""
    return [
        (outputs - 1) * stride + reach - before - size
        for outputs, stride, reach, (before, _), size in zip(
            window.output, window.stride, window.reach, window.padding, window.input, strict=True
        )
    ]
