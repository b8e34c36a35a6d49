"""The few functions that must be machine code, and calling a library through them.

A C++ exception that reaches ctypes ends the process, so every call into a library goes through `guard`. A
library's static destructors call back after Python has ended, so what they may reach is machine code too.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from argand.llvm import jit
from argand.ops.framework.kernel import BrokenContract

T = TypeVar("T")

signals = sys.modules.get("_signal", signal)
"""What `signal` wraps. Its wrappers try each handler as an enum, which costs more than a small kernel."""

_TEXT = """
@_ZTISt9exception = external constant ptr
declare i32 @__gxx_personality_v0(...)
declare ptr @__cxa_begin_catch(ptr)
declare void @__cxa_end_catch()
declare i32 @llvm.eh.typeid.for.p0(ptr)
declare ptr @strdup(ptr)
declare ptr @aligned_alloc(i64, i64)
declare void @free(ptr)

; Stores what the function returns and gives 0, or gives 1 and stores a copy of what() if there is one.
define i32 @guard(ptr %function, ptr %a, ptr %b, ptr %c, ptr %d, ptr %out) uwtable
    personality ptr @__gxx_personality_v0 {
  %result = invoke ptr %function(ptr %a, ptr %b, ptr %c, ptr %d) to label %returned unwind label %threw
returned:
  store ptr %result, ptr %out
  ret i32 0
threw:
  %pad = landingpad { ptr, i32 } catch ptr @_ZTISt9exception catch ptr null
  %header = extractvalue { ptr, i32 } %pad, 0
  %clause = extractvalue { ptr, i32 } %pad, 1
  %exception = call ptr @__cxa_begin_catch(ptr %header)
  %standard = call i32 @llvm.eh.typeid.for.p0(ptr @_ZTISt9exception)
  %is_standard = icmp eq i32 %clause, %standard
  br i1 %is_standard, label %describe, label %finish
describe:
  ; what() follows the two destructors in the virtual table of std::exception.
  %table = load ptr, ptr %exception
  %entry = getelementptr ptr, ptr %table, i64 2
  %what = load ptr, ptr %entry
  %text = call ptr %what(ptr %exception)
  %copy = call ptr @strdup(ptr %text)
  store ptr %copy, ptr %out
  br label %finish
finish:
  call void @__cxa_end_catch()
  ret i32 1
}

; Calls task(data, index) for each index of a range that is not empty.
define ptr @each(ptr %task, ptr %data, i64 %start, i64 %stop) uwtable {
entry:
  br label %turn
turn:
  %index = phi i64 [ %start, %entry ], [ %next, %turn ]
  call void %task(ptr %data, i64 %index)
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, %stop
  br i1 %more, label %turn, label %done
done:
  ret ptr null
}

define ptr @allocate(ptr %allocator, i64 %size) {
  %padded = call i64 @llvm.uadd.sat.i64(i64 %size, i64 64)
  %whole = and i64 %padded, -64
  %memory = call ptr @aligned_alloc(i64 64, i64 %whole)
  ret ptr %memory
}

define ptr @release(ptr %allocator, ptr %memory) {
  call void @free(ptr %memory)
  ret ptr null
}

; Calls an OrtAllocator's own Free, which follows its version and Alloc.
define ptr @release_by(ptr %allocator, ptr %memory) uwtable {
  %entry = getelementptr ptr, ptr %allocator, i64 2
  %free = load ptr, ptr %entry
  call void %free(ptr %allocator, ptr %memory)
  ret ptr null
}

define ptr @nothing() {
  ret ptr null
}

define ptr @frame() {
  %address = call ptr @llvm.frameaddress.p0(i32 0)
  ret ptr %address
}
"""

_RUNTIME = "libc++abi.dylib" if sys.platform == "darwin" else "libstdc++.so.6"
_FROM_RUNTIME = ("_ZTISt9exception", "__gxx_personality_v0", "__cxa_begin_catch", "__cxa_end_catch")


def immortal(thing: T) -> T:
    """Keep an object, and the memory that it owns, even while Python shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


def address_of(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


@functools.cache
def _library() -> jit.Library:
    runtime = ctypes.CDLL(_RUNTIME)
    imports = {name: address_of(runtime[name]) for name in _FROM_RUNTIME}
    return immortal(jit.load(jit.compile_object(_TEXT), imports))


@functools.cache
def stub(name: str) -> int:
    return _library().address(name)


@functools.cache
def _guard() -> Callable[..., int]:
    words = [ctypes.c_size_t] * 5
    return ctypes.CFUNCTYPE(ctypes.c_int, *words, ctypes.POINTER(ctypes.c_size_t))(stub("guard"))


def call(function: int, a: int = 0, b: int = 0, c: int = 0, d: int = 0) -> int:
    """Call a function of integers and pointers. A C++ exception becomes a `BrokenContract`."""
    out = ctypes.c_size_t()
    if not _guard()(function, a, b, c, d, out):
        return out.value
    if not out.value:
        raise BrokenContract("the library threw something that is not a std::exception")
    message = text_at(out.value)
    call(stub("release"), 0, out.value)
    raise BrokenContract(f"the library threw an exception: {message}")


def text_at(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace") if address else ""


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
