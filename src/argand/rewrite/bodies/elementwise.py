"""Bodies of the elementwise operators."""

from __future__ import annotations

import math

from argand.model.draft import Draft, Term
from argand.ops.own.pair import Pair, quotient
from argand.types import dtypes


def _ordered(d: Draft, x: Term, y: Term) -> tuple[Term, Term, Term]:
    """Whether |y| is the larger, the larger, and the smaller over the larger. A NaN reaches the ratio."""
    x, y = abs(x), abs(y)
    steep = y > x
    larger = d.where(steep, y, x)
    tied = d.cast(larger > 0, x.dtype)
    return steep, larger, d.where(d.equal(x, y), tied, d.where(steep, x, y) / larger)


def hypot(d: Draft, x: Term, y: Term) -> list[Term]:
    _, larger, ratio = _ordered(d, x, y)
    infinite = d.equal(abs(x), math.inf) | d.equal(abs(y), math.inf)
    return [d.where(infinite, math.inf, larger * d.sqrt(1 + ratio * ratio))]


def atan2(d: Draft, y: Term, x: Term) -> list[Term]:
    steep, _, ratio = _ordered(d, x, y)
    angle = d.cast(d.op("Atan", d.cast(ratio, dtypes.FLOAT32)), x.dtype)
    if x.dtype == dtypes.FLOAT64:
        # ORT has Atan in single precision only. The error is the angle whose tangent is this quotient.
        cosine, sine = d.op("Cos", angle), d.op("Sin", angle)
        angle = angle + (ratio * cosine - sine) / (cosine + ratio * sine)
    angle = d.where(steep, math.pi / 2 - angle, angle)
    return [d.signed_like(d.where(d.signbit(x), math.pi - angle, angle), y)]


def complex_div(d: Draft, *operands: Term) -> list[Term]:
    return quotient(d, Pair(*operands[:2]), Pair(*operands[2:])).parts
