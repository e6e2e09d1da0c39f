"""Checking and converting the arrays that users pass. None is ever written to."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .layers import Shape
from .losses import Loss

if TYPE_CHECKING:
    from .data.pipeline import Pipeline

CHUNK_VALUES = 1 << 18  # converted or checked at a time, so that temporaries stay small


class Events(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    w: np.ndarray | None

    def take(self, rows: slice | np.ndarray) -> "Events":
        return Events(self.x[rows], self.y[rows], None if self.w is None else self.w[rows])


def chunks(rows: int, width: int) -> Iterator[slice]:
    step = max(CHUNK_VALUES // max(width, 1), 1)
    return (slice(first, min(first + step, rows)) for first in range(0, rows, step))


def real_array(name: str, values: Any) -> np.ndarray:
    """An array of any real dtype, copied only if `values` is not one already."""
    if values is None:
        raise TypeError(f"{name} must be an array, not None")
    if "numpy.ma" in sys.modules and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values; fill or drop them")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a regular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def require_finite(
    name: str, values: np.ndarray, first: int = 0, problem: str = "holds NaN or infinity"
) -> None:
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        row = first + int(finite.reshape(len(values), -1).all(axis=1).argmin())
        raise ValueError(f"{name} {problem} in row {row}")


@dataclass(frozen=True)
class Intake:
    """How raw events become what one net's kernels read. `prefix` says which set a message is about."""

    input_shape: Shape
    loss: Loss
    dtype: np.dtype
    pipeline: "Pipeline | None"
    prefix: str = ""

    @property
    def row_values(self) -> int:
        """Of one event's input, target and weight."""
        return math.prod(self.input_shape) + self.loss.width + 1

    @property
    def transforms(self) -> bool:
        return bool(self.pipeline and self.pipeline.transforms)

    def check_sample_shape(self, shape: Shape) -> None:
        flat = self.pipeline is not None and self.pipeline.flat
        accepted = [(math.prod(self.input_shape),)] * flat + [self.input_shape]
        if not shape or not (shape[1:] in accepted or (len(shape) == 1 and (1,) in accepted)):
            wanted = ", ".join(map(str, ("samples", *accepted[0])))
            hint = "; for one sample, pass x[None]" if shape in accepted else ""
            raise ValueError(f"{self.prefix}x has shape {shape}, but this net takes ({wanted}){hint}")

    def samples(self, x: Any) -> np.ndarray:
        if self.pipeline and self.pipeline.features and hasattr(x, "columns"):
            names = self.pipeline.feature_names
            if columns := set(x.columns).intersection(names):
                if missing := [name for name in names if name not in columns]:
                    raise ValueError(
                        f"{self.prefix}x has no column {missing[0]!r}; add it, "
                        "or pass an array in the order of net.pipeline.feature_names"
                    )
                x = x[names]
        x = real_array(f"{self.prefix}x", x)
        self.check_sample_shape(x.shape)
        return x

    def events(self, x: Any, y: Any, w: Any, allow_empty: bool = False) -> Events:
        """Arrays of the right shapes, whose values are still unread."""
        x, y = self.samples(x), real_array(f"{self.prefix}y", y)
        w = None if w is None else real_array(f"{self.prefix}sample_weight", w)
        if not (len(x) or allow_empty):
            raise ValueError(f"{self.prefix}x is empty")
        if y.shape[:1] != x.shape[:1]:
            raise ValueError(f"{self.prefix}y has shape {y.shape}, but x has {len(x)} samples")
        self.loss.check_shape(f"{self.prefix}y", y)
        if w is not None and w.shape not in ((len(x),), (len(x), 1)):
            raise ValueError(f"{self.prefix}sample_weight has shape {w.shape}, but x has {len(x)} samples")
        return Events(x, y, None if w is None else w.reshape(-1))

    def check_values(self, events: Events, first: int = 0) -> None:
        for name, values in zip(("x", "y", "sample_weight"), events, strict=True):
            if values is not None:
                require_finite(self.prefix + name, values, first)

    def inputs(self, x: np.ndarray) -> np.ndarray:
        """Raw samples as the first layer's contiguous input."""
        if self.pipeline and self.pipeline.transforms:
            x = self.pipeline.prepare(x, self.dtype)
        if x.dtype != self.dtype or not (x.flags.c_contiguous and x.flags.aligned):
            with np.errstate(over="ignore"):
                x = np.array(x, self.dtype, order="C")
        return x.reshape(len(x), *self.input_shape)

    def convert(self, events: Events, first: int) -> Events:
        """Inputs and targets for a bounded number of events. Weights stay as they are."""
        with np.errstate(over="ignore", invalid="ignore"):
            y = self.pipeline.prepare_targets(events.y, self.dtype) if self.pipeline else events.y
            targets = self.loss.targets(f"{self.prefix}y", y, self.dtype, first)
        return Events(self.inputs(events.x), targets, events.w)

    def checked(self, events: Events, first: int) -> Events:
        """As `convert`, refusing values that are not finite before it or after it."""
        self.check_values(events, first)
        x, y, _ = self.convert(events, first)
        for name, converted, raw in (("x", x, events.x), ("y", y, events.y)):
            if not np.may_share_memory(raw, converted):
                require_finite(self.prefix + name, converted, first, f"grows too large for {self.dtype}")
        return Events(x, y, events.w)

    def convert_all(self, events: Events) -> Events:
        """As `checked`, for any number of events. Inputs that need no change are not copied."""
        x, rows = events.x, len(events.x)
        ready = x.dtype == self.dtype and x.flags.c_contiguous and x.flags.aligned and not self.transforms
        shape = (rows, *self.input_shape)
        inputs = x.reshape(shape) if ready else np.empty(shape, self.dtype)
        targets = np.empty((rows, self.loss.width), self.dtype)
        for chunk in chunks(rows, self.row_values):
            converted = self.checked(events.take(chunk), chunk.start)
            targets[chunk] = converted.y
            if not ready:
                inputs[chunk] = converted.x
        return Events(inputs, targets, events.w)
