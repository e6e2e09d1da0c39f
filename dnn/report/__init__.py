"""Judging a model: weighted metrics, a summary for the terminal, and an HTML report."""

from .evaluation import Evaluation, Scored
from .metrics import auc

__all__ = ["Evaluation", "Scored", "auc"]
