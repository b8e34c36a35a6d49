"""Where the cache lies, how its files are written, and which of them go when it is full."""

from __future__ import annotations

import collections
import functools
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import llvmlite

from argand.program.steering import steered
from argand.types import interrupt
from argand.types.errors import InvalidArgument

_LEAST_BYTES = 1 << 16
"""What the smallest file counts for, which bounds their number."""

_BACKDATING = 10
"""Seconds. A write to a file that is dated so far back shows, however coarse the clock."""

_PASSED_OVER = {"__pycache__", "cli", "deploy", "pytorch"}
"""Those packages lie above the session, so nothing in the cache depends on them."""


def _sources(folder: str) -> Iterator[bytes]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            descriptor = os.open(entry, os.O_RDONLY)  # A file object would double the cost.
            yield from iter(functools.partial(os.read, descriptor, 1 << 16), b"")
            os.close(descriptor)
        elif entry.is_dir() and entry.name not in _PASSED_OVER:
            yield from _sources(entry.path)


def _version() -> str:
    digest = hashlib.sha256(llvmlite.__version__.encode())
    for source in _sources(os.path.dirname(os.path.dirname(__file__))):
        digest.update(source)
    return digest.hexdigest()


VERSION = _version()
"""Changes whenever the code that writes code does. Read at once, as an upgrade may replace the files."""


def most_bytes() -> int:
    """Past this, the files that were used longest ago are removed."""
    setting = os.environ.get("ARGAND_CACHE_MB") or "8192"
    if not setting.isdecimal():
        raise InvalidArgument(f"ARGAND_CACHE_MB is {setting!r}; set it to a whole number, or unset it")
    return int(setting) << 20


def location() -> Path:
    """The folder that holds the cache's own. Raises `OSError` if the cache is turned off."""
    if (chosen := os.environ.get("ARGAND_CACHE_DIR")) == "" or steered():
        raise FileNotFoundError("the cache is turned off")
    return Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "argand"))


def private_folder(name: str = "compiled", mode: int = 0o700) -> Path:
    """Raises `OSError` unless only this user or root can write to it, since it holds code that will run."""
    folder = location().absolute() / name
    if not folder.is_dir():
        folder.mkdir(mode, parents=True, exist_ok=True)
    status = folder.stat()
    if hasattr(os, "getuid") and (status.st_uid not in (0, os.getuid()) or status.st_mode & 0o022):
        raise PermissionError(f"{folder} can be written by others")
    return folder


@contextmanager
def writing(path: Path, settled: bool = False) -> Iterator[BinaryIO]:
    """A file that appears whole, or not at all. A `settled` one is never to change, nor to be replaced."""
    draft = path.with_name(f"{os.urandom(8).hex()}.draft")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o644)) as file:
            yield file
            size = file.tell()
        if settled:
            os.utime(draft, (time.time(), time.time() - _BACKDATING))
            if path.exists():  # Another process was quicker, and all should map the one file.
                raise FileExistsError(path)
        os.replace(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if settled:
        mark_used(path)
    _account(path.parent, size)


def mark_used(path: Path) -> None:
    """Keep a settled file from being trimmed. Touching the file itself would look like a change."""
    with interrupt.tolerating(OSError):  # A read-only cache still serves.
        path.with_suffix(".used").touch(0o644)


def _account(folder: Path, size: int) -> None:
    """Trim about as often as the folder grows by a 16th. Drawing lots spares processes a shared count."""
    most = most_bytes()
    if int.from_bytes(os.urandom(8)) % (most // 16 + 1) <= max(size, _LEAST_BYTES):
        with interrupt.tolerating(OSError):  # Another process may be trimming it too.
            _trim(folder, most)


def _trim(folder: Path, most: int) -> None:
    groups = collections.defaultdict(list)
    for entry in os.scandir(folder):
        status = entry.stat()
        groups[entry.name.partition(".")[0]].append((status.st_mtime_ns, status.st_size, entry.path))
    total = 0
    for files in sorted(groups.values(), key=max, reverse=True):
        total += max(sum(size for _, size, _ in files), _LEAST_BYTES)
        if total > most:
            for _, _, path in files:
                with interrupt.tolerating(OSError):  # Windows keeps one that is mapped.
                    os.unlink(path)
