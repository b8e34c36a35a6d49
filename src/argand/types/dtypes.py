"""Element types. A dtype is always a NumPy dtype: narrow ones come from ml_dtypes, strings are objects."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
STRING: DType = np.dtype(object)

# ONNX's number and name for each dtype.
_ONNX: dict[int, tuple[str, Any]] = {
    1: ("float", np.float32),
    2: ("uint8", np.uint8),
    3: ("int8", np.int8),
    4: ("uint16", np.uint16),
    5: ("int16", np.int16),
    6: ("int32", np.int32),
    7: ("int64", np.int64),
    8: ("string", object),
    9: ("bool", np.bool_),
    10: ("float16", np.float16),
    11: ("double", np.float64),
    12: ("uint32", np.uint32),
    13: ("uint64", np.uint64),
    14: ("complex64", np.complex64),
    15: ("complex128", np.complex128),
    16: ("bfloat16", ml_dtypes.bfloat16),
    17: ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
    18: ("float8e4m3fnuz", ml_dtypes.float8_e4m3fnuz),
    19: ("float8e5m2", ml_dtypes.float8_e5m2),
    20: ("float8e5m2fnuz", ml_dtypes.float8_e5m2fnuz),
    21: ("uint4", ml_dtypes.uint4),
    22: ("int4", ml_dtypes.int4),
    23: ("float4e2m1", ml_dtypes.float4_e2m1fn),
    24: ("float8e8m0", ml_dtypes.float8_e8m0fnu),
    25: ("uint2", ml_dtypes.uint2),
    26: ("int2", ml_dtypes.int2),
    27: ("float6e2m3", ml_dtypes.float6_e2m3fn),
    28: ("float6e3m2", ml_dtypes.float6_e3m2fn),
}
_BY_CODE = {code: np.dtype(scalar) for code, (_, scalar) in _ONNX.items()}
_CODES = {dtype: code for code, dtype in _BY_CODE.items()}

ALL: tuple[DType, ...] = tuple(_CODES)
HALVES = frozenset({FLOAT16, BFLOAT16})
NATIVE = frozenset(dtype for dtype in ALL if dtype.isbuiltin == 1 and dtype.kind in "biuf") | HALVES
"""The dtypes that primitives take."""
NATIVE_OR_COMPLEX = NATIVE | {dtype for dtype in ALL if dtype.kind == "c"}
"""Those and the complex ones: what a device holds, and what a file stores byte for byte."""

_FLOATS = frozenset(dtype for dtype in ALL if "float" in dtype.name)
_INTEGERS = frozenset(dtype for dtype in ALL if "int" in dtype.name)


def from_onnx(code: int) -> DType:
    if code not in _BY_CODE:
        raise ValueError(f"{code} is not an ONNX element type; they are numbered 1 to {max(_BY_CODE)}")
    return _BY_CODE[code]


def to_onnx(dtype: Any) -> int:
    return _CODES[as_dtype(dtype)]


def as_dtype(like: Any) -> DType:
    """The dtype that `like` stands for. All of NumPy's kinds of text are the one string type."""
    dtype = np.dtype(like)
    return STRING if dtype.kind in "UST" else dtype


def name(dtype: DType) -> str:
    """The name for messages: `float32`, `string`."""
    return "string" if dtype == STRING else dtype.name


def onnx_name(dtype: DType) -> str:
    """The name in ONNX's type strings: `float`, `double`."""
    return _ONNX[_CODES[dtype]][0]


def same(left: DType | None, right: DType | None) -> bool:
    """`==`, for dtypes that may not be known. NumPy takes `None` for float64."""
    return left is right or (left is not None and right is not None and left == right)


def is_numpys(dtype: DType) -> bool:
    """Whether it is NumPy's own, and not from ml_dtypes. `isbuiltin` says no of any that was unpickled."""
    return dtype.type.__module__ == "numpy"


def is_float(dtype: DType) -> bool:
    return dtype in _FLOATS


def is_integer(dtype: DType) -> bool:
    return dtype in _INTEGERS


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def widened(dtype: DType) -> DType:
    """The dtype that arithmetic is done in: float32 for every narrower float."""
    return FLOAT32 if dtype in _FLOATS and dtype.itemsize < 4 else dtype


def extremes(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value of a dtype."""
    if dtype == BOOL:
        return False, True
    return (-math.inf, math.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
