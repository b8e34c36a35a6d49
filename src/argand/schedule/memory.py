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
    if working and (apart or not pays("share_memory")):
        schedule.homes = {buffer: (slot, 0) for slot, (_, _, buffer) in enumerate(working, 1)}
        return schedule
    _share_offsets(schedule, [life for life in working if isinstance(life[2].size, int)])
    _share_slots(schedule, [life for life in working if not isinstance(life[2].size, int)])
    return schedule


def lives(schedule: Schedule) -> list[Life]:
    """Those of the working buffers, from the first to begin."""
    uses: list[object] = []
    loops: list[tuple[int, int]] = []

    def visit(actions: Sequence[Action]) -> None:
        for action in actions:
            if isinstance(action, Branch):
                uses.append(action.condition)
                visit(action.if_true + action.if_false)
            elif isinstance(action, Repeat):
                start = len(uses)
                visit(action.body)
                uses.append(action.proceed)
                loops.append((start, len(uses) - 1))
            else:
                uses.append(action)

    visit(schedule.actions)
    uses.append([port.buffer for port in schedule.outputs])
    spans: dict[Buffer, list[int]] = {}
    for time, use in enumerate(uses):
        for part in parts(use):
            if isinstance(part, Buffer):
                spans.setdefault(part, [time, time])[1] = time
    for start, end in loops:
        # What a loop shares with the steps around it must last through every turn.
        for span in spans.values():
            if (start <= span[0] <= end) != (start <= span[1] <= end):
                span[:] = min(span[0], start), max(span[1], end)
    given = {end.buffer for end in schedule.inputs + schedule.outputs if end.external}
    working = [
        buffer for buffer in spans if not (buffer in given or buffer.is_lent) and buffer.contents is None
    ]
    return sorted(((spans[b][0], spans[b][1], b) for b in working), key=lambda life: life[0])


def _share_offsets(schedule: Schedule, lives: Sequence[Life]) -> None:
    """Put each buffer of fixed size in the lowest gap that holds it, the likeliest to be in cache."""
    taken: list[tuple[int, int, int]] = []
    for first, last, buffer in lives:
        size = -(-dims.hint(buffer.size) * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT
        taken = sorted(block for block in taken if block[2] >= first)
        offset = 0
        for start, end, _ in taken:
            if start - offset >= size:
                break
            offset = max(offset, end)
        taken.append((offset, offset + size, last))
        schedule.homes[buffer] = (0, offset)
        schedule.fixed_bytes = max(schedule.fixed_bytes, offset + size)


def _share_slots(schedule: Schedule, lives: Sequence[Life]) -> None:
    """Give each other buffer the free slot nearest in size. It grows to fit when the run reaches it."""
    slots: dict[int, tuple[int, int]] = {}
    for first, last, buffer in lives:
        size = dims.hint(buffer.size) * buffer.dtype.itemsize
        free = [(abs(held - size), -until, slot) for slot, (held, until) in slots.items() if until < first]
        slot = min(free)[2] if free else len(slots) + 1
        slots[slot] = (max(size, slots.get(slot, (0,))[0]), last)
        schedule.homes[buffer] = (slot, 0)
