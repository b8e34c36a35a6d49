"""A library's machine code and weights."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from argand.cpu.artifact import Manifest, compile_schedule
from argand.cpu.runtime.native import define_runtime
from argand.cpu.tactics import schedule
from argand.deploy.build.plans import Plan, refusal
from argand.llvm import jit
from argand.llvm.language import Module
from argand.program import Decline
from argand.program.allocation import ALIGNMENT
from argand.program.target import Target
from argand.types.arrays import Array

_ENTRY_POINTS = ("argand_measure", "argand_run")


class Weights:
    """One file of constants, in which what several plans have alike is kept once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offsets: dict[bytes, int] = {}

    def offset(self, array: Array) -> int:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        if (digest := hashlib.sha256(data).digest()) not in self._offsets:
            self._offsets[digest] = self._file.tell()
            self._file.write(data)
            self._file.write(bytes(-self._file.tell() % ALIGNMENT))
        return self._offsets[digest]


def write_runtime(name: str, target: Target, folder: Path) -> None:
    module = Module()
    define_runtime(module, target, exported=True)
    (folder / "runtime.o").write_bytes(jit.compile_object(str(module), target, f"{name}_{{}}".format))


def write_plan(
    name: str, number: int, plan: Plan, target: Target, folder: Path, weights: Weights
) -> tuple[Manifest, Sequence[int]]:
    """Gives how to call it, and where each of its constants is among the weights."""

    def rename(function: str) -> str:
        return f"{name}_{function}{number if function in _ENTRY_POINTS else ''}"

    try:
        artifact = compile_schedule(schedule(plan.program, target), target, rename=rename)
    except Decline as reason:
        raise refusal([str(reason)]) from None
    (folder / f"plan{number}.o").write_bytes(artifact.code)
    places = artifact.manifest.constants
    # A constant ends where the next one in its block begins.
    ends = {}
    starts = sorted(set(places))
    for (block, start), following in zip(starts, [*starts[1:], (-1, 0)]):
        ends[block, start] = following[1] if following[0] == block else len(artifact.blocks[block])
    return artifact.manifest, [weights.offset(artifact.blocks[b][at : ends[b, at]]) for b, at in places]
