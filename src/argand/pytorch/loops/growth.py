"""What grows with each turn of a loop: a list that it appends to, or a tensor that it concatenates onto."""

from __future__ import annotations

import gc
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.loops.collected import (
    Collected,
    Earlier,
    Lengthened,
    Stacked,
    Stretch,
    entries,
    merged,
    replace_entries,
)
from argand.pytorch.loops.forms import outline_of, tensors_of
from argand.pytorch.loops.markers import Unrollable
from argand.pytorch.loops.snapshot import Slot
from argand.pytorch.nodes import Size
from argand.pytorch.rules.movement import chained


@dataclass(eq=False)
class Appending:
    items: list[Any]
    before: list[Any]
    per_turn: Size
    slot: Slot | None = None
    """The variable, if each turn makes a new list in its place: `items = items + [item]`."""
    earlier: Earlier = field(init=False)

    def __post_init__(self) -> None:
        self.earlier = Earlier(0, self.before)

    @property
    def current(self) -> Any:
        return self.slot.get() if self.slot else self.items

    def begin(self, index: Size) -> None:
        self.earlier = Earlier(index * self.per_turn, self.before)
        self._put([self.earlier])

    def added(self) -> list[Tensor]:
        """What this turn adds to each of the stacks."""
        start, found = len(self.before) + 1, entries(self.current) if isinstance(self.current, list) else []
        self._is_at_front = (
            not self.before and bool(found) and found[-1] is self.earlier
        )  # By `insert(0, ...)`.
        found = (
            found[::-1]
            if self._is_at_front and len(found) == 2 and not isinstance(found[0], Stretch)
            else found
        )
        kept = all(old is new for old, new in zip([*self.before, self.earlier], found))
        if not kept or len(found) <= start or not bool(Collected(found[start:]).length == self.per_turn):
            raise Unrollable("its turns do not all append alike to a list")
        self._is_single = len(found) == start + 1 and not isinstance(found[-1], Stretch)
        if self._is_single:
            self._outline = outline_of(found[-1])
            return list(tensors_of(self._outline, found[-1]))
        block = merged(found[start:])
        self._outline = block.outline
        return block.tensors

    def end(self, count: Size, stacks: list[Tensor]) -> None:
        rows = stacks if self._is_single else [chained(stack, 0) for stack in stacks]
        stacked = Stacked(count * self.per_turn, self._outline, rows)
        self._put([stacked.cut(slice(None, None, -1)) if self._is_at_front else stacked])

    def undo(self) -> None:
        replace_entries(self.items, self.before)

    def _put(self, new: list[Any]) -> None:
        replace_entries(self.items, [*self.before, *new])
        if self.slot:
            self.slot.set(self.items)


@dataclass(frozen=True)
class FromEnd:
    """An item near the end of a growing list, as a variable of the loop."""

    growth: Appending
    distance: int

    def get(self) -> Any:
        return self.growth.current[-self.distance]

    def set(self, value: Any) -> None:
        self.growth.earlier.last[self.distance] = value


@dataclass(eq=False)
class Concatenating:
    slot: Slot
    before: Tensor
    axis: int

    def begin(self, index: Size) -> None:
        self.slot.set(Lengthened(self.axis, self.before.ndim))

    def added(self) -> list[Tensor]:
        if not isinstance(grown := self.slot.get(), Lengthened) or not grown.pieces:
            raise Unrollable("its turns do not all lengthen a tensor alike")
        return [torch.cat(grown.pieces, self.axis)]

    def end(self, count: Size, stacks: list[Tensor]) -> None:
        self.slot.set(torch.cat([self.before, chained(stacks[0], self.axis)], self.axis))

    def undo(self) -> None:
        self.slot.set(self.before)


class Comprehension:
    """Finds the list that a comprehension builds. It has no name, so it is known by what it gains."""

    def __init__(self) -> None:
        self._lengths = [(item, len(item)) for item in gc.get_objects() if type(item) is list]
        self._lengths += [(x, len(entries(x))) for x in gc.get_objects() if type(x) is Collected]

    def found(self, is_new: Any, is_named: Any) -> tuple[list[Any], int]:
        """The list and the length that it had, given tests for a tensor of the turn and for a known list."""
        grown = [
            (items, length)
            for items, length in self._lengths
            if list.__len__(items) > length and not is_named(items) and is_new(list.__getitem__(items, -1))
        ]
        if len(grown) != 1:
            raise Unrollable("it is a comprehension whose items are not tensors")
        return grown[0]
