"""From files to a trained, judged and applied model. Each command is one of these functions."""

from .models import convert, info, list_architectures
from .scoring import evaluate, predict
from .training import Trained, train

__all__ = ["Trained", "convert", "evaluate", "info", "list_architectures", "predict", "train"]
