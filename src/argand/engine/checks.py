"""What a program's checks make of given sizes, worked out without running it."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from argand.program.builder import Check
from argand.program.control import If
from argand.program.graph import Block
from argand.types import dims
from argand.types.dims import Condition

Sizes: TypeAlias = dict[str, int]
"""A value for each open size, by the name of its symbol."""

_FARTHEST = 1 << 24


class Verdict(enum.IntEnum):
    """Of a branch's two arms, the greater verdict stands."""

    INVALID = 0
    """The model takes no such sizes."""
    SERVED = 1
    UNSERVED = 2
    """A guard fails, so another plan is needed."""


def verdict(block: Block, sizes: Mapping[str, int]) -> Verdict:
    """A symbol that `sizes` lacks, as one that depends on data may, is taken at its hint."""
    for step in block.steps:
        found = Verdict.SERVED
        if isinstance(check := step.primitive, Check) and not _holds(check.condition, sizes):
            found = Verdict.UNSERVED if check.message is None else Verdict.INVALID
        elif isinstance(step.primitive, If):
            found = max(verdict(arm, sizes) for arm in step.primitive.branches)
        elif step.primitive.blocks():
            found = max(Verdict.SERVED, *(verdict(inner, sizes) for inner in step.primitive.blocks()))
        if found != Verdict.SERVED:
            return found
    return Verdict.SERVED


def _holds(condition: Condition | None, sizes: Mapping[str, int]) -> bool:
    return condition is not None and condition.holds(_completed(condition, sizes))


def _completed(condition: Condition, sizes: Mapping[str, int]) -> Sizes:
    return {each.key: sizes.get(each.key, each.hint) for each in dims.symbols(condition.dim)}


def guards(block: Block) -> list[Condition]:
    return [
        check.condition for check in _checks(block) if check.message is None and check.condition is not None
    ]


def _checks(block: Block) -> Iterator[Check]:
    return (step.primitive for step in block.walk() if isinstance(step.primitive, Check))


class Neighbour(NamedTuple):
    sizes: Sizes
    is_demanded: bool = False
    """Whether a check asks for these sizes. If not, they merely lie beyond a guard."""


def neighbours(block: Block, sizes: Sizes, failed: bool = False) -> Iterator[Neighbour]:
    """The nearest sizes, one change away, that break a guard which holds, or mend a check which fails.

    Where lowering `failed`, a guard that two sizes differ is the reason, and so demands that they do not.
    """
    for check in _checks(block):
        holds = _holds(condition := check.condition, sizes)
        if condition is None or (holds and check.message is not None):
            continue
        for symbol in sorted(each for each in dims.symbols(condition.dim) if each.extent is None):
            for limit in (int(symbol.interval[0]), _FARTHEST):
                if (size := _turning(condition, sizes, symbol.key, limit)) is not None:
                    yield Neighbour(
                        {**sizes, symbol.key: size}, not holds or (failed and condition.relation == "!=")
                    )


def _turning(condition: Condition, sizes: Sizes, symbol: str, limit: int) -> int | None:
    """A size on the way to `limit` at which the condition has just turned, by doubling and then halving."""
    values = _completed(condition, sizes)
    start = values[symbol]
    way, room = (1 if limit > start else -1), abs(limit - start)

    def side(distance: int) -> tuple[bool, bool]:
        value = dims.evaluate(condition.dim, {**values, symbol: start + way * distance})
        return value >= 0, value == 0 and condition.relation != ">="

    near, far, before = 0, min(1, room), side(0)
    while side(far) == before:
        if far == room:
            return None
        near, far = far, min(2 * far, room)
    while far - near > 1:
        middle = (near + far) // 2
        near, far = (middle, far) if side(middle) == before else (near, middle)
    return start + way * far


def equalities(block: Block) -> Iterator[tuple[str, str]]:
    """The pairs of symbols that every run which passes the guards has equal."""
    for step in block.steps:
        if isinstance(check := step.primitive, Check) and check.condition is not None:
            dim, relation = check.condition.dim, check.condition.relation
            if relation == "==" and len(dim.symbols) == 2:
                one, other = sorted(dim.symbols)
                if dims.same(dim, one.dim - other.dim) or dims.same(dim, other.dim - one.dim):
                    yield one.key, other.key


def pins(block: Block) -> set[str]:
    """The symbols that guards tie to one value."""
    lone = [each.dim for each in guards(block) if each.relation == "==" and len(each.dim.symbols) == 1]
    return {symbol.key for dim in lone for symbol in dim.symbols if dims.stride(dim, symbol)}
