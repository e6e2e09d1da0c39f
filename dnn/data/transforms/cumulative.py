"""Transforms through each variable's cumulative distribution: U and G."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ..summaries import Sketch, Sketches
from .base import Transform

TABLE_BINS = 10_000  # TMVA resamples a cumulative histogram on this many equal bins


@dataclass(frozen=True, eq=False, kw_only=True)
class Cumulative(Transform):
    """What U and G share: for each variable, n + 1 bin `edges` and the `cumulative` at the n bin centres."""

    edges: Any = field(default=None, repr=False)
    cumulative: Any = field(default=None, repr=False)

    parameter_names = ("edges", "cumulative")
    uses_tables = True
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
