"""Graphs, streams and transfers."""

import gc

import numpy as np
import pytest

from architectures import Reference
from architectures.cuda import device
from architectures.cuda.kernels import product
from architectures.interface import RELU, TANH


def test_merged_launches_give_the_separate_results(cuda, monkeypatch):
    def backward(arch):
        rng = np.random.default_rng(0)
        dy, x, w = (arch.asarray(rng.uniform(-1, 1, shape)) for shape in [(150, 19), (150, 21), (19, 21)])
        dx, dw, dbias = (arch.empty(shape, "float64") for shape in [x.shape, w.shape, (19,)])
        k = arch.record()
        k.Backward(dx, dw, dbias, dy, x, w)
        k.ActivationFunctionBackward(dx, dx, x, TANH)
        program = k.finish()
        program.run()
        return [arch.to_numpy(array) for array in (dx, dw, dbias)], [name for name, _ in program.profile(1)]

    expected, _ = backward(Reference)
    for span in (192, 64):
        monkeypatch.setattr(product, "choose", lambda candidates, *_, span=span: (candidates[0], span))
        found, names = backward(cuda)
        assert names == ["TransposeMultiply + SumColumns", "Multiply + ActivationFunctionBackward"]
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-13)


def test_random_programs_keep_their_order_where_it_matters(cuda):
    def outcome(arch, seed):
        rng = np.random.default_rng(seed)
        memory, k = arch.asarray(rng.integers(-3, 4, 64), "float64"), arch.record()
        for _ in range(25):
            y, a, b = (memory[start : start + 4] for start in rng.choice(10, 3, False) * 6 + rng.integers(4))
            match rng.integers(4):
                case 0:
                    k.Add(y, a, b)
                case 1:
                    k.Copy(y, a)
                case 2:
                    k.ActivationFunctionBackward(y, y, a, RELU)
                case 3:
                    k.ScaleAdd(y, a, -1.0)
        k.finish().run(2)
        return arch.to_numpy(memory).tolist()

    for seed in range(20):
        assert outcome(cuda, seed) == outcome(Reference, seed)


def doubling(arch, batch=4):
    x, y, k = arch.zeros((batch, 3)), arch.zeros((batch, 3)), arch.record(batch=batch)
    between = k.temporary(x.shape, x.dtype)
    k.Copy(between, x)
    k.Add(y, between, x)
    return k.finish(source=x, result=y)


@pytest.mark.parametrize("rows", [0, 1, 4, 23])
def test_map_takes_host_or_device_rows(cuda, rows):
    program, sources = doubling(cuda), np.arange(rows * 3, dtype="float32").reshape(rows, 3)
    gc.collect()
    on_host, on_device = np.empty_like(sources), cuda.empty(sources.shape)
    program.map(on_host, sources)
    program.map(on_device, cuda.asarray(sources))
    np.testing.assert_array_equal(on_host, 2 * sources)
    np.testing.assert_array_equal(cuda.to_numpy(on_device), 2 * sources)


def test_steps_neither_wait_nor_allocate(emulated):
    cupy, program = device.load_cupy(), doubling(emulated)
    stream, pool = cupy.cuda.get_current_stream(), cupy.get_default_memory_pool()
    before = stream.waits, pool.allocations
    program.run(50)
    assert (stream.waits, pool.allocations) == before


def test_work_follows_the_callers_stream_and_earlier_work_on_others(cuda):
    cupy, total = device.load_cupy(), cuda.asarray(np.ones((4, 3), "float32"))
    k = cuda.record()
    k.ScaleAdd(total, total)
    grow, double = k.finish(), doubling(cuda)
    grow.run(10)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        grow.run(2)
        rows, doubled = cupy.empty((4, 3), "float32"), cupy.empty((4, 3), "float32")
        rows[...] = total
        double.map(doubled, rows)
        assert (doubled.get(stream) == 2**13).all()
        grow.run(1)
    assert (cuda.to_numpy(total) == 2**13).all()


def test_uploads_longer_than_the_staging_buffers_arrive_whole(cuda, monkeypatch):
    cuda.asarray(np.zeros(device.STAGING_BUFFERS * device.STAGING_BYTES, "uint8"))  # makes every buffer
    monkeypatch.setattr(device, "STAGING_BYTES", 64)
    values = np.arange(1000.0)
    array = cuda.asarray(values)
    values[:] = -1
    np.testing.assert_array_equal(cuda.to_numpy(array), np.arange(1000.0))


def test_asarray_and_assign_convert_like_numpy(cuda):
    values = np.arange(12, dtype=">f8").reshape(3, 4).T
    array = cuda.asarray(values)
    assert cuda.asarray(array) is array
    np.testing.assert_array_equal(cuda.to_numpy(array), values)
    narrow = cuda.asarray(array[:, ::2], "float32")
    assert narrow.flags.c_contiguous and narrow.dtype == "float32"
    np.testing.assert_array_equal(cuda.to_numpy(narrow), values[:, ::2])
    cuda.assign(array, 7)
    cuda.assign(array[:, 1], [1, 2, 3, 4])
    assert cuda.to_numpy(array).tolist() == [[7, middle, 7] for middle in (1, 2, 3, 4)]


def test_running_out_of_memory_says_so(cuda):
    with pytest.raises(MemoryError, match=r"GPU 0 is out of memory.*MiB are free"):
        cuda.empty((2**20, 2**20))
    assert cuda.to_numpy(cuda.zeros((2,))).tolist() == [0, 0]


def test_a_driver_short_of_memory_gets_a_second_try(emulated, monkeypatch):
    cuda = device.load_cupy().cuda
    end_capture, refusals = cuda.Stream.end_capture, iter([True, False, True, True])

    def crowded(stream):
        graph = end_capture(stream)
        if next(refusals):
            raise cuda.runtime.CUDARuntimeError("cudaErrorMemoryAllocation", status=2)
        return graph

    monkeypatch.setattr(cuda.Stream, "end_capture", crowded)
    doubling(emulated).run()
    with pytest.raises(MemoryError, match="code does not fit"):
        doubling(emulated)
    assert gc.isenabled()


def test_a_program_refuses_another_device(emulated, monkeypatch):
    program = doubling(emulated)
    monkeypatch.setattr(device.load_cupy().cuda.runtime, "getDevice", lambda: 1)
    with pytest.raises(ValueError, match="runs on GPU 0, but CuPy's current device is 1"):
        program.run()
