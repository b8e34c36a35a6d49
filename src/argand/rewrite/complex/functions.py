"""Elementary functions of a complex tensor, in real operators. Branch cuts follow the sign of zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from argand.model.draft import Draft, Term
from argand.ops.domains import own
from argand.ops.own.pair import Pair

_LARGEST_MULTIPLIED = 64
"""Up to this power, repeated squaring is both faster and more accurate than the polar form."""


def _zero_filled(d: Draft, z: Pair) -> tuple[Term, Term]:
    """Both parts, for elementwise work: a scalar stands for one that is zero."""
    zero = d.constant(0, z.parts[0].dtype)
    return z.real or zero, z.imag or zero


def _atan2(d: Draft, y: Any, x: Any) -> Term:
    return d.apply("Atan2", y, x, domain=own.name)


def _hypot(d: Draft, x: Any, y: Any) -> Term:
    return d.apply("Hypot", x, y, domain=own.name)


def magnitude(d: Draft, z: Pair) -> Term:
    return abs(z.parts[0]) if len(z.parts) == 1 else _hypot(d, z.real, z.imag)


def angle(d: Draft, z: Pair) -> Term:
    x, y = _zero_filled(d, z)
    return _atan2(d, y, x)


def _unit(d: Draft, phase: Term) -> Pair:
    return Pair(d.op("Cos", phase), d.op("Sin", phase))


def polar(d: Draft, radius: Term, phase: Term) -> Pair:
    """On the real axis the imaginary part is zero, even if the radius is infinite."""
    unit = _unit(d, phase)
    return Pair(radius * unit.real, d.where(d.equal(phase, 0), phase, radius * unit.imag))


def divide(d: Draft, a: Pair, b: Pair) -> Pair:
    if len(b.parts) == 1:
        return (a.over_i() if b.real is None else a).map(lambda part: part / b.parts[0])
    return Pair(*d.ops("ComplexDiv", [*_zero_filled(d, a), *b.parts], [b.real.dtype] * 2, own.name))


def reciprocal(d: Draft, z: Pair) -> Pair:
    return divide(d, Pair(d.constant(1, z.parts[0].dtype)), z)


def sign(d: Draft, z: Pair) -> Pair:
    size = magnitude(d, z)
    divisor = d.where(d.equal(size, 0), 1, size)
    return z.map(lambda part: part / divisor)


def exp(d: Draft, z: Pair) -> Pair:
    if z.real is None:
        return _unit(d, z.imag)
    radius = d.op("Exp", z.real)
    return Pair(radius) if z.imag is None else polar(d, radius, z.imag)


def log(d: Draft, z: Pair) -> Pair:
    return Pair(d.op("Log", magnitude(d, z)), angle(d, z))


def sqrt(d: Draft, z: Pair) -> Pair:
    """The larger part of the root comes from a sum and the smaller from a quotient, so nothing cancels."""
    x, y = _zero_filled(d, z)
    larger = d.op("Sqrt", abs(x) * 0.5 + magnitude(d, z) * 0.5)
    smaller = d.where(d.equal(y, 0), 0, abs(y) / (larger * 2))
    left = x < 0
    return Pair(d.where(left, smaller, larger), d.signed_like(d.where(left, larger, smaller), y))


def power(d: Draft, z: Pair, exponent: Pair) -> Pair:
    if exponent.imag is not None:
        # The logarithm of zero is replaced by any finite number, and the result mended.
        at_zero = d.equal(magnitude(d, z), 0)
        logarithm = log(d, z).map(lambda part: d.where(at_zero, 0, part))
        vanishes = at_zero & (magnitude(d, exponent) > 0)
        return exp(d, logarithm * exponent).map(lambda part: d.where(vanishes, 0, part))
    known = exponent.real.constant
    degree = float(known) if known is not None and known.ndim == 0 else np.nan
    if abs(degree) == 0.5:
        result = sqrt(d, z)
    elif degree.is_integer() and 0 < abs(degree) <= _LARGEST_MULTIPLIED:
        result = _multiplied(z, int(abs(degree)))
    else:
        return polar(d, d.op("Pow", magnitude(d, z), exponent.real), angle(d, z) * exponent.real)
    return result if degree > 0 else reciprocal(d, result)


def _multiplied(z: Pair, degree: int) -> Pair:
    if degree == 1:
        return z
    root = _multiplied(z, degree // 2)
    return root * root * z if degree % 2 else root * root


def _hyperbolic(d: Draft, x: Term) -> tuple[Term, Term]:
    """sinh and cosh, from operators that ORT has in double precision too."""
    growth = d.op("Exp", abs(x))
    cosh = growth * 0.5 + 0.5 / growth
    return d.op("Tanh", x) * cosh, cosh


def sinh(d: Draft, z: Pair) -> Pair:
    if z.real is None:
        return Pair(None, d.op("Sin", z.imag))
    odd, even = _hyperbolic(d, z.real)
    return Pair(odd) if z.imag is None else Pair(odd * d.op("Cos", z.imag), even * d.op("Sin", z.imag))


def cosh(d: Draft, z: Pair) -> Pair:
    if z.real is None:
        return Pair(d.op("Cos", z.imag))
    odd, even = _hyperbolic(d, z.real)
    return Pair(even) if z.imag is None else Pair(even * d.op("Cos", z.imag), odd * d.op("Sin", z.imag))


def tanh(d: Draft, z: Pair) -> Pair:
    """Written with tanh x and 1 / cosh x, so that it tends to 1 where sinh / cosh would be NaN."""
    if z.imag is None:
        return Pair(d.op("Tanh", z.real))
    unit = _unit(d, z.imag)
    if z.real is None:
        return Pair(None, unit.imag / unit.real)
    slope, even = d.op("Tanh", z.real), _hyperbolic(d, z.real)[1]
    tilted = slope * unit.imag
    scale = unit.real * unit.real + tilted * tilted
    return Pair(slope / scale, unit.real * unit.imag / even / even / scale)


def sigmoid(d: Draft, z: Pair) -> Pair:
    """1 / (1 + exp(-z)) on the right of the plane and exp(z) / (1 + exp(z)) on the left."""
    if z.imag is None:
        return Pair(d.op("Sigmoid", z.real))
    z = Pair(*_zero_filled(d, z))
    left = z.real < 0
    small = exp(d, z.map(lambda part: d.where(left, part, -part)))
    numerator = Pair(d.where(left, small.real, 1), d.where(left, small.imag, 0))
    return divide(d, numerator, Pair(1 + small.real, small.imag))


def sin(d: Draft, z: Pair) -> Pair:
    return sinh(d, z.times_i()).over_i()


def cos(d: Draft, z: Pair) -> Pair:
    return cosh(d, z.times_i())


def tan(d: Draft, z: Pair) -> Pair:
    return tanh(d, z.times_i()).over_i()


# The inverse functions are Kahan's, from "Branch Cuts for Complex Elementary Functions".


def asin(d: Draft, z: Pair) -> Pair:
    x, y = _zero_filled(d, z)
    below, above = sqrt(d, Pair(1 - x, -y)), sqrt(d, Pair(1 + x, y))
    return Pair(_atan2(d, x, (below * above).real), d.op("Asinh", (below.conj() * above).imag))


def acos(d: Draft, z: Pair) -> Pair:
    x, y = _zero_filled(d, z)
    below, above = sqrt(d, Pair(1 - x, -y)), sqrt(d, Pair(1 + x, y))
    return Pair(_atan2(d, below.real, above.real) * 2, d.op("Asinh", (above.conj() * below).imag))


def acosh(d: Draft, z: Pair) -> Pair:
    x, y = _zero_filled(d, z)
    below, above = sqrt(d, Pair(x - 1, y)), sqrt(d, Pair(x + 1, y))
    return Pair(d.op("Asinh", (below.conj() * above).real), _atan2(d, below.imag, above.real) * 2)


def atanh(d: Draft, z: Pair) -> Pair:
    x, y = _zero_filled(d, z)
    ratio = x / _hypot(d, 1 + x, y) / _hypot(d, 1 - x, y)
    return Pair(d.op("Asinh", ratio * 2) * 0.5, (_atan2(d, y, 1 + x) + _atan2(d, y, 1 - x)) * 0.5)


def asinh(d: Draft, z: Pair) -> Pair:
    return asin(d, Pair(*_zero_filled(d, z)).times_i()).over_i()


def atan(d: Draft, z: Pair) -> Pair:
    return atanh(d, Pair(*_zero_filled(d, z)).times_i()).over_i()
