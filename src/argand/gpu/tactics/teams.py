"""Gathering stages into teams, and teams into launches.

A stage joins the groups whose results it reads wherever that is estimated to be quicker than a launch of its
own. So does a whole loop. Teams that need nothing of each other then share launches.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from argand.gpu import ir
from argand.gpu.tactics.costs import LAUNCH, Estimate, Profile
from argand.gpu.tactics.groups import Group
from argand.gpu.tactics.nests import aligned, by_squares, flattened
from argand.gpu.tactics.sizes import typical
from argand.program.steering import pays, prefer, working_on
from argand.schedule.ir import (
    Action,
    Branch,
    Buffer,
    Launch,
    Repeat,
    Schedule,
    Verify,
    extent_of,
    parts,
    walk,
)
from argand.types import dims

_NEAR = 32
"""How many launches back a stage looks for company."""

_MOST_STAGES = 32
"""In a launch. That bounds the time that the driver spends on a kernel."""

_MOST_BUFFERS = 256
"""A kernel's parameters may take 4 KiB."""


@dataclass(frozen=True, eq=False)
class _Called:
    launch: Launch
    reads: frozenset[Buffer]
    writes: frozenset[Buffer]


_Work: TypeAlias = Group | _Called


class _Union(NamedTuple):
    gain: float
    group: Group
    moved: list[_Work]
    """The earlier of its halves, and then the work in between that needs that, and so must now come after."""


def form_teams(schedule: Schedule, card: ir.Card, patchwork: Mapping[Buffer, bool]) -> Schedule:
    working_on("")
    card = replace(card, threads=prefer("block_threads", (32, 64), card.threads))
    return replace(schedule, actions=_Former(aligned(schedule), card, patchwork).actions(schedule.actions))


class _Former:
    def __init__(self, schedule: Schedule, card: ir.Card, patchwork: Mapping[Buffer, bool]) -> None:
        self._card, self._patchwork = card, {buffer for buffer, holds in patchwork.items() if holds}
        self._buffers: dict[ir.Stage, list[Buffer]] = {}
        self._profiles: dict[ir.Stage, Profile] = {}
        self._estimates: dict[Group, Estimate] = {}
        self._users = Counter(port.buffer for port in schedule.outputs)
        for action in walk(schedule.actions):
            own = action.condition if isinstance(action, Branch) else getattr(action, "proceed", action)
            self._users.update(part for part in parts(own) if isinstance(part, Buffer))
        self._given = {port.buffer for port in schedule.inputs}

    def actions(self, actions: Sequence[Action]) -> list[Action]:
        return self._settled(self._grouped(actions))

    def _grouped(self, actions: Sequence[Action]) -> list[Action | _Work]:
        """Work moves only among its neighbours, up to an action of the host's. Checks go before it."""
        done: list[Action | _Work] = []
        pending: list[_Work] = []
        for action in actions:
            match self._taken(action):
                case Group() as group:
                    self._add(pending, group)
                case _Called() as called:
                    pending.append(called)
                case Verify() as verify:
                    done.append(verify)
                case other:
                    done += [*pending, other]
                    pending = []
        return done + pending

    def _taken(self, action: Action) -> Action | _Work:
        match action:
            case Launch(ir.Stage() as stage, origins):
                return self._group(stage, origins)
            case Launch(ir.Call(operands=operands, results=results)):
                return _Called(action, frozenset(operand.buffer for operand in operands), frozenset(results))
            case Branch(condition, if_true, if_false):
                return Branch(condition, self.actions(if_true), self.actions(if_false))
            case Repeat(body=body):
                inside = self._grouped(body)
                return self._in_one_kernel(action, inside) or replace(action, body=self._settled(inside))
        return action

    def _group(self, stage: ir.Stage, origins: tuple[str, ...]) -> Group:
        self._buffers[stage] = buffers = [part for part in parts(stage) if isinstance(part, Buffer)]
        self._profiles[stage] = Profile(stage)
        return Group.of(stage, origins, {x for x in buffers if x.contents is None and x not in self._given})

    def _estimate(self, group: Group) -> Estimate:
        if group not in self._estimates:
            uses = Counter(buffer for stage in group.stages for buffer in self._buffers[stage])
            private = [x for x, count in uses.items() if x in group.writes and count == self._users[x]]
            self._estimates[group] = Estimate(group, self._profiles, private, self._card)
        return self._estimates[group]

    def _handed_on(self, earlier: _Work, later: _Work) -> frozenset[Buffer]:
        """The buffers that keep two pieces of work in their order."""
        overwritten = (earlier.writes & later.writes) - self._patchwork
        return (earlier.writes & later.reads) | (earlier.reads & later.writes) | overwritten

    def _joined(self, earlier: Group, later: Group) -> Group:
        return earlier.then(later, self._handed_on(earlier, later))

    def _fit_one_kernel(self, groups: Sequence[Group]) -> bool:
        stages = [stage for group in groups for stage in group.stages]
        buffers = {buffer for stage in stages for buffer in self._buffers[stage]}
        return len(stages) <= _MOST_STAGES and len(buffers) <= _MOST_BUFFERS

    def _add(self, pending: list[_Work], group: Group) -> None:
        """Append a group, and join it to those before it, the most rewarding first."""
        working_on(", ".join(group.origins))
        behind: list[_Work] = []
        while union := max(self._unions(pending, group), key=lambda union: union.gain, default=None):
            if not pays("join_team", union.gain >= 0):
                break
            group, (earlier, *needing) = union.group, union.moved
            pending[:] = [other for other in pending if other is not earlier and other not in needing]
            behind = needing + behind
        pending += [group, *behind]

    def _unions(self, pending: Sequence[_Work], group: Group) -> Iterator[_Union]:
        near = pending[-_NEAR:]
        for place, earlier in enumerate(near):
            if not isinstance(earlier, Group) or not self._handed_on(earlier, group):
                continue
            needing: list[_Work] = [earlier]
            for other in near[place + 1 :]:
                needing += [other] * any(self._handed_on(each, other) for each in needing)
            if self._fit_one_kernel([earlier, group]) and not any(
                self._handed_on(x, group) for x in needing[1:]
            ):
                both = self._joined(earlier, group)
                together, *apart = (self._estimate(each).cycles for each in (both, earlier, group))
                if together < math.inf:
                    yield _Union(sum(apart) - together, both, needing)

    def _in_one_kernel(self, repeat: Repeat, inside: Sequence[Action | _Work]) -> Group | None:
        """A loop as one group, if the host has no part in its turns."""
        groups = [each for each in inside if isinstance(each, Group)]
        if repeat.proceed or not groups or len(groups) < len(inside) or not self._fit_one_kernel(groups):
            return None
        if any(repeat.index in dims.symbols(buffer.size) for group in groups for buffer in group.writes):
            return None
        whole = functools.reduce(self._joined, groups).repeated(repeat.index)
        apart = typical(extent_of(repeat.index)) * sum(self._estimate(group).cycles for group in groups)
        together = self._estimate(whole).cycles
        return whole if together < math.inf and pays("loop_in_kernel", together <= apart) else None

    def _settled(self, items: Sequence[Action | _Work]) -> list[Action]:
        actions: list[Action] = []
        works: list[_Work] = []
        for item in items:
            if isinstance(item, Group | _Called):
                works.append(item)
            else:
                actions += [*self._launches(works), item]
                works = []
        return [*actions, *self._launches(works)]

    def _launches(self, works: Sequence[_Work]) -> Iterator[Launch]:
        """Each group goes beside the latest launch that it can, and that comes after all that it needs."""
        launches: list[list[_Work]] = []
        for work in works:
            free = itertools.takewhile(
                lambda launch, work=work: not any(self._handed_on(other, work) for other in launch),  # type: ignore[misc]
                launches[: -_NEAR - 1 : -1],
            )
            if company := next((launch for launch in free if self._go_together([*launch, work])), None):
                company.append(work)
            else:
                launches.append([work])
        for launch in launches:
            if isinstance(launch[0], _Called):
                yield launch[0].launch
            else:
                groups = [work for work in launch if isinstance(work, Group)]
                origins = dict.fromkeys(origin for group in groups for origin in group.origins)
                yield Launch(ir.Grid(tuple(map(self._team, groups)), self._card.threads), tuple(origins))

    def _go_together(self, works: Sequence[_Work]) -> bool:
        """All get the registers and the shared memory of the greediest, so long ones are better apart."""
        groups = [work for work in works if isinstance(work, Group)]
        if len(groups) < len(works) or not self._fit_one_kernel(groups):
            return False
        long = [group for group in groups if self._estimate(group).cycles > 4 * LAUNCH]
        kinds = {frozenset(map(type, group.stages)) for group in long}
        return pays("share_launch", len(kinds) <= 1)

    def _alone(self, loops: ir.Loops, origins: tuple[str, ...]) -> Group:
        if not (stages := by_squares(loops)):
            return self._group(loops, origins)
        reading, writing = stages
        self._users.update({store.buffer: 2 for store in reading.stores})
        both = self._joined(self._group(reading, origins), self._group(writing, origins))
        return replace(both, common=tuple(x for x in both.common if x.axes[reading] in reading.axes[:-2]))

    def _team(self, group: Group) -> ir.Team:
        working_on(", ".join(group.origins))
        match group.body:
            case (ir.Loops() as loops,):
                group = self._alone(flattened(loops), group.origins)
        return self._estimate(group).team()
