"""The threads behind `run_async`."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def start(run: Callable[[], list[Any]], callback: Callable[[list[Any], Any, str], object], data: Any) -> None:
    def job() -> None:
        try:
            results, message = run(), ""
        except Exception as error:
            results, message = [], str(error) or type(error).__name__
        try:
            callback(results, data, message)
        except Exception:
            sys.excepthook(*sys.exc_info())  # Nobody waits for the job, so nothing else would show it.

    _pool(os.getpid()).submit(job)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="argand-async")
