"""The files that hold a model's external data. None outside the model's folder is ever opened."""

from __future__ import annotations

import hashlib
import mmap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from argand.types.errors import Fail, InvalidGraph, NoSuchFile
from argand.types.files import Stamp

LFS_POINTER = b"version https://git-lfs"

_MAPPED_BYTES = 1 << 26
"""A smaller file is read. A mapping holds a descriptor, and its file must not change while it lives."""


@dataclass(frozen=True)
class Supplied:
    """External data that the caller gives, as it must for a model that comes as bytes."""

    folder: Path | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    tensors: Mapping[str, bytes] = field(default_factory=dict)


class ExternalFiles:
    def __init__(self, folder: Path | None, supplied: Supplied | None = None) -> None:
        self.supplied = supplied or Supplied()
        self._folder = self.supplied.folder or folder
        self._by_location = {name: memoryview(contents) for name, contents in self.supplied.files.items()}
        self._by_path: dict[Path, memoryview] = {}
        self.mapped: list[Stamp] = []

    def contents(self, location: str, tensor: str) -> memoryview:
        if location not in self._by_location:
            about = f"tensor {tensor!r} is stored in {location!r}"
            try:
                path = self._locate(location, about)
                if path not in self._by_path:
                    self._by_path[path] = self._load(path)
            except (NoSuchFile, InvalidGraph):
                raise
            except (OSError, RuntimeError, ValueError) as error:  # Forbidden, a loop of links, or no name.
                raise Fail(f"{about}, which cannot be read: {error}") from None
            if self._by_path[path][: len(LFS_POINTER)] == LFS_POINTER:
                raise InvalidGraph(f"{about}, which is a Git LFS pointer. Fetch the file with `git lfs pull`")
            self._by_location[location] = self._by_path[path]
        return self._by_location[location]

    def digest(self) -> bytes:
        """Of all that was read, and of which location held what."""
        held: list[tuple[str, bytes | memoryview]] = [
            *self._by_location.items(),
            *self.supplied.tensors.items(),
        ]
        distinct = {id(contents): contents for _, contents in held}
        digests = {key: hashlib.sha256(contents).digest() for key, contents in distinct.items()}
        return b"".join(ascii(name).encode() + digests[id(contents)] for name, contents in held)

    def _load(self, path: Path) -> memoryview:
        if path.stat().st_size < _MAPPED_BYTES:
            return memoryview(path.read_bytes())
        self.mapped.append(Stamp(path))
        with path.open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def _locate(self, location: str, about: str) -> Path:
        relative = PurePath(location.replace("\\", "/"))
        if not location or relative.is_absolute() or ".." in relative.parts:
            raise InvalidGraph(f"{about}. External data must lie inside the model's folder")
        if self._folder is None:
            raise InvalidGraph(f"{about}. Load the model by its path, so that the file can be found")
        path = (self._folder / relative).resolve()
        if not any(path.is_relative_to(home) for home in _homes(self._folder)):
            raise InvalidGraph(f"{about}, which links to a file outside the model's folder. Copy it in")
        if not path.is_file():
            raise NoSuchFile(f"{about}, which is not in {str(self._folder)!r}. Keep the two files together")
        return path


def _homes(folder: Path) -> list[Path]:
    """Where external data may really be: the folder, and the blobs of a Hugging Face cache that holds it."""
    folder = folder.resolve()
    return [folder, *(parent.parent / "blobs" for parent in folder.parents if parent.name == "snapshots")]
