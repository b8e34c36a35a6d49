"""Statuses, and calling a library so that what it throws becomes one.

Those that are alive are listed, since a library may return anything for one: a function declared `void` does.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from argand.abi.host.writing import (
    FAIL,
    WRITERS,
    Int,
    Word,
    end_of,
    failure,
    function,
    libc,
    local,
    module,
    passing_on,
    plain_slot,
    static,
    text,
)
from argand.abi.records import Status, words_at
from argand.llvm.language import Pointer, Var, Variable, leave, repeat, select, when

# It stores what the function returns and gives 0, or gives 1 and stores a copy of what() if there is one.
_GUARD = """
@_ZTISt9exception = external constant ptr
declare i32 @__gxx_personality_v0(...)
declare ptr @__cxa_begin_catch(ptr)
declare void @__cxa_end_catch()

define internal i64 @guard(i64 %function, i64 %a, i64 %b, i64 %c, i64 %d, i64 %where) uwtable
    personality ptr @__gxx_personality_v0 {
  %callee = inttoptr i64 %function to ptr
  %out = inttoptr i64 %where to ptr
  store i64 0, ptr %out
  %result = invoke i64 %callee(i64 %a, i64 %b, i64 %c, i64 %d) to label %returned unwind label %threw
returned:
  store i64 %result, ptr %out
  ret i64 0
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
  %text = call i64 %what(ptr %exception)
  %copy = call i64 @strdup(i64 %text)
  store i64 %copy, ptr %out
  br label %finish
finish:
  call void @__cxa_end_catch()
  ret i64 1
}
"""

# The kernel language calls no variadic function.
_FORMAT = """
declare i32 @snprintf(i64, i64, i64, ...)

define internal i64 @format(i64 %out, i64 %room, i64 %format, i64 %a, i64 %b, i64 %c) nounwind {
  %length = call i32 (i64, i64, i64, ...) @snprintf(i64 %out, i64 %room, i64 %format, i64 %a, i64 %b, i64 %c)
  %wide = sext i32 %length to i64
  ret i64 %wide
}
"""
WRITERS["guard"] = lambda: module.get().define("guard", _GUARD)
WRITERS["format"] = lambda: module.get().define("format", _FORMAT)


def add_text(buffer: Var, room: int, message: str, *details: Word | str) -> None:
    """Format a message after those in a buffer, as far as it has room."""
    used = libc("strlen", buffer)
    libc("format", buffer + used, room - used, message, *(*details, 0, 0, 0)[:3])


@contextmanager
def _listed() -> Iterator[Pointer]:
    """Where the newest status is, under a lock."""
    words = words_at(static("statuses", [0, 0]))
    with repeat() as stop_if:
        stop_if(words.swap_if(0, 1))
    yield words + 1
    words.store_atomically(0)


def _lack_of_memory() -> Var:
    return static("no_memory", Status(code=FAIL, message=text("there is not enough memory")).words)


@function
def new_status(code: Var, message: Var, a: Var, b: Var, c: Var) -> Status:
    size = libc("format", 0, 0, message, a, b, c) + 1
    status = Status.at(libc("malloc", size + 8 * len(Status.FIELDS)))
    with when(status.address.equals(0)):
        leave(_lack_of_memory())
    status.tag, status.is_given, status.code, status.message = Status.TAG, 1, code, end_of(status)
    libc("format", status.message, size, message, a, b, c)
    with _listed() as newest:
        status.next, newest[0] = newest[0], status.address
    return status


@function
def is_alive(status: Var, takes_off: Var) -> Var:
    with _listed() as newest:
        link = Variable(newest.address)
        with repeat() as stop_if:
            found = words_at(link.value)[0]
            stop_if(found.equals(0) | found.equals(status))
            link.value = found + 8 * Status.FIELDS.index("next")
        is_there = words_at(link.value)[0].differs(0)
        with when(is_there & takes_off.differs(0)):
            words_at(link.value)[0] = Status.at(status).next
    return is_there | (status.equals(_lack_of_memory()) & takes_off.equals(0))


@function
def argand_host_forget(status: Var) -> None:
    with when(is_alive(status, 1).differs(0)):
        libc("free", status)


@function
def argand_host_message(status: Var) -> Var:
    with when(is_alive(status, 0).equals(0)):
        leave(text("no reason is given"))
    return Status.at(status).message


@function
def argand_host_call(callee: Var, a: Var, b: Var, c: Var, d: Var, out: Var) -> None:
    """Store what a function of up to four words returns, or give a status for what it throws."""
    with when(libc("guard", callee, a, b, c, d, out).differs(0)):
        what = words_at(out)[0]
        with when(what.equals(0)):
            leave(failure("the library threw something that is not a std::exception"))
        status = failure("the library threw an exception: %s", what)
        libc("free", what)
        leave(status)


@function
def argand_host_ask(callee: Var, a: Var, b: Var, c: Var, d: Var) -> None:
    """The same for a function that returns a status."""
    passing_on(argand_host_call(callee, a, b, c, d, out := local()))
    with when((theirs := words_at(out)[0]).differs(0)):
        status = failure("the library returned an error: %s", argand_host_message(theirs))
        argand_host_forget(theirs)
        leave(status)


def called(callee: Var, *arguments: Word) -> Var:
    """What a library's function returns. If it throws, the function being written returns a status."""
    passing_on(argand_host_call(callee, *(*arguments, 0, 0, 0, 0)[:4], out := local()))
    return words_at(out)[0]


def called_regardless(callee: Var, *arguments: Word) -> None:
    """For where there is nobody to tell."""
    argand_host_forget(argand_host_call(callee, *(*arguments, 0, 0, 0, 0)[:4], local()))


@plain_slot
def CreateStatus(code: Int, message: Var) -> Var:
    return failure("%s", select(message.equals(0), text(""), message), code=code)


@plain_slot
def GetErrorCode(status: Var) -> Var:
    with when(is_alive(status, 0).equals(0)):
        leave(select(status.equals(0), 0, FAIL))
    return Status.at(status).code


@plain_slot
def GetErrorMessage(status: Var) -> Var:
    return argand_host_message(status)


@plain_slot
def ReleaseStatus(status: Var) -> None:
    with when(status.differs(0)):
        argand_host_forget(status)
