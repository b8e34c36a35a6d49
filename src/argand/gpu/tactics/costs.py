"""How long a team would take, and so its tile, its lanes and what it keeps in shared memory.

The figures are in cycles. They are rough estimates for a recent card, and none was measured.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from argand.gpu import ir
from argand.gpu.tactics.groups import Common, Group
from argand.gpu.tactics.sizes import powers_of_two, typical
from argand.program.steering import choose, prefer
from argand.schedule.ir import Axes, Buffer, extent_of
from argand.schedule.layout import typical_stride
from argand.types import dims, dtypes
from argand.types.dims import Symbol

LAUNCH = 5000
"""Three microseconds: the launch, and the filling and draining of the card around it."""
_BLOCK = 200
_ROUND = 150
"""For all of a block's threads to take one point each, with their loads in flight together."""
_TERM = 20
_BARRIER = 60
_BYTES_PER_CYCLE = 1000
_SECTOR = 32
"""Memory moves in so many bytes, however few of them are wanted."""
_RESIDENT = 4
"""The blocks that a processor keeps going before they only slow each other."""
_WARP = 32
_ALIGNMENT = 16


class _Access(NamedTuple):
    buffer: Buffer
    writes: bool
    bytes: int
    strides: dict[Symbol, int]
    """In bytes, for the axes that move it."""


class Profile:
    """What costs depend on in a stage, as plain numbers."""

    def __init__(self, stage: ir.Stage) -> None:
        self.stage = stage
        self.inner: Axes = ()
        if isinstance(stage, ir.Reduction):
            self.inner = stage.inner
        elif isinstance(stage, ir.Scan | ir.Transform):
            self.inner = (stage.column,) if isinstance(stage, ir.Scan) else (stage.sample, stage.bin)
        self.extents = {axis: typical(extent_of(axis)) for axis in (*stage.axes, *self.inner)}
        self.terms = (
            1 if isinstance(stage, ir.Transform) else math.prod(map(self.extents.__getitem__, self.inner))
        )
        self.accesses = []
        for access, writes in stage.accesses():
            size, moving = access.buffer.dtype.itemsize, self.extents.keys() & dims.symbols(access.offset)
            # An index that is clamped may stand still at first.
            strides = {axis: size * (abs(typical_stride(access.offset, axis)) or 1) for axis in moving}
            touched = size * math.prod(map(self.extents.__getitem__, moving))
            held = size * typical(access.buffer.size)
            self.accesses.append(_Access(access.buffer, writes, min(touched, held), strides))
        self.accesses.sort(key=lambda access: -access.bytes)


@dataclass
class _Member:
    """A stage in a group."""

    profile: Profile
    common: Axes
    accesses: list[_Access]
    """Those to global memory, the largest first."""

    @cached_property
    def own(self) -> Axes:
        return tuple(axis for axis in self.profile.stage.axes if axis not in self.common)

    @cached_property
    def points(self) -> int:
        return math.prod(map(self.profile.extents.__getitem__, self.own))

    def is_across(self, writes: bool) -> bool:
        """Whether its largest access lies closer along the team's last axis than along any of its own."""
        access = next((x for x in self.accesses if x.writes == writes), None) or next(
            iter(self.accesses), None
        )
        others = self.own + self.profile.inner * isinstance(self.profile.stage, ir.Transform)
        if not access or not self.common:
            return False
        nearest = min((access.strides[axis] for axis in others if axis in access.strides), default=math.inf)
        return access.strides.get(self.common[-1], math.inf) < nearest

    @cached_property
    def reads_along_terms(self) -> bool:
        """Whether neighbouring results would each read a line of their own."""
        load = next((x for x in self.accesses if not x.writes), None)
        axes = self.common[-1:] if self.is_across(True) or not self.own else self.own[-1:]
        if not load or not self.profile.inner:
            return False
        along = load.strides.get(self.profile.inner[-1], math.inf)
        return along < _SECTOR and all(load.strides.get(axis, 0) >= _SECTOR for axis in axes)

    def lanes(self, tile: int, threads: int) -> int:
        """Enough to keep the threads busy and to read whole lines, if there are the terms for them."""
        is_sum = isinstance(self.profile.stage, ir.Reduction)
        wanted = max(threads // max(self.points * tile, 1), _WARP if is_sum and self.reads_along_terms else 1)
        return 1 << max(min(wanted, self.profile.terms // 4, threads), 1).bit_length() - 1

    def scratch(self, tile: int, lanes: int, threads: int) -> float:
        stage = self.profile.stage
        if not isinstance(stage, ir.Transform):
            is_sum = isinstance(stage, ir.Reduction)
            size = dtypes.widened(stage.sources[0].dtype).itemsize if isinstance(stage, ir.Reduction) else 8
            return (lanes > 1) * threads * size * (len(stage.stores) if is_sum else 1)
        if not dims.is_static(map(extent_of, self.own)):
            return math.inf
        return 2 * stage.plane(tile * self.points) * stage.twiddles.dtype.itemsize

    def cycles(self, tile: int, lanes: int, threads: int) -> float:
        stage, terms = self.profile.stage, self.profile.terms

        def rounds(each: int) -> int:
            return -(-self.points * tile * each // threads)

        if isinstance(stage, ir.Transform):
            passes = sum(rounds(stage.points // radix) * (_ROUND + radix * _TERM) for radix in stage.radices)
            return passes + 2 * rounds(stage.length) * _ROUND + (len(stage.radices) + 2) * _BARRIER
        chain = -(-terms // lanes) * _TERM * (2 if isinstance(stage, ir.Scan) and lanes > 1 else 1)
        return rounds(lanes) * (_ROUND + chain + (lanes > 1) * 3 * _BARRIER) + _BARRIER

    def traffic(self, tile: int) -> float:
        """Its bytes, with the parts of sectors that a block fetches and has no use for."""
        total = 0.0
        for access in self.accesses:
            size, runs = access.buffer.dtype.itemsize, [1.0]
            for axis, stride in access.strides.items():
                count = (
                    self.profile.extents[axis]
                    if axis not in self.common
                    else tile * (axis is self.common[-1])
                )
                runs.append(count * stride / size if stride < _SECTOR else 1)
            is_dense = not access.strides or max(runs) * size >= _SECTOR
            total += access.bytes * (1 if is_dense else _SECTOR / size / max(runs))
        return total


class Estimate:
    """A group as a team. `private` are the buffers that no stage outside it uses."""

    def __init__(
        self, group: Group, profiles: dict[ir.Stage, Profile], private: Collection[Buffer], card: ir.Card
    ) -> None:
        self.group, self._card = group, card
        shares = {buffer: share for buffer in private if (share := group.shares(buffer))}
        self._shares = dict(sorted(shares.items(), key=lambda item: item[1][0] * item[0].dtype.itemsize))
        accesses = {x: [a for a in profiles[x].accesses if a.buffer not in shares] for x in group.stages}
        self._common = _in_memory_order(group.common, accesses)
        self._members = {
            x: _Member(profiles[x], tuple(each.axes[x] for each in self._common), accesses[x])
            for x in group.stages
        }
        self._items = typical(*(each.extent for each in self._common))
        times = {tile: self._cycles(tile) for tile in powers_of_two(min(self._items, 4 * card.threads))}
        self._times = {tile: cycles for tile, cycles in times.items() if cycles < math.inf}
        self.cycles = min(self._times.values(), default=math.inf)

    def _cycles(self, tile: int) -> float:
        card, members = self._card, self._members
        lanes = {stage: member.lanes(tile, card.threads) for stage, member in members.items()}
        shared, used = self._placed(tile, lanes)
        if used > card.shared_bytes:
            return math.inf

        def serial(body: Sequence[Any]) -> float:
            return sum(
                serial(x.body) * typical(extent_of(x.index))
                if isinstance(x, ir.Turns)
                else members[x].cycles(tile, lanes[x], card.threads)
                for x in body
            )

        left_out = list(self._shares)[len(shared) :]
        traffic = sum(member.traffic(tile) for member in members.values())
        traffic += sum(2 * typical(buffer.size) * buffer.dtype.itemsize for buffer in left_out)
        abreast = card.processors * min(_RESIDENT, 2 * card.shared_bytes // max(used, 1))
        waves = max(-(-self._items // tile) / abreast, 1)
        return LAUNCH + waves * (_BLOCK + serial(self.group.body)) + traffic / _BYTES_PER_CYCLE

    def _placed(self, tile: int, lanes: dict[ir.Stage, int]) -> tuple[list[ir.Shared], Any]:
        """As many private buffers as fit after the scratch, the smallest first, and the bytes of it all."""
        end = max(member.scratch(tile, lanes[x], self._card.threads) for x, member in self._members.items())
        shared: list[ir.Shared] = []
        for buffer, (size, digits) in self._shares.items():
            pitch = size | (
                tile > 1
            )  # An odd one puts the same element of neighbouring items in different banks.
            room = -(-tile * pitch * buffer.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
            if end + room > self._card.shared_bytes:
                break
            shared.append(ir.Shared(buffer, int(end), pitch, digits))
            end += room
        return shared, end

    def team(self) -> ir.Team:
        threads = self._card.threads
        tile = choose("items_per_block", [*self._times], self._times.__getitem__)
        lanes = {stage: member.lanes(tile, threads) for stage, member in self._members.items()}
        for stage, member in self._members.items():
            if isinstance(stage, ir.Reduction | ir.Scan):
                fits = member.scratch(tile, threads, threads) <= self._card.shared_bytes
                lanes[stage] = prefer("lanes", (1, 4, threads) if fits else (), lanes[stage])

        def settled(each: ir.Stage | ir.Turns) -> ir.Phase | ir.Turns:
            if isinstance(each, ir.Turns):
                return ir.Turns(each.index, tuple(map(settled, each.body)))
            member = self._members[each]
            reads = (
                member.is_across(False) if isinstance(each, ir.Transform) else not member.reads_along_terms
            )
            across = (prefer("across", (False, True), side) for side in (reads, member.is_across(True)))
            return ir.Phase(each, member.common, lanes[each], *across)

        shared, used = self._placed(tile, lanes)
        extents = tuple(each.extent for each in self._common)
        return ir.Team(extents, tile, tuple(map(settled, self.group.body)), tuple(shared), used)


def _in_memory_order(common: Sequence[Common], accesses: dict[ir.Stage, list[_Access]]) -> list[Common]:
    """The team's axes as its largest access walks them, so that a block's items are neighbours there."""
    found = [(access, stage) for stage, own in accesses.items() for access in own]
    if not found:
        return list(common)
    access, stage = max(found, key=lambda pair: (pair[0].bytes, pair[0].writes))
    return sorted(common, key=lambda each: -access.strides.get(each.axes[stage], math.inf))
