"""The functions of the map primitive, as ONNX nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from argand.model.draft import Draft, Term
from argand.program import Decline
from argand.types import dtypes
from argand.types.dtypes import DType

_SAME_NAME = ("add", "mod", "sqrt", "exp", "log", "erf", "sigmoid", "floor", "ceil", "equal", "less", "where")
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_OPERATORS = {
    **{name: name.title() for name in (*_SAME_NAME, *_TRIGONOMETRIC)},
    **{f"arc{name}": f"A{name}" for name in _TRIGONOMETRIC},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "negative": "Neg"},
    **{"absolute": "Abs", "minimum": "Min", "maximum": "Max", "rint": "Round"},
    "less_equal": "LessOrEqual",
}
_LOGIC = {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor", "invert": "Not"}
_BOOLEAN = {**_LOGIC, "minimum": "And", "maximum": "Or"}


def _mod(d: Draft, a: Term, b: Term) -> Term:
    if not dtypes.is_float(a.dtype):
        return d.op("Mod", a, b)
    rest = d.op("Mod", a, b, fmod=1)
    return d.where(rest * d.op("Sign", b) < 0, rest + b, rest)


def _log1p(d: Draft, x: Term) -> Term:
    """The quotient undoes the rounding of 1 + x."""
    whole = 1 + x
    return d.where(d.equal(whole, 1) | d.equal(x, float("inf")), x, d.op("Log", whole) * (x / (whole - 1)))


def _shifted(d: Draft, x: Term, count: Term, direction: str) -> Term:
    """BitShift is for unsigned integers. A negative one is inverted, before and after, to bring in ones."""
    if x.dtype.kind == "u":
        return d.op("BitShift", x, count, direction=direction)
    sign = -d.cast(x < 0, x.dtype) if direction == "RIGHT" else d.constant(0, x.dtype)
    bits = _shifted(d, d.cast(d.op("BitwiseXor", x, sign), "uint64"), d.cast(count, "uint64"), direction)
    return d.op("BitwiseXor", d.cast(bits, x.dtype), sign)


def _ordered(d: Draft, x: Term, y: Term) -> tuple[Term, Term]:
    """Whether |y| is the larger, and the smaller over the larger. A NaN reaches the ratio."""
    x, y = abs(x), abs(y)
    steep = y > x
    larger = d.where(steep, y, x)
    tied = d.cast(larger > 0, x.dtype)
    return steep, d.where(d.equal(x, y), tied, d.where(steep, x, y) / larger)


def hypot(d: Draft, x: Term, y: Term) -> list[Term]:
    """It has one Where, which in ORT costs more than all the rest. A NaN that Max drops is in a quotient."""
    scale = d.apply("Max", abs(x), abs(y), np.finfo(x.dtype).tiny)
    across, up = x / scale, y / scale
    infinite = d.equal(abs(x), math.inf) | d.equal(abs(y), math.inf)
    return [d.where(infinite, math.inf, scale * d.op("Sqrt", across * across + up * up))]


def atan2(d: Draft, y: Term, x: Term) -> list[Term]:
    steep, ratio = _ordered(d, x, y)
    angle = d.cast(d.op("Atan", d.cast(ratio, dtypes.FLOAT32)), x.dtype)
    if x.dtype == dtypes.FLOAT64:
        # ORT has Atan in single precision only. The error is the angle whose tangent is this quotient.
        cosine, sine = d.op("Cos", angle), d.op("Sin", angle)
        angle = angle + (ratio * cosine - sine) / (cosine + ratio * sine)
    angle = d.where(steep, math.pi / 2 - angle, angle)
    return [d.signed_like(d.where(d.signbit(x), math.pi - angle, angle), y)]


_FORMULAS: dict[str, Callable[..., Term]] = {
    "mod": _mod,
    "fmod": lambda d, a, b: d.op("Mod", a, b, fmod=1),
    "floor_divide": lambda d, a, b: (a - _mod(d, a, b)) / b,
    "expm1": lambda d, x: d.op("Tanh", x / 2) * (d.op("Exp", x) + 1),
    "log1p": _log1p,
    "copysign": lambda d, a, b: d.signed_like(abs(a), b),
    "left_shift": lambda d, x, count: _shifted(d, x, count, "LEFT"),
    "right_shift": lambda d, x, count: _shifted(d, x, count, "RIGHT"),
}


def write_map(d: Draft, function: str, operands: Sequence[Term], dtype: DType) -> Term:
    """One function of operands that broadcast, whose result is of `dtype`."""
    if function == "cast":
        return d.cast(operands[0], dtype)
    if function in _FORMULAS:
        return _FORMULAS[function](d, *operands)
    if function == "where" and dtype == dtypes.BOOL:  # ORT has no kernel for that.
        condition, chosen, other = operands
        return (condition & chosen) | (d.op("Not", condition) & other)
    if function in _BOOLEAN and dtype == dtypes.BOOL:
        return d.op(_BOOLEAN[function], *operands)
    if function in _LOGIC:
        return d.op(f"Bitwise{_LOGIC[function]}", *operands)
    if function not in _OPERATORS:
        raise Decline(f"ONNX has nothing like its {function}")
    return d.op(_OPERATORS[function], *operands, dtype=dtype)
