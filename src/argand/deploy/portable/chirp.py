"""Bluestein's algorithm as a graph, for a release whose DFT takes quadratic time off the powers of two.

With the chirp w[k] = exp(-i pi k² / n), the transform of x is w times the convolution of w·x with conj(w),
and that convolution can be done by transforms of any length from 2n - 1 up.
"""

from __future__ import annotations

import math

from argand.deploy.portable.site import PortableSite
from argand.lift.fourier import fitted
from argand.model.draft import Term
from argand.ops.own.pair import Pair
from argand.types import dtypes

_POWERS = [1 << exponent for exponent in range(40)]


def by_powers_of_two(site: PortableSite, axis: int, onesided: bool, may_be_power: bool) -> Term:
    """The forward DFT of the node's float64 input. `axis` does not count the axis of parts."""
    d, x = site.draft, site.inputs[0]
    if not may_be_power:
        return _chirped(site, x, axis, onesided)
    branches = {}
    for name, write in (("then_branch", _dft), ("else_branch", _chirped)):
        with d.nested() as scope:
            result = write(site, x, axis, onesided)
        branches[name] = scope.graph((), [result.name], name)
    length, spectrum = d.size(x, axis - (axis < 0)), d.term(x.dtype)
    d.add("If", [d.equal(_next_power(length), length)], [spectrum], branches)
    return spectrum


def _next_power(least: Term) -> Term:
    d = least.draft
    powers = d.constant(_POWERS, dtypes.INT64)
    return d.op("Gather", powers, d.op("ReduceSum", d.cast(powers < least, dtypes.INT64)))


def _dft(site: PortableSite, x: Term, axis: int, onesided: bool = False) -> Term:
    spectrum = site.draft.term(x.dtype)
    site.draft.add("DFT", [x], [spectrum], {"axis": axis - (axis < 0), "onesided": int(onesided)})
    site.settled.add(site.draft.scope.nodes[-1].name)
    return spectrum


def _chirped(site: PortableSite, x: Term, axis: int, onesided: bool) -> Term:
    d = site.draft
    z = Pair(*d.deinterleave(fitted(d, x, -1, d.constant([2]))))
    length = d.size(z.real, axis)
    padded = _next_power(2 * length - 1)
    along_axis = d.op("ScatterElements", d.full(d.shape(d.shape(z.real)), 1, dtypes.INT64), [axis], [-1])

    def chirp(positions: Term) -> Pair:
        turns = d.cast(d.op("Mod", positions * positions, 2 * length), x.dtype) / d.cast(length, x.dtype)
        angle = d.op("Reshape", turns * -math.pi, along_axis)
        return Pair(d.op("Sin", angle + math.pi / 2), d.op("Sin", angle))  # Old releases have no float64 Cos.

    def forward(signal: Pair) -> Pair:
        return Pair(*d.deinterleave(_dft(site, d.interleave(*signal.parts), axis)))

    steps = d.arange(padded)
    weighted = (z * chirp(d.arange(length))).map(lambda part: fitted(d, part, axis, padded))
    product = forward(weighted) * forward(chirp(d.op("Min", steps, padded - steps)).conj())
    bins = length / 2 + 1 if onesided else length
    convolved = forward(product.conj()).conj().map(lambda part: d.op("Slice", part, [0], bins, [axis]))
    scale = chirp(d.arange(bins)).map(lambda part: part / d.cast(padded, x.dtype))
    return d.interleave(*(convolved * scale).parts)
