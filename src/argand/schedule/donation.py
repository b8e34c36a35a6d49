"""Outputs that take over the memory of inputs, so that a stream's step costs no more than what it changes.

There are two ways, and in both the caller can get the input back after a run that fails.

- A history, to which steps are appended, lies in a *ring*. Its time axis is outermost, and the run writes
  only beyond its end. The output is the last part of all that the memory then holds.
- An array of which a few elements are written keeps a *journal* of what they were.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from argand.program.graph import Program, Step, Value
from argand.program.movement import Assemble, Slice, Transpose, apart
from argand.schedule.ir import Argument, Buffer, Donation
from argand.schedule.layout import Placement, dense
from argand.schedule.storage import Journal, Storage
from argand.types import dims, dtypes
from argand.types.dims import Dim, Shape


def take_over(program: Program, storage: Storage) -> Iterator[tuple[Donation, Journal | Dim]]:
    """Arrange each donation that the program's steps allow. A ring comes with the length that it needs."""
    given = dims.symbols(*(size for x in program.inputs for size in x.shape))
    for output, place in program.donated.items():
        state, result = program.inputs[place], program.outputs[output]
        buffer = storage.placed[state].buffer
        if writes(state, result, lambda step: isinstance(step.primitive, storage.tactics.in_place)):
            storage.journals[buffer] = journal = Journal(Buffer(dtypes.INT64, 1), Buffer(state.dtype, 0))
            yield Donation(place, output, None), journal
            continue
        for axis in range(state.ndim):
            joins = _joins(state, result, axis)
            if joins and dims.symbols(length := joins[-1][1] + joins[-1][0].shape[axis]) <= given:
                buffer.size = length * dims.product(_across(state.shape, axis))
                storage.placed[state] = _in_ring(buffer, state.shape, axis, 0)
                storage.homes.update({x: _in_ring(buffer, state.shape, axis, start) for x, start in joins})
                yield Donation(place, output, axis), length
                break


def extra_outputs(need: Journal | Dim) -> list[Argument]:
    """What a donation adds to the outputs. For a ring, an empty array whose first size is its length."""
    if isinstance(need, Journal):
        return [Argument(buffer, (buffer.size,)) for buffer in need]
    return [Argument(Buffer(dtypes.INT64, 0), (need, 0))]


def writes(state: Value, result: Value, is_write: Callable[[Step], bool]) -> list[Step]:
    """The steps that lead from one to the other, if they are such writes, and transposes that cancel."""
    steps, order = [], tuple(range(result.ndim))
    while (step := result.step) and (isinstance(step.primitive, Transpose) or is_write(step)):
        if isinstance(step.primitive, Transpose):
            order = tuple(step.primitive.order[axis] for axis in order)
        steps.append(step)
        result = step.inputs[0]
    return steps[::-1] if result is state and order == tuple(range(state.ndim)) else []


def _joins(state: Value, result: Value, axis: int) -> list[tuple[Value, Dim]]:
    """If a result is a state less its start and with more at its end: each assembly, and where it starts."""
    steps = []
    while (step := result.step) and _slides(step, axis):
        steps.append(step)
        result = step.inputs[0]
    joins: list[tuple[Value, Dim]] = []
    start: Dim = 0
    for step in reversed(steps) if result is state else ():
        if isinstance(step.primitive, Slice):
            start += step.primitive.region.starts[axis]
        else:
            joins.append((step.outputs[0], start))
    return joins


def _slides(step: Step, axis: int) -> bool:
    """Whether a step only drops the first places of one axis, or only appends some."""
    match step.primitive:
        case Slice(region):
            suits = dims.nonnegative(region.starts[axis] + region.shape[axis] - step.inputs[0].shape[axis])
        case Assemble((region, *others)):
            suits = dims.same(region.starts[axis], 0) and all(apart(region, other) for other in others)
        case _:
            return False
    before, after = (_across(x.shape, axis) for x in (step.inputs[0], step.outputs[0]))
    return suits and set(region.steps) == {1} and dims.same_shape(before, after)


def _across(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _in_ring(buffer: Buffer, shape: Shape, axis: int, start: Dim) -> Placement:
    layout = dense(shape, [axis, *(other for other in range(len(shape)) if other != axis)])
    skipped = start * dims.product(_across(shape, axis))
    return Placement(buffer, lambda index: skipped + layout(index))
