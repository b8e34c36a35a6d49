"""Stopping work from outside it: by the flag that a run polls, or by an exception from a signal handler."""

from __future__ import annotations

import ctypes
import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import TypeAlias

from argand.types.errors import Fail

Flag: TypeAlias = ctypes.c_int32
"""Not zero once the run should stop."""

_current: ContextVar[Flag | None] = ContextVar("stop flag", default=None)


@contextmanager
def watching(flag: Flag) -> Iterator[None]:
    """Make `flag` the stop flag of whatever this thread runs inside the block."""
    token = _current.set(flag)
    try:
        check()
        yield
    finally:
        _current.reset(token)


def check() -> None:
    """Raise `Fail` if the current run has been told to stop."""
    if _current.get():  # A flag is true when it is not zero.
        raise Fail("the run was stopped, because the terminate flag of its RunOptions is set")


def pass_on(error: BaseException) -> None:
    """Raise `error` again if it is the caller's way to stop us, and so no fault of the work that it met."""
    # Reading the variables of the frame that caught it would tie that frame and the error in a cycle.
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][1:]
    if isinstance(error, TimeoutError) or any(map(_handles_signal, frames)):
        raise error


def _handles_signal(frame: FrameType) -> bool:
    """A handler may raise any type. It is known by its argument, which is the frame that it interrupted."""
    names, rest, _, values = inspect.getargvalues(frame)
    extras = values.get(rest or "")
    given = [*map(values.get, names), *(extras if isinstance(extras, tuple) else ())]
    return frame.f_back is not None and any(argument is frame.f_back for argument in given)


@contextmanager
def tolerating(*kinds: type[Exception]) -> Iterator[None]:
    """As `contextlib.suppress`, but an interruption passes."""
    try:
        yield
    except kinds as error:
        pass_on(error)
