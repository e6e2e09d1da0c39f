"""The two ways to say how a net is made and trained: this library's options, or a TMVA booking string."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from math import prod
from typing import Any

from ..data.chain import parse_transforms
from ..data.pipeline import Pipeline, total_size
from ..data.sources import Sources
from ..data.transforms import Standardize, Transform
from ..layers import Layer
from ..net import DeepNet
from .defaults import LOSSES, default_layers, fit_settings, shared_statistics


def _with_chain(pipeline: Pipeline, text: str) -> Pipeline:
    targets = () if pipeline.classes else pipeline.targets
    transforms, target_transforms = parse_transforms(text, pipeline.features, targets, pipeline.classes)
    return replace(pipeline, transforms=transforms, target_transforms=target_transforms)


@dataclass(frozen=True)
class Settings:
    """Whatever is None takes a default that suits the data."""

    layout: str | Sequence[Layer] | None
    input_shape: Sequence[int] | None
    transforms: str | Sequence[Transform] | None
    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    patience: int | None

    seed = 0

    def validation_share(self, sources: Sources, test: float) -> float:
        return 0.1

    def _shape(self, pipeline: Pipeline) -> tuple[int, ...]:
        values = total_size(pipeline.features)
        shape = tuple(self.input_shape or [values])
        if prod(shape) != values or min(shape) < 1:
            raise ValueError(
                f"the features have {values} values for each event, which is not the shape {shape}"
            )
        return shape

    def with_transforms(self, pipeline: Pipeline) -> Pipeline:
        if isinstance(self.transforms, str):
            pipeline = _with_chain(pipeline, self.transforms)
        else:
            default = [Standardize(groups=shared_statistics(self._shape(pipeline)))]
            pipeline = replace(
                pipeline, transforms=tuple(default if self.transforms is None else self.transforms)
            )
        if pipeline.classes or pipeline.target_transforms:
            return pipeline
        return replace(pipeline, target_transforms=(Standardize(),))

    def build(self, pipeline: Pipeline, outputs: int, architecture: Any, **options: Any) -> DeepNet:
        shape, layers, loss = self._shape(pipeline), self.layout, LOSSES[str(pipeline.task)]
        if isinstance(layers, str):
            from ..formats.tmva import parse_layout

            layers = parse_layout(layers, shape, outputs, loss=loss)
        layers = default_layers(shape, outputs) if layers is None else layers
        net = DeepNet(architecture or "cpu", shape, layers, loss=loss, pipeline=pipeline, **options)
        if net.output_shape != (outputs,):
            raise ValueError(f"the task needs {outputs} outputs, but the layout ends in {net.output_shape}")
        return net

    def fit(self, net: DeepNet, events: int, **options: Any) -> Any:
        settings = fit_settings(
            net.input_shape, events, self.epochs, self.batch_size, self.learning_rate, self.patience
        )
        if options.get("validation") is None:
            del settings["early_stopping"]
        return net.fit(**settings, **options)


class Booked:
    def __init__(self, text: str, settings: Settings) -> None:
        from ..formats.tmva import Booking

        if given := [field.name for field in fields(settings) if getattr(settings, field.name) is not None]:
            raise ValueError(
                f"--tmva-options sets the net and its training, so leave out --{given[0].replace('_', '-')}"
            )
        self._booking = Booking.parse(text)
        self.seed = self._booking.seed

    def validation_share(self, sources: Sources, test: float) -> float:
        size = self._booking.validation_size
        return (
            size * (1 - test) if size < 1 else size / max(1, sum(table.count() for table in sources.tables))
        )

    def with_transforms(self, pipeline: Pipeline) -> Pipeline:
        return _with_chain(pipeline, self._booking.var_transform)

    def build(self, pipeline: Pipeline, outputs: int, architecture: Any, **options: Any) -> DeepNet:
        return self._booking.build(pipeline, outputs, architecture, **options)

    def fit(self, net: DeepNet, events: int, **options: Any) -> Any:
        return self._booking.fit(net, **options)
