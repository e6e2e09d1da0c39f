"""Cases for batch normalisation."""

import math
from typing import Any

import numpy as np

from ...activation import RELU
from ...kernels import Kernels
from ..bounds import roundings
from ..case import KernelCase, Size, mix, timed, varied
from .common import FUSED, LARGE, WIDTHS, nan_in, row_sizes

_EPSILON = 0.1  # large enough to be missed, and to keep a batch of two close values well conditioned
_STEPS = 8  # roundings on the way from x to y or dx, allowing for a gain of 1 / sqrt(epsilon)


def _inputs(operands: Any, size: Any, rng: np.random.Generator) -> None:
    """Positive variances, and data around the size's `centre`.

    Values far from zero are exact in float32, and so is their mean, so no digit need be lost.
    """
    moments = getattr(operands, "moments", None)
    given = [] if moments is None else [tuple(moments)]
    if hasattr(operands, "variance"):
        given.append((operands.mean, operands.variance))
    centre = getattr(size, "centre", 0.0)
    for mean, variance in given:
        variance[...] = np.abs(variance) + 0.2
        if centre:
            mean[...] = (mean + centre).astype(np.float32)
    if centre:
        rows = operands.x.reshape(2, -1, size.c)
        deviations = np.round(rows[0] * 512) / 512
        rows[0], rows[1] = centre + deviations, centre - rng.permuted(deviations, axis=0)


def _later_batch(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.batches[0] = 6


def _rows(size: Any) -> int:
    return math.prod(size.leading)


def _whole_batch(size: Size) -> Size:
    """The batch may be shared with other processes, and so have more rows than x."""
    return {**size, "rows": math.prod(size["leading"]) * (1 + size["c"] % 2)}


_FAR: list[Size] = [{"leading": rows, "c": c, "centre": 1e4} for rows, c in (((64,), 19), ((6, 200), 3))]
_SIZES = varied([*row_sizes("leading", "c"), *_FAR], epsilon=[_EPSILON])
_FUSING = varied(_SIZES, then=FUSED)
_NAN_ROW: Size = {"leading": (5,), "c": 17, "epsilon": _EPSILON, "then": RELU, "edit": nan_in("x")}
_TIMES = timed(
    {"tiny": {"leading": (16,), "c": 16}, "large": {"leading": (LARGE // 64,), "c": 64}},
    epsilon=1e-5,
    rows=1000,
)
_FUSED_TIMES = timed(_TIMES, then=RELU)
_ELEMENTWISE, _SUMMING = roundings(_STEPS), roundings(lambda size: 2 * _rows(size) + _STEPS)
# The error of a mean is that of the sum, over the count.
_AVERAGING = roundings(lambda size: 2 * _STEPS + math.sqrt(_rows(size)))

CASES = [
    KernelCase(
        Kernels.BatchNormStatistics,
        check=[*_SIZES, _NAN_ROW],
        time=_TIMES,
        prepare=_inputs,
        tolerance=_AVERAGING,
    ),
    KernelCase(
        Kernels.BatchNormNormalize,
        check=[*_FUSING, _NAN_ROW],
        time=_FUSED_TIMES,
        prepare=_inputs,
        tolerance=_ELEMENTWISE,
    ),
    KernelCase(
        Kernels.BatchNormTrack,
        check=mix(
            c=WIDTHS, rows=(1, 2, 100, 2**33), momentum=(0.1, 0.0, 1.0, -1.0, -1.0), edit=(None, _later_batch)
        ),
        time=timed({"tiny": {"c": 16}, "large": {"c": LARGE // 4}}, rows=100, momentum=0.1),
        prepare=_inputs,
        tolerance=roundings(4),
        rejects=[{"c": 3, "rows": 0, "momentum": 0.1}],
    ),
    KernelCase(
        Kernels.BatchNormForwardInference,
        check=[*_FUSING, _NAN_ROW],
        time=_FUSED_TIMES,
        prepare=_inputs,
        tolerance=_ELEMENTWISE,
    ),
    KernelCase(
        Kernels.BatchNormParameterGradients, check=_SIZES, time=_TIMES, prepare=_inputs, tolerance=_SUMMING
    ),
    KernelCase(
        Kernels.BatchNormInputGradients,
        check=[_whole_batch(size) for size in _SIZES],
        time=_TIMES,
        prepare=_inputs,
        tolerance=_ELEMENTWISE,
        rejects=[{**_SIZES[0], "rows": 0}],
    ),
    KernelCase(
        Kernels.BatchNormForwardTraining,
        check=_FUSING[1::2] + _FUSING[-2:-1],
        time=_FUSED_TIMES,
        prepare=_inputs,
        moved=lambda size: 3 * _rows(size) * size.c,  # x is read twice
        tolerance=_AVERAGING,
    ),
    KernelCase(
        Kernels.BatchNormBackward,
        check=varied(_SIZES[1::2], without=((), (), ("dx",))),
        time=_TIMES,
        prepare=_inputs,
        moved=lambda size: 5 * _rows(size) * size.c,  # x and dy are read twice
        tolerance=_SUMMING,
    ),
]
