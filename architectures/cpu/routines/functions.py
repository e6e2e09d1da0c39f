"""Elementary functions on vectors, and the activations made of them. All are right to a few ulp."""

import math
from collections.abc import Sequence
from typing import Any

from ..native.values import Value, at_least, at_most, fma, intrinsic, where

_MANTISSA = {32: 23, 64: 52}
_BIAS = {32: 127, 64: 1023}
_UNDERFLOW = {32: 120.0, 64: 780.0}  # exp of minus this is zero, even times a factor of its own size
_LN2 = {32: (0.693359375, -2.1219444005469057e-4), 64: (0.6931471803691238, 1.9082149292705877e-10)}

# (a + k) exp(a^2 / 2) erfc(a / sqrt(2)) / 2 as a polynomial in (a - k) / (a + k), for a from 0 to a limit:
# a Chebyshev fit in 50-digit arithmetic. Entries are (k, limit, coefficients from the constant up).
_NORMAL_TAIL = {
    32: (3.0, 15.5, (
        0.7290836907191873, -0.5093319881455448, 0.23001767664116768, -0.04726277720756016,
        -0.010462294893596076, 0.00697000966426485, 0.0010242129820339394, -0.0010346611005106505,
        -0.00024485200875825247, 0.00013343709608847109, 5.558840901465451e-05,
    )),
    64: (5.0, 39.0, (
        0.769193049750063, -0.6653825028900567, 0.4953056159699764, -0.31353315667130455,
        0.1650203661703847, -0.06911863870631016, 0.020795066799883178, -0.0029933767705085422,
        -0.0007978693984660701, 0.0005448990647731298, -5.937572800991586e-05, -4.97628142705858e-05,
        1.6681213742042063e-05, 3.9809021578680414e-06, -2.76926709599743e-06, -3.366153681012471e-07,
        4.331410356862585e-07, 4.2274993740065346e-08, -6.594221662477223e-08, -9.31356099432606e-09,
        7.66307180076004e-09, 1.753048401408232e-09, -1.5877468827473365e-10,
    )),
}  # fmt: skip


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def _reduce(x: Value, correction: Value | None, boost: int) -> tuple[Value, Value]:
    """(s, p) such that exp(x + correction) 2^boost = s (1 + p), where s is a power of two."""
    rounder = 1.5 * 2 ** _MANTISSA[x.bits] + _BIAS[x.bits] + boost  # leaves s's exponent in the low bits
    shifted = fma(x if correction is None else x + correction, 1 / math.log(2), rounder)
    n, (high, low) = shifted - rounder, _LN2[x.bits]
    r = fma(n, -high, x)
    r = fma(n, -low, r if correction is None else r + correction)
    series = [1 / math.factorial(power) for power in range(2, 8 if x.bits == 32 else 14)]
    scale = (shifted.reinterpreted() << _MANTISSA[x.bits]).reinterpreted()
    return scale, fma(_polynomial(r, series), r * r, r)


def exp(x: Value, times: Value | None = None, correction: Value | None = None) -> Value:
    """times exp(x + correction), for x <= 0. It underflows only at the end, after the multiplication."""
    boost = 64 if x.bits == 32 else 128
    scale, p = _reduce(at_least(x, -_UNDERFLOW[x.bits]), correction, boost)
    boosted = fma(p, scale, scale)
    return (boosted if times is None else boosted * times) * 2.0**-boost


def expm1(x: Value) -> Value:
    """For x <= 0."""
    scale, p = _reduce(at_least(x, -40), None, 0)
    return fma(p, scale, scale - 1)


def log1p(x: Value) -> Value:
    """For x from 0 to 1."""
    s = x / (x + 2)
    return s * _polynomial(s * s, [2 / (2 * power + 1) for power in range(8 if x.bits == 32 else 17)])


def sigmoid(x: Value) -> Value:
    small = exp(-abs(x))
    return where(x > 0, 1, small) / (small + 1)


def tanh(x: Value) -> Value:
    t = expm1(abs(x) * -2)
    return intrinsic("copysign", t / (t + 2), x)


def _bell(x: Value, width: float, times: Value | None = None) -> Value:
    """times exp(-x^2 / width), where width is 1 or 2. The square is taken in two pieces, to lose nothing."""
    a = at_most(abs(x), math.sqrt(_UNDERFLOW[x.bits] * width))
    high = (a.reinterpreted() & -(1 << _MANTISSA[x.bits] // 2 + 1)).reinterpreted()
    return exp(high * high * (-1 / width), times, (high - a) * (high + a) * (1 / width))


def _normal_tail(x: Value) -> tuple[Value, Value]:
    """(a, t): abs(x) held to where the tail vanishes, and the normal tail beyond it over exp(-a^2 / 2)."""
    k, limit, coefficients = _NORMAL_TAIL[x.bits]
    a = at_most(abs(x), limit)
    # The small remainder t + 1, rather than t, keeps its digits near a = 0, where the polynomial is steep.
    return a, _polynomial((a + a) / (a + k) - 1, coefficients) / (a + k)


def _held(x: Value) -> Value:
    return at_most(abs(x), _UNDERFLOW[x.bits])


def activate(name: str, x: Value, alpha: Any) -> Value:
    match name:
        case "identity":
            return x
        case "relu":
            return at_least(x, 0)
        case "sigmoid":
            return sigmoid(x)
        case "tanh":
            return tanh(x)
        case "symmetric_relu":
            return abs(x)
        case "softsign":
            a = at_most(abs(x), 1e30)
            return intrinsic("copysign", a / (a + 1), x)
        case "gauss":
            return _bell(x, 1)
        case "leaky_relu":
            return where(x < 0, where(alpha.equals(0), 0, x * alpha), x)
        case "elu":
            return where(x > 0, x, expm1(at_most(x, 0)) * alpha)
        case "gelu":
            a, tail = _normal_tail(x)
            return at_least(x, 0) - _bell(a, 2, a * tail)
        case "silu":
            a = _held(x)
            return where(x > 0, x, exp(-a, -a)) / (exp(-a) + 1)
    raise ValueError(name)


def backpropagate(name: str, dy: Value, kept: Value, alpha: Any) -> Value:
    """dy times the slope. `kept` is the activation's input or output, as `Activation.needs_input` says."""
    match name:
        case "identity":
            return dy
        case "relu":
            return where(kept > 0, dy, 0)
        case "sigmoid":
            return dy * (kept * (1 - kept))
        case "tanh":
            return dy * ((1 - kept) * (1 + kept))
        case "symmetric_relu":
            return dy * sign(kept)
        case "softsign":
            return dy / (abs(kept) + 1) / (abs(kept) + 1)
        case "gauss":
            return dy * _bell(kept, 1, intrinsic("copysign", _held(kept), kept) * -2)
        case "leaky_relu":
            return where(kept > 0, dy, dy * alpha)
        case "elu":
            return where(kept > 0, dy, dy * exp(at_most(kept, 0)) * alpha)
        case "gelu":
            a, tail = _normal_tail(kept)
            left = _bell(a, 2, fma(a, -1 / math.sqrt(2 * math.pi), tail))
            return dy * where(kept > 0, 1 - left, left)
        case "silu":
            a = _held(kept)
            total = exp(-a) + 1
            left = exp(-a, (total - a) / (total * total))
            return dy * where(kept > 0, 1 - left, left)
    raise ValueError(name)


def sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, x))
