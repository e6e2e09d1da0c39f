"""Cases for the losses and penalties."""

import math
from typing import Any

import numpy as np

from ...kernels import Kernels
from ..bounds import roundings
from ..case import KernelCase, Size, mix, timed, varied
from .common import EXPONENTIALS, FLAT_TIMES, HEIGHTS, LARGE, flat_sizes, nan_in

_SIZES = varied(
    [*mix(24, m=HEIGHTS, n=(1, 1, 1, 2, 3, 8, 10, 17, 33, 65)), {"m": 5003, "n": 1}, {"m": 700, "n": 10}],
    scale=(1.0, 0.37),
    without=((), (), ("dy",), ("weights",), ("dy", "weights")),
)
_TIMES: dict[str, Size] = {
    "tiny": {"m": 32, "n": 2},
    "large": {"m": LARGE // 256, "n": 256},
    "narrow": {"m": LARGE // 4, "n": 2},
}


def _logits(operands: Any, size: Any, rng: np.random.Generator) -> None:
    """Soft targets, whose rows need not sum to 1."""
    operands.y *= 4
    operands.target[...] = np.abs(operands.target) / max(1, size.n / 4)


def huge_logits(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.y[...] = rng.choice([-1000.0, 0, 1000], operands.y.shape)
    operands.target[...] = np.eye(size.n)[rng.integers(size.n, size=size.m)]


def _some_zeros(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.w.reshape(-1)[1::3] = 0


_SPECIAL: list[Size] = [
    *({"m": 19, "n": n, "edit": huge_logits, "without": ("weights",)} for n in (1, 3, 18)),
    *({"m": 9, "n": n, "edit": nan_in("y")} for n in (1, 5)),
]
_PENALTIES = varied(flat_sizes(), l1=(0.0, 0.3, 0.3), l2=(0.0, 0.2, 0.2))
_PENALTY_TIMES = timed(FLAT_TIMES, l1=1e-4, l2=1e-4)

CASES = [
    *(
        KernelCase(
            method,
            check=[*_SIZES, *_SPECIAL],
            time=_TIMES,
            prepare=_logits,
            # A row's loss is near 8, and itself a sum.
            tolerance=roundings(6, total=lambda size: 8 * (size.m + size.n)),
            limited_by=limit,
        )
        for method, limit in (
            (Kernels.MeanSquaredError, ""),
            (Kernels.CrossEntropy, EXPONENTIALS),
            (Kernels.SoftmaxCrossEntropy, EXPONENTIALS),
        )
    ),
    KernelCase(
        Kernels.Penalty,
        check=_PENALTIES,
        time=_PENALTY_TIMES,
        tolerance=roundings(lambda size: math.prod(size.shape) + 2),
    ),
    KernelCase(
        Kernels.AddPenaltyGradients,
        check=_PENALTIES,
        time=_PENALTY_TIMES,
        prepare=_some_zeros,
        tolerance=roundings(3),
    ),
]
