"""Giving working buffers memory. Those that are never alive together share it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from argand.program.allocation import ALIGNMENT
from argand.program.steering import pays, working_on
from argand.schedule.ir import Action, Branch, Buffer, Repeat, Schedule, parts
from argand.types import dims

Life: TypeAlias = tuple[int, int, Buffer]
"""When a buffer is first and last used."""


def assign_homes(schedule: Schedule, apart: bool = False) -> Schedule:
    """With `apart`, each buffer has a slot of its own."""
    working = lives(schedule)
    working_on("")
    apart = bool(working) and (apart or not pays("share_memory"))
    private = set().union(*schedule.private.values())
    schedule.fixed_bytes = _settle(schedule, [x for x in working if x[2] not in private], 0, apart)
    if private:
        schedule.private_slot = first = 1 + max((slot for slot, _ in schedule.homes.values()), default=0)
        schedule.private_bytes = _settle(schedule, [x for x in working if x[2] in private], first, apart)
    return schedule


def _settle(schedule: Schedule, lives: Sequence[Life], first: int, apart: bool) -> int:
    """Give these buffers homes from the `first` slot on, and say how many bytes that one holds."""
    if apart:
        schedule.homes |= {buffer: (slot, 0) for slot, (_, _, buffer) in enumerate(lives, first + 1)}
        return 0
    _share_slots(schedule, [life for life in lives if not isinstance(life[2].size, int)], first)
    return _share_offsets(schedule, [life for life in lives if isinstance(life[2].size, int)], first)


def lives(schedule: Schedule) -> list[Life]:
    """Those of the working buffers, from the first to begin. It also finds which are `private`."""
    uses: list[object] = []
    loops: dict[Repeat, tuple[int, int]] = {}

    def visit(actions: Sequence[Action]) -> None:
        for action in actions:
            if isinstance(action, Branch):
                uses.append(action.condition)
                visit(action.if_true + action.if_false)
            elif isinstance(action, Repeat):
                start = len(uses)
                visit(action.body)
                uses.append(action.proceed)
                loops[action] = start, len(uses) - 1
            else:
                uses.append(action)

    visit(schedule.actions)
    uses.append([port.buffer for port in schedule.outputs])
    spans: dict[Buffer, list[int]] = {}
    for time, use in enumerate(uses):
        for part in parts(use):
            if isinstance(part, Buffer):
                spans.setdefault(part, [time, time])[1] = time
    given = {end.buffer for end in schedule.inputs + schedule.outputs if end.external}
    working = [
        buffer for buffer in spans if not (buffer in given or buffer.is_lent) and buffer.contents is None
    ]
    schedule.private = {
        loop: {buffer for buffer in working if start <= spans[buffer][0] and spans[buffer][1] <= end}
        for loop, (start, end) in loops.items()
        if loop.is_shared
    }
    for start, end in loops.values():
        # What a loop shares with the steps around it must last through every turn.
        for span in spans.values():
            if (start <= span[0] <= end) != (start <= span[1] <= end):
                span[:] = min(span[0], start), max(span[1], end)
    return sorted(((spans[b][0], spans[b][1], b) for b in working), key=lambda life: life[0])


def _share_offsets(schedule: Schedule, lives: Sequence[Life], slot: int) -> int:
    """Put each buffer of fixed size in the lowest gap that holds it, the likeliest to be in cache."""
    taken: list[tuple[int, int, int]] = []
    most = 0
    for first, last, buffer in lives:
        size = -(-dims.hint(buffer.size) * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT
        taken = sorted(block for block in taken if block[2] >= first)
        offset = 0
        for start, end, _ in taken:
            if start - offset >= size:
                break
            offset = max(offset, end)
        taken.append((offset, offset + size, last))
        schedule.homes[buffer] = (slot, offset)
        most = max(most, offset + size)
    return most


def _share_slots(schedule: Schedule, lives: Sequence[Life], before: int) -> None:
    """Give each other buffer the free slot nearest in size. It grows to fit when the run reaches it."""
    slots: dict[int, tuple[int, int]] = {}
    for first, last, buffer in lives:
        size = dims.hint(buffer.size) * buffer.dtype.itemsize
        free = [(abs(held - size), -until, slot) for slot, (held, until) in slots.items() if until < first]
        slot = min(free)[2] if free else before + len(slots) + 1
        slots[slot] = (max(size, slots.get(slot, (0,))[0]), last)
        schedule.homes[buffer] = (slot, 0)
