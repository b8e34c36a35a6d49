"""Rewriting a program, by building it again with a rule that may say any step differently."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeAlias

from argand.program.builder import Check, Sizing, Trace, building, current, emit_for, prune
from argand.program.control import GrowingLoop, If, Loop
from argand.program.graph import Block, Composite, Primitive, Program, Step, Value
from argand.program.movement import restate
from argand.program.steering import working_on
from argand.types import dims

Rule: TypeAlias = Callable[[Step, Sequence[Value]], Value | Sequence[Value] | None]
"""Given a step and its new inputs, gives new outputs, or `None` to keep the step."""


def rebuild(program: Program, rule: Rule, renamed: dict[Value, Value] | None = None) -> Program:
    """`renamed` is filled with the new value for each old one."""
    return prune(_rebuild(program, rule, {} if renamed is None else renamed, trace_after(program)))


def trace_after(program: Program) -> Trace:
    """A trace whose new symbols are none of a program's."""
    taken = (symbol.serial for step in program.walk() for symbol in _symbols_of(step.primitive))
    return Trace(serials=itertools.count(max(taken, default=0) + 1))


def decompose(program: Program, keep: Callable[[Step], bool]) -> Program:
    """The program with every composite spelt out, but those that a back end takes whole."""

    verdicts: dict[Hashable, bool] = {}  # Each round makes new steps, which should not be judged again.

    def unwanted(step: Step) -> bool:
        if not isinstance(step.primitive, Composite):
            return False
        key = (step.primitive, step.origin, *((x.dtype, x.shape, x.constant is None) for x in step.inputs))
        if key not in verdicts:
            working_on(step.origin)
            verdicts[key] = not keep(step)
        return verdicts[key]

    def rule(step: Step, inputs: Sequence[Value]) -> Value | Sequence[Value] | None:
        return step.primitive.decompose(*inputs) if unwanted(step) else None  # type: ignore[attr-defined]

    while any(map(unwanted, program.walk())):
        program = rebuild(program, rule)
    return program


def _symbols_of(primitive: Primitive) -> Sequence[dims.Symbol]:
    if isinstance(primitive, GrowingLoop):
        return [primitive.index, *primitive.symbols, *primitive.following]
    if isinstance(primitive, Loop):
        return [primitive.index]
    return primitive.symbols if isinstance(primitive, Sizing) else ()


def _rebuild(block: Block, rule: Rule, renamed: dict[Value, Value], trace: Trace | None = None) -> Block:
    with building(trace) as new:
        new.inputs, new.donated = block.inputs, block.donated
        for step in block.steps:
            current().trace.origin = step.origin
            primitive, inputs = step.primitive, [renamed.get(value, value) for value in step.inputs]
            if isinstance(primitive, Check):
                current().check(primitive.condition, primitive.message)
                continue
            if isinstance(primitive, If):
                if_true, if_false = (_rebuild(branch, rule, renamed) for branch in primitive.branches)
                primitive = replace(primitive, branches=(if_true, if_false))
            elif isinstance(primitive, Loop):
                primitive = replace(primitive, body=_rebuild(primitive.body, rule, renamed))
            current().trace.origin = step.origin  # The steps of its blocks have left their own.
            working_on(step.origin)
            outputs = rule(step, inputs)
            if outputs is None:
                outputs = emit_for(step, primitive, inputs)
            outputs = [outputs] if isinstance(outputs, Value) else outputs
            for old, value in zip(step.outputs, outputs, strict=True):
                renamed[old] = restate(value, old.shape)
        new.outputs = tuple(renamed.get(value, value) for value in block.outputs)
    return new
