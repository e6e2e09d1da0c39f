"""The net and the training settings used where the user gives none."""

from math import ceil, log2
from typing import Any

import numpy as np

from .. import checks
from ..layers import GRU, BatchNorm, Conv, Dense, Dropout, Flatten, Layer, MaxPool
from ..training import AdamW, CosineDecay, EarlyStopping

DENSE_WIDTHS = (64, 64, 64)
DENSE_STEPS = 12_000
LARGE_SET = 300_000
LOSSES = {
    "binary": "binary_cross_entropy",
    "multiclass": "softmax_cross_entropy",
    "regression": "mean_squared_error",
}


def default_layers(input_shape: tuple[int, ...], outputs: int) -> list[Layer]:
    """A dense net for (features,), a recurrent one for (time, features), a CNN for (channels, *space).

    Each can be written as a TMVA weight file.
    """
    if len(input_shape) == 1:
        return [*(Dense(width, activation="tanh") for width in DENSE_WIDTHS), Dense(outputs)]
    body: list[Layer] = [GRU(64)]
    if len(input_shape) > 2:
        body, size = [], min(input_shape[1:])
        for stage in range(max(2, int(log2(size)) - 2)):
            body += [Conv(min(16 << stage, 64), 3, padding="same"), BatchNorm(activation="relu")]
            if size >= 8:
                body, size = [*body, MaxPool(2)], size // 2
        body += [Flatten(), Dropout(0.2)]
    return [*body, Dense(64, activation="relu"), Dense(outputs)]


def shared_statistics(input_shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Which inputs to standardise together: a channel's pixels, or one feature at all time steps."""
    if len(input_shape) == 1:
        return None
    return tuple(np.indices(input_shape)[1 if len(input_shape) == 2 else 0].ravel().tolist())


def fit_settings(
    input_shape: tuple[int, ...],
    events: int,
    epochs: int | None,
    batch_size: int | None,
    learning_rate: float | None,
    patience: int | None,
) -> dict[str, Any]:
    """Arguments of `fit`. Small sets get small batches and many epochs, as a net needs thousands of steps."""
    if batch_size is None:
        batch_size = 32 if events < 4000 else 128 if events < LARGE_SET else 512
    steps_per_epoch = ceil(events / checks.whole("batch_size", batch_size))
    if epochs is None:
        steps = DENSE_STEPS if len(input_shape) == 1 else DENSE_STEPS // 4
        epochs = int(np.clip(ceil(steps / steps_per_epoch), 20 if events < LARGE_SET else 10, 300))
    # Decay acts at every step, so a long training needs less of it to shrink the weights as much.
    decay = 0.12 * min(1, DENSE_STEPS / (steps_per_epoch * checks.whole("epochs", epochs)))
    return {
        "epochs": epochs,
        "batch_size": batch_size,
        "optimizer": AdamW(5e-3 if learning_rate is None else learning_rate, weight_decay=decay),
        "schedule": CosineDecay(epochs),
        "early_stopping": EarlyStopping(max(5, epochs // 3) if patience is None else patience),
    }
