"""Steps that read or write by index: mirrored pads, resizing, frames, overlap-add, and a signal's ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from argand import program as p
from argand.program import Value
from argand.program.indexing import Scatter
from argand.program.movement import Broadcast, Iota, Reshape
from argand.streaming.clock import Clock, Reader
from argand.streaming.pointwise import pointwise
from argand.streaming.probing import Ends, Places
from argand.streaming.signals import Axis, Due, Signal, Span, due_of
from argand.streaming.site import Site
from argand.types import dims
from argand.types.dims import Shape


def gathered(site: Site) -> list[Signal]:
    x, *indices = site.inputs
    if not x.axes:
        return pointwise(site, fills=[None, *[0] * len(indices)])
    if len(x.axes) > 1 or len(indices[0].axes) > 1:
        raise site.refusal("it looks up moments of the signal for every pair of moments")
    number = x.axes[0].number
    index = indices[number]
    along = _counts_along(index.value)
    if along is not None and dims.same(index.value.shape[along], x.value.shape[number]):
        return _within_moments(site, x, indices, along)

    def pick(reader: Reader, window: Value, rows: Value, *spans: Span) -> Value:
        def other(signal: Signal) -> Value:
            return reader.read(signal, *spans) if signal.is_pure else reader.masked(signal, *spans)

        return p.gather(window, [rows if at == number else other(each) for at, each in enumerate(indices)])

    if not index.axes:
        return [
            latched(site, x, index, site.walk.findings.ends(_pure(site, index), x.axes[0]), pick, indices)
        ]
    is_take = index.value.ndim == x.value.ndim and all(
        at == (each.axes[0].number if at == number else _counts_along(each.value))
        or (at != number and dims.same(x.value.shape[at], 1) and dims.same(each.value.shape[at], 1))
        for at, each in enumerate(indices)
    )
    return [_across_moments(site, x, index, pick, is_take)]


def _within_moments(site: Site, x: Signal, indices: Sequence[Signal], along: int) -> list[Signal]:
    number = x.axes[0].number
    others = [*indices[:number], *indices[number + 1 :]]

    def write(reader: Reader, values: list[Value], shape: Shape) -> Value:
        window, *places = values
        places.insert(number, reader.counting(shape[along], along, len(shape)))
        return p.gather(window, places)

    return pointwise(site, write, [None, *(None if each.is_pure else 0 for each in others)], [x, *others])


def _across_moments(
    site: Site, x: Signal, index: Signal, pick: Callable[..., Value], is_take: bool
) -> Signal:
    (source,), (own,) = x.axes, index.axes
    places = _places(site, index, source)
    delays = (places.reach.delay(source.delay), *(each.axes[0].delay for each in site.inputs[1:]))
    due = due_of(site.inputs) | Due(None if places.early is None else _periods(places.early, source))

    def make(reader: Reader, span: Span) -> Value:
        cover = places.reach.span(span)
        if places.early is not None:  # The first positions need all that has come.
            come = sum(reader.chunk(source)) if isinstance(reader, Clock) else sum(cover) + places.early
            cover = Span(cover.start, come - cover.start)
        window = reader.read(x, cover)

        def by_index() -> list[Value]:
            rows = p.clip(reader.read(index, span) - cover.start, 0, cover.size - 1)
            return [pick(reader, window, rows, span)]

        if not (places.shift and is_take and isinstance(reader, Clock)):
            return by_index()[0]
        # Away from the ends, a mirrored pad is a slice.
        by, before, after = places.shift
        room = dims.minimum(span.start - before, own.length - after - span.start - span.size)
        middle = source.number, span.start + by - cover.start, span.size
        return p.branch(reader.is_reached(room), lambda: [p.narrow(window, *middle)], by_index)[0]

    return site.signal(make, [site.axis(own.number, own.length, *delays)], site.inputs, due=due, is_view=True)


def _counts_along(index: Value) -> int | None:
    """The axis along which an index is 0, 1, 2, ..., if that is all it is."""
    if index.step and isinstance(index.step.primitive, Broadcast):
        index = index.step.inputs[0]
    long = [number for number, size in enumerate(index.shape) if not dims.same(size, 1)]
    while index.step and isinstance(index.step.primitive, Reshape):
        index = index.step.inputs[0]
    return long[0] if len(long) == 1 and index.step and isinstance(index.step.primitive, Iota) else None


def _pure(site: Site, index: Signal) -> Signal:
    if not index.is_pure:
        raise site.refusal("the moments that it reads or writes depend on the data, so they may be any")
    return index


def _places(site: Site, index: Signal, source: Axis) -> Places:
    site.plain(index.axes[0])
    if not (places := site.walk.findings.places(_pure(site, index), site.plain(source))):
        raise site.refusal("it reaches moments of the signal that are ever further off")
    return places


def _periods(position: Any, axis: Axis) -> Any:
    """After how many periods a position has been made."""
    return (position + axis.delay) // axis.rate + 1


def latched(
    site: Site,
    x: Signal,
    index: Signal,
    ends: Ends | None,
    pick: Callable[..., Value],
    others: Sequence[Signal] = (),
) -> Signal:
    """Elements near a signal's start or end, caught as they pass. `pick` takes some rows of a window."""
    x = site.foreseen(x)
    source, due = site.plain(x.axes[0]), x.due.before_end() | due_of(others)
    if ends is None:
        raise site.refusal("where it reads depends on the length of the whole signal")
    # The elements may have passed by the time that they are right, or that their indices are known.
    back = 0 if due.start is None else max((due.start - 1) * source.rate - source.delay, 0)
    if ends.head is not None:
        due |= Due(_periods(ends.head, source))
    if ends.tail is not None:
        (first, last), known = ends.tail, site.walk.known
        why = site.refusal("it reads the end of the signal")
        due = Due(None, np.maximum(known, _periods(last, source)), why) | due
        back = max(back, int(((known - 1) * source.rate - source.delay - first).max()))

    def make(clock: Clock) -> Value:
        chunk, rows = clock.chunk(source), clock.unknown(clock.read(index))
        cover = Span(chunk.start - back, chunk.size + back)
        rows = p.where(rows < 0, rows + source.length, rows) - cover.start
        found = pick(clock, clock.read(x, cover), p.clip(rows, 0, cover.size - 1))
        slot = clock.slot("carry", found.dtype, found.shape)
        slot.new = p.where((rows >= 0) & (rows < cover.size), found, slot.old)
        return slot.new

    site.walk.paced.append(source)
    signal = site.signal(make, [], [x, *others], due=due)
    signal.is_pure = False  # It has state, and so is right only when it is due.
    return signal


def scattered(site: Site) -> list[Signal]:
    scatter: Scatter = site.primitive
    x, updates, *indices = site.inputs
    if len(x.axes) != 1 or len(updates.axes) > 1:
        raise site.refusal("it gathers the whole signal into a value of fixed size")
    target, number = site.plain(x.axes[0]), x.axes[0].number
    index, reach, delay = _pure(site, indices[number]), None, target.delay
    if updates.axes:
        if (places := _places(site, index, target)).early is not None:
            raise site.refusal("it writes far ahead at the start of the signal")
        reach = places.reach.inverse()
        delay = max(delay, reach.delay(max(each.axes[0].delay for each in site.inputs[1:])))
    elif (ends := site.walk.findings.ends(index, target)) is None or ends.tail is not None:
        raise site.refusal("where it writes depends on the length of the whole signal")

    def make(reader: Reader, span: Span) -> Value:
        covers = [reach.span(span)] if reach else []
        rows = reader.unknown(reader.masked(index, *covers, fill=-dims.LARGEST)) - span.start
        rows = p.where((rows >= 0) & (rows < span.size), rows, span.size)  # All else goes to a spare row.
        where = [rows if at == number else reader.masked(each, *covers) for at, each in enumerate(indices)]
        whole = p.pad(reader.read(x, span), [(0, 1), *[(0, 0)] * (x.value.ndim - number - 1)])
        whole = p.scatter(whole, where, reader.read(updates, *covers), scatter.function)
        return p.narrow(whole, number, 0, span.size)

    return [site.signal(make, [site.axis(number, target.length, delay)], site.inputs)]
