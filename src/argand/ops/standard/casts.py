"""Conversions between dtypes."""

import contextlib
from typing import Literal, TypeAlias

import ml_dtypes
import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import T, Tensor, U
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.types import dtypes
from argand.types.dtypes import DType

RoundMode: TypeAlias = Literal["up", "down", "nearest"]

_POWERS_OF_TWO = np.dtype(ml_dtypes.float8_e8m0fnu)


@standard.formula
def Cast(x: Tensor[T], *, to: type[U], saturate: bool = True, round_mode: RoundMode = "up") -> Tensor[U]:
    return convert(x, dtypes.as_dtype(to), saturate, round_mode)


@standard.formula
def CastLike(
    x: Tensor[T], like: Tensor[U], *, saturate: bool = True, round_mode: RoundMode = "up"
) -> Tensor[U]:
    return convert(x, like.dtype, saturate, round_mode)


def _native(x: Value, dtype: DType) -> Value:
    for end in (x.dtype, dtype):
        if end not in dtypes.NATIVE:
            raise xp.Decline(f"{dtypes.name(end)} has no native form")
    return xp.cast(x, dtype)


@standard.op
def BitCast(x: Tensor[T], *, to: type[U]) -> Tensor[U]:
    dtype = dtypes.as_dtype(to)
    if _bits(x.dtype) != _bits(dtype):
        raise ValueError(f"{dtypes.name(x.dtype)} and {dtypes.name(dtype)} differ in width")
    return x.view(np.uint8) != 0 if dtype == dtypes.BOOL else x.view(dtype)


def _bits(dtype: DType) -> int:
    if dtype == dtypes.STRING:
        raise ValueError("strings have no bit pattern")
    if dtype.itemsize > 1 or dtype == dtypes.BOOL:
        return 8 * dtype.itemsize
    return (ml_dtypes.finfo(dtype) if dtypes.is_float(dtype) else ml_dtypes.iinfo(dtype)).bits


def convert(x: Data, dtype: DType, saturate: bool = True, round_mode: RoundMode = "up") -> Data:
    """`x` in another dtype, by ONNX's rules."""
    if isinstance(x, Value):
        return _native(x, dtype)
    if x.dtype == dtype:
        return x
    x = _parsed(x, dtype) if x.dtype == dtypes.STRING else _in_numpy_dtype(x)
    if dtype == dtypes.STRING:
        return _printed(x)
    if dtypes.is_complex(x.dtype) and not dtypes.is_complex(dtype) and dtype != dtypes.BOOL:
        x = x.real
    if dtype == _POWERS_OF_TWO:
        return _power_of_two(x.astype(np.float64), saturate, round_mode)
    if dtypes.is_float(dtype) and dtype.itemsize == 1 and saturate:
        largest = float(ml_dtypes.finfo(dtype).max)
        x = np.asarray(np.clip(x.astype(np.promote_types(x.dtype, np.float32)), -largest, largest))
    return x.astype(dtype, copy=False)


def _in_numpy_dtype(x: Tensor) -> Tensor:
    """The same numbers in one of NumPy's own dtypes, which convert to every other."""
    if dtypes.is_numpys(x.dtype):
        return x
    return x.astype(np.float32 if dtypes.is_float(x.dtype) else np.int8)


def _power_of_two(x: Tensor, saturate: bool, round_mode: RoundMode) -> Tensor:
    """float8e8m0, whose byte is an exponent plus 127, or 255 for NaN."""
    bounded = np.clip(np.abs(x), 2.0**-127, 2.0**127)
    fraction, exponent = np.frexp(bounded)
    raised = {"up": fraction > 0.5, "down": False, "nearest": fraction >= 0.75}[round_mode]
    invalid = np.isnan(x) if saturate else bounded != np.abs(x)
    return np.where(invalid, 255, exponent + raised + 126).astype(np.uint8).view(_POWERS_OF_TWO)


def _parsed(texts: Tensor, dtype: DType) -> Tensor:
    if dtypes.is_integer(dtype):
        # Whole numbers are read as such where they can be, since float64 would round the long ones.
        with contextlib.suppress(ValueError, OverflowError):
            return texts.astype(np.uint64 if dtype == np.uint64 else np.int64)
    return texts.astype(np.complex128 if dtypes.is_complex(dtype) else np.float64)


def _printed(x: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        return (x.astype(np.uint8) if x.dtype == dtypes.BOOL else x).astype(str).astype(object)
    special = {"NaN": np.isnan(x), "INF": np.isposinf(x), "-INF": np.isneginf(x)}
    digits = np.strings.mod("%.8g", x).astype(str).reshape(x.shape)
    return np.select(list(special.values()), list(special), digits).astype(object)
