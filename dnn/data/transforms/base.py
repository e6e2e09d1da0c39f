"""What every transform offers, and how a chain of them is applied."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..summaries import Summary

BLOCK_VALUES = 1 << 15  # a block and its temporaries stay in the second-level cache

Chunks = Callable[[], Iterable[tuple[np.ndarray, np.ndarray | None]]]
Gather = Callable[[Any], Sequence[Any]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Transform(ABC):
    columns: tuple[int, ...] | None = None
    label: int | None = field(default=None, repr=False)

    code: ClassVar[str]
    parameter_names: ClassVar[tuple[str, ...]]
    uses_tables: ClassVar[bool] = False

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
    by_variable = variables < 16 or any(transform.uses_tables for transform in transforms)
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
