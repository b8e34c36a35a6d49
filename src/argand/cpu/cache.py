"""Compiled programs in the disk cache: a record for each, with its code and the places of its constants."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from argand.cache import packs, records
from argand.cpu.artifact import Artifact, Manifest
from argand.program.allocation import aligned_zeros
from argand.types import interrupt
from argand.types.arrays import Array


def shared(artifact: Artifact, stored: bool = False) -> Artifact:
    """The artifact, with the blocks that other plans already hold in place of its own. See `packs.shared`."""
    return dataclasses.replace(artifact, blocks=packs.shared(artifact.blocks, stored))


class Cache:
    """`settings` are all that code depends on, beside its key and the compiler itself."""

    def __init__(self, settings: str) -> None:
        self._settings = settings
        self.has_kept_all = True

    def note(self, key: str) -> Any:
        return records.note((self._settings, "note", key))

    def write_note(self, key: str, note: Any) -> bool:
        return self._kept(records.write((self._settings, "note", key), note))

    def read(self, key: str) -> Artifact | None:
        if record := records.read((self._settings, "artifact", key)):
            (manifest, places), (code, *small) = record
            loose, opened = iter(packs.shared(list(map(_aligned, small)))), functools.cache(packs.opened)
            with interrupt.tolerating(OSError):
                blocks = [opened(place[0]).block(place[1]) if place else next(loose) for place in places]
                return Artifact(Manifest(**manifest), code, blocks)
        return None

    def write(self, key: str, artifact: Artifact) -> bool:
        """Whether it was kept. It is not unless `shared` has stored all but a few bytes of its constants."""
        places = list(map(packs.place_of, artifact.blocks))
        loose = [block for block, place in zip(artifact.blocks, places) if not place]
        if sum(block.size for block in loose) >= packs.LEAST_BYTES:
            return self._kept(False)
        note, parts = [vars(artifact.manifest), places], [block.tobytes() for block in loose]
        return self._kept(records.write((self._settings, "artifact", key), note, artifact.code, *parts))

    def _kept(self, is_kept: bool) -> bool:
        self.has_kept_all &= is_kept
        return is_kept


def _aligned(contents: bytes) -> Array:
    block = aligned_zeros((len(contents),), np.dtype(np.uint8))
    block[:] = np.frombuffer(contents, np.uint8)
    return block
