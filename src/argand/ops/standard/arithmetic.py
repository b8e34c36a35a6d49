"""Arithmetic, comparisons and logic on several tensors, with NumPy's broadcasting."""

import functools
from typing import Any, Literal, TypeVar

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import Inexact, Integer, Number, Real, T, Tensor
from argand.ops.domains import standard
from argand.ops.framework.operator import Operator
from argand.types import dtypes

Exponent = TypeVar("Exponent", bound=np.number)


def _binary(name: str, function: str, element: Any, result: Any = None, swapped: bool = False) -> Operator:
    @standard.formula(name=name)
    def binary(a: Tensor[element], b: Tensor[element]) -> Tensor[result or element]:  # type: ignore[valid-type]
        return xp.apply(function, b, a) if swapped else xp.apply(function, a, b)

    return binary


def _variadic(name: str, function: str, element: Any) -> Operator:
    @standard.formula(name=name)
    def variadic(first: Tensor[element], *others: Tensor[element]) -> Tensor[element]:
        return xp.cast(_combined(function, first, *others), first.dtype)

    return variadic


def _combined(function: str, *xs: Tensor) -> Tensor:
    return functools.reduce(functools.partial(xp.apply, function), map(xp.widen, xs))


Add = _binary("Add", "add", Number)
Sub = _binary("Sub", "subtract", Number)
Mul = _binary("Mul", "multiply", Number)
Div = _binary("Div", "divide", Number)

Equal = _binary("Equal", "equal", T, np.bool_)
Less = _binary("Less", "less", Real, np.bool_)
LessOrEqual = _binary("LessOrEqual", "less_equal", Real, np.bool_)
Greater = _binary("Greater", "less", Real, np.bool_, swapped=True)
GreaterOrEqual = _binary("GreaterOrEqual", "less_equal", Real, np.bool_, swapped=True)

And = _binary("And", "bitwise_and", np.bool_)
Or = _binary("Or", "bitwise_or", np.bool_)
Xor = _binary("Xor", "bitwise_xor", np.bool_)
BitwiseAnd = _binary("BitwiseAnd", "bitwise_and", Integer)
BitwiseOr = _binary("BitwiseOr", "bitwise_or", Integer)
BitwiseXor = _binary("BitwiseXor", "bitwise_xor", Integer)

Sum = _variadic("Sum", "add", Number)
Max = _variadic("Max", "maximum", Real)
Min = _variadic("Min", "minimum", Real)


@standard.formula
def Mean(first: Tensor[Inexact], *others: Tensor[Inexact]) -> Tensor[Inexact]:
    return xp.cast(_combined("add", first, *others) / (1 + len(others)), first.dtype)


@standard.formula
def Mod(a: Tensor[Real], b: Tensor[Real], *, fmod: bool = False) -> Tensor[Real]:
    return xp.apply("fmod" if fmod else "mod", a, b)


@standard.formula
def BitShift(
    x: Tensor[Integer], count: Tensor[Integer], *, direction: Literal["LEFT", "RIGHT"]
) -> Tensor[Integer]:
    return xp.apply("left_shift" if direction == "LEFT" else "right_shift", x, count)


@standard.formula
def Where(condition: Tensor[np.bool_], chosen: Tensor[T], other: Tensor[T]) -> Tensor[T]:
    return xp.where(condition, chosen, other)


@standard.op
def Pow(x: Tensor[Number], exponent: Tensor[Exponent]) -> Tensor[Number]:
    if dtypes.is_complex(exponent.dtype) and not dtypes.is_complex(x.dtype):
        raise ValueError("a complex exponent needs a complex base; cast the base")
    if dtypes.is_integer(x.dtype) and dtypes.is_integer(exponent.dtype):
        return _integer_power(x, exponent)
    dtype = _power_dtype(x.dtype, exponent.dtype, exponent)
    y = xp.cast(xp.apply("power", xp.cast(x, dtype), xp.cast(exponent, dtype)), x.dtype)
    if dtypes.is_integer(x.dtype):
        whole = np.isin(exponent, range(64))
        return np.where(whole, _integer_power(x, np.where(whole, exponent, 0).astype(np.int64)), y)
    return y


def _integer_power(x: Tensor, exponent: Tensor) -> Tensor:
    """It wraps. The reciprocal of a power truncates to 0, unless it is that of 1 or -1."""
    degree = np.abs(exponent.astype(np.int64) if exponent.itemsize < 8 else exponent).astype(np.uint64)
    power = np.power(x.astype(np.uint64), degree).astype(x.dtype)
    return np.where((exponent < 0) & (np.abs(x) != 1), 0, power)


@Pow.lower
def _pow(x: Value, exponent: Value) -> Value:
    dtype = _power_dtype(x.dtype, exponent.dtype, exponent.constant)
    if dtypes.is_integer(x.dtype):
        # Only products are exact, and truncation would turn the least error of a power into a whole unit.
        if not np.isin(xp.contents(exponent), (1, 2, 3, 4)).all():
            raise xp.Decline("an integer has a native power only for the exponents 1 to 4")
        dtype = x.dtype
    return xp.cast(xp.power(xp.cast(x, dtype), xp.cast(exponent, dtype)), x.dtype)


def _power_dtype(base: dtypes.DType, exponent: dtypes.DType, known: Tensor | None) -> dtypes.DType:
    """`known` holds the exponents, if they are known."""
    if dtypes.is_integer(base):
        return dtypes.FLOAT64
    wide = dtypes.widened(base)
    if not dtypes.is_integer(exponent):
        return np.promote_types(wide, dtypes.widened(exponent))
    # float32 would make a large odd exponent even, and so lose the result's sign.
    fits = exponent.itemsize <= 2 or (known is not None and (known.astype(np.float32) == known).all())
    return wide if fits else np.promote_types(wide, dtypes.FLOAT64)
