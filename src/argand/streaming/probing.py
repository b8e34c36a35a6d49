"""What pure signals show when they are worked out: how far indices reach, and where the length matters.

Index arithmetic is spelt in too many ways to be recognised, but its results are plain to see.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from argand.program.builder import compact
from argand.program.graph import Array, Program
from argand.streaming.clock import Probe
from argand.streaming.signals import Axis, Reach, Signal, Span
from argand.streaming.tapers import unread_starts
from argand.streaming.timeline import Timeline
from argand.types.dims import Symbol

T = TypeVar("T")

_PROBED = 2048
"""The fewest elements of a signal that are worked out at a time."""
_DISTANCES = (1 << 14, 1 << 17, 1 << 20)
"""Where indices are seen to go on as they began."""
_MASKED = -1e4
"""A score this low has no weight in float32."""
_WINDOWS = (256, 1024, 4096)
"""The lengths at which masks are tried. Each shows a window of up to a quarter of itself."""


@dataclass(frozen=True)
class Places:
    """Where the indices of each position lie in the signal that they index."""

    reach: Reach
    early: int | None
    """The furthest index of those first positions that read beyond `reach`, as a mirrored start does."""
    shift: tuple[int, int, int] | None
    """If they only shift the signal: by how much, and how many positions at the start and the end do not."""


@dataclass(frozen=True)
class Ends:
    """Where a fixed number of indices lie."""

    head: int | None
    """The furthest of those that count from the start."""
    tail: tuple[Array, Array] | None
    """For each probe, the first and the last of those that count from the end."""


class Findings:
    """They do not depend on delays, so every walk of a program shares them."""

    def __init__(self, program: Program, timeline: Timeline) -> None:
        self._unread = unread_starts(program)
        self._timeline, self._found = timeline, dict[Hashable, Any]()

    def _once(self, key: Hashable, find: Callable[[], T]) -> T:
        if key not in self._found:
            self._found[key] = find()
        return self._found[key]

    def _lengths(self, *axes: Axis) -> list[dict[Symbol, int]]:
        """Moderate lengths at several places in a period, and last one that is twice as long."""
        timeline, far = self._timeline, self._timeline.probe(1)
        periods = min(length // timeline.rates[symbol] for symbol, length in far.items())
        needed = 8
        for axis in axes:
            offset = abs(Probe(far).size(axis.length) - periods * axis.rate)
            needed = max(needed, math.ceil((_PROBED + 8 * offset) / axis.rate))
        needed, period = min(needed, periods // 2) * timeline.period, timeline.period
        starts = [needed + rest for rest in sorted({0, 1, 2, period // 2, period - 1})]
        return [found for start in (*starts, 2 * needed) if (found := timeline.around(start))]

    def _whole(self, signal: Signal, lengths: dict[Symbol, int], endless: bool = False) -> Array:
        """A signal that has these lengths, as `[time, all else]`. If `endless`, as much of a longer one."""
        probe = Probe(lengths)
        spans = [Span(0, probe.size(axis.length)) for axis in signal.axes]
        array = (Probe(self._timeline.endless(_fastest(signal))) if endless else probe).array(signal, *spans)
        if not signal.axes:
            return array.reshape(1, -1)
        (axis,) = signal.axes
        rows, length = np.moveaxis(compact(array), axis.number, 0), probe.size(axis.length)
        if len(rows) == 1:
            return np.broadcast_to(rows.reshape(1, -1), (length, rows.size))
        rows = rows.reshape(probe.size(axis.outer), length, -1).swapaxes(0, 1).reshape(length, -1)
        return rows[np.maximum(np.arange(length), min(self._unread.get(signal.value, 0), length - 1))]

    def foresight(self, signal: Signal) -> tuple[int, dict[Symbol, int] | None] | None:
        """How many last positions depend on the length, and the longest short signal at which more do.

        `None` if their number has no bound.
        """

        def margin(lengths: dict[Symbol, int]) -> int:
            if any(Probe(lengths).size(axis.length) < 1 for axis in signal.axes):
                return 0
            ended, endless = self._whole(signal, lengths), self._whole(signal, lengths, endless=True)
            differs = ((ended != endless) & ((ended == ended) | (endless == endless))).any(1)
            return int(len(differs) - differs.argmax()) if differs.any() else 0

        def find() -> tuple[int, dict[Symbol, int] | None] | None:
            tried = self._lengths(*signal.axes)
            most = max(map(margin, tried))
            if most > min((Probe(tried[0]).size(axis.length) // 4 for axis in signal.axes), default=0):
                return None
            bits = range(max(tried[0].values()).bit_length() - 1)
            shorter = filter(None, (self._timeline.around(1 << bit) for bit in reversed(bits)))
            return most, next((lengths for lengths in shorter if margin(lengths) > most), None)

        return self._once(("foresight", signal.value), find)

    def places(self, index: Signal, source: Axis) -> Places | None:
        """`None` if the indices stray ever further from their own position."""

        def find() -> Places | None:
            (axis,) = index.axes
            common = math.gcd(source.rate, axis.rate)
            up, down = source.rate // common, axis.rate // common
            tables = [self._whole(index, lengths) for lengths in self._lengths(axis, source)]
            offsets = [table * down - np.arange(len(table))[:, None] * up for table in tables]
            quarter = len(tables[0]) // 4
            lows, highs = [each.min() for each in offsets], [each[quarter:].max() for each in offsets]
            start, middle = offsets[-1][:quarter], offsets[-1][quarter : 3 * quarter]
            is_bounded = lows[-1] >= min(lows[:-1]) - down and highs[-1] <= max(highs[:-1]) + down
            if not is_bounded or start.max() > offsets[0].max() + down:
                return None
            if any(
                each.min() < min(lows) - down or each.max() > max(highs) + down
                for each in self._far(index, up, down)
            ):
                return None
            early = tables[-1][:quarter][start > max(highs)]
            shift = None
            if up == down and ((by := int(middle[0, 0])) == middle).all():
                others = [(each != by).any(1) for each in offsets]
                before = max(np.flatnonzero(each[:quarter]).max(initial=-1) + 1 for each in others)
                after = max(np.flatnonzero(each[quarter:][::-1]).max(initial=-1) + 1 for each in others)
                shift = (by, int(before), int(after)) if after <= quarter else None
            reach = Reach(int(min(lows)), int(max(highs)), up, down)
            return Places(reach, int(early.max()) if early.size else None, shift)

        return self._once(("places", index.value, source.rate), find)

    def _far(self, index: Signal, up: int, down: int) -> Iterator[Array]:
        """As the offsets of `places`, for a few positions at each of several distances."""
        (axis,), probe = index.axes, Probe(self._timeline.endless(_fastest(index)))
        length = Probe(self._timeline.probe(0)).size(axis.length)
        for start in (start for start in _DISTANCES if 2 * start * max(up // down, 1) <= length):
            rows = np.moveaxis(compact(probe.array(index, Span(start, 8))), axis.number, -1)
            yield rows * down - np.arange(start, start + 8) * up

    def ends(self, index: Signal, source: Axis) -> Ends | None:
        """`None` if one of a fixed number of indices keeps its distance from neither end."""
        timeline = self._timeline
        columns = sorted({0, timeline.probed(source.length).shape[1] - 1})
        probes = [Probe(timeline.probe(row, column)) for row in (0, 1) for column in columns]
        lengths = np.array([[probe.size(source.length)] for probe in probes])
        places = np.stack([compact(probe.array(index)).ravel() for probe in probes])
        places = np.where(places < 0, places + lengths, places)
        is_first, distances = (places == places[0]).all(0), lengths - places
        if not (is_first | (distances == distances[0]).all(0)).all():
            return None
        back, length = distances[0, ~is_first], timeline.probed(source.length)
        tail = (length - back.max(), length - back.min()) if back.size else None
        return Ends(int(places[0, is_first].max()) if is_first.any() else None, tail)

    def band(self, scores: Signal, keys: Axis) -> Reach | None:
        """Which keys the masks leave to each query. `None` if that is no bounded window."""

        def find() -> Reach | None:
            (queries,) = (axis for axis in scores.axes if axis is not keys)
            common = math.gcd(keys.rate, queries.rate)
            up, down = keys.rate // common, queries.rate // common
            probe = Probe(self._timeline.endless(_fastest(scores)))
            most = Probe(self._timeline.probe(1)).size(keys.length)
            for size in sorted({min(size, most) for size in _WINDOWS}):
                rows = max(size * down // up // 2, 1)
                spans = (Span(0, size if axis is keys else rows) for axis in scores.axes)
                is_open = ~(compact(probe.array(scores, *spans)) <= _MASKED)
                is_open = np.moveaxis(is_open, (queries.number, keys.number), (0, 1))
                if 1 in is_open.shape[:2]:
                    return None
                query, key = np.nonzero(is_open.reshape(rows, size, -1).any(2))
                offsets = key * down - query * up
                if offsets.size and abs(offsets).max() < size * down // 4:
                    return Reach(int(offsets.min()), int(offsets.max()), up, down)
            return None

        return self._once(("band", scores.value, keys.number), find)


def _fastest(signal: Signal) -> int:
    return max((axis.rate for axis in signal.axes), default=1)
