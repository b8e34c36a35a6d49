"""What all compiled programs of a Python process share: the runtime, the thread pool, and the way in."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from weakref import WeakValueDictionary

import numpy as np

from argand.cache import records
from argand.cpu.runtime.workspace import EXPORTS, Own, Pool, Word
from argand.llvm import loader
from argand.llvm.targets import host_target
from argand.program.allocation import aligned_zeros
from argand.types import interrupt
from argand.types.dtypes import INT64
from argand.types.locks import compiling

_FAST_CALL = 0x80
_PYTHON = [
    *("PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals"),
    *("PyObject_CallNoArgs", "PyLong_FromLong", "Py_DecRef"),
]


class _Method(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Host:
    def __init__(self) -> None:
        python = {
            name: ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value for name in _PYTHON
        }
        self._library = loader.load(_code(), python)  # type: ignore[arg-type]
        self.imports = {name: self._library.address(name) for name in EXPORTS}
        self.release = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self.imports["argand_release"])
        self._poll = self._library.address("argand_poll")
        self._method = _Method(b"run", self._library.address("argand_call"), _FAST_CALL, None)
        new = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
            ("PyCFunction_NewEx", ctypes.pythonapi)
        )
        self.call: Callable[..., int] = new(ctypes.addressof(self._method), None, None)
        """Given a workspace, the sizes of the inputs, and an array for each port, runs and gives a status."""
        self._pool = aligned_zeros((Pool.SIZE,), INT64)
        self._workspaces: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # Workers outlive the interpreter.
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)

    def _forked(self) -> None:
        """The child has none of the parent's threads, and must not draw its random numbers."""
        self._pool.fill(0)
        for words in self._workspaces.values():
            words[Word.SEED] = _seed()

    def workspace(self, size: int, entry: int, constants: int, threads: int) -> np.ndarray:
        words = aligned_zeros((size,), INT64)
        words[Word.THREADS], words[Word.POOL], words[Word.POLL] = threads, self._pool.ctypes.data, self._poll
        words[Word.SEED], words[Word.CONSTANTS] = _seed(), constants
        words[Own.ENTRY], words[Own.STOP_CHECK] = entry, id(interrupt.check)
        self._workspaces[id(words)] = words
        return words


def _code() -> bytes:
    if record := records.read(key := ("host", host_target(), sys.version)):
        return record.parts[0]
    from argand.cpu.runtime.entry import host_code

    records.write(key, None, code := host_code(host_target()))
    return code


def _seed() -> int:
    return int.from_bytes(os.urandom(8), signed=True)


def host() -> Host:
    with compiling:
        return _host()


_host = functools.cache(Host)
