"""Cases for the updates of parameters."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...kernels import Kernels
from ..bounds import roundings
from ..case import KernelCase, Size, timed, varied
from .common import LARGE, LENGTHS, nan_in

_SIZES: list[Size] = [{"n": n} for n in LENGTHS]
_TIMES: dict[str, Size] = {"tiny": {"n": 256}, "large": {"n": LARGE}}
_EPSILONS = (1e-8, 0.1)  # the usual one, and one that shows where it is added


def _in_mid_training(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.rate[0] = 0.3
    for name in ("square", "change"):
        if (sums := getattr(operands, name, None)) is not None:
            sums[...] = np.abs(sums) + 0.1
    if hasattr(operands, "step"):
        operands.step[0] = rng.choice([1, 9, 1000, 2**33])


def first_step(operands: Any, size: Any, rng: np.random.Generator) -> None:
    """No state yet, and some gradients that are exactly zero."""
    for name, array in vars(operands).items():
        if array is not None and name not in ("w", "g", "rate"):
            array[...] = 0
    operands.g[1::3] = 0


def overflowing_squares(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.g *= 1e25


def _update(method: Callable[..., None], **choices: Sequence[Any]) -> KernelCase:
    """The first choice of each setting is the one timed."""
    return KernelCase(
        method,
        check=varied(_SIZES + _SIZES[:-1], edit=(None, None, first_step), **choices),
        time=timed(_TIMES, **{name: values[0] for name, values in choices.items()}),
        prepare=_in_mid_training,
        tolerance=roundings(8),
    )


_VELOCITY = ((), (), ("velocity",))

CASES = [
    _update(Kernels.SGDUpdate, momentum=(0.9, 0.5, 0.0), nesterov=(False, True), without=_VELOCITY),
    _update(Kernels.AdamUpdate, beta1=(0.9, 0.0), beta2=(0.999, 0.8), epsilon=_EPSILONS, decay=(0.0, 0.1)),
    _update(Kernels.AdagradUpdate, epsilon=_EPSILONS),
    _update(Kernels.RMSPropUpdate, rho=(0.9, 0.5), epsilon=_EPSILONS, momentum=(0.9, 0.0), without=_VELOCITY),
    _update(Kernels.AdadeltaUpdate, rho=(0.9, 0.5), epsilon=_EPSILONS),
    KernelCase(
        Kernels.ClipByNorm,
        check=[*varied(_SIZES, limit=(0.5, 2.0, 1e3)), {"n": 37, "limit": 2.0, "edit": overflowing_squares}],
        time=timed(_TIMES, limit=1.0),
        moved=lambda size: size.n,  # once clipped, the gradient need only be read
        tolerance=roundings(2),
    ),
    KernelCase(
        Kernels.ClipByValue,
        check=[*varied(_SIZES, limit=(0.3, 2.0)), {"n": 19, "limit": 0.3, "edit": nan_in("g")}],
        time=timed(_TIMES, limit=0.5),
        tolerance=roundings(1),
    ),
]
