"""Immutable descriptions of layers, each with the kernels that compute it."""

from .base import Backward, Layer, Parameter, Recorded, Step, WeightedLayer
from .convolution import Conv, ConvTranspose
from .dense import Dense
from .elementwise import Activation, Dropout
from .layout import Layout, Shape
from .normalization import BatchNorm
from .pooling import AveragePool, GlobalAveragePool, MaxPool
from .recurrent import GRU, LSTM, RNN, Recurrent
from .residual import Residual
from .shapes import Flatten, Permute, Reshape

__all__ = [
    "BUILT_IN",
    "GRU",
    "LSTM",
    "RNN",
    "Activation",
    "AveragePool",
    "Backward",
    "BatchNorm",
    "Conv",
    "ConvTranspose",
    "Dense",
    "Dropout",
    "Flatten",
    "GlobalAveragePool",
    "Layer",
    "Layout",
    "MaxPool",
    "Parameter",
    "Permute",
    "Recorded",
    "Recurrent",
    "Reshape",
    "Residual",
    "Shape",
    "Step",
    "WeightedLayer",
]

BUILT_IN: tuple[type[Layer], ...] = (
    *(Dense, Conv, ConvTranspose, MaxPool, AveragePool, GlobalAveragePool, BatchNorm),
    *(Activation, Dropout, Flatten, Reshape, Permute, Residual, RNN, LSTM, GRU),
)
