"""The pattern language, for programs and, through an adapter, for graphs of ONNX nodes.

    x = Var("x")

    @rule(x * Op("sigmoid", x), exclusive=True)
    def silu(x):
        refuse_unless(dtypes.is_float(x.dtype), "it is not of floats")
        return ...

A rule is given what its pattern names. If it refuses one way of matching, the next is tried. Under a
`Steering`, a rule that came close says why it did not apply.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import EllipsisType
from typing import Any, TypeAlias

from argand.program.graph import Block, Program, Step, Value
from argand.program.movement import Broadcast, filling
from argand.program.rebuild import rebuild
from argand.program.steering import Refusal, pays, steered, working_on

Found: TypeAlias = dict[Any, Any]
"""What has matched so far: the meaning of each name, and the node of each `Op`."""

_COMMUTATIVE = frozenset({"add", "multiply", "Add", "Mul"})


class Subject:
    """What patterns are matched in. This one is a program, whose nodes are steps."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def describe(self, node: Any) -> tuple[str, Sequence[Any], str]:
        """A node's kind, its operands, and what people call it."""
        return node.primitive.label, node.inputs, node.origin

    def maker(self, value: Any) -> Any:
        """The node that makes a value, whatever broadcasts it, or `None`."""
        while value.step and isinstance(value.step.primitive, Broadcast):
            value = value.step.inputs[0]
        return value.step

    def constant(self, value: Any) -> Any:
        return value.constant

    def number(self, value: Any) -> float | None:
        """What every element is, if that is one constant."""
        return float(number) if isinstance(number := filling(value), int | float) else None

    def is_exclusive(self, value: Any) -> bool:
        """Whether the work of making a value can move to its reader without being done more often."""
        return value in self._exclusive

    @cached_property
    def _exclusive(self) -> set[Value]:
        readers, found = self._program.readers(), set()
        blocks: list[Block] = [self._program]
        for block in blocks:
            blocks += [inner for step in block.steps for inner in step.primitive.blocks()]
            made = {x for step in block.steps if step.primitive != Broadcast() for x in step.outputs}
            found |= {x for step in block.steps for x in step.inputs if x in made and readers[x] == 1}
        return found


class Search:
    """One attempt at a rule. Under steering, it remembers the failure that had matched the most nodes."""

    def __init__(self, subject: Subject, exclusive: bool) -> None:
        self.subject, self.exclusive, self.steering = subject, exclusive, steered()
        self.furthest, self.reason = 0.0, ""

    def miss(self, found: Found, reason: str, further: float = 0) -> tuple[()]:
        if self.steering and (count := sum(isinstance(key, Op) for key in found) + further) > self.furthest:
            self.furthest, self.reason = count, reason
        return ()

    def bind(self, found: Found, name: Any, meaning: Any) -> Sequence[Found]:
        known = found.get(name, meaning)
        if known is meaning or known == meaning:
            return ({**found, name: meaning},)
        return self.miss(found, f"it needs the same {name} twice")


class Pattern:
    """Arithmetic on patterns spells a program's maps, and `|` gives alternatives."""

    size = 0
    """The most nodes that it spans."""

    def matches(self, value: Any, found: Found, search: Search) -> Iterator[Found]:
        """Each way in which a value fits, given what has been found."""
        raise NotImplementedError

    def find(self, subject: Subject, value: Any) -> Found | None:
        return next(self.matches(value, {}, Search(subject, exclusive=False)), None)

    def __or__(self, other: Pattern) -> Pattern:
        return Either(self, other)

    def __add__(self, other: Pattern | float) -> Op:
        return Op("add", self, other)

    def __sub__(self, other: Pattern | float) -> Op:
        return Op("subtract", self, other)

    def __mul__(self, other: Pattern | float) -> Op:
        return Op("multiply", self, other)

    def __truediv__(self, other: Pattern | float) -> Op:
        return Op("divide", self, other)


class Var(Pattern):
    """Any value, or one that fits `pattern`. A name means the same wherever it stands."""

    def __init__(self, name: str, pattern: Pattern | None = None) -> None:
        self.name, self.pattern, self.size = name, pattern, pattern.size if pattern else 0

    def matches(self, value: Any, found: Found, search: Search) -> Iterator[Found]:
        for more in search.bind(found, self.name, value):
            yield from self.pattern.matches(value, more, search) if self.pattern else (more,)


@dataclass(eq=False)
class Number(Pattern):
    """A constant whose elements are all one float: this one, or any if it is given a name."""

    wanted: float | str

    def matches(self, value: Any, found: Found, search: Search) -> Iterator[Found]:
        number = search.subject.number(value)
        if number is not None and isinstance(self.wanted, str):
            yield from search.bind(found, self.wanted, number)
        elif number == self.wanted:
            yield found
        else:
            search.miss(found, f"it needs the constant {self.wanted}")


@dataclass(eq=False)
class Constant(Pattern):
    """A constant. The name stands for its array."""

    name: str

    def matches(self, value: Any, found: Found, search: Search) -> Iterator[Found]:
        array = search.subject.constant(value)
        if array is None:
            search.miss(found, f"{self.name} is not constant")
        else:
            yield {**found, self.name: array}


class Either(Pattern):
    def __init__(self, *choices: Pattern) -> None:
        self.choices, self.size = choices, max(choice.size for choice in choices)

    def matches(self, value: Any, found: Found, search: Search) -> Iterator[Found]:
        for choice in self.choices:
            yield from choice.matches(value, found, search)


class Op(Pattern):
    """The result of a node of this kind. `...` allows further operands, and `name` stands for the node."""

    def __init__(self, kind: str, *operands: Pattern | float | EllipsisType, name: str = "") -> None:
        self.kind, self.name, self.open = kind, name, ... in operands
        self.operands = [x if isinstance(x, Pattern) else Number(x) for x in operands if x is not ...]
        self.size = 1 + sum(operand.size for operand in self.operands)

    def matches(self, value: Any, found: Found, search: Search) -> Iterator[Found]:
        node = search.subject.maker(value)
        kind = search.subject.describe(node)[0] if node else "an input or a constant"
        if kind != self.kind:
            search.miss(found, f"it needs {self.kind} where there is {kind}")
        elif search.exclusive and not search.subject.is_exclusive(value):
            search.miss(found, f"the result of {kind} is needed elsewhere", 1)
        else:
            yield from self.matches_node(node, found, search)

    def matches_node(self, node: Any, found: Found, search: Search) -> Iterator[Found]:
        _, values, _ = search.subject.describe(node)
        if len(values) < len(self.operands) or (len(values) > len(self.operands) and not self.open):
            search.miss(found, f"{self.kind} has {len(values)} operands")
            return
        for order in (values, values[::-1]) if self.kind in _COMMUTATIVE else (values,):
            ways = search.bind({**found, self: node}, self.name or self, node)
            for pattern, value in zip(self.operands, order):
                ways = [more for way in ways for more in pattern.matches(value, way, search)]
            yield from ways


class Refused(Exception):
    """Raised by a rule, with the reason, for a match that it cannot use."""


def refuse_unless(condition: object, reason: str) -> None:
    if not condition:
        raise Refused(reason)


@dataclass(frozen=True)
class Rule:
    name: str
    roots: Sequence[Op]
    function: Callable[..., Any]
    exclusive: bool
    optional: bool

    def __call__(self, subject: Subject, node: Any, translate: Callable[[Any], Any] = lambda x: x) -> Any:
        """What the rule makes of a node, or `None`. It is given what was found through `translate`."""
        kind, _, where = subject.describe(node)
        search = Search(subject, self.exclusive)
        for root in self.roots:
            for found in root.matches_node(node, {}, search) if root.kind == kind else ():
                try:
                    named = {name: translate(x) for name, x in found.items() if isinstance(name, str)}
                    result = self.function(**named)
                except Refused as refusal:
                    search.miss(found, str(refusal), math.inf)
                    continue
                working_on(where)
                return result if result is None or not self.optional or pays(self.name) else None
        if search.steering and search.furthest > min(root.size for root in self.roots) / 2:
            search.steering.refuse(Refusal(self.name, search.reason, where))
        return None


def rule(*roots: Op, exclusive: bool = False, optional: bool = True) -> Callable[[Callable[..., Any]], Rule]:
    """Make a function the rule for nodes that fit one of `roots`.

    With `exclusive`, the nodes under the root may have no other reader. An `optional` rule is a decision
    that bears the function's name. One that results depend on is not optional.
    """
    return lambda function: Rule(function.__name__.strip("_"), roots, function, exclusive, optional)


def first(rules: Sequence[Rule], subject: Subject, node: Any, *translate: Callable[[Any], Any]) -> Any:
    """What the first rule that applies makes of a node, or `None`."""
    for each in rules:
        if (result := each(subject, node, *translate)) is not None:
            return result
    return None


def rewrite(program: Program, *rules: Rule) -> Program:
    """The program with each step that a rule fits replaced by what the rule builds.

    Patterns are matched in the program as it was. Rules are given the new values for those that they name.
    """
    subject, kinds = Subject(program), {root.kind for each in rules for root in each.roots}
    renamed: dict[Value, Value] = {}

    def translate(found: Any) -> Any:
        return renamed.get(found, found) if isinstance(found, Value) else found

    def apply(step: Step, _: Sequence[Value]) -> Any:
        return first(rules, subject, step, translate) if step.primitive.label in kinds else None

    return rebuild(program, apply, renamed)
