"""Variable transforms: standardisation, and TMVA's N, D, P, G and U.

A transform is immutable. Made with its parameters it is ready to apply; made without, `fit` returns one
that is. `columns` limits it to some positions of the flattened sample, to which its parameters then refer.
With a `label`, a pipeline fits it to the events of that class alone.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .summaries import Extremes, Moments, Sketch, Sketches, Summary

BLOCK_VALUES = 1 << 15  # a block and its temporaries stay in the second-level cache
TABLE_BINS = 10_000  # TMVA resamples a cumulative histogram on this many equal bins

Chunks = Callable[[], Iterable[tuple[np.ndarray, np.ndarray | None]]]
Gather = Callable[[Any], Sequence[Any]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Transform(ABC):
    columns: tuple[int, ...] | None = None
    label: int | None = field(default=None, repr=False)

    code: ClassVar[str]
    parameter_names: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        if self.columns is not None:
            columns = tuple(map(operator.index, self.columns))
            if not columns or min(columns) < 0 or len(set(columns)) < len(columns):
                raise ValueError(f"{self.name} needs distinct columns counted from 0, not {columns}")
            object.__setattr__(self, "columns", columns)
        if any(getattr(self, name) is not None for name in self.parameter_names):
            for name in self.parameter_names:
                object.__setattr__(self, name, self._frozen(name, getattr(self, name)))
            if not self._consistent() or (self.columns and len(self.columns) != self.width):
                raise ValueError(f"the parameters of {self.name} do not fit each other or its columns")

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def fitted(self) -> bool:
        return getattr(self, self.parameter_names[0]) is not None

    @property
    def width(self) -> int:
        """How many variables the parameters cover."""
        return len(getattr(self, self.parameter_names[0]))

    def fit(self, x: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return self.refit(lambda: [(np.asarray(x), weights)])

    def refit(self, chunks: Chunks, before: Sequence["Transform"] = (), gather: Gather | None = None) -> Self:
        """Fit in one pass over (rows, weights) chunks, as they come out of the transforms `before`.

        `gather`, such as a communicator's `allgather`, collects the statistics of several processes.
        """
        total: Summary | None = None
        for x, weights in chunks():
            weights = np.ones(len(x)) if weights is None else np.asarray(weights, float)
            step = max(1, 32 * BLOCK_VALUES // max(1, x[:1].size))
            for first in range(0, len(x), step):
                rows, w = x[first : first + step], weights[first : first + step]
                if not w.any():
                    continue
                rows = apply_chain(before, rows if w.all() else rows[w != 0], np.float64)
                self.check_width(rows[0].size)
                values = np.ascontiguousarray(rows.reshape(len(rows), -1).T[self._selection])
                if not np.abs(values).max() < 1e100:  # so that sums of squares stay finite
                    raise ValueError(f"cannot fit {self.name} to NaN, infinity or values beyond 1e100")
                summary = self._summarize(values, w[w != 0])
                total = summary if total is None else total + summary
        parts = [part for part in (gather(total) if gather else [total]) if part is not None]
        if not parts:
            raise ValueError(f"cannot fit {self.name} to no events")
        return replace(self, **self._parameters(reduce(operator.add, parts)))

    def apply(self, x: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
        return apply_chain([self], x, dtype)

    def invert(self, x: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
        return apply_chain([self], x, dtype, inverse=True)

    def check_width(self, variables: int) -> None:
        if self.columns is not None and max(self.columns) >= variables:
            raise ValueError(f"{self.name} acts on column {max(self.columns)}, but there are {variables}")
        if self.columns is None and self.fitted and self.width != variables:
            raise ValueError(f"{self.name} was fitted to {self.width} variables, not {variables}")

    def arrays(self) -> dict[str, np.ndarray]:
        """The parameters, for a model file."""
        return {name: getattr(self, name) for name in self.parameter_names}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], columns: tuple[int, ...] | None) -> Self:
        return cls(columns=columns, label=None, **{name: arrays[name] for name in cls.parameter_names})

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)) or (self.columns, self.fitted) != (other.columns, other.fitted):
            return False
        return not self.fitted or all(map(np.array_equal, self.arrays().values(), other.arrays().values()))

    def __hash__(self) -> int:
        return hash((self.code, self.columns))

    @cached_property
    def _selection(self) -> Any:
        return slice(None) if self.columns is None else np.array(self.columns)

    def _frozen(self, name: str, values: Any) -> Any:
        array = np.array(values, np.float64, order="C")
        if array.ndim == 0 or not array.size or not np.isfinite(array).all():
            raise ValueError(f"{self.name} needs an array of finite numbers as `{name}`")
        array.flags.writeable = False
        return array

    # Below, values are float64 (variables, events), and may be overwritten.

    @abstractmethod
    def _consistent(self) -> bool: ...

    @abstractmethod
    def _summarize(self, values: np.ndarray, weights: np.ndarray) -> Summary: ...

    @abstractmethod
    def _parameters(self, summary: Any) -> dict[str, Any]: ...

    @abstractmethod
    def _forward(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _backward(self, values: np.ndarray) -> np.ndarray: ...


def apply_chain(
    transforms: Sequence[Transform], x: ArrayLike, dtype: DTypeLike = np.float32, *, inverse: bool = False
) -> np.ndarray:
    """Send rows through fitted transforms, or back. Arithmetic is in float64 and rounded between steps."""
    x = np.asarray(x)
    if not transforms or not x.size:
        return x.astype(dtype, copy=False)
    variables = x[:1].size
    for transform in transforms:
        if not transform.fitted:
            raise ValueError(f"{transform.name} has not been fitted")
        transform.check_width(variables)
    out = np.empty((len(x), variables), dtype)
    step = max(16, BLOCK_VALUES // variables)
    # NumPy is fast along a long contiguous axis, and a table stays in the cache for one variable's events.
    by_variable = variables < 16 or any(isinstance(transform, Cumulative) for transform in transforms)
    order: Any = "C" if by_variable else "F"
    with np.errstate(all="ignore"):  # NaN and infinity pass through to their own event's score
        for first in range(0, len(x), step):
            values = np.array(x[first : first + step].reshape(-1, variables).T, np.float64, order=order)
            for index, transform in enumerate(reversed(transforms) if inverse else transforms):
                if index:
                    values[...] = values.astype(dtype)
                compute = transform._backward if inverse else transform._forward
                if transform.columns is None:
                    values = compute(values)
                else:
                    values[transform._selection] = compute(values[transform._selection])
            out[first : first + step].T[...] = values
    return out.reshape(x.shape)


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
        return {"mean": mean, "scale": np.where(scale > 1e-14 * np.abs(mean), scale, 1)}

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


@dataclass(frozen=True, eq=False, kw_only=True)
class Cumulative(Transform):
    """What U and G share: for each variable, n + 1 bin `edges` and the `cumulative` at the n bin centres."""

    edges: Any = field(default=None, repr=False)
    cumulative: Any = field(default=None, repr=False)

    parameter_names = ("edges", "cumulative")
    margin: ClassVar[float]  # how near a fraction may come to 0 and 1

    @cached_property
    def table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(start, step, samples): variable i is interpolated in samples[i], taken at start[i] + k step[i]."""
        step = np.array([(edges[-1] - edges[0]) / TABLE_BINS for edges in self.edges])
        start = np.array([edges[0] for edges in self.edges]) + step / 2
        samples = np.empty((self.width, TABLE_BINS))
        for i, (edges, values) in enumerate(zip(self.edges, self.cumulative, strict=True)):
            x, centres = start[i] + step[i] * np.arange(TABLE_BINS), (edges[:-1] + edges[1:]) / 2
            left = np.clip(np.searchsorted(centres, x) - 1, 0, len(centres) - 2)
            line = values[left] + (x - centres[left]) * np.diff(values)[left] / np.diff(centres)[left]
            own_bin = np.clip(np.searchsorted(edges, x, "right") - 1, 0, len(values) - 1)
            samples[i] = np.where(line > 1e-12, line, values[own_bin]).astype(np.float32)  # as TMVA does
        return start, step, samples

    def arrays(self) -> dict[str, np.ndarray]:
        bins = np.array([len(values) for values in self.cumulative], np.int64)
        return {"bins": bins, **{name: np.concatenate(parts) for name, parts in super().arrays().items()}}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], columns: tuple[int, ...] | None) -> Self:
        bins = arrays["bins"].astype(np.int64)
        edges = np.split(arrays["edges"], np.cumsum(bins + 1)[:-1])
        cumulative = np.split(arrays["cumulative"], np.cumsum(bins)[:-1])
        return cls(columns=columns, edges=edges, cumulative=cumulative)

    def _frozen(self, name: str, values: Any) -> tuple[np.ndarray, ...]:
        return tuple(Transform._frozen(self, name, part) for part in (() if values is None else values))

    def _consistent(self) -> bool:
        return 0 < len(self.edges) == len(self.cumulative) and all(
            values.shape == (edges.size - 1,)
            and edges.ndim == 1
            and len(values) >= 2
            and (np.diff(edges) >= 0).all()
            and (edges[2:] > edges[:-2]).all()
            for edges, values in zip(self.edges, self.cumulative, strict=True)
        )

    def _summarize(self, values: np.ndarray, weights: np.ndarray) -> Sketches:
        return Sketches.of(values, weights)

    def _parameters(self, summary: Sketches) -> dict[str, Any]:
        edges, cumulative = zip(*map(self._histogram, summary.variables), strict=True)
        return {"edges": edges, "cumulative": cumulative}

    def _histogram(self, sketch: Sketch) -> tuple[np.ndarray, np.ndarray]:
        """Bins of equal weight: ten events each, and at most 2000 bins, as in TMVA."""
        values, total = sketch.values, sketch.weights.sum()
        if total <= 0:
            raise ValueError(f"cannot fit {self.name} to events whose weights sum to {total:g}")
        # Negative weights can make the running sum fall, which a cumulative distribution never does.
        below = np.clip(np.maximum.accumulate(np.cumsum(sketch.weights)) / total, 0, 1)
        levels = np.linspace(0, 1, np.clip(sketch.events // 10, 2, 2000), endpoint=False)
        edges = np.unique(np.r_[values[0], values[np.searchsorted(below, levels)], values[-1]])
        # An outer bin as wide as its neighbour keeps the extremes, which may be common values, off 0 and 1.
        widths = np.diff(edges) if len(edges) > 1 else np.maximum(1, np.abs(edges))
        edges = np.r_[edges[0] - widths[0], edges, edges[-1] + widths[-1]]
        at_centres = np.r_[0, below][np.searchsorted(values, (edges[:-1] + edges[1:]) / 2, "right")]
        return edges, at_centres.astype(np.float32)  # the precision of a TMVA weight file

    def _fraction_below(self, values: np.ndarray) -> np.ndarray:
        start, step, samples = self.table
        values -= start[:, None]
        values *= 1 / step[:, None]
        cell = np.fmin(np.fmax(values, 0), TABLE_BINS - 2).astype(np.intp)  # fmax also replaces NaN
        values -= cell
        cell += TABLE_BINS * np.arange(self.width)[:, None]
        low = samples.take(cell)
        values *= samples.ravel()[1:].take(cell) - low
        values += low
        return np.clip(values, self.margin, 1 - self.margin, out=values)

    def _quantile(self, fractions: np.ndarray) -> np.ndarray:
        start, step, samples = self.table
        rising = np.maximum.accumulate(samples, axis=1)
        cells = np.empty_like(fractions)
        for i, table in enumerate(rising):
            # Below the first sample, TMVA follows a line that reaches 0 one step before it.
            below = fractions[i] / table[0] - 1 if table[0] > 1e-10 else -1
            within = np.interp(fractions[i], table, np.arange(TABLE_BINS))
            cells[i] = np.where(fractions[i] < table[0], below, within)
        return start[:, None] + step[:, None] * cells


class Uniformize(Cumulative):
    """TMVA's U: the fraction of the training events below x."""

    code = "U"
    margin = 1e-9

    def _forward(self, values: np.ndarray) -> np.ndarray:
        return self._fraction_below(values)

    def _backward(self, values: np.ndarray) -> np.ndarray:
        return self._quantile(values)


class Gaussianize(Cumulative):
    """TMVA's G: the standard normal quantile of the fraction of the training events below x."""

    code = "G"
    margin = 5e-9

    def _forward(self, values: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        return ndtri(self._fraction_below(values), out=values)

    def _backward(self, values: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        return self._quantile(ndtr(values))


TRANSFORMS: dict[str, type[Transform]] = {
    kind.code: kind for kind in (Standardize, Normalize, Decorrelate, PCA, Gaussianize, Uniformize)
}
