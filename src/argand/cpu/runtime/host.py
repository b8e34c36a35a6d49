"""What all compiled programs of a Python process share: the runtime, the thread pool, and the way in.

The way in is a built-in function, generated like any other, that reads the addresses out of the arrays
themselves: asking NumPy for each would cost as much as running a small model.
"""

from __future__ import annotations

import ctypes
import enum
import functools
import os
from collections.abc import Callable
from weakref import WeakValueDictionary

import numpy as np

from argand.cpu.runtime.native import EXPORTS, WORDS, Pool, define_runtime
from argand.cpu.runtime.workspace import Status, Word
from argand.llvm import jit
from argand.llvm.language import Module, Pointer, PointerTo, Variable, call, leave, loop, when
from argand.llvm.targets import host_target
from argand.program.allocation import aligned_zeros
from argand.types import interrupt
from argand.types.dtypes import INT32, INT64
from argand.types.locks import compiling

_OBJECT = PointerTo()
_HEADER = object.__basicsize__ // 8
_TYPE, _DATA, _SHAPE, _FLAGS = _HEADER - 1, _HEADER, _HEADER + 2, _HEADER + 6
"""Words of an array object, which NumPy's C interface fixes."""

_CONTIGUOUS_AND_ALIGNED = 0x101
_FAST_CALL = 0x80
_NANOSECONDS_BETWEEN_POLLS = 50_000_000
_PYTHON = [
    *("PyEval_SaveThread", "PyEval_RestoreThread", "PyErr_CheckSignals"),
    *("PyObject_CallNoArgs", "PyLong_FromLong", "Py_DecRef"),
]


class Own(enum.IntEnum):
    """The words of a workspace that are the caller's."""

    ENTRY = Word.HOST
    THREAD_STATE = Word.HOST + 1
    NEXT_POLL = Word.HOST + 2
    STOP_CHECK = Word.HOST + 3


class _Method(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Host:
    def __init__(self) -> None:
        module = Module()
        define_runtime(module, host_target(), exported=True)
        _define_call(module)
        _define_poll(module)
        python = {
            name: ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value for name in _PYTHON
        }
        self._library = jit.load(jit.compile_object(str(module)), python)  # type: ignore[arg-type]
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


def _seed() -> int:
    return int.from_bytes(os.urandom(8), signed=True)


def host() -> Host:
    with compiling:
        return _host()


_host = functools.cache(Host)


def _define_call(module: Module) -> None:
    with module.function("argand_call", [_OBJECT, WORDS, INT64], _OBJECT, True) as (_, arguments, count):
        first, sizes = arguments.load_pointer(INT64), (arguments + 1).load_pointer(INT64)
        workspace = (first + _DATA).load_pointer(INT64)
        with loop(2, count) as place:
            array = (arguments + place).load_pointer(INT64)
            flags = Variable(0)
            with when(array[_TYPE].equals(first[_TYPE])):
                flags.value = (array + _FLAGS).to(INT32).load().to(INT64)
            with when((flags.value & _CONTIGUOUS_AND_ALIGNED).differs(_CONTIGUOUS_AND_ALIGNED)):
                leave(call("PyLong_FromLong", Status.NOT_CONTIGUOUS, returns=_OBJECT))
            workspace[place + (Word.PORTS - 2)] = array[_DATA]
        with loop((sizes + _SHAPE).load_pointer(INT64)[0]) as place:
            workspace[count + (Word.PORTS - 2) + place] = (sizes + _DATA).load_pointer(INT64)[place]
        workspace[Own.NEXT_POLL] = 0
        _release_python(workspace)
        call((workspace + Own.ENTRY).load_pointer(), workspace)
        _take_python(workspace)
        with when(workspace[Word.STATUS].equals(Status.STOPPED)):
            leave(Pointer("null"))  # With the exception that the poll left.
        leave(call("PyLong_FromLong", workspace[Word.STATUS], returns=_OBJECT))


def _release_python(workspace: Pointer) -> None:
    workspace[Own.THREAD_STATE] = call("PyEval_SaveThread", returns=_OBJECT).address


def _take_python(workspace: Pointer) -> None:
    call("PyEval_RestoreThread", (workspace + Own.THREAD_STATE).load_pointer())


def _define_poll(module: Module) -> None:
    # Lets Python handle Ctrl-C, and look at the run's stop flag.
    with module.function("argand_poll", [WORDS], None, True) as (workspace,):
        now, due = call("argand_now", returns=INT64), workspace[Own.NEXT_POLL]
        with when(now < due):
            leave()
        workspace[Own.NEXT_POLL] = now + _NANOSECONDS_BETWEEN_POLLS
        with when(due.differs(0)):
            _take_python(workspace)
            workspace[Word.STATUS] = Status.STOPPED
            with when(call("PyErr_CheckSignals", returns=INT32).equals(0)):
                result = call(
                    "PyObject_CallNoArgs", (workspace + Own.STOP_CHECK).load_pointer(), returns=_OBJECT
                )
                with when(result.address.differs(0)):
                    call("Py_DecRef", result)
                    workspace[Word.STATUS] = Status.DONE
            _release_python(workspace)
