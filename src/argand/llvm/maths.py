"""Elementary functions on vectors. Each passes on NaN, and is within the error that its test holds it to.

Polynomials are fitted here when first needed, rather than quoted, so each says what it approximates.
What is rare, and most of float64, goes to the C library one lane at a time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from argand.llvm.language import (
    Var,
    Variable,
    call,
    fma,
    intrinsic,
    join,
    literal,
    local_array,
    loop,
    maximum,
    minimum,
    select,
    when,
)
from argand.llvm.language.values import alike
from argand.types.dtypes import FLOAT32, FLOAT64, INT32, INT64


def from_library(name: str, *operands: Var) -> Var:
    """The C library's function of this name, on each lane."""
    vectors = alike(*operands)
    dtype, lanes = vectors[0].dtype, vectors[0].lanes
    name += "f" * (dtype == FLOAT32)
    if lanes <= 2:
        return join([call(name, *(x.lane(lane) for x in vectors), returns=dtype) for lane in range(lanes)])
    arrays = [local_array(dtype, lanes) for _ in vectors]
    for array, vector in zip(arrays, vectors):
        array.store(vector)
    with loop(lanes) as lane:
        arrays[0][lane] = call(name, *(array[lane] for array in arrays), returns=dtype)
    return arrays[0].load(lanes)


def float32_only(name: str) -> Callable[[Callable[..., Var]], Callable[..., Var]]:
    def decorate(function: Callable[..., Var]) -> Callable[..., Var]:
        @functools.wraps(function)
        def either(*operands: Var) -> Var:
            return function(*operands) if operands[0].dtype == FLOAT32 else from_library(name, *operands)

        return either

    return decorate


@functools.cache
def _fit(function: Callable[[float], float], low: float, high: float, above: int, below: int = 0) -> Any:
    """The coefficients of a numerator and a denominator of these degrees, for the least relative error."""
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(400) + 0.5) / 400)
    y = np.array([function(point) for point in x])
    scale = max(abs(low), abs(high))
    powers = np.vander(x / scale, max(above, below) + 1, increasing=True)
    system = np.hstack([powers[:, : above + 1], -y[:, None] * powers[:, 1 : below + 1]])
    denominator = np.ones(1)
    for _ in range(8):
        weights = 1 / (y * (powers[:, : len(denominator)] @ denominator))
        solution = np.linalg.lstsq(system * weights[:, None], y * weights, rcond=None)[0]
        denominator = np.concatenate([[1], solution[above + 1 :]])
    return [(part / scale ** np.arange(len(part))).tolist() for part in (solution[: above + 1], denominator)]


def _polynomial(x: Var, coefficients: Sequence[float]) -> Var:
    total = fma(x, coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = fma(total, x, coefficient)
    return total


def approximate(x: Var, function: Callable[[float], float], low: float, high: float, *degrees: int) -> Var:
    numerator, denominator = _fit(function, low, high, *degrees)
    return (
        _polynomial(x, numerator) / _polynomial(x, denominator)
        if denominator[1:]
        else _polynomial(x, numerator)
    )


def _format(x: Var) -> tuple[Any, int, int]:
    """The integer dtype of the same size, the bits of the fraction, and the bias of the exponent."""
    return (INT32, 23, 127) if x.dtype == FLOAT32 else (INT64, 52, 1023)


_LN2_HIGH = 0.693359375  # So few bits that its product with any exponent is exact.
_LN2_LOW = -2.1219444005469058e-4


def _expm1_over_x(x: float) -> float:
    return math.expm1(x) / x


def less_doublings(x: Var, count: Var) -> Var:
    """`x - count * log(2)`, with no loss where they nearly cancel."""
    return fma(count, -_LN2_LOW, fma(count, -_LN2_HIGH, x))


def _rounder(like: Var) -> float:
    """Adding it leaves a whole number in the low bits, with an exponent's bias added."""
    _, fraction, bias = _format(like)
    return 1.5 * 2.0**fraction + bias


def _reduced(x: Var, sign: int = 1) -> tuple[Var, Var]:
    """`r` and a biased `n`, such that `exp(sign * x)` is `exp(sign * r) * 2**n`."""
    shifted = fma(x, sign / math.log(2), rounder := _rounder(x))
    count = shifted - rounder if sign > 0 else rounder - shifted
    return less_doublings(x, count), shifted.bits(_format(x)[0])


def _exp_parts(x: Var) -> tuple[Var, Var]:
    """`(p, n)` such that `exp(x)` is `(1 + p) * 2**n`, for an `x` of modest size."""
    r, n = _reduced(x)
    return _polynomial(r, _exp_series(x)) * r, n


def _exp_series(like: Var, factor: float = 1) -> list[float]:
    """Of `expm1(factor * r) / r`, where that product is at most half of `log(2)`."""
    taylor = [1 / math.factorial(k) for k in range(1, 14)]
    series = _fit(_expm1_over_x, -0.35, 0.35, 5)[0] if like.dtype == FLOAT32 else taylor
    return [each * factor**power for power, each in enumerate(series, 1)]


def _power_of_two(n: Var, like: Var) -> Var:
    """Only the low bits of the biased `n` count."""
    return (n << _format(like)[1]).bits(like.dtype)


def exp(x: Var) -> Var:
    reach = 105 if x.dtype == FLOAT32 else 750
    p, n = _exp_parts(minimum(maximum(x, -reach), reach))
    n += _format(x)[2]
    half = n >> 1  # Two factors reach infinity and the subnormals, which one cannot.
    first = _power_of_two(half, x)
    return fma(p, first, first) * _power_of_two(n - half, x)


def exp_of_nonpositive(x: Var) -> Var:
    """A quicker `exp` for `x <= 0`, which gives 0 in place of a subnormal."""
    lowest = -88 if x.dtype == FLOAT32 else -709  # Here the power of two has all its bits clear.
    p, n = _exp_parts(maximum(x, lowest))
    scale = _power_of_two(n, x)
    return fma(p, scale, scale)


@float32_only("expm1")
def expm1(x: Var) -> Var:
    small = x * approximate(x, _expm1_over_x, -0.7, 0.7, 7)
    return select(abs(x) < 0.7, small, exp(x) - 1)


def sigmoid(x: Var) -> Var:
    """The negative tail keeps its small values, which a following log would expose."""
    lowest = -89 if x.dtype == FLOAT32 else -710  # Here the power of two is infinite.
    r, n = _reduced(minimum(maximum(x, lowest), 40), sign=-1)
    return 1 / fma(_polynomial(r, [1, *_exp_series(x, -1)]), _power_of_two(n, x), 1)


def log(x: Var) -> Var:
    integer, fraction, _ = _format(x)
    tiny = x < float(np.finfo(x.dtype).smallest_normal)
    bits = select(tiny, x * 2.0**fraction, x).bits(integer)
    n = (bits - int(x.dtype.type(math.sqrt(0.5)).view(integer))) >> fraction
    m = (bits - (n << fraction)).bits(x.dtype)  # Between sqrt(1/2) and sqrt(2).
    power = n.to(INT32).to(x.dtype)
    power = select(tiny, power - fraction, power)
    s = (m - 1) / (m + 1)
    series = _polynomial(s * s, [2 / (2 * k + 1) for k in range(5 if x.dtype == FLOAT32 else 11)])
    finite = fma(power, _LN2_HIGH, fma(s, series, power * _LN2_LOW))
    special = select(x.equals(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), finite, special)


def log1p(x: Var) -> Var:
    whole = x + 1
    corrected = log(whole) * (x / (whole - 1))  # The ratio undoes the rounding of the sum.
    return select(whole.equals(1) | x.equals(math.inf), x, corrected)


def _expm1_from(r: Var, series: Sequence[float], shifted: Var) -> Var:
    """`2**n * (1 + r * series(r)) - 1`, with no loss where `n` is 0. `shifted` is `n` plus the rounder."""
    scale = _power_of_two(shifted.bits(_format(r)[0]), r)
    return fma(_polynomial(r, series) * r, scale, scale - 1)


def tanh(x: Var) -> Var:
    """Near 1, where GELU subtracts it, the errors of `grown` cancel."""
    size = minimum(abs(x), 10 if x.dtype == FLOAT32 else 20)
    shifted = fma(size, 2 / math.log(2), _rounder(x))
    r = fma(shifted - _rounder(x), -math.log(2) / 2, size)
    grown = _expm1_from(r, _exp_series(x, 2), shifted)
    return intrinsic("copysign", grown / (grown + 2), x)


def _log2_erfc_over_x(x: float) -> float:
    return math.log2(math.erfc(x)) / x


@float32_only("erf")
def erf(x: Var) -> Var:
    size = minimum(abs(x), 4)
    rate = approximate(size, _log2_erfc_over_x, 0, 4, 9)
    shifted = fma(size, rate, _rounder(x))
    r = fma(size, rate, _rounder(x) - shifted)
    return intrinsic("copysign", _expm1_from(r, _exp_series(x, math.log(2)), shifted), x)


def _sin_over_x(square: float) -> float:
    return math.sin(math.sqrt(square)) / math.sqrt(square)


def near_sine(x: Var) -> Var:
    """For a float32 within a quarter of a turn."""
    return x * approximate(x * x, _sin_over_x, 0, 2.5, 4)


def _sine(x: Var, name: str, phase: float) -> Var:
    """`sin(x + phase * pi)`. The argument is reduced in float64, which serves up to about a million."""
    wide = x.to(FLOAT64)
    turns = intrinsic("rint", fma(wide, 1 / math.pi, phase))
    count = turns - phase
    high = float(np.float32(math.pi))
    r = fma(count, high - math.pi - 1.2246467991473532e-16, fma(count, -high, wide)).to(FLOAT32)
    result = Variable((near_sine(r).bits(INT32) ^ (turns.to(INT32) << 31)).bits(FLOAT32))
    with when((abs(x) > 1e6).any()):
        result.value = from_library(name, x)
    return result.value


@float32_only("sin")
def sin(x: Var) -> Var:
    return select(x.equals(0), x, _sine(x, "sin", 0))


@float32_only("cos")
def cos(x: Var) -> Var:
    return _sine(x, "cos", 0.5)


def _atan_over_x(square: float) -> float:
    return math.atan(math.sqrt(square)) / math.sqrt(square)


@float32_only("atan2")
def arctan2(y: Var, x: Var) -> Var:
    low, high = minimum(abs(x), abs(y)), maximum(abs(x), abs(y))
    ratio = select(high.equals(0), 0, select(low.equals(high), 1, low / high))
    angle = ratio * approximate(ratio * ratio, _atan_over_x, 0, 1, 3, 3)
    angle = select(abs(y) > abs(x), math.pi / 2 - angle, angle)
    angle = select(x.bits(INT32) < 0, math.pi - angle, angle)
    return select(x.is_nan() | y.is_nan(), math.nan, intrinsic("copysign", angle, y))


@float32_only("hypot")
def hypot(x: Var, y: Var) -> Var:
    # A power of two brings the squares into range, and costs no accuracy.
    high = maximum(abs(x), abs(y))
    one = literal(1, FLOAT32)
    scale = select(high > 2.0**60, 2.0**-70, select(high < 2.0**-60, 2.0**90, one))
    unscale = select(high > 2.0**60, 2.0**70, select(high < 2.0**-60, 2.0**-90, one))
    a, b = x * scale, y * scale
    length = intrinsic("sqrt", fma(a, a, b * b)) * unscale
    return select(abs(x).equals(math.inf) | abs(y).equals(math.inf), math.inf, length)


@float32_only("pow")
def power(base: Var, exponent: Var) -> Var:
    base, exponent = alike(base, exponent)
    result = Variable(exp(exponent.to(FLOAT64) * log(base.to(FLOAT64))).to(FLOAT32))
    ordinary = ((base > 0) | (base.bits(INT32).equals(0) & (exponent > 0))) & (base < math.inf)
    with when((~(ordinary & (abs(exponent) < math.inf))).any()):
        result.value = from_library("pow", base, exponent)
    return result.value
