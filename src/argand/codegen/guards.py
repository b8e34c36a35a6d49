"""Arrays against pages that cannot be touched, so that generated code that strays from one dies at once."""

from __future__ import annotations

import math
import mmap

import numpy as np

from argand.types import limits
from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.pages import Access, allow, new_pages

_MOAT = 1 << 20
"""So wide that a stray row of a large tensor does not reach another mapping."""


def guarded_array(side: str, shape: tuple[int, ...], dtype: DType, contents: Array | None = None) -> Array:
    """An array with no byte to spare at one side. It is poisoned, or else has `contents` and is read-only."""
    limits.check_tensor(shape, dtype.itemsize)
    size = math.prod(shape) * dtype.itemsize
    room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    try:
        whole = np.frombuffer(new_pages(room + 2 * _MOAT), np.uint8)
        first = whole.ctypes.data
        allow(first, _MOAT, Access.NONE)
        allow(first + _MOAT + room, _MOAT, Access.NONE)
        whole[_MOAT : _MOAT + room] = 0xFF
        array = np.ndarray(shape, dtype, whole, _MOAT + (room - size if side == "end" else 0))
        if contents is not None:
            array[...] = contents
            allow(first + _MOAT, room, Access.READ)
    except OSError as error:
        raise MemoryError(error) from None
    return array
