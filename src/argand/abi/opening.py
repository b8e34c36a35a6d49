"""Opening a library's file.

A library keeps the API that it was given in a static variable, so it can serve only one host. In a process
that may run ORT too, we therefore open a private copy.
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import tempfile
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

from argand.types.errors import Fail

_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_DYNAMIC_SYMBOLS, _SYMBOL_SIZE = 11, 24
_WEAK, _UNIQUE = 2, 10


def open_library(path: Path) -> ctypes.CDLL:
    if os.name == "nt":
        raise Fail(f"library {str(path)!r}: C++ operators are not hosted on Windows. Define them in Python")
    try:
        # The original comes first in any case, since it finds dependencies that lie beside it.
        library = ctypes.CDLL(str(path))
        return _private_copy(path) if _ort_may_run() and sys.platform == "linux" else library
    except OSError as error:
        links_ort = "OrtGetApiBase" in str(error) or "libonnxruntime." in str(error)
        cure = ". It links to ORT itself. Build it with ORT_API_MANUAL_INIT, and without libonnxruntime"
        raise Fail(f"library {str(path)!r} cannot be loaded: {error}{cure if links_ort else ''}") from None


def _ort_may_run() -> bool:
    """Whether ORT has been imported, or still can be. After `argand.install()` it cannot."""
    if "onnxruntime" not in sys.modules:
        return find_spec("onnxruntime") is not None
    module = sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state")
    return str(getattr(module, "__file__", "")).endswith(tuple(EXTENSION_SUFFIXES))


def private_image(path: Path) -> bytes:
    """The contents of a copy that shares no variable with the original."""
    image = bytearray(path.read_bytes())
    if image.startswith(_ELF64_LITTLE_ENDIAN):
        _unshare_symbols(image)
    return bytes(image)


def _private_copy(path: Path) -> ctypes.CDLL:
    image = private_image(path)
    if not hasattr(os, "memfd_create"):  # As in conda's Python, which is built for an old C library.
        with tempfile.NamedTemporaryFile(suffix=path.suffix) as copy:
            copy.write(image)
            copy.flush()
            return ctypes.CDLL(copy.name)
    # The descriptor stays open, because the loader knows a library by its path.
    descriptor = os.memfd_create("operator library")
    with open(descriptor, "wb", closefd=False) as file:
        file.write(image)
    return ctypes.CDLL(f"/proc/self/fd/{descriptor}")


def _unshare_symbols(image: bytearray) -> None:
    """GCC makes the statics of templates, ORT's API pointer among them, one for the whole process."""
    (sections,) = struct.unpack_from("<Q", image, 0x28)
    entry_size, count = struct.unpack_from("<HH", image, 0x3A)
    for index in range(count):
        _, kind, _, _, start, size = struct.unpack_from("<IIQQQQ", image, sections + index * entry_size)
        if kind == _DYNAMIC_SYMBOLS:
            for info in range(start + 4, start + size, _SYMBOL_SIZE):
                if image[info] >> 4 == _UNIQUE:
                    image[info] = _WEAK << 4 | image[info] & 0xF
