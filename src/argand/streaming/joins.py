"""Pads and concatenations, beside time or along it. They pass a read on to their parts."""

from __future__ import annotations

from collections.abc import Sequence

from argand import program as p
from argand.program import Value
from argand.program.movement import (
    Assemble,
    Region,
    apart,
    assemble,
    filling,
    overwrite,
    view,
)
from argand.streaming.clock import Reader
from argand.streaming.pointwise import pointwise
from argand.streaming.signals import Due, Signal, Span
from argand.streaming.site import Site, shifted
from argand.streaming.views import across, beside, looked_up
from argand.types import dims
from argand.types.dims import Shape


def assembled(site: Site) -> list[Signal]:
    whole: Assemble = site.primitive
    (y,), numbers = site.step.outputs, site.time_axes(site.step.outputs[0])
    if any(region.steps[number] != 1 for region in whole.regions for number in numbers) or not numbers:
        raise site.refusal("it weaves its parts together along time")
    others = [beside(site, region, numbers) for region in whole.regions]
    if all(dims.same(region.shape[at], y.shape[at]) for region in whole.regions for at in numbers):

        def write(reader: Reader, parts: list[Value], shape: Shape) -> Value:
            return assemble(shape, [(across(reader, r, numbers, shape), x) for r, x in zip(others, parts)])

        return pointwise(site, write, is_view=True)
    if len(numbers) > 1:
        raise site.refusal("it pads or joins the scores of attention along time")
    return [_Joined(site, whole.regions, others).signal()]


class _Joined:
    """Parts that follow one another in time: a signal, and what comes before it and after it."""

    def __init__(self, site: Site, regions: Sequence[Region], others: Sequence[Region]) -> None:
        self._site, self._others, (y,) = site, others, site.step.outputs
        (self._number,) = (number,) = site.time_axes(y)
        self._shaper = site.shaper(y)
        self._spans = [Span(region.starts[number], region.shape[number]) for region in regions]
        self._fills = [_number(value) for value in site.step.inputs]
        read = [at for at, fill in enumerate(self._fills) if fill is None]
        self._parts = dict(zip(read, site.ready([site[site.step.inputs[at]] for at in read])))
        self._padded = self._as_pad(regions)

    def _as_pad(self, regions: Sequence[Region]) -> tuple[int, float] | None:
        """If it only pads a signal, which part that is, and with what."""
        fills = {fill for fill in self._fills if fill is not None}
        if not len(self._parts) == len(fills) == 1:
            return None
        ((body, part),) = self._parts.items()
        is_clear = all(apart(regions[body], later) for later in regions[body + 1 :])
        return (body, fills.pop()) if part.axes and is_clear and set(regions[body].steps) == {1} else None

    def signal(self) -> Signal:
        site, length = self._site, self._site.step.outputs[0].shape[self._number]
        rate, delays, due = site.timeline.rate(length), [], Due()
        for at, part in self._parts.items():
            start, size = self._spans[at]
            for axis in part.axes:
                if site.plain(axis).rate != rate:
                    raise site.refusal("it puts one whole signal after another")
                self._spans[at] = Span(start := site.integer(start, unless_zero=size), size)
                delays.append(axis.delay - start)
            if part.due.end is not None and not part.axes:
                delays.append(site.waiting(part.due, start, rate))
                due |= Due(part.due.start)
            else:
                due |= part.due
        for start, size in self._spans:  # Whether a position is in a part must be known when it is made.
            for edge in start, start + size:
                if site.timeline.rate(edge):
                    delays.append(site.lag(edge, rate))
                else:
                    site.fixed(edge)
        axis = site.axis(self._number, length, *delays)
        return site.signal(self._make, [axis], list(self._parts.values()), due=due, is_view=True)

    def _make(self, reader: Reader, span: Span) -> Value:
        number, shape = self._number, self._shaper(reader, [span.size])
        dtype = self._site.step.outputs[0].dtype
        regions = [across(reader, region, [number], shape) for region in self._others]
        if padded := self._padded:
            (body, fill), region = padded, regions[padded[0]]
            x = reader.masked(self._parts[body], shifted(span, -self._spans[body].start), fill=fill)
            return p.pad(x, [(at, n - at - m) for at, n, m in zip(region.starts, shape, region.shape)], fill)
        whole = p.full(shape, 0, dtype)
        for at, (region, (start, size)) in enumerate(zip(regions, self._spans)):
            own = shifted(span, -reader.size(start))
            if (part := self._parts.get(at)) is None:
                x = p.constant(self._fills[at], dtype)
            elif part.axes:
                x = reader.read(part, own)
            else:
                x = looked_up(reader, reader.read(part), number, own)
            inside = reader.within(span, start, start + size, number, len(shape))
            whole = overwrite(whole, region, p.where(inside, x, view(whole, region)))
        return whole


def _number(value: Value) -> int | float | None:
    """What every element is, if that is a constant."""
    fill = filling(value)
    return fill if isinstance(fill, int | float) else None
