"""Finding a GPU, and what is kept for each: compiled kernels, pinned buffers and the order of work."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..interface import ArchitectureUnavailable, Array
from .source import Module

STAGING_BYTES, STAGING_BUFFERS = 8 << 20, 4

_OUT_OF_MEMORY = 2  # the status, from the runtime and the driver alike
_INSTALL = "install archnet with its extra cuda12 or cuda13, whichever CUDA version nvidia-smi shows"


@cache
def load_cupy() -> Any:
    """CuPy, once it is known to have a driver, a device and a compiler."""
    _do_without_unwritable_cache()
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        problem = "is not installed" if error.name == "cupy" else f"does not load ({error})"
        raise ArchitectureUnavailable(f"Cuda needs CuPy, which {problem}: {_INSTALL}") from None
    runtime = cupy.cuda.runtime
    try:
        if runtime.driverGetVersion() == 0:
            raise ArchitectureUnavailable("Cuda needs an NVIDIA driver, and none is installed")
        runtime.getDeviceCount()  # raises where there is none
    except runtime.CUDARuntimeError as error:
        if "InsufficientDriver" in str(error):
            raise ArchitectureUnavailable(f"the NVIDIA driver is too old for this CuPy: {_INSTALL}") from None
        raise ArchitectureUnavailable(f"Cuda needs a GPU, and the driver offers none ({error})") from None
    try:
        cupy.cuda.nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError) as error:
        raise ArchitectureUnavailable(f"Cuda needs NVRTC, the CUDA compiler: {_INSTALL}") from error
    return cupy


def _do_without_unwritable_cache() -> None:
    """CuPy fails at import if it cannot make its cache folder, even when told to cache in memory."""
    folder = Path(os.path.expanduser("~/.cupy/kernel_cache")).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if "CUPY_CACHE_DIR" not in os.environ and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        os.environ.update(CUPY_CACHE_DIR=folder.anchor, CUPY_CACHE_IN_MEMORY="1")


def current_device() -> "Device":
    cupy = load_cupy()
    return _device(cupy, cupy.cuda.runtime.getDevice())


@cache
def _device(cupy: Any, number: int) -> "Device":
    return Device(cupy, number)


class Pinned:
    """Page-locked host memory, which the device copies to and from while the host goes on."""

    def __init__(self, cupy: Any, size: int) -> None:
        self._bytes = np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)
        self._runtime, self._copied = cupy.cuda.runtime, cupy.cuda.Event(disable_timing=True)

    def view(self, like: Array) -> np.ndarray:
        """The start of the buffer, once the last copy is over."""
        self._copied.synchronize()
        return self._bytes[: like.nbytes].view(like.dtype).reshape(like.shape)

    def send(self, array: Array, values: np.ndarray, stream: Any) -> None:
        self.view(array)[...] = values
        self._copy(array.data.ptr, self._bytes.ctypes.data, array.nbytes, stream)

    def receive(self, array: Array, stream: Any) -> None:
        self._copy(self._bytes.ctypes.data, array.data.ptr, array.nbytes, stream)

    def _copy(self, target: int, source: int, size: int, stream: Any) -> None:
        self._runtime.memcpyAsync(target, source, size, self._runtime.memcpyDefault, stream.ptr)
        self._copied.record(stream)


class Device:
    def __init__(self, cupy: Any, number: int) -> None:
        self.cupy, self.number = cupy, number
        self._functions: dict[tuple[Module, str], Any] = {}
        self._staging: list[Pinned] = []
        self._last_stream = cupy.cuda.get_current_stream()
        self._lock = threading.RLock()

    def stream(self) -> Any:
        """CuPy's current stream, so that work follows the caller's own, made to wait for earlier work."""
        if (current := self.cupy.cuda.runtime.getDevice()) != self.number:
            raise ValueError(f"this runs on GPU {self.number}, but CuPy's current device is {current}")
        stream = self.cupy.cuda.get_current_stream()
        with self._lock:
            if stream.ptr != self._last_stream.ptr:
                stream.wait_event(self._last_stream.record())
                self._last_stream = stream
        return stream

    def function(self, module: Module, name: str) -> Any:
        """A kernel, compiled and loaded now. CuPy keeps each compiled module, in memory and on disk."""
        if (module, name) not in self._functions:
            raw = self.cupy.RawModule(code=module.code)
            self._functions[module, name] = self.with_room(lambda: raw.get_function(name))
        return self._functions[module, name]

    def with_room(self, load: Callable[[], Any], reclaim: bool = True) -> Any:
        """Load code or a graph. The driver needs memory for that, which CuPy's pool may be holding idle."""
        try:
            return load()
        except (self.cupy.cuda.runtime.CUDARuntimeError, self.cupy.cuda.driver.CUDADriverError) as error:
            if error.status != _OUT_OF_MEMORY:
                raise
        if not reclaim:
            raise self._out_of_memory("the net's code does not fit")
        self.cupy.get_default_memory_pool().free_all_blocks()
        return self.with_room(load, reclaim=False)

    def _out_of_memory(self, need: str) -> MemoryError:
        return MemoryError(
            f"GPU {self.number} is out of memory: {need} and {self.free_memory() / 2**20:,.1f} MiB are free; "
            "use a smaller batch_size or free other arrays"
        )

    def free_memory(self) -> int:
        pool = self.cupy.get_default_memory_pool()
        free = self.cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return min(free, max(pool.get_limit() - pool.used_bytes(), 0)) if pool.get_limit() else free

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        try:
            return self.cupy.empty(shape, dtype)
        except self.cupy.cuda.memory.OutOfMemoryError:
            size = np.prod(shape, dtype=float) * np.dtype(dtype).itemsize / 2**20
            raise self._out_of_memory(f"an array of shape {tuple(shape)} needs {size:,.1f} MiB") from None

    def upload(self, values: np.ndarray) -> Array:
        array = self.empty(values.shape, values.dtype)
        self.send(array, values)
        return array

    def send(self, array: Array, values: np.ndarray) -> None:
        """Start a copy into a contiguous array. The caller may change `values` as soon as this returns."""
        target, source = array.reshape(-1), np.broadcast_to(values, array.shape).reshape(-1)
        piece, stream = STAGING_BYTES // array.dtype.itemsize, self.stream()
        with self._lock:
            for first in range(0, array.size, piece):
                if len(self._staging) < STAGING_BUFFERS:
                    self._staging.insert(0, Pinned(self.cupy, STAGING_BYTES))
                self._staging.append(self._staging.pop(0))
                self._staging[-1].send(target[first : first + piece], source[first : first + piece], stream)
