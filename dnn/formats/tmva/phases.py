"""The phases of a TrainingStrategy: reading them, and running them in turn."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...layers import Layer
from ...net import DeepNet
from ...training import SGD, Adadelta, Adagrad, Adam, Checkpoint, EarlyStopping, History, Optimizer, RMSProp
from . import fields

MAX_PHASES = 100

DEFAULT_STRATEGY = "LearningRate=1e-3,Momentum=0,TestRepetitions=1"
_DEFAULTS = {
    "LearningRate": "1e-5",
    "Momentum": "0.3",
    "BatchSize": "30",
    "MaxEpochs": "2000",
    "ConvergenceSteps": "100",
    "TestRepetitions": "7",
    "WeightDecay": "0",
    "Regularization": "NONE",
    "Optimizer": "ADAM",
    "DropConfig": "",
    "ADAM_beta1": "0.9",
    "ADAM_beta2": "0.999",
    "ADAM_eps": "1e-7",
    "ADAGRAD_eps": "1e-8",
    "RMSPROP_rho": "0.9",
    "RMSPROP_eps": "1e-7",
    "ADADELTA_rho": "0.95",
    "ADADELTA_eps": "1e-8",
}
_WITHOUT_EFFECT = ("Repetitions", "Multithreading")  # in MethodDL too, though ROOT's tutorials set them
# ROOT's RNN tutorial lacks a comma: "MaxEpochs=20DropConfig=0.0".
_MISSING_COMMA = re.compile(rf"(?<=[\d.])(?=(?:{'|'.join(_DEFAULTS)})=)", re.IGNORECASE)


@dataclass(frozen=True)
class Phase:
    optimizer: Optimizer
    batch_size: int
    epochs: int
    early_stopping: EarlyStopping
    l1: float
    l2: float
    dropout: tuple[float, ...]  # of each layer's input


def parse_phases(text: str) -> tuple[Phase, ...]:
    entries, phases = fields.split(text, "|"), []
    if not 0 < len(entries) <= MAX_PHASES:
        raise ValueError(f"TrainingStrategy must have from 1 to {MAX_PHASES} phases, not {len(entries)}")
    for number, entry in enumerate(entries, 1):
        try:
            phases.append(_phase(_settings(entry)))
        except ValueError as error:
            raise ValueError(f"phase {number} of TrainingStrategy: {error}") from None
    return tuple(phases)


def _settings(text: str) -> dict[str, str]:
    given: dict[str, str] = {}
    for item in fields.split(_MISSING_COMMA.sub(",", text), ","):
        key, equals, value = map(str.strip, item.partition("="))
        key = fields.name("option", key, [*_DEFAULTS, *_WITHOUT_EFFECT])
        if not equals:
            raise ValueError(f"{key} needs a value")
        if given.setdefault(key, value) != value:
            raise ValueError(f"{key} is given twice, with different values")
    return given


def _phase(given: dict[str, str]) -> Phase:
    settings = _DEFAULTS | given
    penalty = fields.name("Regularization", settings["Regularization"], ("NONE", "L1", "L2"))
    decay = fields.real("WeightDecay", settings["WeightDecay"])
    dropout = tuple(fields.real("DropConfig", rate) for rate in fields.split(settings["DropConfig"], "+"))
    if max(dropout, default=0) >= 1:
        raise ValueError("DropConfig holds probabilities of dropping a value, which must be below 1")
    # TMVA stops once the epochs without improvement exceed ConvergenceSteps.
    patience = fields.whole("ConvergenceSteps", settings["ConvergenceSteps"], least=0) + 1
    batch_size, epochs, every = (
        fields.whole(key, settings[key]) for key in ("BatchSize", "MaxEpochs", "TestRepetitions")
    )
    stopping = EarlyStopping(patience, every=every, from_start=True)
    l1, l2 = (decay * (penalty == kind) for kind in ("L1", "L2"))
    return Phase(_optimizer(settings, "LearningRate" in given), batch_size, epochs, stopping, l1, l2, dropout)


def _optimizer(settings: dict[str, str], rate_given: bool) -> Optimizer:
    numeric = ("LearningRate", "Momentum", *(key for key in _DEFAULTS if "_" in key))
    value = {key: fields.real(key, settings[key]) for key in numeric}
    rate, momentum = value["LearningRate"], value["Momentum"]
    # Where TMVA adds an epsilon under a square root, this library adds it afterwards.
    match fields.name("Optimizer", settings["Optimizer"], ("ADAM", "SGD", "ADAGRAD", "RMSPROP", "ADADELTA")):
        case "SGD":
            return SGD(rate, momentum=momentum)
        case "ADAGRAD":
            return Adagrad(rate, epsilon=math.sqrt(value["ADAGRAD_eps"]))
        case "RMSPROP":
            return RMSProp(
                rate, rho=value["RMSPROP_rho"], epsilon=math.sqrt(value["RMSPROP_eps"]), momentum=momentum
            )
        case "ADADELTA":
            return Adadelta(
                rate if rate_given else 1.0, rho=value["ADADELTA_rho"], epsilon=value["ADADELTA_eps"]
            )
    return Adam(rate, beta1=value["ADAM_beta1"], beta2=value["ADAM_beta2"], epsilon=value["ADAM_eps"])


def run_phases(
    net: DeepNet,
    plans: Sequence[tuple[Phase, tuple[Layer, ...]]],
    *data: Any,
    checkpoint: Any = None,
    **options: Any,
) -> History:
    """Each phase starts from the best weights so far, with a new optimizer and its own layers.

    Later phases keep checkpoints beside the first one's, and remove them once all have run.
    """
    checkpoints: list[Checkpoint | None] = [None] * len(plans)
    later: list[Path] = []
    if checkpoint is not None:
        first = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
        later = [Path(f"{first.path}.phase{number}") for number in range(2, len(plans) + 1)]
        checkpoints = [first, *(replace(first, path=path) for path in later)]
        if not (first.resume and Path(first.path).exists()):
            _remove(later)
    whole = History()
    for (phase, layers), own in zip(plans, checkpoints, strict=True):
        history = _run(net, phase, layers, data, options | {"checkpoint": own})
        if history.best_epoch or whole.best_epoch is None:
            whole.best_epoch, whole.best_loss = whole.epochs + (history.best_epoch or 0), history.best_loss
        whole.stopped_early = history.stopped_early
        for name, losses in history.items():
            whole[name] += losses
    _remove(later)
    return whole


def _remove(paths: Sequence[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def _run(
    net: DeepNet, phase: Phase, layers: tuple[Layer, ...], data: Sequence[Any], options: dict[str, Any]
) -> History:
    trained = net
    if layers != net.layers:
        settings = net.loss, net.dtype, net.seed, net.threads
        trained = DeepNet(net.architecture, net.input_shape, layers, *settings, pipeline=net.pipeline)
        trained.set_weights(net.get_weights())
    trained.reset_optimizer()
    try:
        return trained.fit(
            *data, **{name: v for name, v in vars(phase).items() if name != "dropout"} | options
        )
    finally:
        if trained is not net:
            net.set_weights(trained.get_weights())
