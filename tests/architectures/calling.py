"""Calling a kernel with NumPy arrays, whatever the architecture."""

from dataclasses import dataclass

import numpy as np


@dataclass
class New:
    """Stands for an output."""

    shape: tuple
    dtype: str | None = None


def call(arch, kernel, *arguments, dtype="float64", **settings):
    """Returns the outputs that were given as `New`. Lists become arrays of `dtype`."""

    def placed(argument):
        if isinstance(argument, New):
            return arch.zeros(argument.shape, argument.dtype or dtype)
        if isinstance(argument, list):
            return arch.asarray(argument, dtype)
        return arch.asarray(argument) if isinstance(argument, np.ndarray) else argument

    arrays = [placed(argument) for argument in arguments]
    getattr(arch, kernel)(*arrays, **settings)
    outputs = [
        arch.to_numpy(array) for array, given in zip(arrays, arguments, strict=True) if isinstance(given, New)
    ]
    return outputs[0] if len(outputs) == 1 else outputs
