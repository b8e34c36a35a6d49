"""Making one step of several that read the same operand, so that it is read once.

The four real products of a complex one are siblings, and so are the least and the greatest of a tensor.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from argand import program as p
from argand.cpu.machine import Machine
from argand.program.builder import Sizing, compact, emit, emit_many, footprint
from argand.program.elementwise import Map
from argand.program.graph import Block, Primitive, Program, Step, Value
from argand.program.movement import View
from argand.program.products import MatMul
from argand.program.rebuild import rebuild
from argand.program.reductions import Combiner, Reduce
from argand.program.steering import pays, working_on
from argand.types import dims

_MOST_SIBLINGS = 4
_NEAR = 64
"""How many steps on a sibling is looked for, and how many back a common operand."""


@dataclass(frozen=True)
class Reduces(Primitive):
    """A `Reduce` of each input, all of which have one shape and one dtype."""

    functions: tuple[Combiner, ...]
    axes: tuple[int, ...]


def merge_siblings(program: Program, machine: Machine) -> Program:
    for kind in (_Rows, _Columns, _Sums):
        program = _merged(program, kind(machine))
    return program


@dataclass
class _Kind:
    machine: Machine

    def key(self, step: Step) -> Hashable:
        """What all the siblings have in common, or `None` if the step can have none."""
        raise NotImplementedError

    def are_related(self, group: Sequence[Step], step: Step) -> bool:
        return True

    def gains(self, group: Sequence[Step]) -> bool:
        return True

    def merged(self, group: Sequence[Step], inputs: Sequence[Sequence[Value]]) -> Sequence[Value]:
        raise NotImplementedError


class _Rows(_Kind):
    """Products with the same weights. With few rows, each would wait for those from memory."""

    def key(self, step: Step) -> Hashable:
        if not isinstance(step.primitive, MatMul) or (weights := step.inputs[1].constant) is None:
            return None
        return weights.ctypes.data, weights.shape, weights.strides, step.inputs[0].shape, step.inputs[0].dtype

    def gains(self, group: Sequence[Step]) -> bool:
        a, b = group[0].inputs
        is_large = compact(p.contents(b)).nbytes > self.machine.first_cache_bytes
        return is_large and isinstance(a.shape[-2], int) and a.shape[-2] <= 2

    def merged(self, group: Sequence[Step], inputs: Sequence[Sequence[Value]]) -> Sequence[Value]:
        lefts = [a for a, _ in inputs]
        return _parts(_product(p.concatenate(lefts, -2), inputs[0][1], group), group, -2)


class _Columns(_Kind):
    """Products of one operand with several weights. Each alone would fill little of a tile."""

    def key(self, step: Step) -> Hashable:
        if not isinstance(step.primitive, MatMul) or (weights := step.inputs[1].constant) is None:
            return None
        return step.inputs[0], compact(weights).shape[:-1], weights.dtype

    def gains(self, group: Sequence[Step]) -> bool:
        results = [step.outputs[0] for step in group]
        return all(dims.hint(y.shape[-1]) <= self.machine.lanes(y.dtype) for y in results)

    def merged(self, group: Sequence[Step], inputs: Sequence[Sequence[Value]]) -> Sequence[Value]:
        arrays = [p.contents(b) for _, b in inputs]
        stack = tuple(slice(size) for size in compact(arrays[0]).shape[:-2])
        joined = p.constant(np.concatenate([array[stack] for array in arrays], -1))
        weights = p.broadcast_to(joined, (*arrays[0].shape[:-1], joined.shape[-1]))
        return _parts(_product(inputs[0][0], weights, group), group, -1)


def _product(a: Value, b: Value, group: Sequence[Step]) -> Value:
    return emit(MatMul(), [a, b], group[0].outputs[0].dtype, (*a.shape[:-1], b.shape[-1]))


def _parts(whole: Value, group: Sequence[Step], axis: int) -> list[Value]:
    sizes = [step.outputs[0].shape[axis] for step in group]
    return [p.narrow(whole, axis, sum(sizes[:place]), size) for place, size in enumerate(sizes)]


class _Sums(_Kind):
    """Reductions over the same axes."""

    def key(self, step: Step) -> Hashable:
        if not isinstance(step.primitive, Reduce):
            return None
        return step.primitive.axes, step.inputs[0].shape, step.inputs[0].dtype

    def are_related(self, group: Sequence[Step], step: Step) -> bool:
        return any(not _operands(step).isdisjoint(_operands(other)) for other in group)

    def merged(self, group: Sequence[Step], inputs: Sequence[Sequence[Value]]) -> Sequence[Value]:
        reduces = [step.primitive for step in group if isinstance(step.primitive, Reduce)]
        primitive = Reduces(tuple(each.function for each in reduces), reduces[0].axes)
        results = [(y.dtype, y.shape) for step in group for y in step.outputs]
        return emit_many(primitive, [x for (x,) in inputs], results)


def _operands(reduction: Step) -> set[Value]:
    """What its terms are made of by views and elementwise work, unless that is as small as its result."""
    found, least = list(reduction.inputs), dims.hint(reduction.outputs[0].size)
    for value in found:
        if len(found) < _NEAR and value.step and isinstance(value.step.primitive, Map | View):
            sizes = (
                (x, dims.hint(x.size) if x.known is None else footprint(x.known)) for x in value.step.inputs
            )
            found += [x for x, size in sizes if size > least]
    return set(found)


def _merged(program: Program, kind: _Kind) -> Program:
    blocks = [program, *(block for step in program.walk() for block in step.primitive.blocks())]
    groups = {step: group for block in blocks for group in _gathered(block, kind) for step in group}
    renamed: dict[Value, Value] = {}
    made: dict[Step, Value] = {}

    def rule(step: Step, _: Sequence[Value]) -> Value | None:
        if step in groups and step not in made:
            inputs = [[renamed.get(x, x) for x in each.inputs] for each in groups[step]]
            made.update(zip(groups[step], kind.merged(groups[step], inputs)))
        return made.get(step)

    return rebuild(program, rule, renamed) if groups else program


def _gathered(block: Block, kind: _Kind) -> Iterator[list[Step]]:
    """Each group of siblings. The block's steps are reordered to bring them together."""
    keys = {step: key for step in block.steps if (key := kind.key(step)) is not None}
    steps, place = block.steps, 0
    fellows: dict[Step, list[Step]] = {}
    while keys and place < len(steps):
        if (key := keys.pop(steps[place], None)) is None:
            place += 1
            continue
        group, near = [steps[place]], list(takewhile(_may_be_passed, steps[place + 1 : place + _NEAR]))
        others = [step for step in near if keys.get(step) == key]
        for step in others * 2:  # One may be related only through another.
            is_new = step not in group and len(group) < _MOST_SIBLINGS and kind.are_related(group, step)
            if is_new and _after(near, [*group, step], fellows).isdisjoint([*group, step]):
                group.append(step)
        working_on(group[0].origin)
        if len(group) > 1 and pays("merge_siblings", kind.gains(group)):
            span = [group[0], *near[: max(map(near.index, group[1:])) + 1]]
            later = _after(span, group, fellows)
            # First the steps that need none of the group, and the search goes on from the first of those.
            steps[place : place + len(span)] = sorted(span, key=lambda x: (x in later, x in group))
            for step in group[1:]:
                del keys[step]
            fellows |= dict.fromkeys(group, group)
            yield group


def _may_be_passed(step: Step) -> bool:
    return not isinstance(step.primitive, Sizing) and not step.primitive.blocks()


def _after(steps: Sequence[Step], group: Sequence[Step], fellows: Mapping[Step, Sequence[Step]]) -> set[Step]:
    """Those of the steps that need a result of the group. `fellows` have become one step already."""
    found: set[Step] = set()
    for step in steps:
        if any(x.step in found or x.step in group for x in step.inputs):
            found.update(fellows.get(step, [step]))
    return found
