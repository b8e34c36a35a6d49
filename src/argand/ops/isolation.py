"""Keeping the arrays of a user's kernel apart from everyone else's."""

from __future__ import annotations

from typing import Any

import numpy as np

from argand.types import dtypes


def sealed(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    copy = array.copy()
    copy.setflags(False)  # type: ignore[call-arg]  # By keyword, it costs more than the copy.
    return copy


def unchanging(value: Any) -> Any:
    """An input that a kernel can neither change nor see changed.

    A feed is the caller's to reuse, and most other arrays may be views of one. Only an array whose memory
    is read-only to its very owner, such as a weight or another such kernel's result, goes uncopied.
    """
    if not isinstance(value, np.ndarray):
        return detached(value)
    owner: Any = value
    while isinstance(owner, np.ndarray) and not owner.flags.writeable:
        owner = owner.base
    return value if owner is None or type(owner) is bytes else sealed(value)


def detached(value: Any) -> Any:
    """A read-only copy, which shares nothing with what a kernel may keep."""
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        dtype = dtypes.as_dtype(array.dtype)
        return sealed(array.astype(dtype if dtype.isnative else dtype.newbyteorder(), copy=False))
    if isinstance(value, list):
        return [detached(item) for item in value]
    if isinstance(value, dict):
        return {key: detached(item) for key, item in value.items()}
    return value
