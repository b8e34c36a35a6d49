"""Operators that are linear in each operand: matrix products, Einsum and convolutions."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from argand.model.draft import Term
from argand.ops.own.pair import Pair
from argand.rewrite.complex.site import NoRule, SplitSite, zeros_like

_MOST_PRODUCTS = 64
"""Each operand that has both parts doubles the number of real products."""


def product(site: SplitSite) -> Pair:
    """MatMul and Einsum."""
    return _expanded(site, site.pairs(), None)


def affine(site: SplitSite) -> Pair:
    """Gemm: a product, plus a third input."""
    return _expanded(site, site.pairs(0, 1), _bias(site))


def convolution(site: SplitSite) -> Pair:
    """Three real convolutions instead of four, by Gauss's identity. PyTorch rounds in the same way."""
    (x, weights), bias = site.pairs(0, 1), _bias(site)
    if len(x.parts) < 2 or len(weights.parts) < 2:
        return _expanded(site, [x, weights], bias)
    reals = _real_product(site, [x.real, weights.real, bias.real if bias else None])
    imags = _real_product(site, [x.imag, weights.imag, None])
    sums = _real_product(site, [_total(z) if z else None for z in (x, weights, bias)])
    return Pair(reals - imags, sums - reals - imags)


def _bias(site: SplitSite) -> Pair | None:
    return site.pairs(2)[0] if site.operand(2) else None


def _total(z: Pair) -> Term:
    return sum(z.parts[1:], z.parts[0])


def _real_product(site: SplitSite, operands: Sequence[Term | None]) -> Term:
    return site.repeat(dict(enumerate(operands)), site.pairs(0)[0].parts[0].dtype)[0]


def _expanded(site: SplitSite, factors: Sequence[Pair], bias: Pair | None) -> Pair:
    """A real product for each way of choosing one part from every factor. The bias rides on two of them."""
    if 2 ** sum(len(z.parts) - 1 for z in factors) > _MOST_PRODUCTS:
        raise NoRule
    options = [[(part, turns) for turns, part in enumerate((z.real, z.imag)) if part] for z in factors]
    choices = [
        ([part for part, _ in choice], sum(turns for _, turns in choice) % 4)
        for choice in itertools.product(*options)
    ]
    addends: list[Term | None] = [bias.real, bias.imag] if bias else [None, None]
    if len(choices) == 1 and addends[1 - choices[0][1] % 2]:
        # No product would carry this part of the bias, and only the operator knows how to broadcast it.
        (first, *rest), turns = choices[0]
        choices.append(([zeros_like(first), *rest], 1 - turns % 2))
    total = None
    for operands, turns in sorted(choices, key=lambda choice: choice[1]):
        imaginary, negative = turns % 2, turns >= 2
        addend, addends[imaginary] = addends[imaginary], None
        term = _real_product(site, [*operands, -addend if addend and negative else addend])
        piece = Pair(None, term) if imaginary else Pair(term)
        total = (
            (-piece if negative else piece) if total is None else total - piece if negative else total + piece
        )
    assert total
    return total
