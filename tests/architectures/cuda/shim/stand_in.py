"""The part of CuPy that Cuda uses, emulated on the host. For tests alone."""

from types import ModuleType, SimpleNamespace

from tests.architectures.cuda.shim import compiler, memory, streams


class CUDARuntimeError(RuntimeError):
    def __init__(self, name, status=0):
        super().__init__(name)
        self.status = status


class CUDADriverError(RuntimeError):
    pass


def emulated_cupy():
    pool = memory.pool
    runtime = SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        driverGetVersion=lambda: 13000,
        getDevice=lambda: 0,
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda device: {"name": b"the host shim", "totalGlobalMem": pool.capacity},
        memGetInfo=lambda: (pool.capacity - pool.used, pool.capacity),
        memcpyAsync=memory.memcpyAsync,
        memcpyDefault=4,
    )
    cupy = ModuleType("cupy")
    vars(cupy).update(
        __version__="14",
        RawModule=compiler.RawModule,
        empty=memory.empty,
        get_default_memory_pool=lambda: pool,
        ndarray=memory.ndarray,
        cuda=SimpleNamespace(
            Event=streams.Event,
            Stream=streams.Stream,
            alloc_pinned_memory=memory.alloc_pinned_memory,
            driver=SimpleNamespace(CUDADriverError=CUDADriverError),
            get_current_stream=streams.get_current_stream,
            get_elapsed_time=streams.get_elapsed_time,
            memory=SimpleNamespace(OutOfMemoryError=memory.OutOfMemoryError),
            nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
            runtime=runtime,
        ),
    )
    return cupy
