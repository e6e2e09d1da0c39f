"""Activations and their slopes against arbitrary precision, over each type's whole range."""

from functools import cache

import mpmath
import numpy as np
import pytest
from mpmath import exp, expm1, ncdf, npdf, sign, tanh

from architectures.interface import Activation
from architectures.interface.activation import FORMULAS
from tests.architectures.calling import New, call

FEW_ULP = 6


def sigmoid(x):
    return 1 / (1 + exp(-x))


def near(x):
    """Every tail is far below the smallest double by here, and mpmath is slow further out."""
    return max(min(x, 2000), -2000)


FUNCTIONS = {
    "identity": lambda x, alpha: x,
    "relu": lambda x, alpha: max(x, 0),
    "sigmoid": lambda x, alpha: sigmoid(near(x)),
    "tanh": lambda x, alpha: tanh(near(x)),
    "symmetric_relu": lambda x, alpha: abs(x),
    "softsign": lambda x, alpha: x / (1 + abs(x)),
    "gauss": lambda x, alpha: exp(-(near(x) ** 2)),
    "leaky_relu": lambda x, alpha: x if x > 0 else alpha * x,
    "elu": lambda x, alpha: x if x > 0 else alpha * expm1(near(x)),
    "gelu": lambda x, alpha: x * ncdf(near(x)),
    "silu": lambda x, alpha: x * sigmoid(near(x)),
}

# The terms whose sum is the slope. Where they cancel, an ulp is that of their magnitudes' sum.
SLOPES = {
    "identity": lambda y, alpha: [1],
    "relu": lambda y, alpha: [int(y > 0)],
    "sigmoid": lambda y, alpha: [y, -y * y],
    "tanh": lambda y, alpha: [1, -y * y],
    "symmetric_relu": lambda x, alpha: [sign(x)],
    "softsign": lambda x, alpha: [1 / (1 + abs(x)) ** 2],
    "gauss": lambda x, alpha: [-2 * x * exp(-(near(x) ** 2))],
    "leaky_relu": lambda y, alpha: [1 if y > 0 else alpha],
    "elu": lambda x, alpha: [1 if x > 0 else alpha * exp(near(x))],
    "gelu": lambda x, alpha: [ncdf(near(x)), x * npdf(near(x))],
    "silu": lambda x, alpha: [sigmoid(near(x)), x * sigmoid(near(x)) * sigmoid(-near(x))],
}


@cache
def inputs(dtype):
    """Every order of magnitude, and densely the stretch in which functions bend and tails underflow."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    exponents = np.linspace(np.log2(info.tiny), np.log2(info.max) - 0.01, 120)
    bends = [rng.uniform(0, end, 150) for end in (1, 4, 15, 40, -1.05 * np.log(info.tiny))]
    positive = np.concatenate([2.0**exponents, 2.0 ** rng.uniform(-30, 0, 60), *bends, [info.max]]).astype(
        dtype
    )
    return np.concatenate([positive, [0], -positive], dtype=dtype)


@cache
def exact(name, dtype, slope):
    """The kernel's input, the nearest doubles to its true results with what they miss, and their scale."""
    activation, given = Activation(name), inputs(dtype)
    if slope and not activation.needs_input:
        given = exact(name, dtype, False)[1].astype(dtype)
        given[np.abs(given) < np.finfo(dtype).tiny] = 0
    with mpmath.workprec(100):
        formula = SLOPES[name] if slope else lambda x, alpha: [FUNCTIONS[name](x, alpha)]
        terms = [formula(mpmath.mpf(x), activation.alpha) for x in given.tolist()]
        nearest = [float(sum(parts)) for parts in terms]
        rest = [float(sum(parts) - value) for parts, value in zip(terms, nearest, strict=True)]
        scale = [float(sum(map(abs, parts))) for parts in terms]
    return given, np.array(nearest), np.array(rest), np.array(scale)


@pytest.mark.parametrize("slope", [False, True], ids=["value", "slope"])
@pytest.mark.parametrize("name", FORMULAS)
def test_within_a_few_ulp(arch, name, dtype, slope):
    given, nearest, rest, scale = exact(name, dtype, slope)
    kernel, upstream = ("Backward", [np.ones_like(given)]) if slope else ("Forward", [])
    found = call(
        arch, f"ActivationFunction{kernel}", New(given.shape), *upstream, given, Activation(name), dtype=dtype
    )

    info = np.finfo(dtype)
    ulp = np.ldexp(float(info.eps), np.frexp(scale)[1] - 1) * (scale > 0)
    # Hardware may flush an exponential to zero where its product with x would still be a normal number.
    underflow = 1024 * float(info.tiny)
    error = np.abs(found - nearest - rest)
    ulps = np.where(
        (error <= underflow) & (scale <= underflow / info.eps), 0, error / np.maximum(ulp, 5e-324)
    )
    worst = np.argmax(np.nan_to_num(ulps, nan=np.inf))
    assert ulps[worst] <= FEW_ULP, f"at {given[worst]!r}: {found[worst]!r}, not {nearest[worst]!r}"


LIMITS = {
    "identity": (-np.inf, np.inf),
    "relu": (0, np.inf),
    "sigmoid": (0, 1),
    "tanh": (-1, 1),
    "symmetric_relu": (np.inf, np.inf),
    "softsign": (-1, 1),
    "gauss": (0, 0),
    "leaky_relu": (-np.inf, np.inf),
    "elu": (-1, np.inf),
    "gelu": (0, np.inf),
    "silu": (0, np.inf),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_infinities_give_the_limits_and_nan_stays(arch, name, dtype):
    found = call(
        arch, "ActivationFunctionForward", New((3,)), [-np.inf, np.inf, np.nan], Activation(name), dtype=dtype
    )
    np.testing.assert_allclose(found, [*LIMITS[name], np.nan], rtol=FEW_ULP * np.finfo(dtype).eps, atol=1e-35)
