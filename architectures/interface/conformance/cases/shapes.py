"""Cases for the kernels that move values."""

import math
from itertools import permutations
from typing import Any

import numpy as np

from ...kernels import Kernels
from ..bounds import exact
from ..case import KernelCase, Size, mix, varied
from .common import hostile_indices


def rearrangement(source: tuple[int, ...], axes: tuple[int, ...]) -> Size:
    return {"source": source, "target": tuple(source[axis] for axis in axes), "axes": axes}


def _flattening(b: int, spatial: tuple[int, ...], c: int) -> Size:
    return {"b": b, "spatial": spatial, "c": c, "n": math.prod(spatial) * c}


def _shuffled(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.position[0] = getattr(size, "start", 0)
    if operands.order is not None:
        operands.order[...] = rng.permutation(size.p) % size.n


def hostile_order(operands: Any, size: Any, rng: np.random.Generator) -> None:
    hostile_indices(operands.order, size.n, rng)


def _counted(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.counter[0] = 2**32 - 2


_GATHERS = mix(
    14,
    b=(1, 3, 8, 17),
    sample=((), (1,), (7,), (16,), (33,), (3, 5, 2), (1100,)),
    n=(25, 40),
    p=(25, 60),
    start=(0, 1, 8),
)
_BEYOND = [
    {"b": 9, "sample": (5,), "n": 12, "p": 15, "start": start, "without": without}
    for start in (10, 15, -4, 2**32, 2**62, -(2**63), 2**63 - 1)
    for without in ((), ("order",))
]
_FLATTENINGS = [
    _flattening(*size)
    for size in ((1, (1,), 1), (3, (), 5), (2, (7,), 3), (3, (4, 5), 17), (2, (9, 8), 33), (2, (3, 2, 4), 8))
]

CASES = [
    KernelCase(
        Kernels.Rearrange,
        check=[
            rearrangement((9,), (0,)),
            *(rearrangement(shape, (1, 0)) for shape in ((1, 5), (8, 8), (17, 31), (130, 67))),
            *(rearrangement((3, 17, 10), axes) for axes in permutations(range(3))),
            *(rearrangement((2, 5, 1, 9), axes) for axes in list(permutations(range(4)))[1::3]),
            rearrangement((40, 3, 300), (0, 2, 1)),
            rearrangement((2, 3, 4, 5, 6), (0, 2, 3, 4, 1)),
            rearrangement((2, 3, 2, 4, 3, 2), (5, 2, 0, 4, 1, 3)),
        ],
        time={"tiny": rearrangement((2, 8, 4), (0, 2, 1)), "large": rearrangement((64, 1024, 64), (0, 2, 1))},
        tolerance=exact,
        rejects=[rearrangement((2, 2), (0, 0)), {**rearrangement((2, 3), (1, 0)), "target": (2, 3)}],
    ),
    KernelCase(
        Kernels.GatherBatch,
        check=[
            *varied(_GATHERS, without=((), ("order",))),
            *varied(_GATHERS[:5], edit=[hostile_order]),
            *_BEYOND,
        ],
        time={
            "tiny": {"b": 16, "sample": (7,), "n": 32, "p": 32},
            "large": {"b": 4096, "sample": (1024,), "n": 8192, "p": 8192},
        },
        prepare=_shuffled,
        moved=lambda size: 2 * size.b * math.prod(size.sample),
        tolerance=exact,
    ),
    KernelCase(
        Kernels.Advance,
        check=[{}, {"by": 128}, {"by": -(2**40)}],
        time={"tiny": {}, "large": {}},
        prepare=_counted,
        tolerance=exact,
        limited_by="latency",
    ),
    *(
        KernelCase(
            method,
            check=_FLATTENINGS,
            time={"tiny": _flattening(2, (4, 4), 4), "large": _flattening(64, (32, 32), 64)},
            tolerance=exact,
            rejects=[{**_flattening(2, (3,), 4), "n": 16}],
        )
        for method in (Kernels.Flatten, Kernels.Deflatten)
    ),
]
