"""A whole architecture of your own: Reference, with its heaviest kernels rewritten in NumPy.

Run it with `python examples/custom_architecture.py`.
"""

from typing import ClassVar

import numpy as np

import dnn
from architectures import Architecture, Reference
from architectures.interface import implementations_in
from architectures.interface.conformance import check_architecture


class Products:
    """Each function has a kernel's name and parameters. The arguments arrive already checked."""

    @staticmethod
    def Multiply(y, a, b):
        np.matmul(a, b, out=y)

    @staticmethod
    def TransposeMultiply(y, a, b):
        np.matmul(a.T, b, out=y)

    @staticmethod
    def MultiplyTranspose(y, x, w, bias, then):
        y[...] = x @ w.T + (0 if bias is None else bias)
        Reference.ActivationFunctionForward(y, y, then)

    @staticmethod
    def ConvLayerForward(y, x, w, bias, window, then):
        y[...] = join_groups(patches(x, window) @ split_groups(w, window), y.shape) + (
            0 if bias is None else bias
        )
        Reference.ActivationFunctionForward(y, y, then)

    @staticmethod
    def CalculateConvWeightGradients(dw, dy, x, window):
        dw[...] = join_groups(patches(x, window).mT @ split_groups(dy, window), dw.shape)


def patches(x, window):
    """For each group, a matrix with a row for each output and a column for each tap and channel."""
    table = np.empty((window.outputs, window.taps), np.int64)
    Reference.Im2colIndices(table, window)
    # The table says -1 in the padding, which picks the row of zeros appended here.
    positions = np.pad(x.reshape(len(x), window.inputs, -1), ((0, 0), (0, 1), (0, 0)))
    return split_groups(positions[:, table], window).reshape(window.groups, len(x) * window.outputs, -1)


def split_groups(array, window):
    """(..., channels) as (groups, rows, channels of one group)"""
    return array.reshape(-1, window.groups, array.shape[-1] // window.groups).swapaxes(0, 1)


def join_groups(array, shape):
    return array.swapaxes(0, 1).reshape(shape)


class NumPy(Architecture):
    implementations: ClassVar = {**Reference.implementations, **implementations_in(Products)}


def main():
    check_architecture(NumPy)
    print("NumPy conforms")

    images = np.random.default_rng(0).normal(size=(64, 1, 6, 6))
    is_bright = images.mean(axis=(1, 2, 3)) > 0
    layers = [dnn.Conv(4, 3, activation="relu"), dnn.Flatten(), dnn.Dense(1)]
    net = dnn.DeepNet(NumPy, (1, 6, 6), layers, loss="binary_cross_entropy")
    history = net.fit(images, is_bright, epochs=10, batch_size=16, optimizer=dnn.Adam(0.02), progress=False)
    print(f"The loss fell from {history['loss'][0]:.3f} to {history['loss'][-1]:.3f}")


if __name__ == "__main__":
    main()
