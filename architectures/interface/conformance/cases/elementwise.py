"""Cases for the kernels that treat each element, or each row, on its own."""

from typing import Any

import numpy as np

from ...activation import RELU, TANH, Activation
from ...kernels import Kernels
from ..bounds import exact, roundings
from ..case import KernelCase, Size, timed, varied
from ..trial import reference
from .common import ACTIVATIONS, EXPONENTIALS, FLAT_TIMES, ROW_TIMES, flat_sizes, nan_in, row_sizes

_FLAT, _ROWS = flat_sizes(), row_sizes("rows", "n")
_EXTREMES = [0.0, -0.0, 1e-30, -1e-30, 20, -20, 100, -100, 1e4, -1e4, 1e30, -1e30, np.inf, -np.inf]


def extremes(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.x[: len(_EXTREMES) + 1] = [*_EXTREMES, np.nan]


def _spread_inputs(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.x *= 4


def _keep(operands: Any, activation: Activation) -> None:
    if not activation.needs_input:
        reference().ActivationFunctionForward(operands.kept, operands.kept, activation)


def from_forward_pass(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.kept *= 4
    _keep(operands, size.activation)


def from_extremes(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.kept[: len(_EXTREMES)] = _EXTREMES
    _keep(operands, size.activation)


def nan_gradients(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.dy[::2] = np.nan
    _keep(operands, size.activation)


def huge_logits(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.x[...] = rng.choice([-1000.0, 0, 999, 1000], operands.x.shape)
    operands.x[0], operands.x[1, 0] = -1000, -np.inf


def _shares(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.y[...] = np.abs(operands.y) / np.abs(operands.y).sum(axis=-1, keepdims=True)


def late_step(operands: Any, size: Any, rng: np.random.Generator) -> None:
    operands.counter[0] = rng.integers(1, 2**40)


def _each_activation(**size: Any) -> list[Size]:
    return [{**size, "activation": activation} for activation in ACTIVATIONS]


_ACTIVATION_TIMES = {
    **timed(FLAT_TIMES, activation=RELU),
    "tanh": {**FLAT_TIMES["large"], "activation": TANH},
    "gelu": {**FLAT_TIMES["large"], "activation": Activation("gelu"), "limited_by": EXPONENTIALS},
}
_DROPOUT = varied(
    _FLAT,
    rate=(0.0, 0.1, 0.5, 0.9),
    key=(0, 7, -3, 2**63 - 1),
    offset=(0, 0, 5, 2**32 - 9, 2**40),
    edit=(None, late_step, late_step),
)

CASES = [
    KernelCase(
        Kernels.Fill,
        check=varied(_FLAT, value=(0.0, 0.1, -3, -np.inf)),
        time=timed(FLAT_TIMES, value=0.5),
        tolerance=exact,
    ),
    KernelCase(
        Kernels.Copy, check=[*_FLAT, {"shape": (19,), "edit": extremes}], time=FLAT_TIMES, tolerance=exact
    ),
    KernelCase(Kernels.Add, check=_FLAT, time=FLAT_TIMES, tolerance=roundings(1)),
    KernelCase(Kernels.Hadamard, check=_FLAT, time=FLAT_TIMES, tolerance=roundings(1)),
    KernelCase(
        Kernels.ScaleAdd, check=varied(_FLAT, beta=(1.0, -0.3, 0.0)), time=FLAT_TIMES, tolerance=roundings(2)
    ),
    KernelCase(
        Kernels.ActivationFunctionForward,
        check=[
            *varied(_FLAT, activation=ACTIVATIONS),
            *_each_activation(shape=(131,)),
            *_each_activation(shape=(19,), edit=extremes),
            {"shape": (19,), "edit": extremes, "activation": Activation("leaky_relu", 0.0)},
        ],
        time=_ACTIVATION_TIMES,
        prepare=_spread_inputs,
        tolerance=roundings(2),
    ),
    KernelCase(
        Kernels.ActivationFunctionBackward,
        check=[
            *varied(_FLAT, activation=ACTIVATIONS, edit=[from_forward_pass]),
            *_each_activation(shape=(131,), edit=from_forward_pass),
            *_each_activation(shape=(19,), edit=from_extremes),
            *({"shape": (35,), "activation": kind, "edit": nan_gradients} for kind in (RELU, TANH)),
        ],
        time=_ACTIVATION_TIMES,
        tolerance=roundings(3),
    ),
    KernelCase(
        Kernels.Softmax,
        check=[
            *_ROWS,
            {"rows": (), "n": 5},
            *({"rows": (6,), "n": n, "edit": edit} for n in (3, 19) for edit in (huge_logits, nan_in("x"))),
        ],
        time=ROW_TIMES,
        prepare=_spread_inputs,
        tolerance=roundings(4),  # the sum's error is relative, and so shrinks with the shares
        limited_by=EXPONENTIALS,
    ),
    KernelCase(Kernels.SoftmaxBackward, check=_ROWS, time=ROW_TIMES, prepare=_shares, tolerance=roundings(4)),
    *(
        KernelCase(
            method,
            check=[
                *_DROPOUT,
                {"shape": (3, 40), "rate": 0.5, "key": 1, "edit": nan_in(source, whole_sample=True)},
            ],
            time=timed(FLAT_TIMES, rate=0.25, key=1),
            tolerance=roundings(2),
            limited_by="random bits",
            rejects=[{"shape": (4,), "rate": rate, "key": 0} for rate in (1.0, -0.1, np.nan)],
        )
        for method, source in ((Kernels.DropoutForward, "x"), (Kernels.DropoutBackward, "dy"))
    ),
]
