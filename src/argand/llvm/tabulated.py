"""Quicker float32 functions for AVX-512, where one instruction looks each lane up in a table of 32.

Vectors of other widths are made 16 lanes wide, so that a number gives the same bits wherever it lies.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from argand.llvm import maths
from argand.llvm.language import Var, call, fma, intrinsic, literal, maximum, minimum, select, shuffle
from argand.types.dtypes import FLOAT32, INT32

_LANES, _ENTRIES = 16, 32


def _at_any_width(function: Callable[[Var], Var]) -> Callable[[Var], Var]:
    @functools.wraps(function)
    def widened(x: Var) -> Var:
        if x.lanes > _LANES:
            half = -(-x.lanes // 2)
            low, high = (widened(shuffle(x, x, range(start, start + half))) for start in (0, x.lanes - half))
            return shuffle(low, high, [*range(half), *range(3 * half - x.lanes, 2 * half)])
        y = function(shuffle(x, x, [lane % x.lanes for lane in range(_LANES)]))
        return shuffle(y, y, range(x.lanes))

    return widened


def _look_up(table: Sequence[float], rounded: Var) -> Var:
    """By the lowest bits of each lane."""
    low, high = literal(table[:_LANES], FLOAT32), literal(table[_LANES:], FLOAT32)
    return call(
        "llvm.x86.avx512.vpermi2var.ps.512", low, rounded.bits(INT32), high, returns=FLOAT32, lanes=_LANES
    )


def _rounder(step: float) -> float:
    """Adding it rounds to a whole number of steps, and leaves that in the lowest bits."""
    return 1.5 * 2**23 * step


@functools.cache
def _pieces(function: Callable[[float], float], step: float, end: float, degree: int) -> list[list[float]]:
    """By power, the coefficients of a polynomial around each multiple of `step`. The last ends at 1."""
    nodes, pieces = (1 + np.cos(np.pi * (np.arange(32) + 0.5) / 32)) / 2, []
    for entry in range(_ENTRIES):
        middle, is_last = entry * step, entry == _ENTRIES - 1
        low, high = -step / 2 * bool(entry), end - middle if is_last else step / 2
        t, first = low + (high - low) * nodes, float(np.float32(function(middle)))
        y = np.array([function(middle + each) for each in t])
        weights = 1 / y
        if is_last:
            t[0], y[0], weights[0] = high, 1, 100
        powers = np.vander(t, degree + 1, increasing=True)[:, 1:]
        pieces.append(
            [first, *np.linalg.lstsq(powers * weights[:, None], (y - first) * weights, rcond=None)[0]]
        )
    return np.transpose(pieces).tolist()


def _saturating(x: Var, function: Callable[[float], float], step: float, end: float, degree: int) -> Var:
    """An odd function that rounds to 1 from `end` on."""
    size, last = minimum(abs(x), end), (_ENTRIES - 1) * step
    rounded = (minimum(size, last) if end > last + step / 2 else size) + _rounder(step)
    t = size - (rounded - _rounder(step))
    total, *lower = (_look_up(table, rounded) for table in _pieces(function, step, end, degree)[::-1])
    for coefficient in lower:
        total = fma(total, t, coefficient)
    return intrinsic("copysign", total, x)


@_at_any_width
def tanh(x: Var) -> Var:
    return _saturating(x, math.tanh, 1 / 4, 9.125, 5)


@_at_any_width
def erf(x: Var) -> Var:
    return _saturating(x, math.erf, 1 / 8, 3.93, 4)


def _exp(x: Var, is_careful: bool = False) -> Var:
    """For an `x` of modest size. A table has the fraction of the power of two, and `scalef` the rest."""
    rounded = fma(x, 1 / math.log(2), _rounder(1 / _ENTRIES))
    power = rounded - _rounder(1 / _ENTRIES)
    r = maths.less_doublings(x, power)
    starts = 2 ** (np.arange(_ENTRIES) / _ENTRIES)
    start, series = _look_up(starts.tolist(), rounded), fma(fma(r, 1 / 6, 0.5), r, 1)
    if is_careful:  # What the table lost in rounding is put back.
        y = start + fma(start * r, series, _look_up((starts - np.float32(starts)).tolist(), rounded))
    else:
        y = fma(start * r, series, start)
    every_lane, as_usual = literal(-1, np.int16), literal(4, INT32)
    name = "llvm.x86.avx512.mask.scalef.ps.512"
    return call(name, y, power, y, every_lane, as_usual, returns=FLOAT32, lanes=_LANES)


@_at_any_width
def exp(x: Var) -> Var:
    return _exp(minimum(maximum(x, -105), 105), is_careful=True)


@_at_any_width
def exp_of_nonpositive(x: Var) -> Var:
    return select(x < math.log(np.finfo(np.float32).smallest_normal), 0, _exp(x))


def sigmoid(x: Var) -> Var:
    return 1 / (_at_any_width(_exp)(-minimum(maximum(x, -105), 40)) + 1)


FUNCTIONS: dict[str, Callable[[Var], Var]] = {
    "tanh": tanh,
    "erf": erf,
    "exp": exp,
    "exp_of_nonpositive": exp_of_nonpositive,
    "sigmoid": sigmoid,
}
