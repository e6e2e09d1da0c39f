"""Optimizers, schedules and the other choices that `DeepNet.fit` takes."""

from .checkpoint import Checkpoint
from .history import EarlyStopping, History
from .optimizers import SGD, Adadelta, Adagrad, Adam, AdamW, Optimizer, RMSProp
from .schedules import CosineDecay, ExponentialDecay, Schedule, StepDecay
from .streams import Stream
from .trainer import TrainingDiverged

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Checkpoint",
    "CosineDecay",
    "EarlyStopping",
    "ExponentialDecay",
    "History",
    "Optimizer",
    "RMSProp",
    "Schedule",
    "StepDecay",
    "Stream",
    "TrainingDiverged",
]
