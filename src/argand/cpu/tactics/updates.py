"""Letting a loop write a few elements of what it carries, without copying the rest in every turn.

The scheduler reads a value as late as it likes. So what a turn has read of the array before the write is
first set aside, in a step of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from argand.cpu.machine import Machine
from argand.program.builder import emit
from argand.program.control import Loop
from argand.program.graph import Block, Primitive, Program, Step, Value
from argand.program.indexing import Gather, Scatter
from argand.program.movement import Reshape, Slice, Transpose
from argand.program.rebuild import rebuild
from argand.schedule.layout import Placement, before_view
from argand.schedule.site import Site


@dataclass(frozen=True)
class Update(Scatter):
    """A scatter that takes over its first input, which nothing reads afterwards."""


@dataclass(frozen=True)
class SetAside(Primitive):
    """A copy, made at this very place in the program."""


def update_in_place(program: Program) -> Program:
    """No later pass may move or share steps."""
    bodies = (step.primitive.body for step in program.walk() if isinstance(step.primitive, Loop))
    updates = {step: reads for body in bodies for step, reads in _updates(body)}
    early = {value for reads in updates.values() for value in reads}

    def rule(step: Step, inputs: Sequence[Value]) -> Value | None:
        if step not in updates and early.isdisjoint(step.outputs):
            return None
        primitive, (result,) = step.primitive, step.outputs
        if isinstance(primitive, Scatter):
            return emit(Update(primitive.function), inputs, result.dtype, result.shape)
        read = emit(primitive, inputs, result.dtype, result.shape)
        return emit(SetAside(), [read], result.dtype, result.shape)

    return rebuild(program, rule) if updates else program


def _updates(body: Block) -> Iterator[tuple[Step, list[Value]]]:
    """Each scatter that can be done in place, with the values to set aside before it."""
    readers: dict[Value, list[Step | None]] = defaultdict(list, {value: [None] for value in body.outputs})
    for step in body.steps:
        for value in step.reads():
            readers[value].append(step)
    owned, done = set(body.inputs), set[Step | None]()
    for step in body.steps:
        if isinstance(step.primitive, Scatter) and (array := _untransposed(step.inputs[0])) in owned:
            reads = _reads(array, step, readers)
            if step.inputs.count(step.inputs[0]) == 1 and all(
                x not in owned and x.step in done for x in reads
            ):
                owned.add(step.outputs[0])
                yield step, reads
        done.add(step)


def _untransposed(x: Value) -> Value:
    return x.step.inputs[0] if x.step and isinstance(x.step.primitive, Transpose) else x


def _reads(value: Value, scatter: Step, readers: Mapping[Value, list[Step | None]]) -> list[Value]:
    """The least parts of a value that hold all that is read of it, but by the scatter."""
    parts = []
    for reader in readers[value]:
        if reader is scatter and value is scatter.inputs[0]:
            continue
        if reader and isinstance(reader.primitive, Slice | Reshape | Transpose):
            parts += _reads(reader.outputs[0], scatter, readers)
        elif reader and isinstance(reader.primitive, Gather):
            parts.append(reader.outputs[0])
        else:
            return [value]
    return parts


def taken_over(site: Site) -> Placement:
    """Where the first input of an update lies."""
    x = site.step.inputs[0]
    place = site.storage.placed[array := _untransposed(x)]
    view = None if array is x else x.step
    return Placement(place.buffer, lambda index: place.layout(before_view(view, index) if view else index))


def plan_set_aside(site: Site, machine: Machine) -> None:
    site.storage.placed[site.final] = site.storage.materialise(site.step.inputs[0])
