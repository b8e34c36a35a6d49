"""Large attention, a head at a time, so that its scores stay in cache and never all exist at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache

from argand import program as p
from argand.cpu.machine import Machine
from argand.program.builder import emit
from argand.program.elementwise import Map
from argand.program.graph import Program, Step, Value
from argand.program.layers import Softmax
from argand.program.products import MatMul
from argand.program.rebuild import rebuild
from argand.program.steering import pays, working_on
from argand.types import dims

_MOST_STEPS = 16
"""How much scaling and masking may lie around the softmax."""


def attend_by_parts(program: Program, machine: Machine) -> Program:
    if not program.holds(Softmax):
        return program
    readers, found = program.readers(), set()
    for step in program.walk():
        if isinstance(step.primitive, MatMul) and _is_attention(step.inputs[0], readers):
            working_on(step.origin)
            found |= {step} if _worth_parting(step.inputs[0], machine) else set()

    def rule(step: Step, inputs: Sequence[Value]) -> Value | None:
        return _by_parts(inputs[0], inputs[1], machine) if step in found else None

    return rebuild(program, rule) if found else program


def _worth_parting(scores: Value, machine: Machine) -> bool:
    large = dims.hint(scores.size) * scores.dtype.itemsize > machine.attention_bytes
    return dims.hint(dims.product(scores.shape[:-2])) > 1 and pays("attention_by_parts", large)


def _scoring(weights: Value) -> set[Step]:
    """The steps that lead from a matrix product to `weights`, each row from its own."""

    @cache
    def leading_to(x: Value, depth: int) -> set[Step]:
        match x.step:
            case Step(primitive=MatMul()) as step:
                return {step}
            case Step(primitive=Map() | Softmax() as primitive) as step if depth < _MOST_STEPS:
                if isinstance(primitive, Map) or primitive.axis == x.ndim - 1:
                    before = set().union(*(leading_to(operand, depth + 1) for operand in step.inputs))
                    return before and before | {step}
        return set()

    return leading_to(weights, 0)


def _is_attention(weights: Value, readers: Counter[Value]) -> bool:
    """Whether they come from a product through a softmax, and nothing else reads what lies between."""
    scoring = _scoring(weights)
    inside = Counter([weights, *(x for each in scoring for x in each.inputs)])
    private = all(readers[each.outputs[0]] == inside[each.outputs[0]] for each in scoring)
    return private and any(isinstance(each.primitive, Softmax) for each in scoring)


def _by_parts(weights: Value, values: Value, machine: Machine) -> Value:
    """`weights @ values`, in a loop over the first axis that stacks several."""
    if not (scoring := _scoring(weights)):
        return weights @ values
    axis = next(axis for axis, size in enumerate(weights.shape) if dims.hint(size) > 1)

    def turn(index: dims.Dim) -> p.Turn:
        @cache
        def part(x: Value) -> Value:
            if x.step is None or x.step not in scoring:
                return p.narrow(x, axis, index, 1)
            shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
            return emit(x.step.primitive, list(map(part, x.step.inputs)), x.dtype, shape)

        a, b = part(weights), part(values)
        return p.Turn([], [_by_parts(a, b, machine) if _worth_parting(a, machine) else a @ b])

    (stacked,) = p.loop(weights.shape[axis], [], turn)
    return p.moveaxis(p.squeeze(stacked, axis + 1), 0, axis)
