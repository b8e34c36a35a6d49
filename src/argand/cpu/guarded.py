"""A debugging mode in which generated code that touches memory outside a buffer dies at once.

Every input, output, constant and working buffer lies against pages that cannot be touched. Inputs and
constants cannot be written, and the others begin each run with all their bits set, which is NaN.
"""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from argand.codegen.guards import guarded_array
from argand.cpu.artifact import Artifact
from argand.cpu.executable import CpuExecutable
from argand.cpu.runtime.workspace import Regions, Status, Word
from argand.types.arrays import Array
from argand.types.errors import Fail, InvalidArgument

_WORDS = ctypes.POINTER(ctypes.c_int64)
_RESERVE = ctypes.CFUNCTYPE(ctypes.c_int64, _WORDS, _WORDS, ctypes.c_int64)


def guarded_side() -> str:
    """Which side of each buffer `ARGAND_GUARD_PAGES` asks to guard, or nothing."""
    side = os.environ.get("ARGAND_GUARD_PAGES", "")
    if side not in ("", "end", "start"):
        raise InvalidArgument(f"ARGAND_GUARD_PAGES is {side!r}; set it to 'end' or 'start', or unset it")
    return side


class GuardedExecutable(CpuExecutable):
    """Runs an artifact whose constants and buffers were kept apart."""

    def __init__(self, artifact: Artifact, threads: int, side: str) -> None:
        self._side = side
        self._reserve = _RESERVE(functools.partial(_reserve, side, {}))
        artifact = dataclasses.replace(artifact, blocks=self._copies(artifact.blocks))
        address = ctypes.cast(self._reserve, ctypes.c_void_p).value or 0
        super().__init__(artifact, threads, {"argand_reserve": address})
        self._empty = functools.partial(guarded_array, side)
        self._call = functools.partial(_call_afresh, self._call, self._regions)
        self._finaliser.detach()  # Its memory is not the C library's.

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        try:
            return [np.array(y) for y in super().run(self._copies(inputs))]
        except MemoryError as error:
            raise Fail(f"there is not enough memory to guard the inputs: {error}") from None

    def _copies(self, arrays: Sequence[Array]) -> list[Array]:
        return [guarded_array(self._side, x.shape, x.dtype, x) for x in arrays]


def _call_afresh(call: Callable[..., int], regions: Regions, workspace: Array, *arrays: Array) -> int:
    workspace[Word.SCRATCH : Word.PORTS] = workspace[regions.slots : regions.times] = 0
    return call(workspace, *arrays)


def _reserve(side: str, held: dict[int, Array], workspace: Any, slot: Any, size: int) -> int:
    """`argand_reserve`, with an exact capacity. A loop asks again at each turn, and expects its contents."""
    if not slot[0] or slot[1] != size:
        try:
            memory = held[ctypes.addressof(slot.contents)] = guarded_array(side, (size,), np.dtype(np.uint8))
        except MemoryError:
            workspace[Word.STATUS] = Status.OUT_OF_MEMORY
            return 0
        slot[0], slot[1] = memory.ctypes.data, size
    return int(slot[0])
