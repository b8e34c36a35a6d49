"""One line on a terminal that tells how far a long export has come."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from argand.pytorch.places import Place

PATIENCE, _PERIOD = 2.0, 0.1
"""Seconds before the line first shows, and between its changes."""

_ERASE = "\r\x1b[K"


class _Line:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._due, self.stage, self.is_shown = self._started + PATIENCE, "", False

    def show(self, detail: str, at_once: bool) -> None:
        now = time.monotonic()
        if now >= self._due or (at_once and self.is_shown):
            text = f"argand.export, {now - self._started:.0f} s: {self.stage} {detail}"
            print(
                _ERASE + text[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True
            )
            self._due, self.is_shown = now + _PERIOD, True


_LINE: ContextVar[_Line | None] = ContextVar("progress", default=None)


@contextmanager
def showing_progress() -> Iterator[None]:
    token = _LINE.set(line := _Line() if sys.stderr and sys.stderr.isatty() else None)
    try:
        yield
    finally:
        _LINE.reset(token)
        if line and line.is_shown:
            print(_ERASE, end="", file=sys.stderr, flush=True)


def begin(stage: str) -> None:
    if line := _LINE.get():
        line.stage = stage
        line.show("", at_once=True)


def advance(place: Place | None) -> None:
    """Tell which line of the module the stage has come to."""
    if line := _LINE.get():
        line.show(place.brief if place else "", at_once=False)
