"""Complex numbers in registers, and the transforms that are short enough to be written out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from argand.llvm.language import Pointer, Var, fma, literal
from argand.types.arrays import Array
from argand.types.dtypes import DType


@dataclass(frozen=True)
class Complex:
    real: Var
    imag: Var

    @staticmethod
    def from_table(table: Pointer, place: Var | int, width: int = 1) -> Complex:
        block = table + 2 * place
        return Complex(block.load(width), (block + width).load(width))

    @staticmethod
    def of(numbers: Array, dtype: DType) -> Complex:
        """A constant, with a number in each lane."""
        return Complex(literal(numbers.real.tolist(), dtype), literal(numbers.imag.tolist(), dtype))

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Complex) -> Complex:
        return Complex(
            fma(self.real, other.real, -(self.imag * other.imag)),
            fma(self.real, other.imag, self.imag * other.real),
        )

    def scaled(self, factor: Var | float) -> Complex:
        return Complex(self.real * factor, self.imag * factor)

    def plus(self, factor: float, other: Complex) -> Complex:
        """`self + factor * other`."""
        return Complex(fma(other.real, factor, self.real), fma(other.imag, factor, self.imag))

    def conj(self) -> Complex:
        return Complex(self.real, -self.imag)

    def over_i(self) -> Complex:
        return Complex(self.imag, -self.real)


def butterfly(x: Sequence[Complex]) -> list[Complex]:
    """The forward transform of a few points."""
    if len(x) % 2:
        return _odd(x)
    pairs = [_joined(*both, k, len(x)) for k, both in enumerate(zip(butterfly(x[::2]), butterfly(x[1::2])))]
    return [pair[half] for half in (0, 1) for pair in pairs]


def _joined(even: Complex, odd: Complex, k: int, count: int) -> tuple[Complex, Complex]:
    """`even` plus and minus `odd`, turned back by `k / count` of a circle."""
    if 4 * k >= count:
        odd, angle = odd.over_i(), math.tau * (4 * k - count) / (4 * count)
    else:
        angle = math.tau * k / count
    if not angle:
        return even + odd, even - odd
    # With the cosine taken out as a factor, every product is part of a multiply-add.
    turned = odd.plus(math.tan(angle), odd.over_i())
    return even.plus(math.cos(angle), turned), even.plus(-math.cos(angle), turned)


def _odd(x: Sequence[Complex]) -> list[Complex]:
    """Bins `k` and `-k` share the cosines of the sums, and the sines of the differences, of `j` and `-j`."""
    count, half = len(x), range(1, (len(x) + 1) // 2)
    sums, differences = [x[j] + x[-j] for j in half], [x[j] - x[-j] for j in half]
    bins = [sum(sums, x[0])] * count
    for k in half:
        angles = [math.tau * (j * k % count) / count for j in half]
        cosines, sines = x[0], differences[0].scaled(math.sin(angles[0]))
        for angle, term in zip(angles, sums):
            cosines = cosines.plus(math.cos(angle), term)
        for angle, term in zip(angles[1:], differences[1:]):
            sines = sines.plus(math.sin(angle), term)
        bins[k], bins[-k] = cosines + sines.over_i(), cosines - sines.over_i()
    return bins
