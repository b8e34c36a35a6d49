"""What each function of the `Map` primitive is in the kernel language."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from argand.llvm import derived, maths
from argand.llvm.language import Var, intrinsic, literal, maximum, minimum, select, shuffle
from argand.llvm.language.memory import from_storage, to_storage
from argand.llvm.language.values import alike
from argand.types import dtypes
from argand.types.dtypes import DType


def cast(x: Var, dtype: DType) -> Var:
    wide = x.to(dtypes.widened(dtype))
    return from_storage(to_storage(wide, dtype), dtype) if dtype in dtypes.HALVES else wide


def _passing_nan(pick: Callable[[Var, Var], Var], a: Var, b: Var) -> Var:
    if a.dtype.kind != "f":
        return pick(a, b)
    if not a.text.startswith("%"):  # With the literal second, LLVM drops the test for NaN.
        a, b = b, a
    return select(b.is_nan(), b, pick(a, b).frozen())  # Or LLVM would join the two tests, and lose x86's max.


def _safe_divisor(a: Var, b: Var) -> Var:
    """`b`, but 1 where the CPU would trap on the lowest integer over -1, whose quotient wraps."""
    return select(a.equals(np.iinfo(a.dtype).min) & b.equals(-1), 1, b) if a.dtype.kind == "i" else b


def _divide(a: Var, b: Var) -> Var:
    return a / b if a.dtype.kind == "f" else a // _safe_divisor(a, b)


def _fmod(a: Var, b: Var) -> Var:
    return derived.fmod(*alike(a, b)) if a.dtype.kind == "f" else a % _safe_divisor(a, b)


def _rounds_up(a: Var, b: Var) -> Var:
    rest = _fmod(a, b)
    return rest.differs(0) & ((rest < 0) ^ (b < 0))


def _mod(a: Var, b: Var) -> Var:
    rest = _fmod(a, b)
    if a.dtype.kind == "f":
        return intrinsic("copysign", select(rest.differs(0) & ((rest < 0) ^ (b < 0)), rest + b, rest), b)
    return select(_rounds_up(a, b), rest + b, rest)


def floor_divide(a: Var, b: Var) -> Var:
    return _divide(a, b) - _rounds_up(a, b).to(a.dtype)


def _shift(move: Callable[[Var, Var], Var], a: Var, b: Var) -> Var:
    last = 8 * a.dtype.itemsize - 1
    beyond = (b < 0) | (b > last)
    return select(beyond, move(move(a, literal(last, a.dtype)), literal(1, a.dtype)), move(a, b & last))


def noise(position: Var, seed: Var) -> Var:
    """A uniform float32 in [0, 1) that depends on both arguments, by the mixing step of SplitMix64."""
    z = (position * 0x9E3779B97F4A7C15 + seed).bits(np.uint64)
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return (z >> 40).to(np.int32).to(np.float32) * 2.0**-24


DIVISIONS = frozenset({"divide", "floor_divide", "mod", "fmod"})
"""For integers, their divisor must first be checked."""

FUNCTIONS: dict[str, Callable[..., Var]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "floor_divide": floor_divide,
    "mod": _mod,
    "fmod": _fmod,
    "negative": operator.neg,
    "absolute": abs,
    "minimum": partial(_passing_nan, minimum),
    "maximum": partial(_passing_nan, maximum),
    "maximum_of_numbers": maximum,  # For a running maximum that may pass over NaN.
    "equal": Var.equals,
    "less": operator.lt,
    "less_equal": operator.le,
    "where": select,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": partial(_shift, operator.lshift),
    "right_shift": partial(_shift, operator.rshift),
    "exp": maths.exp,
    "exp_of_nonpositive": maths.exp_of_nonpositive,  # For softmax.
    "expm1": maths.expm1,
    "log": maths.log,
    "log1p": maths.log1p,
    "sigmoid": maths.sigmoid,
    "tanh": maths.tanh,
    "erf": maths.erf,
    "sin": maths.sin,
    "cos": maths.cos,
    "arctan2": maths.arctan2,
    "hypot": maths.hypot,
    "power": maths.power,
    **{name: partial(intrinsic, name) for name in ("sqrt", "floor", "ceil", "rint", "copysign")},
    **derived.FUNCTIONS,
}


def identity(function: str, dtype: DType, lanes: int = 1) -> Var:
    """The value that leaves any other unchanged when `function` combines them."""
    dtype = dtypes.widened(dtype)
    if function in ("add", "multiply"):
        return literal(int(function == "multiply"), dtype, lanes)
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    low = 0 if dtype == dtypes.BOOL else low
    return literal(low if function.startswith("maximum") else high, dtype, lanes)


def across_lanes(function: str, x: Var) -> Var:
    """All the lanes of a vector, combined into one number."""
    while x.lanes > 1:
        half = x.lanes // 2
        folded = FUNCTIONS[function](shuffle(x, x, range(half)), shuffle(x, x, range(half, 2 * half)))
        if x.lanes % 2:
            return FUNCTIONS[function](*alike(across_lanes(function, folded), x.lane(x.lanes - 1)))
        x = folded
    return x
