"""Element types. A dtype is always a NumPy dtype: narrow ones come from ml_dtypes, strings are objects.

ml_dtypes is imported only for one of its own dtypes, or for a constant here that holds one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
STRING: DType = np.dtype(object)

# ONNX's number and name for each dtype, and NumPy's name. From `_FIRST_NARROW` on, they are ml_dtypes'.
_ONNX = {
    1: ("float", "float32"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    8: ("string", "object"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("double", "float64"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    14: ("complex64", "complex64"),
    15: ("complex128", "complex128"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8e4m3fn", "float8_e4m3fn"),
    18: ("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ("float8e5m2", "float8_e5m2"),
    20: ("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4e2m1", "float4_e2m1fn"),
    24: ("float8e8m0", "float8_e8m0fnu"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
    27: ("float6e2m3", "float6_e2m3fn"),
    28: ("float6e3m2", "float6_e3m2fn"),
}
_FIRST_NARROW = _BFLOAT16 = 16
_CODES = {name: code for code, (_, name) in _ONNX.items()}

BFLOAT16: DType
ALL: tuple[DType, ...]
HALVES: frozenset[DType]
NATIVE: frozenset[DType]
"""The dtypes that primitives take."""
NATIVE_OR_COMPLEX: frozenset[DType]
"""Those and the complex ones: what a device holds, and what a file stores byte for byte."""


@functools.cache
def from_onnx(code: int) -> DType:
    if code not in _ONNX:
        raise ValueError(f"{code} is not an ONNX element type; they are numbered 1 to {max(_ONNX)}")
    if code < _FIRST_NARROW:
        return np.dtype(_ONNX[code][1])
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, _ONNX[code][1]))


def named(name: str) -> DType | None:
    """The dtype that NumPy calls so, if ONNX has it."""
    return from_onnx(_CODES[name]) if name in _CODES else None


@functools.lru_cache(256)
def _code(dtype: DType) -> int:
    """0, if ONNX has none for it."""
    return _CODES[dtype.name] if isinstance(dtype, np.dtype) and same(named(dtype.name), dtype) else 0


def to_onnx(dtype: Any) -> int:
    if not (code := _code(as_dtype(dtype))):
        raise KeyError(dtype)
    return code


def is_onnx(dtype: DType) -> bool:
    return _code(dtype) > 0


def is_native_or_complex(dtype: DType) -> bool:
    return 0 < _code(dtype) <= _BFLOAT16 and dtype != STRING


def as_dtype(like: Any) -> DType:
    """The dtype that `like` stands for. All of NumPy's kinds of text are the one string type."""
    dtype = np.dtype(like)
    return STRING if dtype.kind in "UST" else dtype


@functools.lru_cache(256)  # NumPy works a name out anew each time, and slowly.
def name(dtype: DType) -> str:
    """The name for messages: `float32`, `string`."""
    return "string" if dtype == STRING else dtype.name


def onnx_name(dtype: DType) -> str:
    """The name in ONNX's type strings: `float`, `double`."""
    return _ONNX[_code(dtype)][0]


def same(left: DType | None, right: DType | None) -> bool:
    """`==`, for dtypes that may not be known. NumPy takes `None` for float64."""
    return left is right or (left is not None and right is not None and left == right)


def is_numpys(dtype: DType) -> bool:
    """Whether it is NumPy's own, and not from ml_dtypes. `isbuiltin` says no of any that was unpickled."""
    return dtype.type.__module__ == "numpy"


@functools.lru_cache(256)
def is_float(dtype: DType) -> bool:
    return is_onnx(dtype) and "float" in dtype.name


@functools.lru_cache(256)
def is_integer(dtype: DType) -> bool:
    return is_onnx(dtype) and "int" in dtype.name


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def widened(dtype: DType) -> DType:
    """The dtype that arithmetic is done in: float32 for every narrower float."""
    return FLOAT32 if is_float(dtype) and dtype.itemsize < 4 else dtype


def extremes(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value of a dtype."""
    if dtype == BOOL:
        return False, True
    return (-math.inf, math.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)


_ON_DEMAND: dict[str, Callable[[], Any]] = {
    "BFLOAT16": lambda: from_onnx(_BFLOAT16),
    "ALL": lambda: tuple(map(from_onnx, _ONNX)),
    "HALVES": lambda: frozenset({FLOAT16, from_onnx(_BFLOAT16)}),
    "NATIVE": lambda: frozenset(
        x for x in map(from_onnx, _ONNX) if is_native_or_complex(x) and x.kind != "c"
    ),
    "NATIVE_OR_COMPLEX": lambda: frozenset(filter(is_native_or_complex, map(from_onnx, _ONNX))),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _ON_DEMAND:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, _ON_DEMAND[name]())
