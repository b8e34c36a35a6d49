"""A model's files as they were when it was opened, to be read again whatever has become of them since."""

from __future__ import annotations

import hashlib
import io
import mmap
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from argand.cache import folder
from argand.cache.identity import Marks, identified, vouch
from argand.types import interrupt
from argand.types.errors import Fail

SMALL_BYTES = 1 << 20
"""A smaller file is simply held in memory."""

_WINDOW = 1 << 22
"""The bytes that are mapped at a time, so that hashing a file takes no memory."""


class _Open(io.FileIO):
    """A file that is kept open, and so outlasts its name. It pickles as that name, or as its contents."""

    def __del__(self) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return (Path, (self.name,)) if isinstance(self.name, str) else (bytes, (bytes(_mapped(self)),))


class Original:
    """The contents of a file, or bytes.

    One that is `in_place` is too large to be copied. One that goes `by_name` keeps no file open, and nor
    does any on Windows, where an open file cannot be replaced.
    """

    def __init__(self, source: Path | bytes, in_place: bool = False, by_name: bool = False) -> None:
        self.in_place, self._by_name = in_place, by_name or os.name == "nt"
        self._label = repr(str(source)) if isinstance(source, Path) else "the model"
        if isinstance(source, Path) and not in_place and source.stat().st_size < SMALL_BYTES:
            source = source.read_bytes()
        self._places: list[bytes | _Open | Path]
        """Where the contents may be. Each file is checked whenever it is used."""
        if isinstance(source, bytes):
            self._places, self.size, self.digest = [source], len(source), hashlib.sha256(source).hexdigest()
        else:
            file = _Open(str(source.absolute()))
            self.size, self.digest, self._places = Marks.of(file).size, _digest(file), [self._kept(file)]
        self._is_secure = in_place or self.size < SMALL_BYTES

    def _kept(self, file: _Open) -> _Open | Path:
        if not self._by_name:
            return file
        file.close()
        return Path(str(file.name))

    def contents(self) -> memoryview:
        """They may be a window on a file, so take what is needed, and then `check`."""
        for place in self._places:
            if isinstance(place, bytes):
                return memoryview(place)
            with (
                interrupt.tolerating(OSError),
                _Open(place) if isinstance(place, Path) else nullcontext(place) as file,
            ):
                if self._is_in(file):
                    return _mapped(file)
        raise Fail(f"{self._label} has changed since it was opened, and is needed again. Open a new session")

    def check(self) -> None:
        """Raise `Fail` if the contents are no longer to be had."""
        self.contents()

    def _is_in(self, file: BinaryIO) -> bool:
        return Marks.of(file).size == self.size and _digest(file) == self.digest

    def secure(self, at_any_cost: bool) -> None:
        """Keep a copy that nobody will overwrite: in the cache, or `at_any_cost` in a temporary file."""
        if self._is_secure:
            return
        # A copy that is only in reserve is not examined until it is needed.
        relied_on = at_any_cost or isinstance(self._places[0], bytes)
        with interrupt.tolerating(OSError):
            copy = self._kept(self._cached(examined=relied_on))
            self._places = [copy, *(place for place in self._places if not isinstance(place, bytes))]
            self._is_secure = True
        if at_any_cost and not self._is_secure:
            self._places, self._is_secure = [self._set_aside()], True

    def _cached(self, examined: bool) -> _Open:
        path = folder.private_folder() / f"{self.digest}.model"
        if examined and path.exists() and not self._is_in(_Open(path)):
            path.unlink()
        if not path.exists():
            if self.size > folder.most_bytes() // 4:
                raise OSError("it would crowd out the code")
            with interrupt.tolerating(FileExistsError):
                with folder.writing(path, settled=True) as draft:
                    self._copy_to(draft)
                vouch(Marks.of(path), "file", self.digest)
        folder.mark_used(path)
        return _Open(str(path))

    def _set_aside(self) -> bytes | _Open:
        import tempfile

        if not self._by_name:
            with interrupt.tolerating(OSError), tempfile.TemporaryFile() as file:
                self._copy_to(file)
                return _Open(os.dup(file.fileno()))
        self._copy_to(memory := io.BytesIO())
        return memory.getvalue()

    def _copy_to(self, file: Any) -> None:
        file.write(self.contents())
        file.flush()
        self.check()


def _mapped(file: BinaryIO) -> memoryview:
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if Marks.of(file).size else b"")


def _digest(file: BinaryIO) -> str:
    return identified(file, "file", _hashed)


def _hashed(file: BinaryIO) -> str:
    """By mapping and not by reading, since a forked child shares the file's position."""
    digest, size = hashlib.sha256(), Marks.of(file).size
    for offset in range(0, size, _WINDOW):
        length = min(_WINDOW, size - offset)
        with mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=offset) as window:
            digest.update(window)
    return digest.hexdigest()
