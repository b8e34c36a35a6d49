"""Arrays against pages that cannot be touched, so that generated code that strays from one dies at once."""

from __future__ import annotations

import ctypes
import functools
import math
import mmap
from typing import Any

import numpy as np

from argand.types import limits
from argand.types.arrays import Array
from argand.types.dtypes import DType

_MOAT = 1 << 20
"""So wide that a stray row of a large tensor does not reach another mapping."""


@functools.cache
def _mprotect() -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(
        ("mprotect", ctypes.CDLL(None))
    )


def _allow(address: int, size: int, access: int) -> None:
    if _mprotect()(address, size, access):
        raise MemoryError(f"the system refuses {size} guarded bytes")


def guarded_array(side: str, shape: tuple[int, ...], dtype: DType, contents: Array | None = None) -> Array:
    """An array with no byte to spare at one side. It is poisoned, or else has `contents` and is read-only."""
    limits.check_tensor(shape, dtype.itemsize)
    size = math.prod(shape) * dtype.itemsize
    room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    try:
        whole = np.frombuffer(mmap.mmap(-1, room + 2 * _MOAT, mmap.MAP_PRIVATE), np.uint8)
    except OSError as error:
        raise MemoryError(error) from None
    first = whole.ctypes.data
    _allow(first, _MOAT, 0)
    _allow(first + _MOAT + room, _MOAT, 0)
    whole[_MOAT : _MOAT + room] = 0xFF
    array = np.ndarray(shape, dtype, whole, _MOAT + (room - size if side == "end" else 0))
    if contents is not None:
        array[...] = contents
        _allow(first + _MOAT, room, mmap.PROT_READ)
    return array
