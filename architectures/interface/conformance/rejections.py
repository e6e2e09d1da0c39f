"""Calls that an architecture must refuse before it touches memory."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..architecture import Architecture
from ..declaration import Array
from .case import KernelCase
from .guards import Guarded
from .trial import Trial

_DTYPE = "float32"


def check_rejections(architecture: type[Architecture], case: KernelCase) -> None:
    """Spoil each operand's shape, dtype, stride and placement in turn, then try the case's own `rejects`."""
    trial = Trial(case, case.time["tiny"])
    placed = trial.place(architecture, _DTYPE)
    for name in placed:
        for fault, array in _spoilt(architecture, trial, name, placed):
            _expect_refusal(architecture, trial, placed, {name: array}, f"{name} with {fault}")
    for size in case.rejects:
        trial = Trial(case, size)
        _expect_refusal(architecture, trial, trial.place(architecture, _DTYPE), {}, "this call")


def _spoilt(
    architecture: type[Architecture], trial: Trial, name: str, placed: Mapping[str, Guarded]
) -> Iterator[tuple[str, Array]]:
    operands, array = trial.kernel.operands, placed[name].array
    others = {other: guarded for other, guarded in placed.items() if other != name}
    shape, dtype = tuple(array.shape), array.dtype

    bound = {axis for other in others for axis in operands[other].axes}
    place = 0
    for axis in operands[name].axes:
        if axis in bound or axis.isdigit():
            grown = (*shape[:place], shape[place] + 1, *shape[place + 1 :])
            yield f"a wrong extent {axis}", architecture.zeros(grown, dtype)
        place += len(trial.extents_of(axis))

    yield "a wrong dtype", architecture.zeros(shape, np.int32 if dtype != np.int32 else np.int64)
    if operands[name].dtype is None and any(operands[other].dtype is None for other in others):
        yield "another precision than the rest", architecture.zeros(shape, np.float64)
    if shape[0] > 1:
        yield "a stride", architecture.zeros((2 * shape[0], *shape[1:]), dtype)[::2]
    if operands[name].writes:
        for other, guarded in others.items():
            start = guarded.start + 1 - array.size  # they share one element
            if guarded.array.dtype == dtype and start >= 0 and not (array.size == guarded.array.size == 1):
                yield f"an element of {other}", guarded.buffer[start : guarded.start + 1].reshape(shape)


def _expect_refusal(
    architecture: type[Architecture],
    trial: Trial,
    placed: Mapping[str, Guarded],
    replaced: Mapping[str, Array],
    what: str,
) -> None:
    try:
        trial.call(architecture, {**{name: guarded.array for name, guarded in placed.items()}, **replaced})
    except (TypeError, ValueError):
        if any(any(guarded.inspect()[1:]) for guarded in placed.values()):
            raise trial.failure(architecture, _DTYPE, 0, f"wrote before refusing {what}") from None
    else:
        raise trial.failure(architecture, _DTYPE, 0, f"accepted {what}")
