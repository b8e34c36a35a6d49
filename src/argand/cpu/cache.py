"""The disk cache of compiled programs. Whatever is wrong with it costs only time.

Each plan has a small JSON record, named by its key. Code and constants are files named by the digest of
their contents, which is checked whenever one is read.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from argand.cpu.artifact import Artifact, Manifest
from argand.program.allocation import aligned_zeros
from argand.program.graph import Array
from argand.program.steering import steered
from argand.types import interrupt
from argand.types.files import is_mapped

MOST_BYTES = 4 << 30
"""Past this, the files that were used longest ago are removed."""

_in_memory: weakref.WeakValueDictionary[str, Array] = weakref.WeakValueDictionary()


def _digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()


def shared(artifact: Artifact) -> Artifact:
    """The artifact, with the blocks that other plans already hold in place of its own."""
    blocks = [
        block if is_mapped(block) else _in_memory.setdefault(_digest(block), block)
        for block in artifact.blocks
    ]  # A file may change, and so must not stand for its digest.
    return dataclasses.replace(artifact, blocks=blocks)


_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_VERSION = _digest(b"".join(map(Path.read_bytes, _SOURCES)) + llvmlite.__version__.encode())
"""Changes whenever the code that writes code does. Read at once, as an upgrade may replace the files."""


def _folder() -> Path:
    """Raises `OSError` unless the folder is this user's alone, since the cache holds code that will run."""
    if (chosen := os.environ.get("ARGAND_CACHE_DIR")) == "" or steered():
        raise FileNotFoundError("the cache is turned off")
    folder = Path(
        chosen or Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "argand")
    )
    folder /= "compiled"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"{folder} can be written by others")
    return folder


class Cache:
    """`settings` are all that code depends on, beside its key and the compiler itself."""

    def __init__(self, settings: str) -> None:
        self._settings = settings

    def _name(self, key: str) -> str:
        return _digest(f"{_VERSION} {self._settings} {key}".encode()) + ".plan"

    def _record(self, key: str) -> dict[str, Any]:
        with interrupt.tolerating(OSError):
            checksum, _, text = _used(_folder() / self._name(key)).read_bytes().partition(b"\n")
            if checksum == _digest(text).encode():
                return json.loads(text)
        return {}

    def note(self, key: str) -> Any:
        return self._record(key).get("note")

    def read(self, key: str, note: Any) -> Artifact | None:
        record = self._record(key)
        if "code" not in record or json.dumps(record["note"]) != json.dumps(note):
            return None
        digests, found = [record["code"], *record["blocks"]], []
        for digest in digests:  # Each is tried, so that all the damage is removed at once.
            with interrupt.tolerating(OSError):
                found.append(_read_block(digest))
        if len(found) < len(digests):
            return None
        return Artifact(Manifest(**record["manifest"]), found[0].tobytes(), found[1:])

    def write(self, key: str, note: Any, artifact: Artifact | None) -> None:
        """Keep a note, and an artifact that is `shared`."""
        record, files = {"note": note}, {}
        if artifact:
            known = {id(block): digest for digest, block in list(_in_memory.items())}
            code, digests = _digest(artifact.code), [known.get(id(b)) or _digest(b) for b in artifact.blocks]
            record |= {"manifest": dataclasses.asdict(artifact.manifest), "code": code, "blocks": digests}
            files = {code: memoryview(artifact.code), **{d: b.data for d, b in zip(digests, artifact.blocks)}}
        if sum(data.nbytes for data in files.values()) > MOST_BYTES // 2:
            return
        text = json.dumps(record).encode()
        with interrupt.tolerating(OSError):
            folder = _folder()
            for name, data in files.items():
                if not (folder / name).exists():
                    _write_atomically(folder / name, data)
                _used(folder / name)
            _write_atomically(folder / self._name(key), _digest(text).encode() + b"\n" + text)
            _trim(folder)


def _used(path: Path) -> Path:
    with interrupt.tolerating(OSError):  # A read-only cache still serves.
        os.utime(path)
    return path


def _read_block(digest: str) -> Array:
    if (block := _in_memory.get(digest)) is not None:
        return block
    path = _used(_folder() / digest)
    with path.open("rb") as file:
        block = aligned_zeros((os.fstat(file.fileno()).st_size,), np.dtype(np.uint8))
        file.readinto(block.data)
    if _digest(block) != digest:
        path.unlink()
        raise OSError(f"{path} is damaged")
    return _in_memory.setdefault(digest, block)


def _write_atomically(path: Path, data: bytes | memoryview) -> None:
    handle, temporary = tempfile.mkstemp(dir=path.parent)
    try:
        with open(handle, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def _trim(folder: Path) -> None:
    files = [(entry.stat().st_mtime, entry.stat().st_size, entry.path) for entry in os.scandir(folder)]
    total = 0
    for _, size, path in sorted(files, reverse=True):
        if (total := total + max(size, 1 << 18)) > MOST_BYTES:  # The floor also bounds the number of files.
            os.unlink(path)
