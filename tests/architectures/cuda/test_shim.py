"""The shim proves something only if it catches what a GPU would not forgive."""

import inspect
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from architectures.cuda.device import load_cupy
from tests.architectures.cuda.shim.faults import DeviceFault
from tests.architectures.cuda.shim.stand_in import emulated_cupy

FAULTY = """
#define THREADS 64
#define KERNEL extern "C" __global__ void
extern __shared__ __align__(16) unsigned char shared_memory[];
KERNEL idle(float* y) {}
KERNEL diverge(float* y) { if (threadIdx.x < 32) __syncthreads(); }
KERNEL half_warp(float* y) { if (threadIdx.x < 16) __shfl_xor_sync(~0u, 1, 1); }
KERNEL overrun(float* y) { shared_memory[256] = 0; }
KERNEL misalign(float* y) { __builtin_assume_aligned(y + 1, 16); }
KERNEL race(float* y) {
    float* values = (float*)shared_memory;
    values[threadIdx.x] = 1;
    y[threadIdx.x] = values[63 - threadIdx.x];
}
"""


@pytest.fixture
def cupy(emulated):
    return load_cupy()


def launch(cupy, name, grid=(1,), block=(64,), argument=None, shared_mem=256):
    y = cupy.empty((64,), "float32")
    arguments = (np.array(y.data.ptr, "uint64") if argument is None else argument,)
    cupy.RawModule(code=FAULTY).get_function(name)(grid, block, arguments, shared_mem=shared_mem)
    return y.get()


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("diverge", {}, "part ways"),
        ("half_warp", {}, "part ways"),
        ("overrun", {}, "past shared memory"),
        ("misalign", {}, "misaligned"),
        ("idle", {"grid": (1, 2**16)}, "grid"),
        ("idle", {"block": (128,)}, "block"),
        ("idle", {"shared_mem": 49 << 10}, "shared memory"),
        ("idle", {"argument": np.array(0, "int32")}, "takes"),
        ("idle", {"argument": np.array(4096, "uint64")}, "freed or host memory"),
    ],
)
def test_faults_are_caught(cupy, name, settings, message):
    with pytest.raises(DeviceFault, match=message):
        launch(cupy, name, **settings)


def test_it_offers_nothing_that_cupy_lacks():
    def compare(ours, theirs):
        for name in (name for name in vars(ours) if not name.startswith("_")):
            mine, real = getattr(ours, name), getattr(theirs, name)
            if isinstance(mine, ModuleType | SimpleNamespace):
                compare(mine, real)
            elif isinstance(mine, int):
                assert mine == real
            elif inspect.isfunction(mine) and inspect.isfunction(real):
                assert set(inspect.signature(mine).parameters) <= set(inspect.signature(real).parameters)

    compare(emulated_cupy(), pytest.importorskip("cupy", exc_type=ImportError))


def test_a_missing_barrier_spoils_the_result(cupy):
    assert np.isnan(launch(cupy, "race")).any()


def test_capture_allows_launches_alone(cupy):
    array, stream = cupy.empty((1,)), cupy.cuda.Stream(non_blocking=True)
    stream.begin_capture()
    try:
        for illegal in (stream.synchronize, lambda: cupy.empty((1,)), lambda: array.fill(0)):
            with pytest.raises(DeviceFault, match="during capture"):
                illegal()
    finally:
        stream.end_capture()
