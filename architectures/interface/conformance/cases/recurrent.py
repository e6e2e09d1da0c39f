"""Cases for the recurrent cells."""

import math
from typing import Any

import numpy as np

from ...cell import Cell
from ...kernels import Kernels
from ..bounds import exact, roundings
from ..case import KernelCase, Size, mix, varied
from ..trial import reference
from .common import nan_in

_SHAPES = (
    (1, 1, 1),
    (3, 4, 3),
    (7, 3, 8),
    (15, 2, 10),
    (2, 5, 17),
    (5, 2, 33),
    (1, 3, 65),
    (67, 2, 4),
    (2, 20, 5),
)
_SIZES: list[Size] = [{"b": b, "t": t, "u": u, "cell": cell} for cell in Cell for b, t, u in _SHAPES]
_EACH_CELL: list[Size] = [{"b": 5, "t": 6, "u": 9, "cell": cell} for cell in Cell]
_TIMES: dict[str, Size] = {
    "tiny": {"b": 2, "t": 3, "u": 4, "cell": Cell.LSTM},
    "large": {"b": 256, "t": 16, "u": 256, "cell": Cell.LSTM, "without": ("mask",)},
    "gru": {"b": 256, "t": 16, "u": 256, "cell": Cell.GRU, "without": ("mask",)},
    "narrow": {"b": 1024, "t": 16, "u": 16, "cell": Cell.LSTM, "without": ("mask",), "limited_by": "gates"},
}


def _stable_with_gaps(operands: Any, size: Any, rng: np.random.Generator) -> None:
    """Weights under which errors do not grow, and steps skipped anywhere: all of them, in one sample."""
    operands.w /= math.sqrt(size.u)
    if operands.mask is not None:
        operands.mask[...] = operands.mask > -0.4
        operands.mask[2:3] = 0


def nan_in_skipped_steps(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.projected[operands.mask == 0] = np.nan


def from_forward_pass(operands: Any, size: Any, rng: np.random.Generator) -> None:
    projected, bias = rng.uniform(-1, 1, operands.dprojected.shape), rng.uniform(-1, 1, len(operands.w))
    reference().RecurrentForward(
        operands.h, None, operands.saved, projected, operands.w, bias, operands.mask, size.cell
    )


def _padded(operands: Any, size: Any, rng: np.random.Generator) -> None:
    """Steps that are all filler, and steps that are filler in all but one feature."""
    steps = operands.x.reshape(-1, size.f)
    steps[rng.random(len(steps)) < 0.7] = size.value
    spoilt = np.flatnonzero(rng.random(len(steps)) < 0.4)
    steps[spoilt, rng.integers(size.f, size=len(spoilt))] = rng.choice([0.5, np.nan], len(spoilt))


def _flops(size: Any) -> float:
    """Of the products with w. The first step's state is zero, and needs none."""
    return 2 * size.b * (size.t - 1) * size.gates * size.u * size.u


def _chain(size: Any) -> int:
    """Each step adds the error of one product and of its gates."""
    return size.t * (size.u + 8)


CASES = [
    KernelCase(
        Kernels.SequenceMask,
        check=mix(12, b=(1, 3, 40), t=(1, 6, 17), f=(1, 3, 8, 17, 33), value=(0.0, -999.0, 0.1)),
        time={
            "tiny": {"b": 4, "t": 4, "f": 4, "value": 0.0},
            "large": {"b": 2048, "t": 64, "f": 32, "value": 0.0},
        },
        prepare=_padded,
        tolerance=exact,
    ),
    KernelCase(
        Kernels.RecurrentForward,
        check=[
            *varied(
                _SIZES, without=((), ("mask",), ("bias",), ("saved", "mask"), ("last",), ("saved", "last"))
            ),
            *varied(_EACH_CELL, edit=[nan_in_skipped_steps]),
            *varied(_EACH_CELL, edit=[nan_in("projected", whole_sample=True)], without=[("mask", "saved")]),
        ],
        time=_TIMES,
        prepare=_stable_with_gaps,
        flops=_flops,
        tolerance=roundings(_chain),
    ),
    KernelCase(
        Kernels.RecurrentBackward,
        check=[
            *varied(
                _SIZES,
                edit=[from_forward_pass],
                without=(
                    ("mask",),
                    ("dh",),
                    ("dlast",),
                    ("dh", "mask"),
                    ("dw",),
                    ("dbias",),
                    ("dw", "dbias"),
                ),
            ),
            *varied(_EACH_CELL, edit=[from_forward_pass]),
            {**_EACH_CELL[2], "edit": from_forward_pass, "without": ("dh", "dlast")},
        ],
        time=_TIMES,
        prepare=_stable_with_gaps,
        flops=lambda size: 2 * _flops(size),
        tolerance=roundings(lambda size: _chain(size) + size.b * size.t),
        rejects=[{**_EACH_CELL[2], "without": ("saved",)}],
    ),
]
