"""Sampling an image whose channels lie apart. From a copy with them side by side, a sample is one load."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from argand import program as p
from argand.cpu.machine import Machine
from argand.cpu.tactics.expand import stored
from argand.program.builder import compact
from argand.program.graph import Program, Step, Value
from argand.program.indexing import Gather
from argand.program.movement import Broadcast, Iota, Reshape
from argand.program.rebuild import rebuild
from argand.program.steering import pays
from argand.types import dims


def gather_by_rows(program: Program, machine: Machine) -> Program:
    gathers = [step for step in program.walk() if isinstance(step.primitive, Gather)]
    taken = Counter[Value]()
    for step in gathers:
        taken[step.inputs[0]] += dims.hint(step.outputs[0].size)

    def rule(step: Step, inputs: Sequence[Value]) -> Value | None:
        if not isinstance(step.primitive, Gather) or (axis := _channel_axis(inputs[1:])) is None:
            return None
        x, *indices = inputs
        is_reread = taken[step.inputs[0]] >= machine.gathered_again * dims.hint(x.size)
        if not pays("gather_rows", is_reread and dims.hint(x.shape[axis]) >= machine.lanes(x.dtype)):
            return None
        return p.gather(
            stored(p.moveaxis(x, axis, -1)), [*indices[:axis], *indices[axis + 1 :], indices[axis]]
        )

    return (
        rebuild(program, rule) if any(_channel_axis(x.inputs[1:]) is not None for x in gathers) else program
    )


def _channel_axis(indices: Sequence[Value]) -> int | None:
    """The source's last axis that is taken whole, if the later ones are indexed alike all along it."""
    for axis in reversed(range(len(indices))):
        if _counts(indices[axis]) and len(own := _varying(indices[axis])) == 1:
            others = (_varying(x) for x in indices if x is not indices[axis])
            return axis if axis < len(indices) - 1 and all(map(own.isdisjoint, others)) else None
    return None


def _counts(index: Value) -> bool:
    if index.constant is not None:
        return np.array_equal(flat := compact(index.constant).ravel(), np.arange(flat.size))
    if index.step and isinstance(index.step.primitive, Broadcast | Reshape):
        return _counts(index.step.inputs[0])
    return bool(index.step and isinstance(index.step.primitive, Iota))


def _varying(index: Value) -> set[int]:
    """The axes of the result along which an index may change."""
    shape = index.shape
    if index.constant is not None:
        shape = compact(index.constant).shape
    elif index.step and isinstance(index.step.primitive, Broadcast):
        shape = index.step.inputs[0].shape
    return {axis for axis, size in enumerate(shape) if not dims.same(size, 1)}
