"""The losses: each one's kernel, output function and targets."""

import math
from dataclasses import dataclass

import numpy as np

from architectures.interface import SIGMOID, Array, Recorder
from architectures.interface.names import choose

from .layers import Shape

BINARY, SOFTMAX, SQUARED = "binary_cross_entropy", "softmax_cross_entropy", "mean_squared_error"
_KERNELS = {BINARY: "CrossEntropy", SOFTMAX: "SoftmaxCrossEntropy", SQUARED: "MeanSquaredError"}


@dataclass(frozen=True)
class Loss:
    """A loss for outputs of one shape. Kernels see each sample's outputs as one row of `width`."""

    name: str
    shape: Shape

    def __post_init__(self) -> None:
        choose("loss", self.name, list(_KERNELS))
        if self.name == SOFTMAX and self.width == 1:
            raise ValueError(
                f'loss "{SOFTMAX}" needs two outputs or more; for one, use "{BINARY}" or "{SQUARED}"'
            )
        if self.name == SOFTMAX and self.width != max(self.shape):
            raise ValueError(
                f'loss "{SOFTMAX}" needs one output for each class, but the last layer gives {self.shape}; '
                "end with Flatten or GlobalAveragePool, or choose another loss"
            )

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def function(self) -> str | None:
        """What turns the last layer's outputs into scores."""
        return {BINARY: "sigmoid", SOFTMAX: "softmax"}.get(self.name)

    def record(
        self,
        k: Recorder,
        total: Array,
        dy: Array | None,
        y: Array,
        target: Array,
        w: Array | None,
        scale: float,
    ) -> None:
        getattr(k, _KERNELS[self.name])(total, dy, y, target, w, scale)

    def record_output(self, k: Recorder, scores: Array, y: Array) -> None:
        if self.name == BINARY:
            k.ActivationFunctionForward(scores, y, SIGMOID)
        elif self.name == SOFTMAX:
            k.Softmax(scores, y)
        else:
            k.Copy(scores, y)

    def check_shape(self, name: str, y: np.ndarray) -> None:
        accepted: list[Shape] = [self.shape, (self.width,)]
        if self.width == 1 or (self.name != SQUARED and self.width == max(self.shape)):
            accepted += [(), (1,)]
        if self.name == BINARY and self.width == 1:
            accepted.append((2,))
        if y.shape[1:] not in accepted:
            labels = f", or be {len(y)} labels" if () in accepted and self.width > 1 else ""
            raise ValueError(
                f"{name} has shape {y.shape}, but must have shape {(len(y), *self.shape)}{labels}"
            )

    def targets(self, name: str, y: np.ndarray, dtype: np.dtype, first: int) -> np.ndarray:
        """Finite labels or values as rows of `width`. `first` numbers the first row in messages."""
        y = y.reshape(len(y), -1)
        if self.name == SQUARED:
            return y.astype(dtype, copy=False)

        def refuse(bad: np.ndarray, rule: str) -> None:
            if bad.any():
                row = int(bad.reshape(len(y), -1).any(axis=1).argmax())
                raise ValueError(f"{name}[{first + row}] is {y[row].squeeze()}, but {rule}")

        if y.shape[1] == 1 and self.width > 1:
            labels = y[:, 0].astype(np.int64)
            refuse(
                (labels != y[:, 0]) | (labels < 0) | (labels >= self.width),
                f"a label must be a whole number from 0 to {self.width - 1}",
            )
            rows = np.zeros((len(y), self.width), dtype)
            rows[np.arange(len(y)), labels] = 1
            return rows
        if y.min() < 0 or y.max() > 1:
            refuse((y < 0) | (y > 1), f'a label for "{self.name}" must lie between 0 and 1')
        rows = y.astype(dtype, copy=False)
        if self.name == SOFTMAX or y.shape[1] != self.width:
            refuse(abs(np.einsum("ij->i", rows) - 1) > 2e-3, "a row of one-hot labels must sum to 1")
        return rows[:, -self.width :]

    def classes(self, targets: np.ndarray) -> np.ndarray:
        return targets.argmax(axis=1) if self.width > 1 else (targets[:, 0] >= 0.5).astype(np.intp)
