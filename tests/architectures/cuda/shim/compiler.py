"""CuPy's RawModule, compiled by g++ for the host."""

import ctypes
import re
import subprocess
import tempfile
from functools import cache
from itertools import takewhile
from pathlib import Path

import numpy as np

from tests.architectures.cuda.shim.faults import require
from tests.architectures.cuda.shim.memory import pool
from tests.architectures.cuda.shim.streams import capturing, chance, get_current_stream

FLAGS = ["-std=c++17", "-O1", "-w", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing"]
_KERNEL = re.compile(r"^(?:KERNEL |extern .*__global__.*\n)(\w+)\(", re.MULTILINE)


@cache
def _library(code):
    exports = "".join(f"EXPORT({name})\n" for name in _KERNEL.findall(code))
    with tempfile.TemporaryDirectory() as folder:
        path, header = Path(folder, "module.so"), Path(__file__).with_name("threads.h")
        command = ["g++", *FLAGS, "-include", header, "-x", "c++", "-", "-o", path]
        done = subprocess.run(command, input=f"{code}\n{exports}", text=True, capture_output=True)
        require(done.returncode == 0, done.stderr)
        return ctypes.CDLL(str(path))


class RawModule:
    def __init__(self, *, code):
        self._code = code

    def get_function(self, name):
        require(not capturing, "loading a module during capture")
        bound = re.search(r"#define THREADS (\d+)", self._code)
        return RawKernel(_library(self._code), name, int(bound[1]))


class RawKernel:
    def __init__(self, library, name, most_threads):
        self.name, self._most_threads = name, most_threads
        self.run, signature = library[f"launch_{name}"], library[f"signature_{name}"]
        self.run.restype, signature.restype = ctypes.c_char_p, ctypes.POINTER(ctypes.c_int)
        self.signature = [(chr(code >> 16), code & 0xFFFF) for code in takewhile(bool, signature())]

    def __call__(self, grid, block, args, *, shared_mem=0, stream=None):
        require(type(grid) is type(block) is tuple and len(grid) <= 2, "a grid and a block are tuples")
        (across, down), (threads,) = (*grid, 1)[:2], block
        require(1 <= across < 2**31 and 1 <= down < 2**16, f"{self.name} has a grid of {grid}")
        require(threads % 32 == 0 < threads <= min(self._most_threads, 1024), f"a block of {threads} threads")
        require(shared_mem <= 48 << 10, f"{self.name} asks for {shared_mem} bytes of shared memory")
        require(all(type(value) is np.ndarray and value.size == 1 for value in args), "not passed by value")
        given = [(value.dtype.kind, value.itemsize) for value in args]
        require(given == self.signature, f"{self.name} takes {self.signature}, not {given}")
        launch = _Launch(self, (across, down, threads, shared_mem), [value.copy() for value in args])
        launch.check_memory()
        stream = stream or get_current_stream()
        require(bool(capturing) == (stream.capture is not None), "a launch escapes the capture")
        stream.enqueue(launch)


class _Launch:
    """Like a graph's node, it holds addresses and keeps no array alive."""

    def __init__(self, kernel, shape, values):
        self._kernel, self._shape, self._values = kernel, (ctypes.c_uint * 4)(*shape), values
        self._addresses = [address for value in values for address in _pointers(value) if address]
        self._parameters = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))

    def check_memory(self):
        require(all(map(pool.holds, self._addresses)), f"{self._kernel.name} uses freed or host memory")

    def __call__(self):
        fault = self._kernel.run(self._parameters, self._shape, chance.getrandbits(1))
        require(fault is None, f"{self._kernel.name}: {fault and fault.decode()}")


def _pointers(value):
    for name in value.dtype.names or ():
        yield from _pointers(value[name])
    if value.dtype.kind == "u":
        yield int(value)
