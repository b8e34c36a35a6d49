"""How far apart two results are."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.specs import TensorSpec


def difference(actual: Any, expected: Any) -> float:
    """The largest difference in any output, as a share of that output's largest value.

    It is infinite where the two differ in shape, in text, or in where they hold NaN and infinity.
    """
    if isinstance(expected, Mapping):
        if not isinstance(actual, Mapping) or actual.keys() != expected.keys():
            return math.inf
        return difference([actual[key] for key in expected], list(expected.values()))
    if isinstance(expected, list | tuple):
        if not isinstance(actual, list | tuple) or len(actual) != len(expected):
            return math.inf
        return max(map(difference, actual, expected), default=0.0)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape:
        return math.inf
    if dtypes.STRING in (dtypes.as_dtype(actual.dtype), dtypes.as_dtype(expected.dtype)):
        return 0.0 if np.array_equal(actual, expected) else math.inf
    gaps, largest = _gaps(actual, expected)
    return float(gaps.max(initial=0) / (largest or 1))


def disagreement(actual: Array, expected: Array, tolerance: float, at_zero: float = 0) -> str | None:
    """How two arrays differ, as words to follow "differs", or `None` if they agree.

    Floats may be `tolerance` apart, as a share of the largest expected value, or `at_zero` apart if that is
    zero. All else must be equal.
    """
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        given, wanted = (TensorSpec(array.dtype, array.shape) for array in (actual, expected))
        return f"in type: {given} and not {wanted}"
    if tolerance == math.inf:
        return None
    if dtypes.is_float(expected.dtype) or dtypes.is_complex(expected.dtype):
        gaps, largest = _gaps(actual, expected)
        wrong, scale = (
            gaps > (tolerance * largest if largest else at_zero),
            f", where the largest is {largest:.3g}",
        )
    else:
        gaps = wrong = np.asarray(actual != expected)
        scale = ""
    if not wrong.any():
        return None
    worst = tuple(map(int, np.unravel_index(np.argmax(gaps), gaps.shape)))
    return (
        f"in {wrong.sum()} of {wrong.size} elements, "
        f"as at {list(worst)}: {actual[worst]} and not {expected[worst]}{scale}"
    )


def _gaps(actual: Array, expected: Array) -> tuple[Array, float]:
    """How far apart each two elements are, and the largest finite one that is expected."""
    wide = np.complex128 if np.iscomplexobj(actual) or np.iscomplexobj(expected) else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    finite, alike = np.isfinite(expected), (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.where(alike, 0, np.where(finite & np.isfinite(actual), np.abs(actual - expected), np.inf))
    return gaps, float(np.abs(expected[finite]).max(initial=0))
