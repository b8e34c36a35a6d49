"""Writing a loop that is a recursive filter as one, however it is spelt.

In a filter of direct form, each lane of the next state is a copy of a lane, or else one and the same sum of
them, the *new* value. Every lane is then an input or the new value, delayed. Other forms, such as a state
variable filter's, stay loops: they are chosen for their rounding, which a direct form would lose.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from argand.pytorch.loops.linear import System, system_of
from argand.pytorch.loops.loop import Feed, Loop
from argand.pytorch.nodes import Form, translator
from argand.pytorch.rules.filters import recursive_filter
from argand.pytorch.rules.indexing import cut, emit_concat, resized, slice_
from argand.pytorch.values import really

_NEW = -1


def as_filter(loop: Loop, stacks: Sequence[Form | Tensor]) -> list[Tensor] | None:
    """The loop's last state and its stacks, if it is a filter."""
    system = system_of(loop, stacks)
    form = system and really(lambda: _DirectForm.of(system))
    return form.results() if form else None


class _DirectForm:
    def __init__(
        self, system: System, terms: list[dict[int, bool]], sources: list[int | None], new: int
    ) -> None:
        self._system, self._terms, self._sources, self._new = system, terms, sources, new
        self._count, self._states = system.loop.count, sum(map(len, system.state))
        self._response = functools.cache(system.response)

    @staticmethod
    def of(system: System) -> _DirectForm | None:
        if (gains := system.gains()) is None:
            return None
        # For each output lane, the lanes that it depends on, and whether it takes each just as it is.
        terms = [{at: bool((gain == 1).all()) for at, gain in enumerate(row) if gain.any()} for row in gains]
        copies = [next(iter(row)) if list(row.values()) == [True] else None for row in terms]
        states = sum(map(len, system.state))
        if None not in copies[:states]:
            return None
        new = copies.index(None)
        sources = [_NEW if torch.equal(row, gains[new]) else copy for row, copy in zip(gains, copies)]
        form = _DirectForm(system, terms, sources, new)
        return form if all(map(form.chain, range(states))) else None

    def chain(self, lane: int) -> list[int]:
        """A lane, the one that it copies, and so on to an input or the new value. Empty if it has no end."""
        chain = [lane]
        while 0 <= chain[-1] < self._states:
            if (source := self._sources[chain[-1]]) is None or source in chain:
                return []
            chain.append(source)
        return chain

    def results(self) -> list[Tensor]:
        system, count = self._system, self._count
        self._firsts = [
            x
            for part, start in zip(system.state, system.loop.starts)
            for x in part.cut(start, system.channels)
        ]
        self._signals = {
            lane: None if translator().is_zero(feed.array) else self._signal(feed, column)
            for lane, (feed, column) in enumerate(
                ((f, at) for f in system.feeds for at in range(f.width)), self._states
            )
        }
        self._signals[_NEW] = self._filtered()
        last = (self._history(lane).select(-1, count) for lane in range(self._states))
        rows = (
            (self._mix(row, self._terms[row]) if source is None else self._during(source)).movedim(-1, 0)
            for row, source in enumerate(self._sources[self._states :], self._states)
        )
        return [
            *(part.joined(last) for part in system.state),
            *(part.joined(rows, [count]) for part in system.rows),
        ]

    def _filtered(self) -> Tensor:
        chains = {lane: self.chain(lane) for lane in self._terms[self._new]}
        echoes = {lane: chain[:-1] for lane, chain in chains.items() if chain[-1] == _NEW}
        drive = self._mix(self._new, chains.keys() - echoes.keys())
        if not echoes:
            return drive
        gains = {lane: self._response(lane)[self._new] for lane in echoes}
        zero, order = drive.new_zeros(self._system.channels), max(map(len, echoes.values()))
        feedback = [
            -sum((gains[at] for at in echoes if len(echoes[at]) == delay + 1), zero) for delay in range(order)
        ]
        # The state is what the lanes' first values add to each of the first turns.
        owed = [
            [(gains[at], self._firsts[chain[turn]]) for at, chain in echoes.items() if turn < len(chain)]
            for turn in range(order)
        ]
        state = torch.stack([sum((gain * first for gain, first in pairs), zero) for pairs in owed], -1)
        is_at_rest = all(translator().is_zero(first) for pairs in owed for _, first in pairs)
        return recursive_filter(drive, torch.stack([zero + 1, *feedback], -1), None if is_at_rest else state)

    def _mix(self, row: int, lanes: Iterable[int]) -> Tensor:
        """For every turn, the share of some lanes in an output lane."""
        shares = [
            self._during(lane)
            if self._terms[row][lane]
            else self._response(lane)[row][..., None] * self._during(lane)
            for lane in sorted(lanes)
            if lane < self._states or self._signals[lane] is not None
        ]
        return functools.reduce(torch.add, shares) if shares else self._silence()

    def _during(self, lane: int) -> Tensor:
        """What a lane holds in each turn: `[*channels, turns]`."""
        if 0 <= lane < self._states:
            return cut(self._history(lane), -1, 0, self._count)
        return self._silence() if (signal := self._signals[lane]) is None else signal

    def _history(self, lane: int) -> Tensor:
        """The same for a lane of the state, and then what it holds after the last turn."""
        source = self._during(self.chain(lane)[1])
        return emit_concat(resized(source, -1, self._count + 1), [self._firsts[lane][..., None], source], -1)

    def _signal(self, feed: Feed, column: int) -> Tensor:
        x, start, stride = feed.array.movedim(feed.axis, -1), feed.start + column, abs(feed.stride)
        if feed.stride < 0:
            x, start = x.flip(-1), x.shape[-1] - 1 - start
        signal = slice_(resized(x, -1, self._count), x, -1, start, start + stride * self._count, stride)
        return signal.reshape(*self._system.channels, self._count)

    def _silence(self) -> Tensor:
        return self._firsts[0].new_zeros(*self._system.channels, self._count)
