"""The files that hold a model's external data. None outside the model's folder is ever opened."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import NamedTuple

from argand.cache.originals import Original
from argand.types.errors import Fail, InvalidGraph, NoSuchFile
from argand.types.files import Stamp

LFS_POINTER = b"version https://git-lfs"

_MAPPED_BYTES = 1 << 26
"""A smaller file is read. A mapping holds a descriptor, and its file must not change while it lives."""

_KEPT_OPEN = 16
"""A model may have more files than a process can open."""


class Supplied(NamedTuple):
    """External data that the caller gives, as it must for a model that comes as bytes."""

    folder: Path | None = None
    files: Mapping[str, bytes] = {}
    tensors: Mapping[str, bytes] = {}


class ExternalFiles:
    def __init__(self, folder: Path | None, supplied: Supplied | None = None) -> None:
        supplied = supplied or Supplied()
        self._folder, self.tensors = supplied.folder or folder, supplied.tensors
        self.originals = {name: Original(contents) for name, contents in supplied.files.items()}
        """By location."""
        self.first_tensors: dict[str, str] = {}
        """For each location that had to be found, the tensor that led there."""
        self._by_path: dict[Path, Original] = {}
        self.mapped: list[Stamp] = []

    def open(self, location: str, tensor: str) -> Original:
        if location not in self.originals:
            about = f"tensor {tensor!r} is stored in {location!r}"
            try:
                path = self._locate(location, about)
                if path not in self._by_path:
                    self._by_path[path] = self._opened(path, about)
            except (NoSuchFile, InvalidGraph):
                raise
            except (OSError, RuntimeError, ValueError) as error:  # Forbidden, a loop of links, or no name.
                raise Fail(f"{about}, which cannot be read: {error}") from None
            self.originals[location], self.first_tensors[location] = self._by_path[path], tensor
        return self.originals[location]

    def digest(self) -> bytes:
        """Of all that was opened, and of which location held what."""
        digests = [(name, bytes.fromhex(original.digest)) for name, original in self.originals.items()]
        digests += [(name, hashlib.sha256(contents).digest()) for name, contents in self.tensors.items()]
        return b"".join(ascii(name).encode() + digest for name, digest in digests)

    def _opened(self, path: Path, about: str) -> Original:
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise InvalidGraph(f"{about}, which is a Git LFS pointer. Fetch the file with `git lfs pull`")
        if is_mapped := path.stat().st_size >= _MAPPED_BYTES:
            self.mapped.append(Stamp(path))
        return Original(path, is_mapped, by_name=len(self._by_path) >= _KEPT_OPEN)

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
