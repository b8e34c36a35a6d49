"""Measurements that need a process of their own: the time to a first result, and memory."""

import multiprocessing
import os
import pickle
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.models import Feeds
from benchmarks.runtimes import MODULES

Result = TypeVar("Result")

# It imports nothing of the benchmarks, whose time and memory would count for both sides and hide the gap.
_SERVER = """
import pickle, sys
import {module} as runtime

path, feeds, threads = pickle.load(sys.stdin.buffer)
options = runtime.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = threads, 3
session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
for _ in range(2):
    session.run(None, feeds)
    print(flush=True)
sys.stdin.read()
"""


@dataclass(frozen=True)
class Start:
    seconds: float
    """From starting Python to the first result."""
    peak: int
    """Bytes of the whole process, after a second run."""
    process: int


def in_fresh_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def start(runtime: str, path: Path, feeds: Feeds, threads: int, code_cache: str) -> Start:
    with serving(runtime, path, feeds, threads, code_cache) as measured:
        return measured


@contextmanager
def serving(runtime: str, path: Path, feeds: Feeds, threads: int, code_cache: str) -> Iterator[Start]:
    """A new process that has run a model twice, and lives until the block ends."""
    request = pickle.dumps((str(path), feeds, threads))
    command = [sys.executable, "-c", _SERVER.format(module=MODULES[runtime])]
    environment = os.environ | {"ARGAND_CACHE_DIR": code_cache}
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as server:
        server.stdin.write(request)
        server.stdin.flush()
        server.stdout.readline()
        seconds = time.perf_counter() - started
        if not server.stdout.readline():
            raise RuntimeError(f"{runtime} ended with status {server.wait()}")
        yield Start(seconds, memory("VmHWM", server.pid), server.pid)


def memory(field: str, process: int | str = "self") -> int:
    """Resident bytes: `VmRSS` now, or `VmHWM` at the peak. Where there is no /proc, always our own peak."""
    status = Path(f"/proc/{process}/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss if process == "self" else 0
    # Linux's ru_maxrss would not do: a child inherits its parent's.
    fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
    return 1024 * int(fields[field].split()[0])


def share(process: int, of: str = "") -> int:
    """A process's part of the resident bytes, where a page that n processes map counts 1/n for each.

    With `of`, only files whose names end so are counted.
    """
    listing = Path(f"/proc/{process}/smaps").read_text()
    mappings = re.findall(r"^[0-9a-f]+-(.*)\n(?:.*\n)*?Pss: +(\d+)", listing, re.MULTILINE)
    return sum(1024 * int(size) for title, size in mappings if title.endswith(of))
