"""Measurements that need a process of their own: the time to a first result, and memory."""

import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.models import Feeds
from benchmarks.runtimes import open_model

Result = TypeVar("Result")


@dataclass(frozen=True)
class Start:
    seconds: float
    """From importing the runtime to the first result."""
    peak: int
    """Bytes of the whole process, imports included, after a second run."""


def in_fresh_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def start(runtime: str, path: Path, feeds: Feeds, threads: int, code_cache: str) -> Start:
    return in_fresh_process(_start, runtime, path, feeds, threads, code_cache)


def _start(runtime: str, path: Path, feeds: Feeds, threads: int, code_cache: str) -> Start:
    os.environ["ARGAND_CACHE_DIR"] = code_cache
    started = time.perf_counter()
    run = open_model(runtime, path, threads)
    run(feeds)
    seconds = time.perf_counter() - started
    run(feeds)
    return Start(seconds, memory("VmHWM"))


def memory(field: str) -> int:
    """Resident bytes: `VmRSS` now, or `VmHWM` at the peak. Where there is no /proc, always the peak."""
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's ru_maxrss would not do: a child inherits its parent's.
    fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
    return 1024 * int(fields[field].split()[0])
