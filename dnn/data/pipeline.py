"""What a model knows about its events: their variables, its classes, and the transforms around the net."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from architectures.interface.names import choose

from .transforms import TRANSFORMS, Gather, Transform, apply_chain

TASKS = ("binary", "multiclass", "regression")
MAX_VARIABLES = 1 << 24

Events = tuple[np.ndarray, np.ndarray, np.ndarray | None]


@dataclass(frozen=True)
class Variable:
    """A column or an expression of columns. An array variable gives `size` values for each event."""

    name: str
    expression: str = ""  # the name, if left out
    size: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and isinstance(self.expression, str)):
            raise ValueError(f"a variable's name and expression are text, unlike those of {self}")
        if self.size is not None and not (isinstance(self.size, int) and 0 < self.size <= MAX_VARIABLES):
            raise ValueError(f"the size of {self.name!r} must be from 1 to {MAX_VARIABLES}, not {self.size}")
        object.__setattr__(self, "expression", self.expression or self.name)


def total_size(variables: Sequence[Variable]) -> int:
    return sum(variable.size or 1 for variable in variables)


def element_names(variables: Sequence[Variable]) -> list[str]:
    """One name for each value in a row: `pt`, `image[0]`, `image[1]` and so on."""
    return [
        name
        for variable in variables
        for name in ([f"{variable.name}[{i}]" for i in range(variable.size or 0)] or [variable.name])
    ]


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """The steps between raw events and a net. Every field may be left out.

    `targets` are the regression targets, or the column of class labels. `classes` are in label order, so
    for a binary task (background, signal). `flat` says that the net takes (events, variables) rows whatever
    its input shape. `weight` and `cut` are the expressions that training used, `missing` the number it put
    in empty cells, and `file_columns` the columns of its files if they had no header.
    """

    features: tuple[Variable, ...] = ()
    targets: tuple[Variable, ...] = ()
    spectators: tuple[Variable, ...] = ()  # which a TMVA weight file lists, and no net reads
    classes: tuple[str, ...] = ()
    task: str | None = None
    transforms: tuple[Transform, ...] = ()
    target_transforms: tuple[Transform, ...] = ()
    flat: bool = False
    weight: str | None = None
    cut: str | None = None
    missing: float | None = None
    file_columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in _VARIABLE_FIELDS:
            given = (v if isinstance(v, Variable) else Variable(v) for v in getattr(self, name))
            object.__setattr__(self, name, tuple(given))
        for name in ("classes", "file_columns"):
            object.__setattr__(self, name, tuple(map(str, getattr(self, name))))
        if self.task is not None:
            choose("task", self.task, TASKS)
        if not all(isinstance(text, str | None) for text in (self.weight, self.cut)):
            raise ValueError("a pipeline's weight and cut are text")
        if not isinstance(self.missing, float | int | None):
            raise ValueError("a pipeline's value for empty cells is a number")
        for name, variables in (("transforms", self.features), ("target_transforms", self.targets)):
            object.__setattr__(self, name, tuple(getattr(self, name)))
            if total_size(variables) > MAX_VARIABLES:
                raise ValueError(f"an event may have at most {MAX_VARIABLES} variables")
            for transform in getattr(self, name) if variables else ():
                transform.check_width(total_size(variables))

    @property
    def feature_names(self) -> list[str]:
        return element_names(self.features)

    @property
    def target_names(self) -> list[str]:
        return element_names(self.targets)

    @property
    def fitted(self) -> bool:
        return all(transform.fitted for transform in self.transforms + self.target_transforms)

    def fit(self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """This pipeline with its unfitted transforms fitted to training events."""
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return self.fit_chunks(lambda: [(np.asarray(x), np.asarray(y), weights)])

    def fit_chunks(self, chunks: Callable[[], Iterable[Events]], gather: Gather | None = None) -> Self:
        """As `fit`, with one pass over the (x, y, weights) of `chunks()` for each transform.

        `gather`, such as a communicator's `allgather`, joins the statistics of several processes.
        """
        chains: tuple[list[Transform], list[Transform]] = ([], [])
        for side, (chain, transforms) in enumerate(
            zip(chains, (self.transforms, self.target_transforms), strict=True)
        ):
            for transform in transforms:
                rows = partial(_weighted_rows, chunks, side, transform.label)
                chain.append(transform if transform.fitted else transform.refit(rows, chain, gather))
        return replace(self, transforms=tuple(chains[0]), target_transforms=tuple(chains[1]))

    def prepare(self, x: ArrayLike, dtype: DTypeLike = np.float32) -> np.ndarray:
        """Raw events as the net's input, in the shape that they came in."""
        return apply_chain(self.transforms, x, dtype)

    def prepare_targets(self, y: ArrayLike, dtype: DTypeLike = np.float32) -> np.ndarray:
        """Regression targets on the scale of the net's output. With no target transform, `y` as it is."""
        return apply_chain(self.target_transforms, y, dtype) if self.target_transforms else np.asarray(y)

    def restore(self, outputs: np.ndarray) -> np.ndarray:
        """The net's outputs on the targets' own scale."""
        if not self.target_transforms:
            return outputs
        return apply_chain(self.target_transforms, outputs, outputs.dtype, inverse=True)

    def to_record(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A description for JSON, and the transforms' parameters."""
        record: dict[str, Any] = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        arrays: dict[str, np.ndarray] = {}
        for name in _VARIABLE_FIELDS:
            record[name] = [asdict(variable) for variable in getattr(self, name)]
        for name in ("transforms", "target_transforms"):
            record[name] = []
            for index, transform in enumerate(getattr(self, name)):
                parameters = transform.arrays() if transform.fitted else {}
                record[name].append(
                    {"code": transform.code, "columns": transform.columns, "label": transform.label}
                )
                arrays |= {f"{name}.{index}.{key}": array for key, array in parameters.items()}
        return record, arrays

    @classmethod
    def from_record(cls, record: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        def transform(
            prefix: str, code: str, columns: tuple[int, ...] | None, label: int | None
        ) -> Transform:
            kind = TRANSFORMS[choose("transform", code, TRANSFORMS)]
            own = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
            return kind.from_arrays(own, columns) if own else kind(columns=columns, label=label)

        try:
            fields = {name: record[name] for name in _PLAIN_FIELDS}
            for name in _VARIABLE_FIELDS:
                fields[name] = [Variable(**entry) for entry in record[name]]
            for name in ("transforms", "target_transforms"):
                fields[name] = [transform(f"{name}.{i}.", **entry) for i, entry in enumerate(record[name])]
            return cls(**fields)
        except (KeyError, TypeError, IndexError, OverflowError) as error:
            raise ValueError(f"the description of variables and transforms is damaged: {error!r}") from error


def _weighted_rows(
    chunks: Callable[[], Iterable[Events]], side: int, label: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """The features (side 0) or targets, with no weight on the events outside the class `label`."""
    for x, y, weights in chunks():
        if label is not None and len(y):
            rows = y.reshape(len(y), -1)
            labels = rows[:, 0] if rows.shape[1] == 1 else rows.argmax(axis=1)
            weights = (labels == label) * (1.0 if weights is None else weights)
        yield (x, y)[side], weights


_VARIABLE_FIELDS = ("features", "targets", "spectators")
_PLAIN_FIELDS = ("classes", "task", "flat", "weight", "cut", "missing", "file_columns")
