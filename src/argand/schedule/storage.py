"""The buffers of a schedule while it is made: where each value is, and the actions so far."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from argand.program.builder import Check, compact
from argand.program.graph import Value
from argand.schedule.expressions import Expressions, scalar
from argand.schedule.fusion import Fusion
from argand.schedule.ir import (
    Action,
    Apply,
    Buffer,
    Expr,
    Kernel,
    Launch,
    Load,
    Position,
    Store,
    Verify,
    extent_of,
)
from argand.schedule.layout import (
    Index,
    Layout,
    Placement,
    after_views,
    before_views,
    dense,
    in_region,
    order_of_offset,
)
from argand.schedule.nests import axes_in, new_index
from argand.schedule.tactics import Tactics
from argand.types import dims, dtypes


def fresh(value: Value, layout: Layout | None = None) -> Placement:
    """A new buffer for a value, in C order unless another layout without gaps is given."""
    return Placement(Buffer(value.dtype, value.size), layout or dense(value.shape))


class Journal(NamedTuple):
    """What a run has overwritten in a donated input, in order."""

    places: Buffer
    """How many elements so far, which the caller sets to 0, and then the offset of each."""
    before: Buffer


class Storage:
    def __init__(self, tactics: Tactics) -> None:
        self.tactics = tactics
        self.actions: list[Action] = []
        self.fusion = Fusion()
        self.placed: ChainMap[Value, Placement] = ChainMap()
        self.made: ChainMap[Hashable, Any] = ChainMap()
        """What else a tactic has put in memory, such as tables, for later steps to share."""
        self.outputs: Mapping[int, Placement] = {}
        self.homes: dict[Value, Placement] = {}
        self.journals: dict[Buffer, Journal] = {}

    @contextmanager
    def nested(self) -> Iterator[list[Action]]:
        """Collect the actions of an inner block. What it stores may never run, so it is then forgotten."""
        outer = self.actions, self.fusion, self.outputs, self.placed, self.made
        self.actions, self.placed, self.made = [], self.placed.new_child(), self.made.new_child()
        yield self.actions
        self.actions, self.fusion, self.outputs, self.placed, self.made = outer

    def assume(self, guards: Iterable[dims.Condition]) -> None:
        for guard in guards:
            if guard not in self.made:
                self.made[guard] = True
                self.actions.append(Verify(Check(guard, None), ""))

    def launch(self, kernel: Kernel, origins: Iterable[str]) -> None:
        self.actions.append(Launch(kernel, tuple(dict.fromkeys(origins))))

    def loops(self, index: Index, stores: Sequence[Store], origins: Iterable[str]) -> None:
        """Launch stores that may happen in any order, for every point of `index`."""
        axes = axes_in(index)
        if not any(dims.same(extent_of(axis), 0) for axis in axes):
            self.launch(self.tactics.loops(axes, tuple(stores)), origins)

    def placement(self, value: Value) -> Placement | None:
        for placed in self.placed.maps:
            if value in placed:
                return placed[value]
        if value.known is None:
            return None
        return self.placed.setdefault(value, self._place_known(value, compact(value.known)))

    def _place_known(self, value: Value, known: np.ndarray) -> Placement:
        if known.dtype == object:
            buffer = Buffer(value.dtype, known.size)
            self.loops(
                (), [Store(buffer, at, scalar(item, value.dtype)) for at, item in enumerate(known.flat)], []
            )
        else:
            buffer = Buffer(value.dtype, known.size, np.ascontiguousarray(known))
        layout = dense(known.shape)
        return Placement(
            buffer, lambda index: layout(tuple(0 if n == 1 else i for n, i in zip(known.shape, index)))
        )

    def copy(self, value: Value, place: Placement) -> None:
        """Write a value to a place, unless it was made there."""
        if dims.same(value.size, 0):
            return
        index, expressions = new_index(value.shape), Expressions(self)
        store = Store(place.buffer, place.layout(index), expressions.at(value, index))
        if not store.changes_nothing:
            self.loops(index, [store], expressions.origins or [value.step.origin if value.step else ""])

    def materialise(self, value: Value) -> Placement:
        self.copy(value, place := fresh(value))
        return place

    def note_writes(self, target: Load, index: Index, shape: dims.Shape, origins: Iterable[str]) -> None:
        """Journal the elements that are about to be written. That also checks their indices beforehand."""
        if not (journal := self.journals.get(target.buffer)):
            return
        entry = journal.before.size + dense(shape)(index)
        offset: Expr = Position(target.offset)
        if target.shift:
            offset = Apply("add", (offset, target.shift), dtypes.INT64)
        journal.before.size += dims.product(shape)
        journal.places.size = journal.before.size + 1
        self.loops(index, [Store(journal.before, entry, target)], origins)
        self.loops(index, [Store(journal.places, entry + 1, offset)], origins)
        self.loops((), [Store(journal.places, 0, Position(journal.before.size))], origins)

    def home(self, value: Value, natural: Layout) -> Placement:
        """Where to make a value: inside its destination, or else in a new buffer with the natural layout."""
        if value not in self.homes:
            self.homes[value] = self._choose_home(value, natural)
        return self.homes[value]

    def _choose_home(self, value: Value, natural: Layout) -> Placement:
        if value.step and isinstance(value.step.primitive, self.tactics.in_c_order):
            natural = dense(value.shape)
        if not (destination := self.fusion.destinations.get(value)):
            return fresh(value, natural)
        whole, region, views = destination.whole, destination.region, destination.views
        if isinstance(whole, int):
            output = self.outputs[whole]
            return Placement(output.buffer, lambda index: output.layout(after_views(views, index)))
        assert region
        probe = new_index(region.shape)
        outer = self.home(
            whole, dense(whole.shape, order_of_offset(natural(before_views(views, probe)), probe))
        )
        return Placement(
            outer.buffer, lambda index: outer.layout(in_region(region, after_views(views, index)))
        )
