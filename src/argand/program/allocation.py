"""Memory for what kernels read."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import math
import mmap
import weakref
from collections.abc import Callable, Iterator

import numpy as np

from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.locks import compiling

ALIGNMENT = 64
HUGE_PAGE = 1 << 21
"""Weights and working memory on huge pages spare large models many misses of the TLB."""

_SLAB = 8 * HUGE_PAGE
_IN_A_SLAB = range(1 << 16, 1 << 22)
"""The sizes of the arrays that share huge pages. NumPy asks for such pages for larger ones itself."""

_RARELY = 500_000
"""New objects between collections."""


class _Slabs:
    """Cuts arrays from mappings, each of which lives as long as any array in it."""

    def __init__(self) -> None:
        self._open: Callable[[], Array | None] = lambda: None
        self._used = 0

    def take(self, size: int) -> Array:
        with compiling:
            if (slab := self._open()) is None or self._used + size > _SLAB:
                pages = mmap.mmap(-1, _SLAB, access=mmap.ACCESS_COPY)
                with contextlib.suppress(AttributeError, OSError):  # Only Linux has them, and not always.
                    pages.madvise(mmap.MADV_HUGEPAGE)
                slab = np.frombuffer(pages, np.uint8)
                self._open, self._used = weakref.ref(slab), 0
            self._used += size
            return slab[self._used - size : self._used]


_slabs = _Slabs()


def aligned_zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    """An array that begins on a cache line, so that no vector of it straddles two."""
    size = math.prod(shape) * dtype.itemsize
    raw = _slabs.take(size + ALIGNMENT) if size in _IN_A_SLAB else np.zeros(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Planning makes millions of objects and keeps most, which each full collection would walk again."""
    usual = gc.get_threshold()
    if is_ours := 0 < usual[0] < _RARELY:  # If not, it is the user's setting, or another thread's.
        gc.set_threshold(_RARELY, *usual[1:])
    try:
        yield
    finally:
        if is_ours:
            gc.set_threshold(*usual)


def return_freed_memory() -> None:
    """Give the system what a long compilation left behind, before a run adds its own memory to it."""
    gc.collect()  # A program's steps and values refer to each other.
    with contextlib.suppress(AttributeError, OSError, TypeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)
