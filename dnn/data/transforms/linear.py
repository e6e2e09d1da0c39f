"""Transforms that shift, scale and rotate: S, N, D and P."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..summaries import Extremes, Moments
from .base import Transform


@dataclass(frozen=True, eq=False, kw_only=True)
class Standardize(Transform):
    """(x - mean) / scale. Variables with one number in `groups`, such as a channel's pixels, share both."""

    mean: Any = None
    scale: Any = None
    groups: tuple[int, ...] | None = field(default=None, repr=False)

    code = "S"
    parameter_names = ("mean", "scale")

    def _consistent(self) -> bool:
        return self.mean.shape == self.scale.shape == (self.width,) and self.scale.all()

    def _summarize(self, values: np.ndarray, weights: np.ndarray) -> Moments:
        return Moments.of(values, np.abs(weights), cross_terms=False)  # a variance must not be negative

    def _parameters(self, summary: Moments) -> dict[str, Any]:
        mean, variance = summary.mean, summary.covariance
        if self.groups is not None:
            group = np.unique(self.groups, return_inverse=True)[1]
            shared = (np.bincount(group, mean) / np.bincount(group))[group]
            variance = (np.bincount(group, variance + (mean - shared) ** 2) / np.bincount(group))[group]
            mean = shared
        scale = np.sqrt(np.maximum(variance, 0))
        # A constant, such as a run number, is its own scale, so that another value does not swamp the net.
        constant = scale <= 1e-14 * np.abs(mean)
        return {"mean": mean, "scale": np.where(constant, np.maximum(1, np.abs(mean)), scale)}

    def _forward(self, values: np.ndarray) -> np.ndarray:
        values -= self.mean[:, None]
        values *= 1 / self.scale[:, None]
        return values

    def _backward(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale[:, None] + self.mean[:, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Normalize(Transform):
    """TMVA's N: 2 (x - minimum) / (maximum - minimum) - 1, not clipped."""

    minimum: Any = None
    maximum: Any = None

    code = "N"
    parameter_names = ("minimum", "maximum")

    def _consistent(self) -> bool:
        shapes_agree = self.minimum.shape == self.maximum.shape == (self.width,)
        return shapes_agree and (self.minimum != self.maximum).all()

    def _summarize(self, values: np.ndarray, weights: np.ndarray) -> Extremes:
        return Extremes.of(values)

    def _parameters(self, summary: Extremes) -> dict[str, Any]:
        margin = (summary.minimum == summary.maximum) * np.maximum(1, np.abs(summary.minimum))
        return {"minimum": summary.minimum - margin, "maximum": summary.maximum + margin}

    def _forward(self, values: np.ndarray) -> np.ndarray:
        values -= (self.minimum + self.maximum)[:, None] / 2
        values *= 2 / (self.maximum - self.minimum)[:, None]
        return values

    def _backward(self, values: np.ndarray) -> np.ndarray:
        return (values + 1) * ((self.maximum - self.minimum)[:, None] / 2) + self.minimum[:, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Decorrelate(Transform):
    """TMVA's D: matrix @ x, not centred, with the symmetric inverse square root of the covariance."""

    matrix: Any = None

    code = "D"
    parameter_names = ("matrix",)

    def _consistent(self) -> bool:
        return self.matrix.shape == (self.width, self.width)

    def _summarize(self, values: np.ndarray, weights: np.ndarray) -> Moments:
        return Moments.of(values, weights, cross_terms=True)

    def _parameters(self, summary: Moments) -> dict[str, Any]:
        covariance = summary.covariance
        variance = np.diag(covariance)
        if variance.min() > 0:
            correlation = covariance / np.sqrt(np.outer(variance, variance))
            if np.linalg.eigvalsh(correlation)[0] > 1e-12:
                # Unlike the covariance's eigenvalues, its factor's singular values survive mixed units.
                vectors, spreads, _ = np.linalg.svd(np.linalg.cholesky(covariance))
                return {"matrix": (vectors / spreads) @ vectors.T}
        raise ValueError("cannot decorrelate: a variable is constant or a linear combination of others")

    def _forward(self, values: np.ndarray) -> np.ndarray:
        return self.matrix @ values

    def _backward(self, values: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.matrix, values)


@dataclass(frozen=True, eq=False, kw_only=True)
class PCA(Transform):
    """TMVA's P: (x - mean) @ eigenvectors, whose columns come largest variance first. Not whitened."""

    mean: Any = None
    eigenvectors: Any = None

    code = "P"
    parameter_names = ("mean", "eigenvectors")

    def _consistent(self) -> bool:
        return self.mean.ndim == 1 and self.eigenvectors.shape == (self.width, self.width)

    def _summarize(self, values: np.ndarray, weights: np.ndarray) -> Moments:
        return Moments.of(values, weights, cross_terms=True)

    def _parameters(self, summary: Moments) -> dict[str, Any]:
        vectors = np.linalg.eigh(summary.covariance).eigenvectors[:, ::-1]
        largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(vectors))]
        return {"mean": summary.mean, "eigenvectors": vectors * np.sign(largest)}

    def _forward(self, values: np.ndarray) -> np.ndarray:
        values -= self.mean[:, None]
        return self.eigenvectors.T @ values

    def _backward(self, values: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.eigenvectors.T, values) + self.mean[:, None]
