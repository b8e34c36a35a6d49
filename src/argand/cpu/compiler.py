"""From a schedule to an artifact."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from argand.cpu.artifact import Artifact, Manifest
from argand.cpu.kernels.driver import define_entry
from argand.cpu.runtime.cores import available_cores
from argand.llvm import jit
from argand.llvm.emitter import Emitter
from argand.llvm.language import Module
from argand.llvm.units import Units
from argand.program.allocation import ALIGNMENT, aligned_zeros
from argand.program.graph import Array
from argand.program.passes import Pass, run_passes
from argand.program.target import Target
from argand.schedule.ir import Argument, Schedule, describe
from argand.types import dtypes, progress

_OWN_BLOCK = 1 << 18
"""A constant of this many bytes is a block by itself, so that the plans of a model can share it."""


def compile_schedule(
    schedule: Schedule,
    target: Target,
    timed: bool = False,
    rename: jit.Renaming | None = None,
    apart: bool = False,
) -> Artifact:
    """With `apart`, each constant is a block by itself."""
    progress.begin("kernels")
    with Emitter(target, available_cores()) as emitter:
        module = Units(target, emitter) if Units.suit(target) and not rename else Module()
        entry = define_entry(module, schedule, target, timed)
        run_passes(module, [Pass("llvm", lambda module: module, False, str, lambda _: ())])
        code = module.link() if isinstance(module, Units) else jit.compile_object(str(module), target, rename)
    blocks, places = _blocks([np.asarray(buffer.contents) for buffer in entry.constants], apart)
    manifest = Manifest(
        dataclasses.asdict(entry.regions),
        [symbol.key for symbol in entry.symbols],
        entry.given,
        list(map(_port, schedule.inputs)),
        list(map(_port, schedule.outputs)),
        places,
        [(verify.origin, verify.check.message or f"{verify.check.condition}") for verify in entry.checks],
        [(describe(launch.kernel), list(filter(None, launch.origins))) for launch in entry.launches],
        [(each.input, each.output, each.axis, each.extra) for each in schedule.donations],
        [(invocation.serial, word) for invocation, word in entry.calls.items()],
    )
    return Artifact(manifest, code, blocks)


def _port(port: Argument) -> dict[str, Any]:
    shape = [size if isinstance(size, int) else str(size) for size in port.shape]
    return {"dtype": dtypes.to_onnx(port.buffer.dtype), "shape": shape, "external": port.external}


def _blocks(constants: list[Array], apart: bool) -> tuple[list[Array], list[tuple[int, int]]]:
    """The small constants side by side in the order of their use, then each large one."""
    raw = [np.require(array, requirements="A").reshape(-1).view(np.uint8) for array in constants]
    large: list[Array] = []
    places, end = [], 0
    for data in raw:
        if apart or data.size >= _OWN_BLOCK:
            large.append(data)
            places.append((len(large), 0))
        else:
            places.append((0, end))
            end += -(-data.size // ALIGNMENT) * ALIGNMENT
    small = aligned_zeros((end,), np.dtype(np.uint8))
    for data, (block, offset) in zip(raw, places):
        if block == 0:
            small[offset : offset + data.size] = data
    return [small, *large], places
