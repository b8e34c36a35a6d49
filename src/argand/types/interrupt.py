"""Stopping a run from another thread. Long work polls the flag of the run that it belongs to."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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
