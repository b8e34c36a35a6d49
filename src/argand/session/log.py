"""How much a session says as it opens, on ORT's scale from 0 (everything) to 4 (nothing)."""

from __future__ import annotations

import sys
import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from argand.session.options import SessionOptions
from argand.types.errors import InvalidArgument

_INFO, _WARNING, _FATAL = 1, 2, 4
_default = _WARNING


def set_default_logger_severity(severity: int) -> None:
    """Set the level of sessions whose options give none."""
    global _default
    if severity not in range(_FATAL + 1):
        raise InvalidArgument(f"a severity is from 0 (verbose) to 4 (fatal), not {severity!r}")
    _default = severity


def inform(options: SessionOptions, text: str) -> None:
    if _severity(options) <= _INFO:
        print(f"[{options.logid or 'argand'}] {text}", file=sys.stderr)


def filtered(options: SessionOptions) -> AbstractContextManager[Any]:
    """A block in which warnings are shown only if the options want them."""
    return warnings.catch_warnings(action="ignore") if _severity(options) > _WARNING else nullcontext()


def _severity(options: SessionOptions) -> int:
    return _default if options.log_severity_level < 0 else options.log_severity_level
