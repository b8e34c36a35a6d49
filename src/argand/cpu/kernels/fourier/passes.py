"""The passes of a transform. They take the length as an argument, so a module holds each only once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from argand.codegen.butterflies import Complex, butterfly
from argand.codegen.factors import roots
from argand.cpu.runtime.native import WORDS
from argand.llvm.access import transposed, zipped
from argand.llvm.language import (
    Module,
    Pointer,
    PointerTo,
    Var,
    Variable,
    call,
    leave,
    loop,
    maximum,
    minimum,
    otherwise,
    repeat,
    when,
)
from argand.types.dtypes import INT64, DType


def twiddled(bins: Sequence[Complex], twiddles: Pointer, place: Var) -> list[Complex]:
    """The outputs of one butterfly of a pass, turned for the next."""
    factors = twiddles + place * (2 * len(bins) - 2)
    return [bins[0], *(z * Complex.from_table(factors, n) for n, z in enumerate(bins[1:]))]


def merged(rows: Sequence[Complex], crossing: Pointer, first: Var | int) -> list[Complex]:
    """Bins of the whole, from the bins of the lanes' subsequences that begin at `first`.

    The rows are a square, or else all that there are. Then each round moves as many of the subsequences as
    there are rows out of the lanes, and moves bins in.
    """
    lanes, done, table = rows[0].real.lanes, 1, crossing + first * (2 * rows[0].real.lanes)
    rows = [z * Complex.from_table(table, n * lanes, lanes) for n, z in enumerate(rows)]
    while (side := min(len(rows), lanes // done)) > 1:
        turn = transposed if side == lanes else partial(zipped, run=done)
        groups = [rows[start : start + side] for start in range(0, len(rows), side)]
        columns = (
            map(Complex, turn([z.real for z in each]), turn([z.imag for z in each])) for each in groups
        )
        rows = [z for bins in zip(*(butterfly(list(each)) for each in columns)) for z in bins]
        if (done := done * side) < lanes:
            factors = [roots(k * (np.arange(lanes) // done), lanes // done * side) for k in range(1, side)]
            rows[1:] = [z * Complex.of(w, z.real.dtype) for z, w in zip(rows[1:], factors)]
    return rows


class Passes:
    """Writes functions as they are first needed, and gives their names. A place holds one whole vector."""

    def __init__(self, module: Module, dtype: DType, lanes: int, cache_bytes: int) -> None:
        self.module, self.dtype, self.lanes = module, dtype, lanes
        self._cached = cache_bytes // 2  # A span of more bytes is finished a part at a time.
        self.numbers: DType | PointerTo = PointerTo(dtype)

    def _name(self, *words: object) -> str:
        return "_".join(map(str, ["fft", self.dtype.name, self.lanes, *words]))

    def all_of(self, radices: Sequence[int]) -> str:
        """A function that transforms blocks of `whole` places, and leaves their bins with digits reversed.

        It stops early if the spans are to be left as long as `least`.
        """
        if (name := self._name("passes", *sorted(set(radices)))) in self.module:
            return name
        parameters = (*[self.numbers] * 3, WORDS, INT64, INT64, INT64)
        with self.module.function(name, parameters) as (real, imag, twiddles, factors, whole, count, least):
            span, blocks, done, used = Variable(whole), Variable(count), Variable(0), Variable(0)
            with repeat() as stop_if:
                stop_if(span.value <= least)
                tables, size = (twiddles + used.value, factors + done.value), span.value * self.lanes
                with when(
                    (blocks.value > 1) & (blocks.value * size * (2 * self.dtype.itemsize) > self._cached)
                ):
                    with loop(0, blocks.value * size, size) as part:
                        call(name, real + part, imag + part, *tables, span.value, 1, least)
                    leave()
                radix = factors[done.value]
                gap = span.value // radix
                call(self.one_of(radices), real, imag, tables[0], radix, gap, 0, gap, blocks.value)
                used.value += 2 * (radix - 1) * gap
                done.value += 1
                span.value, blocks.value = gap, blocks.value * radix
        return name

    def one_of(self, radices: Sequence[int]) -> str:
        """A function that does a range of the butterflies, with legs `gap` apart, in each block."""
        if (name := self._name("pass", *(radices := sorted(set(radices))))) in self.module:
            return name
        parameters = [self.numbers] * 3 + [INT64] * 5
        with self.module.function(name, parameters) as (real, imag, twiddles, radix, gap, begin, end, blocks):
            for each in radices:
                with when(radix.equals(each)):
                    with when(gap.equals(1)):
                        call(self._last(each), real, imag, blocks)
                    with otherwise():
                        call(self._inner(each), real, imag, twiddles, gap, begin, end, blocks)
        return name

    def _inner(self, radix: int) -> str:
        if (name := self._name("inner", radix)) in self.module:
            return name
        lanes, parameters = self.lanes, [self.numbers] * 3 + [INT64] * 4
        with (
            self.module.function(name, parameters) as (real, imag, twiddles, gap, begin, end, blocks),
            loop(0, blocks * gap * radix, gap * radix) as block,
            loop(begin, end) as place,
        ):
            start = (block + place) * lanes
            legs = [
                (real + start + gap * (n * lanes), imag + start + gap * (n * lanes)) for n in range(radix)
            ]
            bins = butterfly([Complex(re.load(lanes), im.load(lanes)) for re, im in legs])
            for (re, im), turned in zip(legs, twiddled(bins, twiddles, place)):
                re.store(turned.real)
                im.store(turned.imag)
        return name

    def _last(self, radix: int) -> str:
        if (name := self._name("last", radix)) in self.module:
            return name
        lanes = self.lanes
        with (
            self.module.function(name, [self.numbers, self.numbers, INT64]) as (real, imag, blocks),
            loop(0, blocks * (radix * lanes), radix * lanes) as start,
        ):
            legs = [(real + start + n * lanes, imag + start + n * lanes) for n in range(radix)]
            bins = butterfly([Complex(re.load(lanes), im.load(lanes)) for re, im in legs])
            for (re, im), each in zip(legs, bins):
                re.store(each.real)
                im.store(each.imag)
        return name

    def combine(self) -> str:
        """A function that merges the lanes' spectra, of `count` bins each, for one square tile of them."""
        if (name := self._name("combine")) in self.module:
            return name
        lanes, parameters = self.lanes, (*[self.numbers] * 5, WORDS, INT64, INT64)
        with self.module.function(name, parameters) as (
            real,
            imag,
            to_real,
            to_imag,
            crossing,
            order,
            count,
            tile,
        ):
            first = maximum(minimum(tile, count - lanes), 0)
            starts = [(order + first)[n] * lanes for n in range(lanes)]
            rows = [Complex((real + start).load(lanes), (imag + start).load(lanes)) for start in starts]
            # With fewer bins than lanes, each store covers the surplus of the one before.
            for n, each in enumerate(merged(rows, crossing, first)):
                (to_real + first + count * n).store(each.real)
                (to_imag + first + count * n).store(each.imag)
        return name
