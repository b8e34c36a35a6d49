"""Steps that carry something along time: running totals, recurrent layers, filters and loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from argand import program as p
from argand.program import Value
from argand.program.builder import current, emit_many
from argand.program.control import Loop
from argand.program.filters import Cascade, cascade
from argand.program.graph import Step
from argand.program.indexing import Measure
from argand.program.layers import Recurrent
from argand.program.movement import Slice, filling, view
from argand.program.rebuild import rebuild
from argand.program.reductions import Reduce, Scan
from argand.streaming import attention
from argand.streaming.clock import Clock
from argand.streaming.pointwise import pointwise
from argand.streaming.signals import Axis, Due, Reach, Signal, Span, due_of
from argand.streaming.site import Site, settled
from argand.types import dims, dtypes
from argand.types.dims import Dim

Sweep: TypeAlias = Callable[[Clock, Axis, Sequence[Value]], Sequence[Value]]
"""From the carried values before a step's chunk of an axis, to those after it and then the other results."""


def _carrying(
    site: Site,
    axis: Axis,
    sources: Sequence[Signal],
    first: Sequence[Signal],
    sweep: Sweep,
    order: Sequence[int] = (),
) -> list[Signal]:
    """`first` are the first carried values. `order` gives each result's place among those of the sweep."""
    sources = [*sources, *first]
    axis = _paced(site, axis, sources)

    def swept(clock: Clock) -> Sequence[Value]:
        starts = list(map(clock.read, first))
        slots = [clock.slot("carry", start.dtype, start.shape) for start in starts]
        is_new, is_prompt = clock.is_reached(-clock.chunk(axis).start), axis.delay == clock.first * axis.rate
        before = [
            slot.old if is_prompt and _is_zero(start) else p.where(is_new, start, slot.old)
            for start, slot in zip(starts, slots)
        ]
        results = sweep(clock, axis, before)
        for slot, new in zip(slots, results):
            slot.new = new
        return results

    def result(at: int, place: int) -> Signal:
        def make(clock: Clock, *_: Span) -> Value:
            return clock.once(swept, lambda: swept(clock))[place]

        axes = [replace(axis, number=number) for number in site.time_axes(site.step.outputs[at])]
        due = Due() if axes else _ending(site, axis)
        return site.signal(make, axes, sources, result=at, due=due, has_state=True)

    return [result(*pair) for pair in enumerate(order or range(len(site.step.outputs)))]


def _paced(site: Site, axis: Axis, sources: Sequence[Signal]) -> Axis:
    if any(len(source.axes) > 1 for source in sources):
        raise site.refusal("it goes through the whole signal once for every moment")
    site.walk.paced.append(replace(settled(site.plain(axis), due_of(sources).before_end()), repeats=False))
    return site.walk.paced[-1]


def _is_zero(x: Value) -> bool:
    return dims.same(filling(x), 0)


def _ending(site: Site, axis: Axis) -> Due:
    """When the last element has been made, and is known to be the last."""
    passed = (site.timeline.probed(axis.length) - 1 + axis.delay) // axis.rate + 1
    return Due(None, np.maximum(site.walk.known, passed), site.refusal("it sums up the whole signal"))


def _stepwise(
    clock: Clock, axis: Axis, before: Sequence[Value], turn: Callable[..., Sequence[Value]]
) -> Sequence[Value]:
    """A loop of `turn(row, *carried)` over a chunk, in which positions outside the signal change nothing."""
    chunk = clock.chunk(axis)
    inside = clock.within(chunk, 0, axis.length)

    def guarded(row: Dim, *old: Value) -> p.Turn:
        results = turn(row, *old)
        return p.Turn([p.where(inside[row], new, x) for new, x in zip(results, old)], results[len(old) :])

    return p.loop(chunk.size, before, guarded)


def _starts_with_chunk(clock: Clock, axis: Axis) -> bool:
    size, late = clock.chunk(axis).size, axis.delay - clock.first * axis.rate
    return late == 0 or (isinstance(size, int) and late % size == 0)


def recurred(site: Site) -> list[Signal]:
    layer: Recurrent = site.primitive
    x, weights, bias, *first = site.inputs
    if not (along := x.along(0)):
        return pointwise(site)

    def sweep(clock: Clock, axis: Axis, before: Sequence[Value]) -> Sequence[Value]:
        rows, parameters = clock.read(x, clock.chunk(axis)), (clock.read(weights), clock.read(bias))
        if _starts_with_chunk(clock, axis) and site.walk.is_read.isdisjoint(site.step.outputs[:-1]):
            return p.recurrent(layer.cell, rows, *parameters, before)

        def turn(row: Dim, *old: Value) -> Sequence[Value]:
            *new, every = layer.decompose(p.narrow(rows, 0, row, 1), *parameters, *old)
            return [*new, every[0]]

        return _stepwise(clock, axis, before, turn)

    return _carrying(site, along, [x, weights, bias], first, sweep)


def filtered(site: Site) -> list[Signal]:
    assert isinstance(site.step.primitive, Cascade)
    x, forward, feedback, first = site.inputs
    if not (along := x.along(1)):
        return pointwise(site)

    def sweep(clock: Clock, axis: Axis, before: Sequence[Value]) -> Sequence[Value]:
        rows, parameters = clock.masked(x, clock.chunk(axis)), (clock.read(forward), clock.read(feedback))
        # A filter at rest stays so on zeros, and so may start anywhere in a chunk.
        can_start = _is_zero(first.value) or _starts_with_chunk(clock, axis)
        if can_start and site.step.outputs[1] not in site.walk.is_read:
            return cascade(rows, *parameters, *before)[::-1]

        def turn(row: Dim, old: Value) -> Sequence[Value]:
            y, new = cascade(p.narrow(rows, 1, row, 1), *parameters, old)
            return [new, y[:, 0]]

        last, every = _stepwise(clock, axis, before, turn)
        return [last, p.transpose(every, [1, 0])]

    return _carrying(site, along, [x, forward, feedback], [first], sweep, order=[1, 0])


def totalled(site: Site) -> list[Signal]:
    """A running total, or the total of the whole signal, which is right only at its end."""
    total: Scan | Reduce = site.primitive
    (x,), (y,), function = site.inputs, site.step.outputs, total.function
    numbers = total.axes if isinstance(total, Reduce) else (total.axis,)
    if not (along := next(filter(None, map(x.along, numbers)), None)):
        return pointwise(site)
    if len(x.axes) > 1 and isinstance(total, Reduce):
        return [attention.pooled(site, along)]
    axis = _paced(site, along, [x])
    identity: Any = {"add": 0, "multiply": 1}.get(function)
    identity = dtypes.extremes(y.dtype)[function == "minimum"] if identity is None else identity
    # A stream is long enough for float32 to lose whole terms.
    kept = dtypes.FLOAT64 if function == "add" and dtypes.is_float(y.dtype) else y.dtype

    def make(clock: Clock, *_: Span) -> Value:
        chunk = clock.chunk(axis)
        own = clock.masked(x, chunk, fill=identity)
        own = (
            p.scan(function, own, axis.number)
            if isinstance(total, Scan)
            else p.reduce(function, own, numbers, True)
        )
        slot = clock.slot("carry", kept, p.narrow(own, axis.number, 0, 1).shape)
        before = (
            slot.old if function == "add" else p.where(clock.is_reached(-chunk.start), identity, slot.old)
        )
        totals = p.apply(function, before, p.cast(own, kept))
        slot.new = p.narrow(totals, axis.number, totals.shape[axis.number] - 1, 1)
        return p.cast(totals, y.dtype)

    if isinstance(total, Scan):
        return [site.signal(make, [axis], [x], due=Due(), has_state=True)]
    return [site.signal(make, [], [x], due=_ending(site, axis))]


def looped(site: Site) -> list[Signal]:
    """A loop with a turn for each position, which reads signals only near that position."""
    loop: Loop = site.primitive
    body, turns = loop.body, loop.index.extent
    assert turns is not None
    if loop.conditional or not site.timeline.rate(turns) or any(each.axes for each in site.inputs):
        raise site.refusal("it is a loop with whole signals inside it")
    steps = list(body.walk())
    inner = {*body.inputs, *(y for step in steps for y in step.outputs)}
    inner |= {x for step in steps for block in step.primitive.blocks() for x in block.inputs}
    if any(site.timeline.depends(*y.shape) for y in (*inner, *body.outputs)):
        raise site.refusal("what it carries or makes in a turn grows with the signal")
    outer = {x: site.foreseen(site[x]) for x in site.step.reads() if x not in inner}
    reads = {
        step: _read_in_turn(site, loop, step, outer)
        for step in steps
        if any(x in outer and outer[x].axes for x in step.inputs)
    }

    def sweep(clock: Clock, axis: Axis, before: Sequence[Value]) -> Sequence[Value]:
        chunk = clock.chunk(axis)
        windows = {step: clock.masked(signal, reach.span(chunk)) for step, (signal, reach) in reads.items()}
        fixed = {x: clock.read(signal) for x, signal in outer.items() if not signal.axes}

        def turn(row: Dim, *old: Value) -> Sequence[Value]:
            def from_window(step: Step, _: Sequence[Value]) -> Value | None:
                if step not in reads or not isinstance(step.primitive, Slice):
                    return None
                (signal, reach), starts = reads[step], list(step.primitive.region.starts)
                starts[signal.axes[0].number] = row * reach.up
                return view(windows[step], replace(step.primitive.region, starts=tuple(starts)))

            position = dims.maximum(dims.minimum(chunk.start + row, turns - 1), 0)
            emit_many(Measure((loop.index,)), [p.constant([position])], [])
            block = rebuild(body, from_window, fixed | dict(zip(body.inputs, old)))
            current().block.steps += block.steps
            return block.outputs

        return _stepwise(clock, axis, before, turn)

    axis = site.axis(0, turns, *(reach.delay(signal.axes[0].delay) for signal, reach in reads.values()))
    return _carrying(site, axis, list(outer.values()), site.inputs, sweep)


def _read_in_turn(site: Site, loop: Loop, step: Step, outer: Mapping[Value, Signal]) -> tuple[Signal, Reach]:
    """What a step inside a loop reads of a signal."""
    assert loop.index.extent is not None
    if isinstance(step.primitive, Slice):
        signal, region = outer[step.inputs[0]], step.primitive.region
        axis = site.plain(signal.axes[0])
        up, first = dims.split(region.starts[axis.number], loop.index)
        last = first + (region.shape[axis.number] - 1) * region.steps[axis.number]
        is_near = isinstance(up, int) and up * site.timeline.rate(loop.index.extent) == axis.rate
        if is_near and isinstance(first, int) and isinstance(last, int) and first <= last:
            return signal, Reach(first, last, dims.hint(up))
    raise site.refusal("its turns read the signal backwards, or far from their own moment")
