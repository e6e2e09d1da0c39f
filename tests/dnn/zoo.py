"""Tiny nets that between them use every layer and option, as (input shape, layers, loss)."""

from architectures.interface.activation import FORMULAS
from dnn import (
    GRU,
    LSTM,
    RNN,
    Activation,
    AveragePool,
    BatchNorm,
    Conv,
    ConvTranspose,
    Dense,
    Dropout,
    Flatten,
    GlobalAveragePool,
    MaxPool,
    Permute,
    Reshape,
    Residual,
)
from tests.dnn.support import BINARY, SOFTMAX, SQUARED

LIKE_TORCH = {
    **{name: ((3,), [Dense(4, name), Dense(2)], BINARY) for name in [*FORMULAS, "softmax"]},
    "alpha": ((3,), [Dense(4), Activation("leaky_relu", 0.3), Dense(3, Activation("elu", 0.5))], SQUARED),
    "dense-steps": ((3, 2), [Dense(3, "tanh", bias=False), Activation("softmax", axis=0)], SQUARED),
    "dense-norm": ((3,), [BatchNorm(), Dense(4, "relu"), BatchNorm(activation="silu"), Dense(3)], SOFTMAX),
    "cnn": (
        (2, 5, 4),
        [Conv(3, 3, padding=1), BatchNorm(activation="relu"), MaxPool(2), Flatten(), Dense(3)],
        SOFTMAX,
    ),
    "flat-norm": ((2, 3), [Conv(3, 2), Flatten(), BatchNorm(), Activation("tanh"), Dense(1)], BINARY),
    "per-activation": (
        (2, 3, 2),
        [Conv(2, 1), BatchNorm(per_activation=True), Conv(2, 2, activation="softmax")],
        SQUARED,
    ),
    "volume": ((2, 3, 4, 3), [Conv(2, 2, groups=2), AveragePool(2, 1, 1), GlobalAveragePool()], SOFTMAX),
    "autoencoder": (
        (1, 5, 4),
        [Conv(2, 3, 2, "same", activation="gelu"), ConvTranspose(2, 2, 2, activation="relu")],
        BINARY,
    ),
    "channels-last": (
        (3, 4, 2),
        [Permute(2, 0, 1), Conv(3, 2), Permute(1, 2, 0), Dense(2), Flatten()],
        SQUARED,
    ),
    "reshapes": (
        (4,),
        [
            Dense(12),
            Reshape(2, -1),
            Conv(3, 3),
            Reshape(2, 2, 3),
            Conv(2, 1),
            Reshape(3, 4),
            Permute(1, 0),
            Flatten(),
            Dense(2),
        ],
        SQUARED,
    ),
    "residual": (
        (2, 4, 4),
        [
            Residual([Conv(2, 3, padding=1, activation="tanh")]),
            Residual([Conv(3, 3, 2, 1), BatchNorm()], [Conv(3, 1, 2, bias=False)], activation="relu"),
            Residual([Activation("tanh"), Residual(Dense(2, "sigmoid"))]),
        ],
        SQUARED,
    ),
    "rnn": ((4, 2), [RNN(3, True, nonlinearity="relu"), RNN(2)], SOFTMAX),
    "lstm": ((4, 2), [LSTM(3, return_sequence=True), Flatten(), Dense(1)], BINARY),
    "stack": ((2, 4), [Conv(2, 2), Permute(1, 0), GRU(3, True), Residual(GRU(3, True)), LSTM(2)], SQUARED),
}

EVERY_NET = LIKE_TORCH | {
    "dropout": ((2, 3), [Conv(3, 1, activation="tanh"), Dropout(0.4), Flatten(), Dense(2)], SQUARED),
    "reset-before": ((3, 2), [GRU(2, True, reset_after=False), GRU(2, mask_value=0.0)], SQUARED),
    "rank-4": (
        (1, 2, 3, 2, 3),
        [Conv(2, 2, padding="same"), MaxPool((1, 2, 1, 2), ceil=True), ConvTranspose(1, 1)],
        SQUARED,
    ),
    "frozen": (
        (3,),
        [Dense(3), BatchNorm(trainable=False, activation="tanh"), Dense(2, trainable=False)],
        SQUARED,
    ),
    "penalties": ((3,), [Dense(3, "tanh", l1=0.1), Dense(2, l2=0.2)], SQUARED),
}
