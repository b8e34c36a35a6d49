"""A library's machine code and weights."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from argand.cpu.runtime.native import define_runtime
from argand.engine.ahead import WholePlan
from argand.engine.compiled import Compiled
from argand.engine.cpu import object_code
from argand.llvm import jit
from argand.llvm.language import Module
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


def symbol(name: str, place: int, function: str) -> str:
    """What a library calls a function of one of its plans."""
    return f"{name}_{function}{place if function in _ENTRY_POINTS else ''}"


def with_others(compiled: Compiled[WholePlan], targets: Sequence[Target], name: str) -> Compiled[WholePlan]:
    """The plans, and after them the same again for each further target."""
    plans = list(compiled.plans)
    for target in targets:
        for plan in compiled.plans:
            artifact = object_code(plan.program, target, partial(symbol, name, len(plans)))
            plans.append(replace(plan, artifact=artifact))
    return replace(compiled, plans=plans)


def write_runtime(name: str, target: Target, folder: Path) -> None:
    module = Module()
    define_runtime(module, target, exported=True)
    (folder / "runtime.o").write_bytes(jit.compile_object(str(module), target, f"{name}_{{}}".format))


def write_plans(compiled: Compiled[Any], folder: Path, weights: Weights) -> list[list[int]]:
    """Gives, for each plan, where each of its constants is among the weights."""
    starts = {id(block): weights.offset(block) for block in compiled.weights}
    artifacts = [plan.artifact for plan in compiled.plans]
    for place, artifact in enumerate(artifacts):
        (folder / f"plan{place}.o").write_bytes(artifact.code)
    return [[starts[id(each.blocks[b])] + at for b, at in each.manifest.constants] for each in artifacts]
