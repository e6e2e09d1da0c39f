"""A whole MethodDL booking string, and the training that it describes."""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from architectures import Architecture

from ...data.chain import parse_transforms
from ...data.pipeline import Pipeline, Variable, total_size
from ...inputs import real_array
from ...layers import Activation, Dropout, Layer, Shape
from ...losses import BINARY, SOFTMAX, SQUARED
from ...net import DeepNet
from ...training import History
from ..exporting import numbered
from . import fields
from .layout import parse_layout
from .phases import DEFAULT_STRATEGY, Phase, parse_phases, run_phases
from .stack import sample_shape

_DEFAULTS = {
    "Layout": "DENSE|(N+100)*2|SOFTSIGN,DENSE|0|LINEAR",
    "InputLayout": "0|0|0",
    "BatchLayout": "0|0|0",
    "ErrorStrategy": "CROSSENTROPY",
    "WeightInitialization": "XAVIER",
    "ValidationSize": "20%",
    "RandomSeed": "0",
    "Architecture": "CPU",
    "VarTransform": "None",
    "TrainingStrategy": DEFAULT_STRATEGY,
    "VerbosityLevel": "Default",
}
_FLAGS = ("V", "H", "CreateMVAPdfs", "IgnoreNegWeightsInTraining")
_TRUTH = {"True": True, "T": True, "1": True, "False": False, "F": False, "0": False}
_ARCHITECTURES = {"CPU": "cpu", "STANDARD": "cpu", "GPU": "cuda", "CUDNN": "cuda", "OPENCL": "cuda"}
_INITIALIZERS = {
    "XAVIER": "glorot_normal",
    "XAVIERUNIFORM": "glorot_uniform",
    "GAUSS": "gauss",
    "UNIFORM": "uniform",
    "IDENTITY": "identity",
    "ZERO": "zero",
}
_LOSSES = {"binary": BINARY, "multiclass": SOFTMAX, "regression": SQUARED}


@dataclass(frozen=True)
class Booking:
    """`Booking.parse(text).train(x, y)` does it all. `build` and `fit` are its two halves."""

    layout: str
    input_shape: Shape | None  # None for a flat vector of all the variables
    squared_error: bool
    initializer: str
    validation_size: float  # a fraction if below 1, otherwise a count
    seed: int
    architecture: str
    var_transform: str
    ignore_negative_weights: bool
    phases: tuple[Phase, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        settings, flags = _settings_and_flags(text)

        def chosen(key: str, known: Any) -> str:
            return fields.name(key, settings[key], known)

        _three_sizes("BatchLayout", settings["BatchLayout"])  # it only repeats the batch size and InputLayout
        sizes = _three_sizes("InputLayout", settings["InputLayout"])
        strategy = chosen("ErrorStrategy", ("CROSSENTROPY", "SUMOFSQUARES", "MUTUALEXCLUSIVE"))
        return cls(
            layout=settings["Layout"],
            input_shape=sample_shape(*(size or 1 for size in sizes)) if any(sizes) else None,
            squared_error=strategy == "SUMOFSQUARES",
            initializer=_INITIALIZERS[chosen("WeightInitialization", _INITIALIZERS)],
            validation_size=_validation_size(settings["ValidationSize"]),
            seed=fields.whole("RandomSeed", settings["RandomSeed"], least=0, most=2**53),
            architecture=_ARCHITECTURES[chosen("Architecture", _ARCHITECTURES)],
            var_transform=settings["VarTransform"],
            ignore_negative_weights=flags.get("IgnoreNegWeightsInTraining", False),
            phases=parse_phases(settings["TrainingStrategy"]),
        )

    def train(
        self,
        x: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        pipeline: Pipeline | None = None,
        validation: Any = None,
        architecture: type[Architecture] | str | None = None,
        progress: bool = True,
        **options: Any,
    ) -> tuple[DeepNet, History]:
        """A new net, trained on raw (events, variables) rows. `options` go to DeepNet.

        `pipeline` may name the task, features, classes and targets. `validation` and `architecture` replace
        the string's.
        """
        pipeline, y = pipeline or Pipeline(), real_array("y", y)
        if not (len(shape := np.shape(x)) > 1 and y.ndim and y.size):
            raise ValueError(f"x and y must have a row for each event, but have shapes {shape} and {y.shape}")
        task, outputs = self._task_and_outputs(y.reshape(len(y), -1), pipeline)
        columns = tuple(Variable(str(name)) for name in getattr(x, "columns", ()))
        features = pipeline.features or columns or numbered("x", math.prod(shape[1:]))
        targets = pipeline.targets or (numbered("y", outputs) if task == "regression" else ())
        classes = pipeline.classes or (("Background", "Signal") if task == "binary" else ())
        named = replace(pipeline, task=task, features=features, targets=targets, classes=classes)
        chains = parse_transforms(
            self.var_transform, named.features, targets * (task == "regression"), classes
        )
        named = replace(
            named,
            transforms=named.transforms + chains[0],
            target_transforms=named.target_transforms + chains[1],
        )
        net = self.build(named, outputs, architecture, **options)
        return net, self.fit(net, x, y, sample_weight, validation, progress=progress)

    def build(
        self,
        pipeline: Pipeline,
        outputs: int,
        architecture: type[Architecture] | str | None = None,
        **options: Any,
    ) -> DeepNet:
        """The untrained net, for a pipeline that has its task, features and transforms."""
        variables, loss = total_size(pipeline.features), _LOSSES[str(pipeline.task)]
        if math.prod(shape := self.input_shape or (variables,)) != variables:
            raise ValueError(
                f"InputLayout holds {math.prod(shape)} values, but there are {variables} variables"
            )
        layers = parse_layout(self.layout, shape, outputs, loss=loss, dropout=self._dropout(self.phases[0]))
        if self.squared_error and loss != SQUARED:  # on the scores, where TMVA takes their logits
            layers, loss = [*layers, Activation("sigmoid" if loss == BINARY else "softmax")], SQUARED
        options = {"seed": self.seed, "initializer": self.initializer, **options}
        pipeline = replace(pipeline, flat=True)
        net = DeepNet(architecture or self.architecture, shape, layers, loss, pipeline=pipeline, **options)
        if net.output_shape != (outputs,):
            raise ValueError(f"the layout ends in {net.output_shape[0]} outputs, but the task has {outputs}")
        return net

    def fit(
        self,
        net: DeepNet,
        x: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        validation: Any = None,
        **options: Any,
    ) -> History:
        """Runs every phase on a net from `build`, and joins their histories. `options` go to DeepNet.fit."""
        if validation is None:
            events = sum(x.block_sizes) if y is None else len(x)
            if self.validation_size >= max(events, 1):
                raise ValueError(
                    f"ValidationSize={self.validation_size:g} leaves none of {events} events to train on"
                )
            validation = self.validation_size / (events if self.validation_size >= 1 else 1)
        elif isinstance(validation, tuple | list):
            validation = self._as_trained(net, *validation)
        data = self._as_trained(net, x, y, sample_weight)
        plans = [(phase, self._layers_in(phase, net)) for phase in self.phases]
        return run_phases(net, plans, *data, validation=validation, **options)

    def _task_and_outputs(self, y: np.ndarray, pipeline: Pipeline) -> tuple[str, int]:
        one_hot = y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()
        labels = y.shape[1] == 1 and (y % 1 == 0).all() and (y.max() <= 1 or not self.squared_error)
        if pipeline.task == "regression" or not (pipeline.task or pipeline.classes or one_hot or labels):
            return "regression", y.shape[1]
        classes = len(pipeline.classes) or (y.shape[1] if y.shape[1] > 1 else int(np.nanmax(y)) + 1)
        if not (pipeline.task or pipeline.classes or one_hot) and classes > max(2, len(np.unique(y))):
            raise ValueError(
                f"y holds whole numbers, but not every one from 0 to {classes - 1}; "
                'for a regression, pass pipeline=Pipeline(task="regression")'
            )
        task = pipeline.task or ("multiclass" if classes > 2 else "binary")
        return task, 1 if task == "binary" else classes

    def _dropout(self, phase: Phase) -> list[float | None]:
        """A layer that any phase drops inputs of has a Dropout in all, so that weights keep their names."""
        used = [any(rates) for rates in zip_longest(*(each.dropout for each in self.phases))]
        return [(rate or 0.0) if in_use else None for in_use, rate in zip_longest(used, phase.dropout)]

    def _layers_in(self, phase: Phase, net: DeepNet) -> tuple[Layer, ...]:
        rates = [rate for rate in self._dropout(phase) if rate is not None]
        if len(rates) != sum(isinstance(layer, Dropout) for layer in net.layers):
            raise ValueError(
                "the net's Dropout layers are not those of DropConfig; make the net with `build`"
            )
        return tuple(Dropout(rates.pop(0)) if isinstance(layer, Dropout) else layer for layer in net.layers)

    def _as_trained(self, net: DeepNet, x: Any, y: Any, weights: Any = None) -> tuple[Any, Any, Any]:
        needs_one_hot = net.loss == SQUARED and net.pipeline and net.pipeline.task == "multiclass"
        if y is None and (needs_one_hot or self.ignore_negative_weights):
            option = "SUMOFSQUARES with several classes" if needs_one_hot else "IgnoreNegWeightsInTraining"
            raise ValueError(f"{option} needs events that fit in memory")
        if needs_one_hot and np.size(y) == len(y):
            y = np.reshape(y, (-1, 1)) == np.arange(net.output_shape[0])
        if self.ignore_negative_weights and weights is not None:
            weights = np.maximum(weights, 0)
        return x, y, weights


def _settings_and_flags(text: str) -> tuple[dict[str, str], dict[str, bool]]:
    """As in TMVA, a later item replaces an earlier one."""
    settings, flags = dict(_DEFAULTS), {}
    for item in fields.split(text, ":"):
        if item in _ARCHITECTURES:  # as in ROOT's RNN tutorial
            item = f"Architecture={item}"
        key, equals, value = map(str.strip, item.partition("="))
        key = fields.name("option", key if equals else key.removeprefix("!"), [*_DEFAULTS, *_FLAGS])
        if key in _FLAGS:
            flags[key] = _TRUTH[fields.name(key, value, _TRUTH)] if equals else not item.startswith("!")
        elif value:
            settings[key] = value
        else:
            raise ValueError(f"{key} needs a value")
    return settings, flags


def _three_sizes(key: str, text: str) -> tuple[int, int, int]:
    match [fields.whole(key, size, least=0) for size in fields.split(text, "|")]:
        case [width]:
            return 0, 0, width
        case [steps, width]:
            return steps, 0, width
        case [depth, height, width]:
            return depth, height, width
    raise ValueError(f"{key} must be from one to three sizes, joined by |")


def _validation_size(text: str) -> float:
    size = fields.real("ValidationSize", text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if size == 0 or (size >= 1 and (text.endswith("%") or not size.is_integer())):
        raise ValueError(f"ValidationSize must be a share such as 20% or 0.2, or a count, not {text}")
    return size
