"""Large attention, a head at a time, so that its scores stay in cache and never all exist at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial

from argand import program as p
from argand.program.builder import emit
from argand.program.elementwise import Map
from argand.program.graph import Program, Step, Value
from argand.program.layers import Softmax
from argand.program.products import MatMul
from argand.program.rebuild import rebuild
from argand.types import dims

_MOST_BYTES = 1 << 21
"""Scores of up to this size are made all at once."""

_MOST_STEPS = 16
"""How much scaling and masking may lie around the softmax."""


def attend_by_parts(program: Program) -> Program:
    if not any(
        isinstance(step.primitive, Softmax) and _too_large(step.outputs[0]) for step in program.walk()
    ):
        return program
    return rebuild(program, partial(_rule, readers=program.readers()))


def _too_large(scores: Value) -> bool:
    stacked = dims.hint(dims.product(scores.shape[:-2])) > 1
    return stacked and dims.hint(scores.size) * scores.dtype.itemsize > _MOST_BYTES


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


def _rule(step: Step, inputs: Sequence[Value], readers: Counter[Value]) -> Value | None:
    if not isinstance(step.primitive, MatMul) or not _too_large(step.inputs[0]):
        return None
    scoring = _scoring(step.inputs[0])
    inside = Counter([step.inputs[0], *(x for each in scoring for x in each.inputs)])
    private = all(readers[each.outputs[0]] == inside[each.outputs[0]] for each in scoring)
    return _by_parts(*inputs) if private and any(isinstance(s.primitive, Softmax) for s in scoring) else None


def _by_parts(weights: Value, values: Value) -> Value:
    """`weights @ values`, in a loop over the first axis that stacks several."""
    scoring = _scoring(weights)
    if not scoring or not _too_large(weights):
        return weights @ values
    axis = next(axis for axis, size in enumerate(weights.shape) if dims.hint(size) > 1)

    def turn(index: dims.Dim) -> p.Turn:
        @cache
        def part(x: Value) -> Value:
            if x.step is None or x.step not in scoring:
                return p.narrow(x, axis, index, 1)
            shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
            return emit(x.step.primitive, list(map(part, x.step.inputs)), x.dtype, shape)

        return p.Turn([], [_by_parts(part(weights), part(values))])

    (stacked,) = p.loop(weights.shape[axis], [], turn)
    return p.moveaxis(p.squeeze(stacked, axis + 1), 0, axis)
