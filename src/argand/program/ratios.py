"""Sizes that a model works out in floats, such as `ceil(length * 160 / 441)`, as exact formulas."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from argand.program.builder import SMALL
from argand.program.graph import Array, Value
from argand.program.movement import Assemble, View
from argand.types import dims, dtypes
from argand.types.dims import Dim

_LARGEST_DENOMINATOR = 1 << 16
"""Of the fractions that a float is taken to stand for. It is above the usual sample rates."""


class _Inexact(Exception):
    """The value is no formula of sizes."""


@dataclass(frozen=True)
class _Ratio:
    above: Dim
    below: int = 1

    def __add__(self, other: _Ratio) -> _Ratio:
        return _Ratio(self.above * other.below + other.above * self.below, self.below * other.below)

    def __neg__(self) -> _Ratio:
        return _Ratio(-self.above, self.below)

    def __mul__(self, other: _Ratio) -> _Ratio:
        return _Ratio(self.above * other.above, self.below * other.below)

    def inverse(self) -> _Ratio:
        if not isinstance(self.above, int) or not self.above:
            raise _Inexact
        return _Ratio(self.below if self.above > 0 else -self.below, abs(self.above))

    def floor(self) -> _Ratio:
        return _Ratio(self.above // self.below)

    def truncated(self) -> _Ratio:
        return _Ratio(dims.maximum(self.above, 0) // self.below - dims.maximum(-self.above, 0) // self.below)

    def picked(self, other: _Ratio, pick: Callable[[Dim, Dim], Dim]) -> _Ratio:
        return _Ratio(pick(self.above * other.below, other.above * self.below), self.below * other.below)

    def is_below(self, other: _Ratio) -> _Ratio:
        return _Ratio(int(bool((self + -other).above < 0)))


_FUNCTIONS: dict[str, Callable[..., _Ratio]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a + -b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a * b.inverse(),
    "negative": lambda a: -a,
    "floor": lambda a: a.floor(),
    "ceil": lambda a: -(-a).floor(),
    "minimum": lambda a, b: a.picked(b, dims.minimum),
    "maximum": lambda a, b: a.picked(b, dims.maximum),
    "less": lambda a, b: a.is_below(b),
    "where": lambda condition, chosen, other: chosen if condition.above else other,
    "cast": lambda a: a,
}


def whole_parts(x: Value) -> Array | None:
    """Floats that are made of sizes and constants alone, cut to whole numbers as if nothing were rounded."""
    try:
        return _each(lambda ratio: ratio.truncated().above, _exact(x))
    except _Inexact:
        return None


def _exact(x: Value) -> Array:
    if not isinstance(x.size, int) or x.size > SMALL:
        raise _Inexact
    if x.known is not None:
        return _each(lambda number: _ratio(number, x.dtype), x.known)
    if x.step is None or not (dtypes.is_float(x.dtype) or x.step.primitive.label == "less"):
        raise _Inexact
    primitive, inputs = x.step.primitive, list(map(_exact, x.step.inputs))
    if primitive.label in _FUNCTIONS:
        return _each(_FUNCTIONS[primitive.label], *inputs)
    if isinstance(primitive, View | Assemble) and (moved := primitive.fold(x, *inputs)) is not None:
        return moved
    raise _Inexact


def _ratio(number: Any, dtype: dtypes.DType) -> _Ratio:
    if not dtypes.is_float(dtype):
        return _Ratio(dims.as_dim(number))
    if not np.isfinite(number):
        raise _Inexact
    exact = Fraction(float(number))
    simple = (exact.limit_denominator(1 << bits) for bits in range(_LARGEST_DENOMINATOR.bit_length()))
    fraction = next((each for each in simple if dtype.type(float(each)) == dtype.type(number)), exact)
    return _Ratio(fraction.numerator, fraction.denominator)


def _each(function: Callable[..., Any], *arrays: Array) -> Array:
    items = [function(*operands) for operands in zip(*(array.ravel().tolist() for array in arrays))]
    return np.array(items, object).reshape(arrays[0].shape)
