"""Writing a file whole or not at all, and noticing that a mapped one has changed."""

import ctypes
import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from argand.types.arrays import Array
from argand.types.errors import ArgandError, Fail, InvalidArgument

_FROM_1601 = 11_644_473_600 * 10**9
"""The nanoseconds from Windows' epoch to that of Unix."""


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A path in a scratch folder, whose file takes the place of `path` if the block raises nothing.

    Any other file that is written beside the draft moves too, and first.
    """
    import tempfile  # A warm start is spared it.

    try:
        with tempfile.TemporaryDirectory(prefix=".argand-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            for file in (*set(draft.parent.iterdir()) - {draft}, draft):
                file.replace(path.with_name(file.name))
    except ArgandError:  # `NoSuchFile` is an `OSError` too.
        raise
    except OSError as error:
        raise Fail(f"cannot write {str(path)!r}: {error.strerror or error}") from error


def check_destination(path: Path) -> None:
    """Refuse early what could not be written, so that no long work is lost."""
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidArgument(f"cannot write {str(path)!r}. Name a file in a folder that exists")


def write_whole(path: Path, contents: bytes) -> None:
    with drafted(path) as draft:
        draft.write_bytes(contents)


class Stamp:
    """A file as it is now. Unlike a second look at its contents, this sees a change that was undone."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._marks = marks_of(path)

    def holds(self) -> bool:
        return self._path.exists() and marks_of(self._path) == self._marks


def marks_of(file: BinaryIO | Path) -> tuple[int, int, int, int, int]:
    """Its device, inode and size, and the nanoseconds at which it was modified and at which it changed."""
    status = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, _changed(file, status)


def _changed(file: BinaryIO | Path, status: os.stat_result) -> int:
    if sys.platform == "win32":  # There, `st_ctime` is when the file was made.
        import msvcrt

        if isinstance(file, Path):
            with file.open("rb") as opened:
                return _changed(opened, status)
        handle, times = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno())), (ctypes.c_int64 * 5)()
        if not ctypes.windll.kernel32.GetFileInformationByHandleEx(handle, 0, times, ctypes.sizeof(times)):
            raise ctypes.WinError()
        return max(times[3] * 100 - _FROM_1601, 0)  # FILE_BASIC_INFO.ChangeTime
    return status.st_ctime_ns


def is_mapped(array: Array) -> bool:
    """Whether an array is a window on a file that was mapped for reading."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return isinstance(array.base, mmap.mmap) and not array.flags.writeable
