"""What a program's checks make of given sizes, worked out without running it."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping

from argand.deploy.build.interface import Sizes
from argand.program.builder import Check
from argand.program.control import If
from argand.program.graph import Block
from argand.types import dims
from argand.types.dims import Condition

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
    if condition is None:
        return False
    return condition.holds({each.key: sizes.get(each.key, each.hint) for each in dims.symbols(condition.dim)})


def guards(block: Block) -> list[Condition]:
    return [
        check.condition for check in _checks(block) if check.message is None and check.condition is not None
    ]


def _checks(block: Block) -> Iterator[Check]:
    return (step.primitive for step in block.walk() if isinstance(step.primitive, Check))


def neighbours(block: Block, sizes: Sizes) -> Iterator[Sizes]:
    """The nearest sizes, one change away, that break a guard or mend a requirement."""
    for check in _checks(block):
        if (condition := check.condition) is None or (check.message and _holds(condition, sizes)):
            continue
        for symbol in sorted(dims.symbols(condition.dim)):
            start = sizes.get(symbol.key, symbol.hint)
            for room in (symbol.interval[0] - start, _FARTHEST):
                if (
                    symbol.extent is None
                    and (size := _turning(condition, sizes, symbol.key, start, room)) >= 0
                ):
                    yield {**sizes, symbol.key: size}


def _turning(condition: Condition, sizes: Sizes, symbol: str, start: int, room: float) -> int:
    """A size within `room` of `start` at which the condition has just turned, or -1."""
    way, before = (1 if room > 0 else -1), _holds(condition, sizes)

    def turned(distance: int) -> bool:
        return _holds(condition, {**sizes, symbol: start + way * distance}) != before

    near, far = 0, min(1, int(abs(room)))
    while not turned(far):
        if far >= abs(room):
            return -1
        near, far = far, min(2 * far, int(abs(room)))
    while far - near > 1:
        middle = (near + far) // 2
        near, far = (near, middle) if turned(middle) else (middle, far)
    return start + way * far


def pins(block: Block, sizes: Sizes) -> list[str]:
    """The symbols that guards tie to one value."""
    return [
        symbol
        for symbol, size in sizes.items()
        if size > 1
        and any(
            guard.relation == "==" and not any(_holds(guard, {**sizes, symbol: size + by}) for by in (-1, 1))
            for guard in guards(block)
            if [each.key for each in dims.symbols(guard.dim)] == [symbol]
        )
    ]
