"""The functions of the map primitive, as ONNX nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from argand.model.draft import Draft, Term
from argand.ops.domains import own
from argand.program import Decline
from argand.types import dtypes
from argand.types.dtypes import DType

_SAME_NAME = ("add", "mod", "sqrt", "exp", "log", "erf", "sigmoid", "floor", "ceil", "equal", "less", "where")
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_OPERATORS = {
    **{name: name.title() for name in (*_SAME_NAME, *_TRIGONOMETRIC)},
    **{f"arc{name}": f"A{name}" for name in _TRIGONOMETRIC},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "negative": "Neg"},
    **{"absolute": "Abs", "minimum": "Min", "maximum": "Max", "rint": "Round", "isnan": "IsNaN"},
    "less_equal": "LessOrEqual",
}
_LOGIC = {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor", "invert": "Not"}


def _mod(d: Draft, a: Term, b: Term) -> Term:
    if not dtypes.is_float(a.dtype):
        return d.op("Mod", a, b)
    rest = d.op("Mod", a, b, fmod=1)
    return d.where(rest * d.op("Sign", b) < 0, rest + b, rest)


def _log1p(d: Draft, x: Term) -> Term:
    """The quotient undoes the rounding of 1 + x."""
    whole = 1 + x
    return d.where(d.equal(whole, 1) | d.equal(x, float("inf")), x, d.op("Log", whole) * (x / (whole - 1)))


def _shift(direction: str) -> Callable[..., Term]:
    def shift(d: Draft, x: Term, count: Term) -> Term:
        if x.dtype.kind == "u":
            return d.op("BitShift", x, count, direction=direction)
        if (
            count.constant is None
            or not ((count.constant >= 0) & (count.constant < 8 * x.dtype.itemsize - 1)).all()
        ):
            raise Decline("a signed integer is shifted by a count that varies or is out of range")
        scale = d.constant(1 << count.constant, x.dtype)
        return x * scale if direction == "LEFT" else (x - _mod(d, x, scale)) / scale

    return shift


_FORMULAS: dict[str, Callable[..., Term]] = {
    "mod": _mod,
    "fmod": lambda d, a, b: d.op("Mod", a, b, fmod=1),
    "floor_divide": lambda d, a, b: (a - _mod(d, a, b)) / b,
    "expm1": lambda d, x: d.op("Tanh", x / 2) * (d.op("Exp", x) + 1),
    "log1p": _log1p,
    "copysign": lambda d, a, b: d.signed_like(abs(a), b),
    "arctan2": lambda d, y, x: d.op("Atan2", y, x, domain=own.name),
    "hypot": lambda d, x, y: d.op("Hypot", x, y, domain=own.name),
    "left_shift": _shift("LEFT"),
    "right_shift": _shift("RIGHT"),
}


def write_map(d: Draft, function: str, operands: Sequence[Term], dtype: DType) -> Term:
    """One function of operands that broadcast, whose result is of `dtype`."""
    if function == "cast":
        return d.cast(operands[0], dtype)
    if function in _FORMULAS:
        return _FORMULAS[function](d, *operands)
    if function in _LOGIC:
        return d.op(("" if dtype == dtypes.BOOL else "Bitwise") + _LOGIC[function], *operands)
    if function not in _OPERATORS:
        raise Decline(f"ONNX has nothing like its {function}")
    return d.op(_OPERATORS[function], *operands, dtype=dtype)
