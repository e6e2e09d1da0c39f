"""A model's scores on labelled events, and the figures drawn from them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data.pipeline import Variable
from . import metrics

BACKGROUND_RATES = (0.01, 0.1, 0.3)
OVERTRAINED_BELOW = 0.01  # Kolmogorov-Smirnov probability, before allowing for the number of classes


@dataclass(frozen=True)
class Scored:
    """`scores` is (events, outputs), and `y` holds class indices or (events, targets) values."""

    scores: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> "Scored":
        weights = np.ones(len(y)) if weights is None else weights
        if weights.sum() <= 0:
            raise ValueError(
                f"cannot judge a model on {len(y)} events whose weights sum to {weights.sum():g}"
            )
        return cls(scores.reshape(len(y), -1), y, weights)

    @property
    def is_regression(self) -> bool:
        return self.y.ndim == 2

    @property
    def is_binary(self) -> bool:
        return not self.is_regression and self.scores.shape[1] == 1

    def of_class(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores of a class's events (its own output's, if it has one), and their weights."""
        rows = self.y == label
        return self.scores[rows, 0 if self.is_binary else label], self.weights[rows]

    @cached_property
    def rocs(self) -> list[metrics.Roc]:
        """Signal against background, or each class against the rest."""
        labels = [1] if self.is_binary else range(self.scores.shape[1])
        return [
            metrics.Roc.of(self.y == label, s, self.weights)
            for label, s in zip(labels, self.scores.T, strict=True)
        ]

    @cached_property
    def confusion(self) -> np.ndarray:
        predicted = self.scores[:, 0] >= 0.5 if self.is_binary else self.scores.argmax(axis=1)
        return metrics.confusion(self.y, predicted, self.weights, max(2, self.scores.shape[1]))

    @cached_property
    def merit(self) -> float:
        """R squared or AUC, as a mean over the targets or classes that have one."""
        if self.is_regression:
            values = metrics.r_squared(self.y, self.scores, self.weights)
        else:
            values = np.array([roc.area for roc in self.rocs])
        return np.nan if np.isnan(values).all() else float(np.nanmean(values))


@dataclass(frozen=True)
class Evaluation:
    """`names` are the classes or the targets. `yield_scale` takes the test events' weights to all events'."""

    title: str
    names: Sequence[str]
    test: Scored
    training: Scored | None = None
    history: Mapping[str, Sequence[float]] | None = None
    best_epoch: int | None = None
    importance: Mapping[str, float] = field(default_factory=dict)
    yield_scale: float = 1.0
    facts: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()

    @property
    def merit_name(self) -> str:
        return "R²" if self.test.is_regression else "AUC"

    @cached_property
    def overtraining(self) -> dict[str, float]:
        """For each class, the Kolmogorov-Smirnov probability that training and test scores are alike."""
        if self.training is None or self.test.is_regression:
            return {}
        return {
            name: metrics.kolmogorov_smirnov(*self.training.of_class(label), *self.test.of_class(label))
            for label, name in enumerate(self.names)
        }

    @property
    def warnings(self) -> list[str]:
        if np.isnan(self.test.merit):
            return [f"there is no {self.merit_name}, since the events judged all have the same target"]
        limit = OVERTRAINED_BELOW / len(self.names)
        return [
            f"class {name} scores differently in training and test (Kolmogorov-Smirnov p = {p:.1g}), "
            "a sign of overtraining; the test figures still hold"
            for name, p in self.overtraining.items()
            if p < limit
        ]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The figures, as plain numbers."""
        test = self.test
        merit = "r2" if test.is_regression else "auc"
        figures: dict[str, Any] = {"events": len(test.y), merit: test.merit}
        if self.training is not None:
            figures[f"training_{merit}"] = self.training.merit
        if test.is_regression:
            errors = metrics.mean_squared_error(test.y, test.scores, test.weights)
            figures["rmse"] = dict(zip(self.names, np.sqrt(np.maximum(errors, 0)).tolist(), strict=True))
            return figures
        right, totals = np.diag(test.confusion), test.confusion.sum(axis=1)
        figures["accuracy"] = float(right.sum() / totals.sum())
        figures["balanced_accuracy"] = float(np.mean(right[totals > 0] / totals[totals > 0]))
        if test.is_binary and (roc := test.rocs[0]).defined:
            figures["signal_efficiency"] = {rate: roc.efficiency_at(rate)[0] for rate in BACKGROUND_RATES}
            significance = roc.significance(self.yield_scale)
            figures["significance"] = float(significance.max())
            figures["best_cut"] = float(roc.cuts[significance.argmax()])
        return figures | ({"ks_probability": self.overtraining} if self.overtraining else {})

    def rows(self) -> list[tuple[str, str]]:
        """The figures in words, the most telling first."""
        figures, prefix = self.metrics, "" if self.training is None else "Test "
        mean = "Mean " if self.test.scores.shape[1] > 1 else ""
        rows = [(f"{prefix}{mean.lower() if prefix else mean}{self.merit_name}", f"{self.test.merit:.4f}")]
        if self.training is not None:
            rows.append((f"Training {mean.lower()}{self.merit_name}", f"{self.training.merit:.4f}"))
        rows += [(f"RMS error of {name}", f"{error:.4g}") for name, error in figures.get("rmse", {}).items()]
        if "accuracy" in figures:
            rows.append(("Accuracy", f"{figures['accuracy']:.4f}"))
            rows.append(("Balanced accuracy", f"{figures['balanced_accuracy']:.4f}"))
        for rate, efficiency in figures.get("signal_efficiency", {}).items():
            rows.append((f"Signal efficiency at {rate:.0%} background", f"{efficiency:.3f}"))
        if "significance" in figures:
            rows.append(
                (f"Best S/sqrt(S+B), at score >= {figures['best_cut']:.3f}", f"{figures['significance']:.4g}")
            )
        if tested := [p for p in self.overtraining.values() if not np.isnan(p)]:
            rows.append(("Overtraining check (lowest KS p)", f"{min(tested):.2g}"))
        return rows

    def __str__(self) -> str:
        rows = self.rows()
        width = max(len(label) for label, _ in rows)
        lines = [f"{label:<{width}}  {value}" for label, value in rows]
        return "\n".join(lines + [f"Warning: {warning}" for warning in self.warnings])

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that needs no other file."""
        from .page import write_page

        write_page(self, path)


def permutation_importance(
    predict: Callable[[np.ndarray], np.ndarray], x: np.ndarray, scored: Scored, features: Sequence[Variable]
) -> dict[str, float]:
    """How much the AUC or R squared falls when one feature is shuffled among the events `x`."""
    rng, x = np.random.default_rng(0), x.copy()
    repeats = 3 if len(features) <= 50 else 1
    importance, first = {}, 0
    for feature in features:
        columns = slice(first, first := first + (feature.size or 1))
        original, merits = x[:, columns].copy(), []
        for _ in range(repeats):
            x[:, columns] = rng.permutation(original)
            merits.append(replace(scored, scores=predict(x)).merit)
        x[:, columns] = original
        importance[feature.name] = scored.merit - float(np.mean(merits))
    return importance
