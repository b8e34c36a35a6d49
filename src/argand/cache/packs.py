"""Weights, held once: in files that every plan, session and process maps, or failing that, in memory.

A block of weights is known by its digest. A pack holds blocks, then a table of them in JSON, then the length
of that. It is named by the digest of its table.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import mmap
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from argand.cache import folder
from argand.cache.identity import Marks, identified, vouch
from argand.program.allocation import ALIGNMENT, HUGE_PAGE
from argand.types import interrupt
from argand.types.arrays import Array
from argand.types.files import is_mapped
from argand.types.locks import compiling

LEAST_BYTES = 1 << 18
"""Fewer are not worth a pack, which holds a descriptor while it is mapped."""

_HASHED_ON_THREADS = 1 << 24

_mapped: weakref.WeakValueDictionary[tuple[Path, Marks], Pack] = weakref.WeakValueDictionary()
_loose: weakref.WeakValueDictionary[str, Array] = weakref.WeakValueDictionary()


class Pack(mmap.mmap):
    """It stays mapped for as long as any of its blocks lives."""

    name: str
    table: dict[str, list[int]]
    """The offset and the size of each block."""
    _lent: weakref.WeakValueDictionary[str, Array]

    def block(self, digest: str) -> Array:
        offset, size = self.table[digest]
        return self._lent.setdefault(digest, np.ndarray((size,), np.uint8, self, offset))


def opened(name: str) -> Pack:
    """Raises `OSError` if it is missing or damaged."""
    path = folder.private_folder() / f"{name}.pack"
    with path.open("rb") as file:
        if (pack := _mapped.get(key := (path, Marks.of(file)))) is None:
            if identified(file, "pack", _true_name) != name:
                path.unlink()
                raise OSError(f"{path} is damaged")
            pack = _map(file)
            pack.name, pack.table, pack._lent = name, json.loads(_table(pack)), weakref.WeakValueDictionary()
            with compiling:
                pack = _mapped.setdefault(key, pack)
    folder.mark_used(path)
    return pack


def _map(file: BinaryIO) -> Pack:
    pack = Pack(file.fileno(), 0, access=mmap.ACCESS_READ)
    with contextlib.suppress(AttributeError, OSError):  # Only Linux has them, and not always.
        pack.madvise(mmap.MADV_HUGEPAGE)
    return pack


def place_of(block: Array) -> tuple[str, str] | None:
    """The name of the pack that a block lies in, if it does, and its digest."""
    if not isinstance(pack := block.base, Pack):
        return None
    return pack.name, next(digest for digest in pack.table if pack._lent.get(digest) is block)


def shared(blocks: Sequence[Array], stored: bool = False) -> list[Array]:
    """The blocks, or equal ones that this process holds already. If `stored`, new ones go into a pack."""
    # One that is mapped from the model's own file takes no memory, so it is less worth a copy.
    cost = sum(block.size * (2 if is_mapped(block) else 1) for block in blocks)
    stored = stored and cost <= folder.most_bytes() // 2 and _is_on()
    # A model's own file may change, and so must not stand for its digest.
    wanted = [block for block in blocks if stored or not is_mapped(block)]
    digests = dict(zip(map(id, wanted), _digests(wanted)))
    homes = {digest: pack for pack in (_sound_packs() if stored else ()) for digest in pack.table}
    new = {digests[id(block)]: block for block in wanted if digests[id(block)] not in homes}
    if stored and sum(block.size for block in new.values()) >= LEAST_BYTES:
        with interrupt.tolerating(OSError):
            homes |= dict.fromkeys(new, _packed(new))

    def held(block: Array) -> Array:
        if (digest := digests.get(id(block), "")) in homes:
            return homes[digest].block(digest)
        return block if is_mapped(block) else _loose.setdefault(digest, block)

    return list(map(held, blocks))


def _is_on() -> bool:
    with interrupt.tolerating(OSError):
        return bool(folder.private_folder())
    return False


def _sound_packs() -> Iterator[Pack]:
    """Those that this process has mapped, and that are still in the cache as they were."""
    with compiling:
        mapped = list(_mapped.items())
    for (path, marks), pack in mapped:
        with interrupt.tolerating(OSError):
            if path.parent == folder.private_folder() and Marks.of(path) == marks:
                yield pack


def _packed(blocks: Mapping[str, Array]) -> Pack:
    places, end = {}, 0
    for digest, block in blocks.items():
        places[digest] = end, block.size
        end += block.size + -block.size % ALIGNMENT
    table = json.dumps(places).encode()
    name = hashlib.sha256(table).hexdigest()
    with interrupt.tolerating(OSError):
        return opened(name)
    path = folder.private_folder() / f"{name}.pack"
    padded = [part for block in blocks.values() for part in (block.data, bytes(-block.size % ALIGNMENT))]
    with interrupt.tolerating(FileExistsError):
        with folder.writing(path, settled=True) as file:
            _write_by_huge_pages(file, [*padded, table, len(table).to_bytes(8)])
        if not any(map(is_mapped, blocks.values())):  # Those may have changed since they were hashed.
            vouch(Marks.of(path), "pack", name)
    return opened(name)


def _write_by_huge_pages(file: BinaryIO, parts: Sequence[Any]) -> None:
    """Linux keeps what is written in such pieces on huge pages, where the file system allows."""
    page, used = memoryview(bytearray(HUGE_PAGE)), 0
    for part in (memoryview(each) for each in parts):
        while count := min(len(part), HUGE_PAGE - used):
            page[used : used + count], part, used = part[:count], part[count:], used + count
            if used == HUGE_PAGE:
                file.write(page)
                used = 0
    file.write(page[:used])


def _table(pack: mmap.mmap) -> bytes:
    return pack[max(len(pack) - 8 - int.from_bytes(pack[-8:]), 0) : -8]


def _true_name(file: BinaryIO) -> str:
    """The name that a pack should have, or none if a block differs from its digest."""
    if not Marks.of(file).size:
        return ""
    pack = _map(file)
    if (name := hashlib.sha256(table := _table(pack)).hexdigest()) != Path(file.name).stem:
        return ""
    places = json.loads(table)
    blocks = [memoryview(pack)[offset : offset + size] for offset, size in places.values()]
    return name if _digests(blocks) == list(places) else ""


def _digests(blocks: Sequence[Any]) -> list[str]:
    def digest(block: Any) -> str:
        return hashlib.sha256(block).hexdigest()

    if sum(map(len, blocks)) < _HASHED_ON_THREADS:
        return list(map(digest, blocks))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
        return list(threads.map(digest, blocks))
