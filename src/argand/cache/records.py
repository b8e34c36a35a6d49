"""Small entries of the cache, which are read whole and checked each time.

A file is three parts, of which two are lines: a digest of the rest; JSON, with the note and the lengths of
the byte strings; and those strings.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from argand.cache.folder import VERSION, private_folder, writing
from argand.types import interrupt


class Record(NamedTuple):
    note: Any
    parts: list[bytes]


def _path(key: object) -> Path:
    return private_folder() / f"{hashlib.sha256(ascii((VERSION, key)).encode()).hexdigest()}.record"


def _checksum(path: Path, body: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + body).hexdigest().encode()


def read(key: object) -> Record | None:
    """What was written under a key that has the same `ascii`, if that is still there and whole."""
    with interrupt.tolerating(OSError):
        checksum, _, body = (path := _path(key)).read_bytes().partition(b"\n")
        if checksum == _checksum(path, body):
            with interrupt.tolerating(OSError):  # A read-only cache still serves.
                os.utime(path)
            text, _, data = body.partition(b"\n")
            note, lengths = json.loads(text)
            spans = itertools.pairwise(itertools.accumulate(lengths, initial=0))
            return Record(note, [data[start:end] for start, end in spans])
    return None


def note(key: object) -> Any:
    record = read(key)
    return record and record.note


def write(key: object, note: Any, *parts: bytes) -> bool:
    """Whether it was kept. The note is anything that JSON holds."""
    with interrupt.tolerating(OSError):
        with writing(path := _path(key)) as file:
            text = json.dumps([note, list(map(len, parts))], separators=(",", ":"))
            body = b"".join([text.encode(), b"\n", *parts])
            file.write(_checksum(path, body) + b"\n" + body)
        return True
    return False
