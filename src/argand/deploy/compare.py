"""How far apart two results are."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from argand.types import dtypes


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
    wide = np.complex128 if np.iscomplexobj(actual) or np.iscomplexobj(expected) else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    gap = np.abs(actual[finite] - expected[finite]).max(initial=0)
    return float(gap / (np.abs(expected[finite]).max(initial=0) or 1))
