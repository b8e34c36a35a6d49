"""Timing the planner's choices for one model.

A trial takes another option of one decision throughout the model. Its profile is compared with the plain
one node by node, so that a trial which helps one layer and harms the rest still gives its gain.
"""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import argand
from argand.cli.measure import race
from argand.program.backend import Work
from argand.program.steering import Decision, Steering

_OF_PRODUCTS = (
    "winograd tile half_vectors depth_parts product_direct_store product_unroll panel_block unpacked"
)
_OF_MEMORY = "band_size attention_rows prefetch channels_first merge_siblings copy_left halved_weights"
_OF_VECTORS = "abreast narrow_rows reduction_lanes reduction_block reduction_vectors vector_axis transpose"
_OF_TRANSFORMS = "fft_abreast fft_half_vectors fft_fours fft_direct_read fft_direct_write"
TUNED = f"{_OF_PRODUCTS} {_OF_MEMORY} {_OF_VECTORS} {_OF_TRANSFORMS}".split()
"""The decisions that rest most on the processor's costs, in the order in which they are tried."""

_MOST_RANKS = 4
_LEAST_GAIN = 0.02
"""Of the time of the kernels concerned, and in the end of the whole. Less than that is noise."""

Choices: TypeAlias = Mapping[tuple[str, str], int]
"""By a decision's name and node, the rank in cost of the option to take. The planner's own is 0."""

Opener: TypeAlias = Callable[..., argand.InferenceSession]
"""Gives a new session, which times its kernels if it is `profiled`."""


class Outcome(NamedTuple):
    session: argand.InferenceSession
    """It holds the plan that was fastest."""
    choices: Choices
    trials: int
    plain_seconds: float
    seconds: float


def tune(opened: Opener, feeds: dict[str, Any], seconds: float) -> Outcome:
    """No trial is begun after `seconds`. The choices stand only if the whole model is faster for them."""
    deadline, plain = time.monotonic() + seconds, opened(profiled=True)
    decisions = _planned(plain, feeds, {}).decisions
    gains: dict[tuple[str, str], tuple[float, int]] = {}
    trials = 0
    for trial in _trials(decisions):
        if time.monotonic() > deadline:
            break
        _planned(other := opened(profiled=True), feeds, trial)
        saved, trials = savings(*_profiles([plain, other], feeds)), trials + 1
        for (name, node), rank in trial.items():
            if saved.get(node, 0) > gains.get((name, node), (0, 0))[0]:
                gains[name, node] = saved[node], rank
    candidates = [{}, *(_combinations(gains) if gains else ())]
    sessions = [opened() for _ in candidates]
    for session, choices in zip(sessions, candidates):
        _planned(session, feeds, choices)
    calls = {str(place): partial(session.run, None, feeds) for place, session in enumerate(sessions)}
    times = list(race(calls, min(seconds / 30, 2)).values())
    best = times.index(min(times)) if min(times) < times[0] * (1 - _LEAST_GAIN) else 0
    return Outcome(sessions[best], candidates[best], trials, times[0], times[best])


def _planned(session: argand.InferenceSession, feeds: dict[str, Any], choices: Choices) -> Steering:
    def taken(decision: Decision) -> Any:
        if decision.name == "open_sizes":
            return False
        return decision.ranked[choices.get((decision.name, decision.where), 0) % len(decision.ranked)]

    with Steering(taken) as steering:
        session.run(None, feeds)
    return steering


def _trials(decisions: Sequence[Decision]) -> Iterator[Choices]:
    """The second cheapest option of each decision, then the third, and so on."""
    for rank in range(1, _MOST_RANKS):
        for name in TUNED:
            if trial := {
                (name, x.where): rank for x in decisions if x.name == name and rank < len(x.options)
            }:
                yield trial


def _combinations(gains: Mapping[tuple[str, str], tuple[float, int]]) -> Sequence[Choices]:
    """All that gained, and only the best of each node, as two choices for one node may not agree."""
    every = {key: rank for key, (_, rank) in gains.items()}
    best = {node: (name, node) for name, node in sorted(gains, key=gains.__getitem__)}
    fewer = {key: every[key] for key in best.values()}
    return [every] if fewer == every else [every, fewer]


def _profiles(sessions: Sequence[argand.InferenceSession], feeds: dict[str, Any]) -> list[list[Work]]:
    """Each kernel with its least time in a run. The sessions take turns, as the machine's speed drifts."""
    least = [[work._replace(seconds=math.inf) for work in each.router.work()] for each in sessions]
    start, rounds = time.monotonic(), 0
    while (rounds := rounds + 1) <= 3 or time.monotonic() < start + 0.3:
        for session, profile in zip(sessions, least):
            for _ in range(2):  # The first takes the caches back.
                before = session.router.work()
                session.run(None, feeds)
            runs = zip(profile, before, session.router.work())
            profile[:] = [
                x._replace(seconds=min(x.seconds, new.seconds - old.seconds)) for x, old, new in runs
            ]
    return least


def savings(before: Sequence[Work], after: Sequence[Work]) -> dict[str, float]:
    """The seconds that each node gained. Nodes that share a kernel in either profile are judged together."""
    groups: dict[str, frozenset[str]] = defaultdict(frozenset)
    for work in (*before, *after):
        joined = frozenset(work.nodes).union(*(groups[node] for node in work.nodes))
        groups |= dict.fromkeys(joined, joined)
    old, new = (defaultdict[frozenset[str], float](float) for _ in range(2))
    for totals, profile in ((old, before), (new, after)):
        for work in profile:
            if work.nodes:
                totals[groups[work.nodes[0]]] += work.seconds
    return {node: old[x] - new[x] for node, x in groups.items() if new[x] < old[x] * (1 - _LEAST_GAIN)}
