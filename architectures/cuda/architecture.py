"""The Cuda architecture: its arrays, and how it runs launches."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..interface import Architecture, Array, Launch, Program, Recording, Workspace, implementations_in
from .device import current_device, load_cupy
from .kernels import (
    convolution,
    dense,
    elementwise,
    losses,
    normalization,
    optimizers,
    pooling,
    recurrent,
    shapes,
)
from .plan import Plan
from .program import GraphProgram


class Cuda(Architecture):
    """CuPy's current device. Its arrays are CuPy's, and its work goes to CuPy's current stream."""

    implementations = implementations_in(
        convolution, dense, elementwise, losses, normalization, optimizers, pooling, recurrent, shapes
    )

    # Whether independent launches of a step may run side by side. Results are the same either way.
    branched_graphs: ClassVar[bool] = True

    @classmethod
    def require(cls) -> None:
        load_cupy()

    @classmethod
    def describe(cls) -> str:
        device = current_device()
        properties = device.cupy.cuda.runtime.getDeviceProperties(device.number)
        name, size = properties["name"].decode(), properties["totalGlobalMem"] / 2**30
        return f"{cls.__name__} on {name}, {size:.0f} GiB, through CuPy {device.cupy.__version__}"

    @classmethod
    def empty(cls, shape: Sequence[int], dtype: DTypeLike = "float32") -> Array:
        return current_device().empty(shape, dtype)

    @classmethod
    def zeros(cls, shape: Sequence[int], dtype: DTypeLike = "float32") -> Array:
        current_device().stream()
        return super().zeros(shape, dtype)

    @classmethod
    def asarray(cls, values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
        given: Array = values if cls.owns(values) else np.asarray(values, dtype)
        wanted = np.dtype(given.dtype if dtype is None else dtype).newbyteorder("=")
        if cls.owns(given) and given.flags.c_contiguous and given.dtype == wanted:
            return given
        array = cls.empty(given.shape, wanted)
        cls.assign(array, given)
        return array

    @classmethod
    def to_numpy(cls, array: Array) -> np.ndarray:
        return array.get(current_device().stream(), out=np.empty(array.shape, array.dtype))

    @classmethod
    def assign(cls, array: Array, values: Array) -> None:
        device = current_device()
        if cls.owns(values):
            device.stream()
            array[...] = values
        elif array.flags.c_contiguous:
            device.send(array, np.asarray(values))
        else:
            array[...] = cls.asarray(values, array.dtype)

    @classmethod
    def owns(cls, array: object) -> bool:
        return isinstance(array, load_cupy().ndarray)

    @classmethod
    def address(cls, array: Array) -> int:
        return array.data.ptr

    @classmethod
    def free_memory(cls) -> int:
        return current_device().free_memory()

    @classmethod
    def synchronize(cls) -> None:
        current_device().stream().synchronize()

    @classmethod
    def build(cls, recording: Recording) -> Program:
        return GraphProgram(cls, recording)

    @classmethod
    def run_once(cls, launch: Launch) -> None:
        device = current_device()
        (task,) = Plan(device, Workspace()).translate([launch], cls.implementations)
        for call in task.calls:
            call.start(device.stream())
