"""Whole pages of memory, and what may be done with them."""

from __future__ import annotations

import ctypes
import enum
import functools
import mmap
import os
import sys
import weakref
from typing import Any

_COMMIT_AND_RESERVE, _RELEASE = 0x3000, 0x8000


class Access(enum.Enum):
    """As POSIX numbers it, and as Windows does."""

    NONE = 0, 0x01
    READ = 1, 0x02
    WRITE = 3, 0x04
    RUN = 5, 0x20


def new_pages(size: int) -> Any:
    """A buffer of zeros, which is freed with its last view. Raises `OSError`."""
    if sys.platform == "win32":  # Its mappings cannot be made to run later.
        if not (address := _system().VirtualAlloc(None, size, _COMMIT_AND_RESERVE, Access.WRITE.value[1])):
            raise ctypes.WinError(ctypes.get_last_error())
        pages = (ctypes.c_char * size).from_address(address)
        weakref.finalize(pages, _system().VirtualFree, address, 0, _RELEASE).atexit = False
        return pages
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE)


def allow(address: int, size: int, access: Access) -> None:
    """Raises `OSError`."""
    if sys.platform == "win32":
        if size and not _system().VirtualProtect(
            address, size, access.value[1], ctypes.byref(ctypes.c_uint32())
        ):
            raise ctypes.WinError(ctypes.get_last_error())
    elif _system().mprotect(address, size, access.value[0]):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@functools.cache
def _system() -> ctypes.CDLL:
    usual: list[Any] = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint32]
    if sys.platform == "win32":
        system = ctypes.WinDLL("kernel32", use_last_error=True)
        system.VirtualAlloc.argtypes, system.VirtualFree.argtypes = [*usual, ctypes.c_uint32], usual
        system.VirtualProtect.argtypes = [*usual, ctypes.c_void_p]
        system.VirtualAlloc.restype = ctypes.c_void_p
    else:
        system = ctypes.CDLL(None, use_errno=True)
        system.mprotect.argtypes = usual
    return system
