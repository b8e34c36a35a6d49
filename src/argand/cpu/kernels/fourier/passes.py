"""The passes of a transform. They take the length as an argument, so a module holds each only once."""

from __future__ import annotations

from argand.codegen.butterflies import Complex, butterfly
from argand.cpu.runtime.native import WORDS
from argand.llvm.access import transposed
from argand.llvm.language import (
    Module,
    PointerTo,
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


class Passes:
    """Writes functions as they are first needed, and gives their names. A place holds one whole vector."""

    def __init__(self, module: Module, dtype: DType, lanes: int, cache_bytes: int) -> None:
        self.module, self.dtype, self.lanes = module, dtype, lanes
        self._cached = cache_bytes // 2  # A span of more bytes is finished a part at a time.
        self.numbers: DType | PointerTo = PointerTo(dtype)

    def _name(self, *words: object) -> str:
        return "_".join(map(str, ["fft", self.dtype.name, self.lanes, *words]))

    def all_of(self, radices: tuple[int, ...]) -> str:
        """A function that transforms `whole` places, and leaves the bins with their digits reversed."""
        if (name := self._name("passes", *radices)) in self.module:
            return name
        parameters = (*[self.numbers] * 3, WORDS, INT64)
        with self.module.function(name, parameters) as (real, imag, twiddles, factors, whole):
            span, blocks, done, used = Variable(whole), Variable(1), Variable(0), Variable(0)
            with repeat() as stop_if:
                stop_if(span.value <= 1)
                radix = factors[done.value]
                gap = span.value // radix
                call(
                    self.one_of(radices), real, imag, twiddles + used.value, radix, gap, 0, gap, blocks.value
                )
                used.value += 2 * (radix - 1) * gap
                done.value += 1
                with when(span.value * (2 * self.lanes * self.dtype.itemsize) > self._cached):
                    with loop(0, span.value * self.lanes, gap * self.lanes) as part:
                        call(name, real + part, imag + part, twiddles + used.value, factors + done.value, gap)
                    leave()
                span.value, blocks.value = gap, blocks.value * radix
        return name

    def one_of(self, radices: tuple[int, ...]) -> str:
        """A function that does a range of the butterflies, with legs `gap` apart, in each block."""
        if (name := self._name("pass", *radices)) in self.module:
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
            factors = twiddles + place * (2 * radix - 2)
            for n, (re, im) in enumerate(legs):
                turned = bins[n] * Complex.from_table(factors, n - 1) if n else bins[0]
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
            rows = []
            for n in range(lanes):
                start = (order + first)[n] * lanes
                row = Complex((real + start).load(lanes), (imag + start).load(lanes))
                rows.append(row * Complex.from_table(crossing + first * (2 * lanes), n * lanes, lanes))
            columns = map(Complex, transposed([z.real for z in rows]), transposed([z.imag for z in rows]))
            # With fewer bins than lanes, each store covers the surplus of the one before.
            for n, each in enumerate(butterfly(list(columns))):
                (to_real + first + count * n).store(each.real)
                (to_imag + first + count * n).store(each.imag)
        return name
