"""Rolling one `for` statement: its body is traced once, for a symbolic index.

The statement is given a few turns by an iterator of ours. The first are *trials*, which are not traced and
are undone. They show which variables, attributes and lists a turn changes, and which tensors it writes to.
Each such thing is replaced by a fresh tensor, until a trial shows nothing new. One more turn is then traced
between two markers, and the loop's results are put where the last turn would have left them.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from itertools import islice
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.bytecode import comprehension_step
from argand.pytorch.internals import disable_proxy_modes_tracing, tree_leaves
from argand.pytorch.loops.collected import Collected, Stacked, Stretch, entries, replace_entries
from argand.pytorch.loops.forms import Outline, Outliner, Steady, tensors_of, value_of
from argand.pytorch.loops.growth import Appending, Comprehension, Concatenating, FromEnd
from argand.pytorch.loops.indices import Doubts, Indices
from argand.pytorch.loops.markers import Begin, End, Unrollable
from argand.pytorch.loops.snapshot import GONE, Locals, Slot, Snapshot
from argand.pytorch.loops.watch import Watch, memory
from argand.pytorch.nodes import Form, Size, defer
from argand.pytorch.sizes import fixed

_MOST_TRIALS = 12
_INDEX = Form(torch.int64, ())


class Unsettled(Unrollable):
    """The first turn differs from the next, which may yet be like all the rest."""


class Turn:
    """The turn that stands for `count` of them, which start from the state that a frame has now."""

    def __init__(self, frame: FrameType, count: Size, indices: Indices, done: int) -> None:
        self._frame, self._count, self._indices = frame, count, indices
        self._done = done
        """How many turns were written out before these."""
        self._before = Snapshot([Locals(frame)])
        self._outlines: dict[Slot | FromEnd, Outline] = {}
        self._growths: list[Appending | Concatenating] = []
        self._written: list[Tensor] = []
        self._given: dict[Slot | FromEnd, Any] = {}
        self.has_written = False

    def tried(self, item: Callable[[Size], Any]) -> Generator[Any, None, Doubts]:
        """Yields an item for each trial."""
        if self._before.has_iterator:
            raise Unrollable("it can reach an iterator, whose progress export cannot see")
        hidden = Comprehension() if _builds(self._frame) else None
        environment = self._indices.environment
        for _ in range(_MOST_TRIALS):
            outliner = Outliner(self._before.holds, frozenset(environment.var_to_range))
            with disable_proxy_modes_tracing(), environment.ignore_fresh_unbacked_symbols():
                index = self._begin()[1]
                with self._indices.on_trial(index) as doubts:
                    with Watch() as watch:
                        yield item(index)
                    try:
                        is_settled = not self._learn(watch, outliner, hidden)
                    except Unrollable:
                        if not (is_settled := bool(doubts.front or doubts.back)):
                            raise
                    finally:
                        self._undo(watch, hidden)
            if is_settled:
                return doubts
        raise Unrollable("its variables keep changing their kind")

    def traced(self, item: Callable[[Size], Any]) -> Iterator[Any]:
        older = set(self._indices.environment.var_to_range)
        marked, index = self._begin()
        yield item(index)
        self._indices.local |= self._indices.environment.var_to_range.keys() - older
        rows = [growth.added() for growth in self._growths]
        state = [x for slot, outline in self._outlines.items() for x in tensors_of(outline, slot.get())]
        state += self._written
        forms = [*map(_form, state), *(Form(x.dtype, (self._count, *x.shape)) for row in rows for x in row)]
        results = iter(
            defer(End(index, self._count), [marked, *state, *tree_leaves(rows)], forms) if forms else ()
        )
        self._assign(results, self._count)
        for growth, row in zip(self._growths, rows):
            growth.end(self._count, list(islice(results, len(row))))

    def release(self) -> None:
        """After the capture, leave no list of the module's with a class of ours."""
        for growth in self._growths:
            if isinstance(growth, Appending):
                replace_entries(
                    growth.items, [x for x in entries(growth.items) if not isinstance(x, Stretch)]
                )

    def _first(self, slot: Slot | FromEnd) -> Any:
        return slot.growth.before[-slot.distance] if isinstance(slot, FromEnd) else self._before.value(slot)

    def _begin(self) -> tuple[Tensor, Size]:
        state = [
            x for slot, outline in self._outlines.items() for x in tensors_of(outline, self._first(slot))
        ]
        state += self._written
        count = torch.scalar_tensor(self._count, dtype=torch.int64)
        marked, *fresh = defer(Begin(), [count, *state], [_INDEX, *map(_form, state)])
        index = marked.item()
        self._indices.add(index, self._count)
        for growth in self._growths:
            growth.begin(index)
        self._assign(iter(fresh), index)
        return marked, index

    def _assign(self, tensors: Iterator[Tensor], turns: Size) -> None:
        self._given = {
            slot: value_of(outline, tensors, self._first(slot), turns)
            for slot, outline in self._outlines.items()
        }
        for slot, value in self._given.items():
            slot.set(value)
        for whole in self._written:
            whole.copy_(next(tensors))  # Every view of it follows.

    def _undo(self, watch: Watch, hidden: Comprehension | None) -> None:
        for growth in self._growths:
            growth.undo()
        self._before.restore()
        for whole in watch.written.values():  # What was known of its values no longer holds.
            whole.copy_(defer(Begin(), [whole], [_form(whole)])[0])
            self.has_written = True

    def _learn(self, watch: Watch, outliner: Outliner, hidden: Comprehension | None) -> bool:
        """Revise what the turn is given, from what it did. True if that has changed."""
        known = list(self._growths), dict(self._outlines), set(map(id, self._written))
        if hidden and not self._growths:
            self._appending(*hidden.found(lambda item: _is_from(watch, item), self._before.holds))
        for items, length in self._before.grown():
            self._appending(items, length)
        if self._before.is_rearranged():
            raise Unsettled("it changes a set or an array, or takes items out of a list")
        slots: list[Slot | FromEnd] = [*self._outlines, *self._before.changed()]
        for growth in self._growths:
            if isinstance(growth, Appending):
                slots += [FromEnd(growth, distance + 1) for distance in range(growth.earlier.reach)]
        for slot in dict.fromkeys(slots):
            if not self._grows(slot, watch):
                self._outlines[slot] = self._outline(slot, outliner)
        given = {memory(x) for slot in known[1] for x in _tensors(self._given[slot], known[1][slot])}
        self._written = [whole for whole in watch.written.values() if memory(whole) not in given]
        if known != (self._growths, self._outlines, set(map(id, self._written))):
            return True
        self._verify(watch, outliner)
        return False

    def _appending(self, items: list[Any], length: int, slot: Slot | None = None) -> None:
        if not any(isinstance(growth, Appending) and growth.items is items for growth in self._growths):
            found = entries(items)
            self._growths.append(Appending(items, found[:length], Collected(found[length:]).length, slot))

    def _grows(self, slot: Slot | FromEnd, watch: Watch) -> bool:
        """Whether each turn replaces a variable by a longer one."""
        if isinstance(slot, FromEnd) or slot in self._outlines:
            return False
        if any(growth.slot == slot for growth in self._growths):
            return True
        first, new = self._first(slot), slot.get()
        if isinstance(new, Tensor) and id(new) in watch.joins:
            start, axis = watch.joins[id(new)]
            if start is first and first.ndim == new.ndim:
                self._growths.append(Concatenating(slot, first, axis))
                return True
        # A short tuple stays one, if it is written out.
        kinds = (list, Collected) if fixed(self._count) is not None else (list, Collected, tuple)
        if type(first) in kinds and type(new) in kinds and not self._before.holds(new):
            old, found = entries(first), entries(new)
            if len(found) > len(old) and all(one is other for one, other in zip(old, found)):
                self._appending(found, len(old), slot)
                return True
        return False

    def _outline(self, slot: Slot | FromEnd, outliner: Outliner) -> Outline:
        first, was = self._first(slot), self._outlines.get(slot)
        is_local = isinstance(slot, Slot) and isinstance(slot.container, Locals)
        if isinstance(was, Steady) and was.value is GONE:
            return was
        if first is GONE and not is_local:
            raise Unsettled("it adds a key or an attribute in every turn")
        try:
            return outliner.outline(slot.get(), self._given.get(slot, first), first, was)
        except Unrollable as reason:
            if first is GONE or self._done >= 2:
                return Steady(GONE)  # All is well if nothing reads it.
            raise Unsettled(reason.reason) from None

    def _verify(self, watch: Watch, outliner: Outliner) -> None:
        """A turn is given copies where Python would give it the tensors themselves. That must not show."""
        rows = [x for growth in self._growths for x in growth.added()]
        if any(outliner.varies(*x.shape) for x in rows):
            raise Unrollable("what it collects changes its shape from turn to turn")
        is_even = watch.results and not any(outliner.varies(*x.shape) for x in watch.results)
        if not is_even and fixed(self._count) is not None:
            raise Unrollable("it is better written out")
        pairs = [
            (memory(given), memory(new), self._first(slot))
            for slot, outline in self._outlines.items()
            for given, new in zip(_tensors(self._given[slot], outline), tensors_of(outline, slot.get()))
        ]
        for written in set(map(memory, watch.written.values())):
            heirs = [(new, first) for given, new, first in pairs if given == written]
            shared = heirs[0][0] if heirs else written
            if heirs and not self._done and any(isinstance(x, Tensor) for x in tree_leaves(heirs[0][1])):
                raise Unsettled("it writes to a tensor and then replaces it")
            is_seen = any(
                new == shared and given != written in watch.read_after[given] for given, new, _ in pairs
            )
            if is_seen or shared in map(memory, rows) or shared not in (*watch.made, written):
                raise Unrollable("it writes in place to a tensor that it also keeps under another name")


def _form(x: Tensor) -> Form:
    return Form(x.dtype, x.shape)


def _tensors(value: Any, outline: Outline) -> list[Tensor]:
    return list(tensors_of(outline, value))


def _is_from(watch: Watch, item: Any) -> bool:
    leaves = item.tensors if isinstance(item, Stacked) else tree_leaves(item)
    return any(leaf is result for leaf in leaves if isinstance(leaf, Tensor) for result in watch.results)


def _builds(frame: FrameType) -> bool:
    """Whether the loop that a frame is at is a list comprehension's."""
    if (step := comprehension_step(frame)) not in (None, "LIST_APPEND"):
        raise Unrollable("it is a comprehension of a set or a dict")
    return step is not None
