"""The host in this process, and calling a library through it.

A C++ exception that reaches ctypes ends the process, so every call goes through the host, which catches it.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from argand.abi.records import Logger, words_at
from argand.abi.slots import SLOTS
from argand.cache import records
from argand.cpu.runtime.host import host as runtime
from argand.llvm import jit
from argand.llvm.targets import host_target
from argand.ops.framework.kernel import BrokenContract
from argand.types.locks import compiling

T = TypeVar("T")

signals = sys.modules.get("_signal", signal)
"""What `signal` wraps. Its wrappers try each handler as an enum, which costs more than a small kernel."""

_CPP_RUNTIME = "libc++abi.dylib" if sys.platform == "darwin" else "libstdc++.so.6"
_FROM_CPP = ("_ZTISt9exception", "__gxx_personality_v0", "__cxa_begin_catch", "__cxa_end_catch")

_logger = logging.getLogger("argand.abi")
_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)
_WORD = ctypes.c_int64


def immortal(thing: T) -> T:
    """Keep an object, and the memory that it owns, even while Python shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


def address_of(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def text_at(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace") if address else ""


def _code() -> bytes:
    if record := records.read(key := ("operator host", host_target())):
        return record.parts[0]
    from argand.abi.host import host_text

    records.write(key, None, code := jit.compile_object(host_text()))
    return code


@functools.cache
def _library() -> jit.Library:
    """It is LLVM's to load, since exceptions unwind through it."""
    cpp = ctypes.CDLL(_CPP_RUNTIME)
    return immortal(
        jit.load(_code(), {name: address_of(cpp[name]) for name in _FROM_CPP} | runtime().imports)
    )


@functools.cache
def native(name: str, count: int = 1) -> Callable[..., int]:
    """The host's function `argand_host_<name>`, of so many words."""
    with compiling:
        return _typed(_library().address(f"argand_host_{name}"), count)


def _typed(address: int, count: int) -> Callable[..., int]:
    return ctypes.CFUNCTYPE(_WORD, *[_WORD] * count)(address)


def slot(name: str, count: int) -> Callable[..., int]:
    """A function of `OrtApi`."""
    return _typed(_table()[SLOTS.index(name)], count)


def _table() -> Any:
    return words_at(native("api", 0)(), len(SLOTS))


def replace_slot(name: str, callback: Any) -> None:
    """Have Python serve a slot for as long as it lives. A library's static destructors run after that."""
    table, place = _table(), SLOTS.index(name)
    atexit.register(table.__setitem__, place, table[place])
    table[place] = address_of(immortal(callback))


def check(status: int) -> None:
    """Raise the error that one of the host's functions gave, if it gave one."""
    if status:
        message = text_at(native("message")(status))
        native("forget")(status)
        raise BrokenContract(message)


def made(function: Callable[..., int], *arguments: int) -> int:
    """What a function that gives a status stores through its last argument."""
    out = _WORD()
    check(function(*arguments, ctypes.addressof(out)))
    return out.value


def call(function: int, a: int = 0, b: int = 0) -> int:
    """Call a library's function of integers and pointers. A C++ exception becomes a `BrokenContract`."""
    return made(native("call", 6), function, a, b, 0, 0)


def _log(severity: int, message: bytes, file: bytes, line: int) -> None:
    level = _LEVELS[min(max(severity, 0), len(_LEVELS) - 1)]
    _logger.log(level, "%s:%d: %s", file.decode(errors="replace"), line, message.decode(errors="replace"))


@functools.cache
def _host_logger() -> Logger:
    logger, text = Logger.at(native("logger", 0)()), ctypes.c_char_p
    logger.sink = address_of(immortal(ctypes.CFUNCTYPE(None, _WORD, text, text, _WORD)(_log)))
    atexit.register(setattr, logger, "sink", 0)
    return logger


def share_log_level() -> None:
    _host_logger().level = min(sum(not _logger.isEnabledFor(level) for level in _LEVELS), len(_LEVELS) - 1)


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Hold back Ctrl-C. Raised as a callback starts, it would leave the library with no answer."""
    handler = signals.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived = []
    signals.signal(signal.SIGINT, lambda *details: arrived.append(True))
    try:
        yield
    finally:
        signals.signal(signal.SIGINT, handler)
        if arrived:
            signal.raise_signal(signal.SIGINT)
