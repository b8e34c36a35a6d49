"""A Fourier transform of a known length as a few small matrix products, by Cooley and Tukey's method.

ORT runs that several times faster than its own DFT, and it is as accurate as a float32 FFT.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from argand.codegen.factors import roots
from argand.model.draft import Draft, Term
from argand.ops.own.pair import Pair
from argand.types import dtypes

_LARGEST_RADIX = 64
_LONGEST = 1 << 14
"""The file holds a root of unity for each point."""


def radices_of(length: int) -> list[int] | None:
    """As few factors as will do, and as even; or none, if the length is too long or has a large prime."""
    if length <= _LARGEST_RADIX:
        return [length]
    ideal = length ** (1 / math.ceil(math.log(length, _LARGEST_RADIX)))
    factors = [n for n in range(2, _LARGEST_RADIX + 1) if length % n == 0]
    if not factors or length > _LONGEST:
        return None
    first = min(factors, key=lambda n: abs(math.log(n / ideal)))
    return (rest := radices_of(length // first)) and [first, *rest]


def transformed(d: Draft, z: Pair, axis: int, length: int, bins: int) -> Pair:
    """The first `bins` of the unscaled forward transform along a negative axis. The length has radices."""

    def count(sizes: Term) -> Term:
        return d.op("ReduceProd", d.concatenate([sizes, [1]], 0))

    def shaped(x: Pair, *sizes: Term | list[int]) -> Pair:
        return x.map(lambda part: d.op("Reshape", part, d.concatenate(sizes, 0), allowzero=1))

    def table(rows: int, columns: int, period: int) -> Pair:
        values = roots(np.outer(np.arange(rows), np.arange(columns)), period).reshape(rows, columns)
        return Pair(*(d.constant(part, dtypes.FLOAT32) for part in (values.real, values.imag)))

    before = d.op("Shape", z.real, end=axis)
    after = [d.op("Shape", z.real, start=axis + 1)] if axis < -1 else []
    outer, inner = count(before), list(map(count, after))
    done, rest, digits = 1, length, list[int]()
    for radix in radices_of(length) or ():
        rest //= radix
        kept = radix if rest > 1 else -(-bins // done)
        if rest == 1 and not inner:
            z = _product(d, shaped(z, outer * done, [radix]), table(radix, kept, radix))
        else:
            columns = inner[0] * rest if inner else [rest]
            z = _product(d, table(kept, radix, radix), shaped(z, outer * done, [radix], columns))
        if rest > 1:
            twiddles = table(radix, rest, radix * rest)
            twiddles = twiddles.map(lambda part: d.expand_dims(part, -1)) if inner else twiddles
            z = shaped(z, outer * done, [radix, rest], *inner) * twiddles
        done, digits = done * kept, [*digits, kept]
    if len(digits) > 1:  # The first digit of a bin's number is the least.
        order = [0, *range(len(digits), 0, -1), *[len(digits) + 1] * len(inner)]
        z = shaped(z, outer, digits, *inner).map(lambda part: d.op("Transpose", part, perm=order))
    z = shaped(z, before, [done], *after)
    return z if done == bins else z.map(lambda part: d.op("Slice", part, [0], [bins], [axis]))


def _product(d: Draft, left: Pair, right: Pair) -> Pair:
    def total(combine: Callable[[Term, Term], Term], *terms: tuple[Term | None, Term | None]) -> Term:
        products = [d.op("MatMul", a, b) for a, b in terms if a and b]
        return combine(*products) if len(products) > 1 else products[0]

    return Pair(
        total(operator.sub, (left.real, right.real), (left.imag, right.imag)),
        total(operator.add, (left.real, right.imag), (left.imag, right.real)),
    )
