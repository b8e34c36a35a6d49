"""Letting a loop or a stream write a few elements of what it carries, without copying the rest each time.

The scheduler reads a value as late as it likes. So what a turn has read of the array before the write is
first set aside, in a step of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from argand.cpu.machine import Machine
from argand.program.builder import emit
from argand.program.control import Loop
from argand.program.graph import Block, Primitive, Program, Step, Value
from argand.program.indexing import Gather, Scatter
from argand.program.movement import Assemble, Reshape, Slice, Transpose, broadcast_to, positions
from argand.program.rebuild import rebuild
from argand.schedule.donation import writes
from argand.schedule.layout import Placement, before_view
from argand.schedule.site import Site
from argand.types import dims

_FEW = 8
"""A donated input is written in place if that is at most one element in so many, since each is journalled."""


@dataclass(frozen=True)
class Update(Scatter):
    """A scatter that takes over its first input, which nothing reads afterwards."""


@dataclass(frozen=True)
class SetAside(Primitive):
    """A copy, made at this very place in the program."""


def update_in_place(program: Program) -> Program:
    """No later pass may move or share steps."""
    program = _with_late_scatters(program)
    bodies = (step.primitive.body for step in program.walk() if type(step.primitive) is Loop)
    updates = {step: reads for body in bodies for step, reads in _updates(body, body.inputs)}
    states = [program.inputs[place] for place in program.donated.values()]
    possible = dict(_updates(program, states)) if states else {}
    for steps in _donated_writes(program):
        scatters = [step for step in steps if isinstance(step.primitive, Scatter)]
        if all(step in possible for step in scatters):
            updates |= {step: possible[step] for step in scatters}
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


def _donated_writes(program: Program) -> Iterator[list[Step]]:
    """For each donated input that has a few elements written, the steps from it to its output."""
    given = dims.symbols(*(size for x in program.inputs for size in x.shape))
    for output, place in program.donated.items():
        steps = writes(program.inputs[place], program.outputs[output], _is_write)
        written = sum(
            x.size
            for step in steps
            for x in step.inputs[1 : 2 if isinstance(step.primitive, Scatter) else None]
        )
        if dims.symbols(written) <= given and _FEW * dims.hint(written) <= dims.hint(
            program.inputs[place].size
        ):
            yield steps


def _is_write(step: Step) -> bool:
    if isinstance(step.primitive, Assemble):
        return set(step.primitive.regions[0].steps) == {1} and dims.same_shape(
            step.inputs[0].shape, step.outputs[0].shape
        )
    return isinstance(step.primitive, Scatter)


def _with_late_scatters(program: Program) -> Program:
    """Each write to a donated input as a scatter, and as late as it can be: after reads of the old value."""
    chosen = {step for steps in _donated_writes(program) for step in steps}
    if not chosen:
        return program
    waiting: dict[Value, Step] = {}
    ordered: list[Step] = []

    def release(values: Iterable[Value]) -> None:
        due, pending = set(), list(values)
        while pending:
            if step := waiting.pop(pending.pop(), None):
                due.add(step)
                pending += step.inputs
        ordered.extend(filter(due.__contains__, program.steps) if due else ())

    for step in program.steps:
        if step in chosen:
            waiting[step.outputs[0]] = step
        else:
            release(step.reads())
            ordered.append(step)
    release(program.outputs)

    def rule(step: Step, inputs: Sequence[Value]) -> Value | None:
        if step not in chosen or not isinstance(step.primitive, Assemble):
            return None
        whole = inputs[0]
        for region, part in list(zip(step.primitive.regions, inputs))[1:]:
            spans = enumerate(zip(region.starts, region.steps))
            places = [
                broadcast_to(positions(part.shape, axis) * n + at, part.shape) for axis, (at, n) in spans
            ]
            whole = emit(Scatter(None), [whole, part, *places], whole.dtype, whole.shape)
        return whole

    return rebuild(replace(program, steps=ordered), rule)


def _updates(body: Block, arrays: Iterable[Value]) -> Iterator[tuple[Step, list[Value]]]:
    """Each scatter that can be done in place in these arrays, with the values to set aside before it."""
    readers: dict[Value, list[Step | None]] = defaultdict(list, {value: [None] for value in body.outputs})
    for step in body.steps:
        for value in step.reads():
            readers[value].append(step)
    owned, done = set(arrays), set[Step | None]()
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
