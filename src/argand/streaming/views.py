"""Steps that only move data. None stores anything: each passes a read on to its sources."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from argand import program as p
from argand.program import Value
from argand.program.movement import (
    Broadcast,
    Region,
    Slice,
    Transpose,
    Windows,
    view,
)
from argand.streaming.clock import Reader
from argand.streaming.indices import latched
from argand.streaming.probing import Ends
from argand.streaming.signals import Axis, Reach, Signal, Span
from argand.streaming.site import NEEDS_LENGTH, Site, resized
from argand.streaming.timeline import grows
from argand.types import dims, dtypes
from argand.types.dims import Dim, Shape


def _showing(signal: Signal, source: Signal) -> list[Signal]:
    signal.shows = source if source.is_stored else source.shows
    return [signal]


def counted(site: Site) -> list[Signal]:
    def make(reader: Reader, span: Span) -> Value:
        return reader.counting(span.size) + span.start

    return [site.signal(make, [site.axis(0, site.step.outputs[0].size)], [])]


def transposed(site: Site) -> list[Signal]:
    transpose: Transpose = site.primitive
    (x,), order = site.inputs, transpose.order
    axes = [replace(axis, number=order.index(axis.number)) for axis in x.axes]
    is_swapped = axes[0].number > axes[-1].number

    def make(reader: Reader, *spans: Span) -> Value:
        return p.transpose(reader.read(x, *(spans[::-1] if is_swapped else spans)), order)

    return _showing(site.signal(make, axes, [x], is_view=True), x)


def repeated(site: Site) -> list[Signal]:
    (x,), (y,) = site.inputs, site.step.outputs
    axes = [x.along(at) or replace(site.axis(at, y.shape[at]), repeats=True) for at in site.time_axes(y)]
    shaper = site.shaper(y)

    def make(reader: Reader, *spans: Span) -> Value:
        source = reader.read(x, *(span for axis, span in zip(axes, spans) if x.along(axis.number)))
        shape = shaper(reader, [reader.size(axis.size(span)) for axis, span in zip(axes, spans)])
        if dims.same_shape(source.shape, shape):
            return source
        return reader.emit(Broadcast(), [source], [(y.dtype, shape)])[0]

    signal = site.signal(make, axes, [x], is_view=True)
    return _showing(signal, x) if len(axes) == len(x.axes) else [signal]


def reshaped(site: Site) -> list[Signal]:
    """The data lies as `[before, time, after]`, and only what comes after can trade elements with time."""
    (x,), (y,) = site.inputs, site.step.outputs
    numbers, shaper = site.time_axes(y), site.shaper(y)
    mixed = site.refusal("it mixes distant moments of the signal")
    if len(numbers) != len(x.axes):
        raise mixed
    axes, reaches = [], []
    for old, number in zip(x.axes, numbers):
        (before, after), (new_before, new_after) = _sides(site, x.value, old.number), _sides(site, y, number)
        outer, after = _quotient(before * old.outer, new_before), after * old.inner
        # What is open stays apart from time, so that every rate is a number.
        inner = dims.floor_divide(_open_part(after), _open_part(new_after))
        down, up = _factor(after), _factor(new_after)
        length = outer and inner and _quotient(y.shape[number], outer * inner)
        if outer is None or length is None or not dims.same(after * up, inner * new_after * down):
            raise mixed
        common = math.gcd(up, down)
        # An element of the result is `up` of the smallest pieces, and one of the source `down`.
        reaches.append(reach := Reach(0, up // common - 1, up // common, down // common))
        axis = old if up == down else site.axis(number, length, reach.delay(old.delay))
        if up != down and (len(numbers) > 1 or axis.rate * up != old.rate * down):
            raise mixed
        axes.append(replace(axis, number=number, outer=outer, inner=inner))
    is_regrouped = reaches[0].up != reaches[0].down

    def make(reader: Reader, *spans: Span) -> Value:
        covers = [reach.span(span) for reach, span in zip(reaches, spans)]
        source = reader.read(x, *covers)
        if is_regrouped and reaches[0].down > 1:
            (span,), (cover,), (reach,) = spans, covers, reaches
            rows = reader.size(_sides(site, y, numbers[0])[0] * axes[0].outer)
            flat = p.reshape(source, [rows, cover.size * reach.down, -1])
            source = p.narrow(flat, 1, span.start * reach.up - cover.start * reach.down, span.size * reach.up)
        return p.reshape(source, shaper(reader, [reader.size(a.size(span)) for a, span in zip(axes, spans)]))

    return _showing(site.signal(make, axes, [x], is_view=True), x)


def _sides(site: Site, value: Value, number: int) -> tuple[Dim, Dim]:
    """The elements before and after an axis, not counting any other axis of time."""
    sizes = [1 if site.timeline.rate(size) else site.fixed(size) for size in value.shape]
    return dims.product(sizes[:number]), dims.product(sizes[number + 1 :])


def _quotient(whole: Dim, part: Dim) -> Dim | None:
    quotient = dims.floor_divide(whole, part)
    return quotient if dims.same(quotient * part, whole) else None


def _factor(size: Dim) -> int:
    return max(size, 1) if isinstance(size, int) else math.gcd(*size.terms.values())


def _open_part(size: Dim) -> Dim:
    return size // _factor(size)


def sliced(site: Site) -> list[Signal]:
    cut: Slice = site.primitive
    (x,), (y,), region = site.inputs, site.step.outputs, cut.region
    numbers = site.time_axes(y)
    if ends := [axis for axis in x.axes if axis.number not in numbers]:
        return _ends(site, x, site.plain(ends[0]), region)
    axes: list[Axis] = []
    reaches: list[Reach] = []
    for number in numbers:
        start, step, size = region.starts[number], region.steps[number], y.shape[number]
        if step < 0:
            raise site.refusal("it runs backwards through time, from the end of the signal")
        start, old = site.integer(start, unless_zero=size), x.along(number)
        reaches.append(reach := Reach(start, start, step))
        is_all = start == 0 and dims.same(site.timeline.fixed(size - x.value.shape[number]), 0)
        if old and old.is_merged and is_all:
            axes.append(old)
            continue
        axes.append(site.axis(number, size, *([reach.delay(site.plain(old).delay)] if old else [])))
        if old and axes[-1].rate * step != old.rate:
            raise site.refusal("it takes a share of the whole signal")
    others = beside(site, region, numbers)

    def make(reader: Reader, *spans: Span) -> Value:
        covers = {axis.number: reach.span(span) for axis, reach, span in zip(axes, reaches, spans)}
        source = _viewed(reader, reader.read(x, *(covers[old.number] for old in x.axes)), others, numbers)
        for axis, reach, span in zip(axes, reaches, spans):
            if x.along(axis.number):
                source = p.narrow(source, axis.number, 0, reader.size(axis.size(span)), reach.up)
            else:
                rows = Span(covers[axis.number].start, span.size)
                source = looked_up(reader, source, axis.number, rows, reach.up)
        return source

    signal = site.signal(make, axes, [x], is_view=True)
    is_whole = len(axes) == len(x.axes) and all(dims.same(a.length, b.length) for a, b in zip(axes, x.axes))
    if is_whole and all(reach == Reach(0, 0) for reach in reaches):
        signal.axes = x.axes
        return _showing(signal, x)
    return [signal]


def _ends(site: Site, x: Signal, axis: Axis, region: Region) -> list[Signal]:
    """So many elements from the start or the end."""
    if len(x.axes) > 1:
        raise site.refusal("it takes one moment's scores against the whole signal")
    number, others = axis.number, beside(site, region, [axis.number])
    start, step, size = region.starts[number], region.steps[number], site.fixed(region.shape[number])

    def places(reader: Reader) -> Value:
        return reader.counting(reader.size(size), number, x.value.ndim) * step + reader.size(start)

    def pick(reader: Reader, window: Value, rows: Value) -> Value:
        return p.take(_viewed(reader, window, others, [number]), p.reshape(rows, [rows.size]), number)

    bounds = sorted((0, step * (site.integer(size) - 1)))
    first, last = (site.timeline.probed(start + bound) for bound in bounds)
    if grows(last):
        ends = None if grows(site.timeline.probed(axis.length) - first) else Ends(None, (first, last))
    else:
        ends = Ends(site.integer(start) + bounds[1], None)
    return [latched(site, x, Signal(Value(dtypes.INT64, (size,)), (), places, is_pure=True), ends, pick)]


def beside(site: Site, region: Region, numbers: Sequence[int]) -> Region:
    """A region on the axes that are not of time."""

    def fixed(sizes: Shape) -> Shape:
        return tuple(0 if number in numbers else site.fixed(size) for number, size in enumerate(sizes))

    steps = tuple(1 if number in numbers else step for number, step in enumerate(region.steps))
    return Region(fixed(region.starts), steps, fixed(region.shape))


def across(reader: Reader, region: Region, numbers: Sequence[int], shape: Shape) -> Region:
    """What `beside` gave, with all that a shape has of time."""
    region = resized(region, reader.size)
    return replace(
        region, shape=tuple(shape[at] if at in numbers else n for at, n in enumerate(region.shape))
    )


def _viewed(reader: Reader, x: Value, region: Region, numbers: Sequence[int]) -> Value:
    return view(x, across(reader, region, numbers, x.shape))


def looked_up(reader: Reader, table: Value, number: int, span: Span, step: int = 1) -> Value:
    """Rows of a value of fixed size. Those that it lacks may be any."""
    if dims.same(table.shape[number], 1):
        return p.broadcast_to(table, [span.size if at == number else n for at, n in enumerate(table.shape)])
    rows = p.clip(reader.counting(span.size) * step + span.start, 0, table.shape[number] - 1)
    return p.take(table, rows, number)


def windowed(site: Site) -> list[Signal]:
    windows: Windows = site.primitive
    (x,), (y,) = site.inputs, site.step.outputs
    if len(x.axes) != 1:
        raise site.refusal(NEEDS_LENGTH)
    (old,), rank = x.axes, len(windows.strides)
    sizes = [site.fixed(size, "its window is as long as the whole signal") for size in y.shape[-rank:]]
    strides, gaps = resized((windows.strides, windows.dilations), site.fixed)
    reach, axis = Reach(0, 0), old
    if (at := old.number - x.value.ndim + rank) >= 0:
        reach = Reach(0, site.integer((sizes[at] - 1) * gaps[at]), site.integer(strides[at]))
        axis = site.axis(old.number, y.shape[old.number], reach.delay(site.plain(old).delay))

    def make(reader: Reader, span: Span) -> Value:
        return p.windows(reader.read(x, reach.span(span)), sizes, strides, gaps)

    return [site.signal(make, [axis], [x], is_view=True)]
