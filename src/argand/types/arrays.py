"""NumPy's arrays, which hold every tensor on the host."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]


def as_pairs(array: Array) -> Array:
    """An array as a standard file holds it: a complex one becomes floats with a last axis of 2."""
    return np.stack([array.real, array.imag], axis=-1) if np.iscomplexobj(array) else array
