"""The map primitive: one function applied to each element."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from argand.program.builder import Decline, assume, compact, constant, current, emit, is_streamed, require
from argand.program.graph import Array, Operand, Primitive, Value
from argand.program.movement import broadcast_shapes, broadcast_to
from argand.program.ratios import whole_parts
from argand.program.wrapping import guards_against_wrapping
from argand.types import dims, dtypes
from argand.types.dims import Dim

COMPARISONS = frozenset({"equal", "less", "less_equal"})
FLOAT_FUNCTIONS = frozenset(
    {"sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "tanh", "sigmoid", "erf", "power"}
    | {"arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "arcsinh", "arccosh", "arctanh"}
    | {"floor", "ceil", "rint", "copysign", "hypot"}
)
INTEGER_FUNCTIONS = frozenset({"floor_divide", "left_shift", "right_shift"})
BIT_FUNCTIONS = frozenset({"bitwise_and", "bitwise_or", "bitwise_xor", "invert"})
NUMBER_FUNCTIONS = frozenset({"add", "subtract", "multiply", "divide", "mod", "fmod", "negative", "absolute"})

_LONGEST_GUARDED = 8
"""Comparing symbolic values costs a guard for each, so it is done only for what may be a shape."""


@dataclass(frozen=True)
class Map(Primitive):
    """NumPy's function of this name, on inputs that all have the result's shape.

    Beside NumPy's there are `erf`, `sigmoid` and `cast`. `divide` truncates integers, and an integer
    division by zero is a fault. `minimum` and `maximum` pass NaN on.
    """

    function: str

    @property
    def label(self) -> str:
        return self.function

    def fold(self, result: Value, *inputs: Array) -> Array | None:
        if any(array.dtype == object for array in inputs):
            return self._fold_symbolic(result, inputs)
        operands = [compact(array) for array in inputs]
        if self.function == "cast":
            folded = operands[0].astype(result.dtype)
        elif self.function in _DIVISIONS and result.dtype.kind in "iu" and not operands[1].all():
            return None
        else:
            wide = [array.astype(dtypes.widened(array.dtype), copy=False) for array in operands]
            folded = np.asarray(numpy_function(self.function)(*wide)).astype(result.dtype, copy=False)
        return np.broadcast_to(folded, inputs[0].shape)

    def _fold_symbolic(self, result: Value, inputs: tuple[Array, ...]) -> Array | None:
        if self.function == "cast":
            return (
                _unless_wrapped(inputs[0], result.dtype)
                if result.dtype in (dtypes.INT64, dtypes.INT32)
                else None
            )
        function = _SYMBOLIC.get(self.function)
        if function is None or (self.function in COMPARISONS and not _worth_guards(inputs)):
            return None
        items = [function(*operands) for operands in zip(*(array.ravel().tolist() for array in inputs))]
        folded = np.array(items, object).reshape(inputs[0].shape)
        return folded if self.function in (*COMPARISONS, "where") else _unless_wrapped(folded, result.dtype)


def _unless_wrapped(numbers: Array, dtype: dtypes.DType) -> Array | None:
    guards = guards_against_wrapping(numbers.flat, dtype)
    if guards is None or any(current().trace.is_unsteady(guard.dim) for guard in guards):
        return None
    for guard in guards:
        assume(guard)
    return numbers


def _worth_guards(inputs: tuple[Array, ...]) -> bool:
    """No guard can hold for a loop's index, which changes from turn to turn."""
    symbols = dims.symbols(*(item for array in inputs for item in array.flat))
    return inputs[0].size <= _LONGEST_GUARDED and all(symbol.extent is None for symbol in symbols)


def _truncating_divide(left: Array, right: Array) -> Array:
    return (left - np.fmod(left, right)) // right if left.dtype.kind in "iu" else left / right


def _power(base: Array, exponent: Array) -> Array:
    """NumPy takes a square root for a lone exponent of 0.5, which is not C's `pow` at -0 and -infinity."""
    if np.isrealobj(base) and np.any(halves := exponent == 0.5):
        base = np.where(halves & ((base == 0) | (base == -np.inf)), abs(base), base)
    return np.power(base, exponent)


def numpy_function(name: str) -> Callable[..., Any]:
    if name in ("erf", "sigmoid"):
        from scipy import special

        return special.erf if name == "erf" else special.expit
    return {"divide": _truncating_divide, "power": _power}.get(name) or getattr(np, name)


def _nonzero(divisor: Dim) -> Dim:
    require(divisor != 0, "an integer is divided by zero")
    return divisor


def _divide_dims(left: Dim, right: Dim) -> Dim:
    right = _nonzero(right)
    left_sign, right_sign = (1 if dim >= 0 else -1 for dim in (left, right))
    return left_sign * right_sign * ((left_sign * left) // (right_sign * right))


_DIVISIONS = frozenset({"divide", "floor_divide", "mod", "fmod"})
_SYMBOLIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": abs,
    "divide": _divide_dims,
    "floor_divide": lambda left, right: left // _nonzero(right),
    "mod": lambda left, right: left % _nonzero(right),
    "minimum": dims.minimum,
    "maximum": dims.maximum,
    "equal": lambda left, right: bool(left == right),
    "less": lambda left, right: bool(left < right),
    "less_equal": lambda left, right: bool(left <= right),
    "where": lambda condition, chosen, other: chosen if condition else other,
}


def apply(function: str, *operands: Operand) -> Value:
    """A map over operands of one dtype, broadcast together."""
    values = _alike(operands)
    dtype = values[0].dtype
    if not _takes(function, dtype):
        raise Decline(f"{function} of {dtypes.name(dtype)} has no native form")
    return _map(function, values, dtypes.BOOL if function in COMPARISONS else dtype)


def _takes(function: str, dtype: dtypes.DType) -> bool:
    if function in FLOAT_FUNCTIONS:
        return dtypes.is_float(dtype)
    if function in INTEGER_FUNCTIONS:
        return dtypes.is_integer(dtype)
    if function in BIT_FUNCTIONS:
        return not dtypes.is_float(dtype)
    return function not in NUMBER_FUNCTIONS or dtype != dtypes.BOOL


def _alike(operands: tuple[Operand, ...]) -> list[Value]:
    found = {operand.dtype for operand in operands if isinstance(operand, Value)}
    if len(found) != 1:
        raise TypeError(f"operands need one dtype, but have {sorted(map(dtypes.name, found))}; use cast()")
    (dtype,) = found
    if not dtypes.is_float(dtype) and any(isinstance(x, float) and not x.is_integer() for x in operands):
        raise Decline(f"a fraction cannot be combined with {dtypes.name(dtype)}")
    return [operand if isinstance(operand, Value) else constant(operand, dtype) for operand in operands]


def _map(function: str, values: list[Value], dtype: dtypes.DType) -> Value:
    shape = broadcast_shapes(*(value.shape for value in values))
    return emit(Map(function), [broadcast_to(value, shape) for value in values], dtype, shape)


def where(condition: Value, chosen: Operand, other: Operand) -> Value:
    require(condition.dtype == dtypes.BOOL, "a condition must be bool")
    values = _alike((chosen, other))
    return _map("where", [condition, *values], values[0].dtype)


def cast(x: Value, dtype: Any) -> Value:
    """`x` converted as NumPy converts it. A float that its new integer type cannot hold gives any value."""
    dtype = np.dtype(dtype)
    is_cut = x.known is None and dtypes.is_float(x.dtype) and dtype.kind == "i"
    if is_cut and is_streamed() and (sizes := whole_parts(x)) is not None:
        return constant(sizes, dtype)
    return x if x.dtype == dtype else emit(Map("cast"), [x], dtype, x.shape)


def widen(x: Value) -> Value:
    """float16 and bfloat16 as float32; anything else as it is."""
    return cast(x, dtypes.widened(x.dtype))


def power(base: Value, exponent: Operand) -> Value:
    """`base ** exponent`. Small constant exponents become products."""
    known = exponent.constant if isinstance(exponent, Value) else np.asarray(exponent)
    if known is None or known.size != 1 or known.ndim > base.ndim or known.item() not in (1, 2, 3, 4, -1, -2):
        return apply("power", base, exponent)
    degree = int(known.item())
    if degree < 0 and not dtypes.is_float(base.dtype):
        raise Decline("a negative power of an integer has no native form")
    result = base
    for _ in range(abs(degree) - 1):
        result = result * base
    return result if degree > 0 else 1 / result


def clip(x: Value, low: Operand | None, high: Operand | None) -> Value:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def isnan(x: Value) -> Value:
    return ~equal(x, x)


arctan2 = partial(apply, "arctan2")
cos = partial(apply, "cos")
equal = partial(apply, "equal")
erf = partial(apply, "erf")
exp = partial(apply, "exp")
hypot = partial(apply, "hypot")
left_shift = partial(apply, "left_shift")
log = partial(apply, "log")
maximum = partial(apply, "maximum")
minimum = partial(apply, "minimum")
right_shift = partial(apply, "right_shift")
sigmoid = partial(apply, "sigmoid")
sin = partial(apply, "sin")
sqrt = partial(apply, "sqrt")
tanh = partial(apply, "tanh")
