"""Figures of merit for weighted events. Weights may be negative."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Roc:
    """The summed weights of signal and background that score at least each cut, from the highest down."""

    cuts: np.ndarray
    signal: np.ndarray
    background: np.ndarray

    @classmethod
    def of(cls, is_signal: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> "Roc":
        is_signal, scores = np.ravel(is_signal).astype(bool), np.ravel(scores)
        weights = np.ones(len(scores)) if weights is None else np.ravel(weights).astype(float)
        if not len(is_signal) == len(scores) == len(weights):
            raise ValueError("labels, scores and weights must have one value for each event")
        if not np.isfinite(scores).all():
            raise ValueError("a score is NaN or infinite")
        cuts, place = np.unique(scores, return_inverse=True)
        signal, background = (
            np.r_[0, np.bincount(place, weights * side)[::-1].cumsum()] for side in (is_signal, ~is_signal)
        )
        return cls(np.r_[np.inf, cuts[::-1]], signal, background)

    @property
    def defined(self) -> bool:
        return bool(self.signal[-1] > 0 and self.background[-1] > 0)

    @property
    def efficiencies(self) -> tuple[np.ndarray, np.ndarray]:
        """Of signal and of background; NaN for a class with no positive total."""
        signal, background = (
            side / (side[-1] if side[-1] > 0 else np.nan) for side in (self.signal, self.background)
        )
        return signal, background

    @property
    def area(self) -> float:
        return float(np.trapezoid(*self.efficiencies)) if self.defined else np.nan

    def efficiency_at(self, rate: float) -> tuple[float, float]:
        """The signal efficiency, and the loosest cut that keeps background efficiency within `rate`."""
        signal, background = self.efficiencies
        last = np.searchsorted(np.maximum.accumulate(background), rate * (1 + 1e-12), "right") - 1
        return (float(signal[last]), float(self.cuts[last])) if self.defined else (np.nan, np.nan)

    def significance(self, scale: float = 1) -> np.ndarray:
        """S / sqrt(S + B) at each cut with weights multiplied by `scale`, or 0 where a yield is negative."""
        valid = (self.signal > 0) & (self.background >= 0)
        return valid * self.signal * np.sqrt(scale / np.where(valid, self.signal + self.background, 1))


def auc(is_signal: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The weighted share of (signal, background) pairs in which the signal scores higher. Ties count half."""
    return Roc.of(is_signal, scores, weights).area


def kolmogorov_smirnov(
    first: np.ndarray, first_weights: np.ndarray, second: np.ndarray, second_weights: np.ndarray
) -> float:
    """The probability that two samples of one distribution differ this much, from their effective sizes."""
    from scipy.special import kolmogorov

    in_first = np.arange(len(first) + len(second)) < len(first)
    roc = Roc.of(in_first, np.r_[first, second], np.r_[first_weights, second_weights])
    if not roc.defined:
        return np.nan
    inverse_size = sum((w**2).sum() / w.sum() ** 2 for w in (first_weights, second_weights))
    return float(kolmogorov(np.abs(np.subtract(*roc.efficiencies)).max() / np.sqrt(inverse_size)))


def confusion(labels: np.ndarray, predicted: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """Summed weights, with a row for each true class and a column for each predicted one."""
    return np.bincount(labels * classes + predicted, weights, classes**2).reshape(classes, classes)


def mean_squared_error(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each column."""
    return np.average((y - predicted) ** 2, axis=0, weights=weights)


def r_squared(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each column; NaN for a constant one."""
    variance = mean_squared_error(y, np.average(y, axis=0, weights=weights), weights)
    return 1 - mean_squared_error(y, predicted, weights) / np.where(variance > 0, variance, np.nan)
