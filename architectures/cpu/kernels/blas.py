"""Large matrix products through SciPy's BLAS, one single-threaded call for each task of the pool.

On AVX2 and AVX-512 the register tile is as fast, and fuses more. With narrower vectors a vendor's BLAS may
have units to use that the tile knows nothing of, so there it takes the large products.
"""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Iterator
from typing import Any

from ..native import host
from ..plan.cut import Cut
from ..plan.lowering import Plan
from ..plan.memory import Tensor
from ..plan.stage import Stage
from ..routines.gemm import gemm
from .operands import cycles_of

_LEAST_EXTENT = 256


def is_faster(m: int, n: int, k: int) -> bool:
    return host.vector_unit().width < 32 and min(m, n, k) >= _LEAST_EXTENT and max(m, n, k) < 2**31


def multiply(
    plan: Plan, y: Tensor, a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False
) -> None:
    (m, n), k = y.shape, a.rows if transpose_a else a.width
    function = _address_of("sgemm" if y.dtype.itemsize == 4 else "dgemm")

    def emit(cut: Cut) -> None:
        left = cut.whole(a) + cut.first if transpose_a else cut.rows(a)
        sizes = {"m": cut.count, "n": n, "k": k, "a_pitch": a.width, "b_pitch": b.width}
        cut.call(gemm, y.dtype, transpose_a, transpose_b, function=function, y=y, a=left, b=b, **sizes)

    by_rows, whole = ([], [a, b]) if transpose_a else ([a], [b])
    plan.add(Stage(emit, m, cycles_of(m, k, n, y.dtype), by_rows, [y], whole, grain=_LEAST_EXTENT // 2))
    plan.around_runs = _single_threaded


@functools.cache
def _address_of(name: str) -> int:
    from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__[name]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name_of(capsule))


@functools.cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_limit = contextlib.ExitStack()
_users: list[None] = []
_lock = threading.Lock()


@contextlib.contextmanager
def _single_threaded() -> Iterator[None]:
    """The limit is the process's, so the first run sets it and the last restores it."""
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limit.close()
