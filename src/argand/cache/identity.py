"""Knowing what a large file holds without reading it again.

A file is known by its device, inode, size, and times of modification and change, of which no program can set
the last. The machine's boot counts too: a crash may lose a file's contents and keep its times.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from argand.cache import records
from argand.types import interrupt
from argand.types.files import marks_of

_TICK, _COARSE_TICK = 50_000_000, 2_100_000_000
"""Nanoseconds for which a file system's clock may stand still. Some count only whole seconds, or pairs."""

_REMEMBERED = 4096

_known: dict[object, str] = {}
"""For a process whose cache is read-only, or off."""


class Marks(NamedTuple):
    device: int
    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, file: BinaryIO | Path) -> Marks:
        return cls(*marks_of(file))

    def are_settled(self) -> bool:
        """Whether they are old enough that a write from now on would leave others."""
        latest = max(self.modified, self.changed)
        return time.time_ns() - latest > (_TICK if latest % 1_000_000 else _COARSE_TICK)


def identified(file: BinaryIO, kind: str, examine: Callable[[BinaryIO], str]) -> str:
    """The digest that `examine` gives for a file. It is called only if the file is new, or has changed."""
    marks = Marks.of(file)
    key = kind, _boot(), marks
    if digest := _known.get(key) or records.note(key):
        return digest
    is_settled, digest = marks.are_settled(), examine(file)
    if is_settled and Marks.of(file) == marks:
        vouch(marks, kind, digest)
    return digest


def vouch(marks: Marks, kind: str, digest: str) -> None:
    """Note the digest of a file whose marks any write would change."""
    if len(_known) >= _REMEMBERED:
        _known.clear()
    _known[key := (kind, _boot(), marks)] = digest
    records.write(key, digest)


@functools.cache
def _boot() -> str:
    with interrupt.tolerating(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return ""
