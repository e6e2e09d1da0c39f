"""Scaling event weights to a mean of 1, with or without balancing the classes."""

from dataclasses import dataclass

import numpy as np

from ..losses import Loss

CANCELLED = 1e-12  # of the weights' total size: a sum below this is rounding error


@dataclass(frozen=True)
class Weighting:
    loss: Loss
    balance: bool
    prefix: str = ""

    def tally(self, targets: np.ndarray, w: np.ndarray | None) -> np.ndarray:
        """The count, sum and total size of the weights, for each class or for all. Tallies add up."""
        w = np.ones(len(targets)) if w is None else w.astype(np.float64, copy=False)
        with np.errstate(over="ignore", invalid="ignore"):
            if not self.balance:
                return np.array([[len(w)], [w.sum()], [abs(w).sum()]])
            classes, count = self.loss.classes(targets), max(self.loss.width, 2)
            return np.array([np.bincount(classes, each, count) for each in (None, w, abs(w))], np.float64)

    def factors(self, tally: np.ndarray) -> np.ndarray:
        counts, sums, sizes = tally
        present = counts > 0
        for label in np.flatnonzero(present & ~(sums > CANCELLED * sizes)):
            whose = f" of class {label}" if self.balance else ""
            raise ValueError(
                f"{self.prefix}sample_weight{whose} sums to {sums[label]:.3g}, "
                "but the sum must be finite and clearly above zero"
            )
        return np.where(present, counts.sum() / present.sum(), 0) / np.where(present, sums, 1)

    def scaled(self, targets: np.ndarray, w: np.ndarray | None, factors: np.ndarray) -> np.ndarray:
        each = factors[self.loss.classes(targets)] if self.balance else factors
        return np.broadcast_to(each, len(targets)) if w is None else w * each
