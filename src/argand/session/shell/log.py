"""How much a session says as it opens, on ORT's scale from 0 (everything) to 4 (nothing)."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from argand.session.shell.options import SessionOptions
from argand.types.errors import InvalidArgument

_INFO, _WARNING, _FATAL = 1, 2, 4
_default = _WARNING

_silencing = threading.RLock()
"""The filters are global. If two threads put them back out of order, all warnings would stay off."""


def set_default_logger_severity(severity: int) -> None:
    """Set the level of sessions whose options give none."""
    global _default
    if severity not in range(_FATAL + 1):
        raise InvalidArgument(f"a severity is from 0 (verbose) to 4 (fatal), not {severity!r}")
    _default = severity


def inform(options: SessionOptions, text: str) -> None:
    if _severity(options) <= _INFO:
        print(f"[{options.logid or 'argand'}] {text}", file=sys.stderr)


@contextmanager
def filtered(options: SessionOptions) -> Iterator[None]:
    """A block in which warnings are shown only if the options want them."""
    if _severity(options) <= _WARNING:
        yield
    else:
        with _silencing, warnings.catch_warnings(action="ignore"):
            yield


def _severity(options: SessionOptions) -> int:
    return _default if options.log_severity_level < 0 else options.log_severity_level
