"""Complex arithmetic on real and imaginary parts, which may be program values or a draft graph's terms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from argand import native as xp


@dataclass(frozen=True, eq=False)
class Pair:
    """A complex tensor. A part that is known to be zero is `None`, and costs nothing; both never are."""

    real: Any
    imag: Any = None

    @property
    def parts(self) -> list[Any]:
        """The parts that exist."""
        return [part for part in (self.real, self.imag) if part is not None]

    def map(self, function: Callable[[Any], Any]) -> Pair:
        """A function that keeps zero at zero, applied to each part."""
        return Pair(*(None if part is None else function(part) for part in (self.real, self.imag)))

    def conj(self) -> Pair:
        return Pair(self.real, _difference(None, self.imag))

    def times_i(self) -> Pair:
        return Pair(_difference(None, self.imag), self.real)

    def over_i(self) -> Pair:
        return Pair(self.imag, _difference(None, self.real))

    def __neg__(self) -> Pair:
        return self.map(lambda part: -part)

    def __add__(self, other: Pair) -> Pair:
        return Pair(_sum(self.real, other.real), _sum(self.imag, other.imag))

    def __sub__(self, other: Pair) -> Pair:
        return Pair(_difference(self.real, other.real), _difference(self.imag, other.imag))

    def __mul__(self, other: Pair) -> Pair:
        return Pair(
            _difference(_product(self.real, other.real), _product(self.imag, other.imag)),
            _sum(_product(self.real, other.imag), _product(self.imag, other.real)),
        )


def _sum(left: Any, right: Any) -> Any:
    return right if left is None else left if right is None else left + right


def _difference(left: Any, right: Any) -> Any:
    return left if right is None else -right if left is None else left - right


def _product(left: Any, right: Any) -> Any:
    return None if left is None or right is None else left * right


def select(condition: Any, chosen: Pair, other: Pair) -> Pair:
    """`where`, for pairs that have the same parts."""
    both = (chosen.real, other.real), (chosen.imag, other.imag)
    return Pair(*(None if left is None else xp.where(condition, left, right) for left, right in both))


def quotient(a: Pair, b: Pair) -> Pair:
    """`a / b` by Smith's method, which squares nothing and so overflows only if the result does.

    Unless `b` is real, both must have both parts.
    """
    if b.imag is None:
        return a.map(lambda part: part / b.real)
    # Where the divisor's imaginary part is the larger, turn both operands by a right angle.
    upright = abs(b.real) >= abs(b.imag)
    a, b = select(upright, a, a.over_i()), select(upright, b, b.over_i())
    slope = xp.where(xp.equal(b.imag, 0), 0, b.imag / b.real)
    scale = b.real + b.imag * slope
    return Pair((a.real + a.imag * slope) / scale, (a.imag - a.real * slope) / scale)
