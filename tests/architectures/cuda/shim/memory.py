"""Device memory and CuPy's array, with no way for the host to read one but by a copy."""

import bisect
import ctypes
import math
import weakref
from types import SimpleNamespace

import numpy as np

from tests.architectures.cuda.shim.faults import require
from tests.architectures.cuda.shim.streams import Stream, capturing, get_current_stream

_POISONED_BYTES = 1 << 20  # at the start of an allocation, both before and after its life


class OutOfMemoryError(MemoryError):
    pass


class Pool:
    def __init__(self):
        self.capacity, self.used, self.allocations = 1 << 30, 0, 0
        self._starts, self._ends = [], {}

    def allocate(self, size):
        """Bytes, and an owner. When that dies, later work on this stream may get the same bytes."""
        require(not capturing, "allocating during capture")
        if self.used + size > self.capacity:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        storage, owner, stream = np.empty(max(size, 1), np.uint8), _Owner(), get_current_stream()
        start = storage.ctypes.data
        self.used, self.allocations, self._ends[start] = self.used + size, self.allocations + 1, start + size
        bisect.insort(self._starts, start)

        def poison():
            storage[:_POISONED_BYTES] = 0xFF

        def free():
            self.used -= size
            self._starts.remove(start)
            del self._ends[start]
            stream.enqueue(poison)

        poison()
        weakref.finalize(owner, free).atexit = False
        return storage[:size], owner

    def holds(self, address, size=1):
        place = bisect.bisect(self._starts, address)
        return place > 0 and address + size <= self._ends[self._starts[place - 1]]

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        pass

    def used_bytes(self):
        return self.used

    def get_limit(self):
        return 0


class _Owner:
    pass


pool, pinned_pool = Pool(), Pool()


class ndarray:
    device = SimpleNamespace(id=0)

    def __init__(self, values, owner):
        self._values, self._owner = values, owner
        self.shape, self.dtype, self.strides = values.shape, values.dtype, values.strides
        self.ndim, self.size, self.nbytes = values.ndim, values.size, values.nbytes
        self.flags = SimpleNamespace(c_contiguous=values.flags.c_contiguous)
        self.data = SimpleNamespace(ptr=values.ctypes.data)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __len__(self):
        return len(self._values)

    def __getitem__(self, key):
        view = self._values[(key, ...) if isinstance(key, int) else key]
        require(view.base is not None, "the shim indexes by slices alone")
        return ndarray(view, self._owner)

    def __setitem__(self, key, values):
        require(
            isinstance(values, ndarray) or np.isscalar(values), "assigning a host array to a device array"
        )
        target, source = self._values[key], values._values if isinstance(values, ndarray) else values
        np.broadcast_to(source, target.shape)
        _enqueue(get_current_stream(), lambda: np.copyto(target, source, "unsafe"))

    def fill(self, value):
        self[...] = value

    def reshape(self, *shape):
        if not self.flags.c_contiguous:
            copy = empty(self.shape, self.dtype)
            copy[...] = self
            return copy.reshape(*shape)
        return ndarray(self._values.reshape(*shape), self._owner)

    def view(self, dtype):
        return ndarray(self._values.view(dtype), self._owner)

    def get(self, stream=None, order="C", out=None):
        (stream or get_current_stream()).synchronize()
        out = np.empty(self.shape, self.dtype) if out is None else out
        np.copyto(out, self._values, "no")
        return out


def _enqueue(stream, work):
    require(not capturing, "work other than a launch during capture")
    stream.enqueue(work)


def empty(shape, dtype=float):
    shape, dtype = tuple(np.atleast_1d(shape).astype(int).tolist()), np.dtype(dtype)
    require(dtype.isnative and dtype.kind in "biuf", f"CuPy has no {dtype}")
    storage, owner = pool.allocate(math.prod(shape) * dtype.itemsize)
    return ndarray(storage.view(dtype).reshape(shape), owner)


def alloc_pinned_memory(size):
    storage, owner = pinned_pool.allocate(size)
    buffer = (ctypes.c_byte * size).from_buffer(storage)
    buffer.owner = owner
    return buffer


def memcpyAsync(dst, src, size, kind, stream):
    sides = {(pool.holds(address, size), pinned_pool.holds(address, size)) for address in (dst, src)}
    require(sides == {(True, False), (False, True)}, "a copy must go between device and pinned memory")
    _enqueue(Stream.by_pointer[stream], lambda: ctypes.memmove(dst, src, size))
