"""The rare cases of float32 functions that `llvm.maths` leaves to the C library, which a card lacks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from argand.llvm import maths
from argand.llvm.language import Module, Var, Variable, intrinsic, leave, literal, repeat, select, when
from argand.types.dtypes import FLOAT32, FLOAT64, INT32, INT64

_TURNS_PER_RADIAN = (0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410, 0x7F9458EA)
"""1 / 2π in words of 32 bits, with the binary point after the first."""


def _far_sine(x: Var, quarters: int) -> Var:
    """`sin(x + quarters * π / 2)` for `|x|` over a million, by Payne and Hanek's reduction.

    `x` is a whole number times a power of two. Only the bits of 1 / 2π from that power on affect the result.
    """
    bits = x.bits(INT32).to(np.uint64)
    whole, skipped = (bits & 0x7FFFFF) | 0x800000, ((bits >> 23) & 0xFF) - (150 - 32)
    words = [literal(0, np.uint64)] * 4
    for first in range(len(_TURNS_PER_RADIAN) - 3):
        here = (skipped // 32).equals(first)
        words = [select(here, word, old) for word, old in zip(_TURNS_PER_RADIAN[first:], words)]
    high, middle, low = (((a << 32 | b) << skipped % 32) >> 32 for a, b in itertools.pairwise(words))
    turns = whole * (high << 32 | middle) + (whole * low >> 32)  # In units of 2**-64.
    turns = (select(x < 0, -turns, turns) + (quarters << 62)).bits(INT64)
    nearer = select((turns ^ turns << 1) < 0, -(2**63) - turns, turns)  # sin(π - a) is sin(a).
    sine = maths.near_sine((nearer.to(FLOAT64) * (math.tau / 2**64)).to(FLOAT32))
    return select(abs(x) < math.inf, sine, math.nan)


def _pow(base: Var, exponent: Var) -> Var:
    size = maths.exp(exponent.to(FLOAT64) * maths.log(abs(base).to(FLOAT64))).to(FLOAT32)
    size = select(abs(base).equals(1) & ~exponent.is_nan(), 1, size)
    whole, even = (intrinsic("floor", x).equals(x) for x in (exponent, exponent * 0.5))
    signed = select(whole & ~even, intrinsic("copysign", size, base), size)
    signed = select((base < 0) & (base > -math.inf) & ~whole, math.nan, signed)
    return select(exponent.equals(0) | base.equals(1), 1, signed)


def _fmod(x: Var, y: Var) -> Var:
    """Long division, in which every step is exact."""
    rest, divisor, fraction = Variable(abs(x).to(FLOAT64)), abs(y).to(FLOAT64), (1 << 52) - 1
    with when(~((rest.value < math.inf) & (divisor > 0))):
        leave(literal(math.nan, FLOAT32))
    with repeat() as stop_if:
        stop_if(rest.value < divisor)
        aligned = (rest.value.bits(INT64) & ~fraction | divisor.bits(INT64) & fraction).bits(FLOAT64)
        rest.value -= select(aligned > rest.value, aligned * 0.5, aligned)
    return intrinsic("copysign", rest.value.to(FLOAT32), x)


_UNARY: dict[str, Callable[[Var], Var]] = {
    "sinf": partial(_far_sine, quarters=0),
    "cosf": partial(_far_sine, quarters=1),
}
_BODIES: dict[str, Callable[..., Var]] = {**_UNARY, "powf": _pow, "fmodf": _fmod}


def define_missing(module: Module) -> None:
    """Give a body to each of these that the module calls. The emulator then runs them too."""
    while name := next((name for name in module.undefined if name in _BODIES), None):
        with module.function(name, [FLOAT32] * (1 if name in _UNARY else 2), FLOAT32) as operands:
            leave(_BODIES[name](*operands))
