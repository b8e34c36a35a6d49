"""One line on a terminal that tells how far a long task has come."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

PATIENCE, _PERIOD = 2.0, 0.1
"""Seconds before the line first shows, and between its changes."""

_ERASE = "\r\x1b[K"


class _Line:
    def __init__(self, title: str) -> None:
        self._title, self._started = title, time.monotonic()
        self._due, self.stage, self.is_shown = self._started + PATIENCE, "", False

    def show(self, detail: str, at_once: bool) -> None:
        now = time.monotonic()
        if self._title and (now >= self._due or (at_once and self.is_shown)):
            from shutil import get_terminal_size

            text = f"{self._title}, {now - self._started:.0f} s: {self.stage} {detail}"
            print(_ERASE + text[: get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
            self._due, self.is_shown = now + _PERIOD, True


_LINE: ContextVar[_Line | None] = ContextVar("progress", default=None)


@contextmanager
def showing(title: str) -> Iterator[None]:
    """A task inside another shares its line. One with no title shows its own progress, and so wants none."""
    if _LINE.get() or not _on_a_terminal():
        yield
        return
    token = _LINE.set(line := _Line(title))
    try:
        yield
    finally:
        _LINE.reset(token)
        if line.is_shown:
            print(_ERASE, end="", file=sys.stderr, flush=True)


def _on_a_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # A service may have closed it, or put a logger in its place.
        return False


def begin(stage: str) -> None:
    if line := _LINE.get():
        line.stage = stage
        line.show("", at_once=True)


def advance(detail: str) -> None:
    """Tell where the stage has come to."""
    if line := _LINE.get():
        line.show(detail, at_once=False)
