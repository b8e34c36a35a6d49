"""Steps that treat each moment by itself, and so run on a span as they do on the whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from argand.program import Value
from argand.program.elementwise import Map
from argand.program.movement import filling
from argand.streaming.clock import Reader
from argand.streaming.signals import Axis, Signal, Span
from argand.streaming.site import Site, resized
from argand.types import dims, dtypes
from argand.types.dims import Shape

Write: TypeAlias = Callable[[Reader, list[Value], Shape], Value]
"""Makes a result of some shape from spans of the inputs."""

_DIVISIONS = ("divide", "floor_divide", "mod", "fmod")


def pointwise(
    site: Site,
    write: Write | None = None,
    fills: Sequence[int | None] = (),
    inputs: Sequence[Signal] = (),
    is_view: bool = False,
) -> list[Signal]:
    """`fills` are what each input must hold outside the signal, lest the step fail on what is there."""
    step, inputs = site.step, inputs or site.inputs
    numbers = site.time_axes(step.outputs[0])

    def slot(signal: Signal, axis: Axis) -> int:
        """Which of the result's axes of time this is. Of two, it is the one as far from the last axis."""
        number = axis.number - signal.value.ndim + step.outputs[0].ndim
        if len(signal.axes) > len(numbers) or (len(numbers) > 1 and number not in numbers):
            raise site.refusal("it combines every moment of the signal with every other")
        return numbers.index(number) if len(numbers) > 1 else 0

    slots = [[slot(signal, axis) for axis in signal.axes] for signal in inputs]
    leads = [
        _joined(site, [a for s, own in zip(inputs, slots) for a, at in zip(s.axes, own) if at == place])
        for place in range(len(numbers))
    ]
    primitive = step.primitive if write else resized(step.primitive, site.fixed)
    shapers = [site.shaper(y) for y in step.outputs]

    def results(reader: Reader, *spans: Span) -> Sequence[Value]:
        sizes = [reader.size(lead.outer * lead.inner) * span.size for lead, span in zip(leads, spans)]
        values = []
        for signal, own, fill in zip(inputs, slots, [*fills, *[None] * len(inputs)]):
            asked = [
                Span(0, sizes[at]) if axis.repeats and leads[at].is_merged else spans[at]
                for axis, at in zip(signal.axes, own)
            ]
            x = reader.read(signal, *asked)
            if fill is not None and not all(axis.repeats for axis in signal.axes):
                x = reader.mask(x, signal.axes, asked, fill)
            values.append(x)
        if write:
            return [write(reader, values, shapers[0](reader, sizes))]
        forms = [(y.dtype, shaper(reader, sizes)) for y, shaper in zip(step.outputs, shapers)]
        return reader.emit(resized(primitive, reader.size), values, forms)

    def result(at: int) -> Signal:
        axes = [replace(lead, number=number) for lead, number in zip(leads, site.time_axes(step.outputs[at]))]
        return site.signal(lambda *args: results(*args)[at], axes, inputs, result=at, is_view=is_view)

    return list(map(result, range(len(step.outputs))))


def _joined(site: Site, axes: Sequence[Axis]) -> Axis:
    """The earlier of two branches waits for the later."""
    varying = [axis for axis in axes if not axis.repeats] or axes
    if not varying:
        raise site.refusal("its size grows with the signal, though it reads none of it")
    if not all(dims.same_shape((a.outer, a.inner), (varying[0].outer, varying[0].inner)) for a in varying):
        raise site.refusal("its inputs have time laid out in different ways")
    return replace(max(varying, key=lambda axis: axis.delay), band=None)


def mapped(site: Site) -> list[Signal]:
    assert isinstance(site.step.primitive, Map)
    function, inputs = site.step.primitive.function, site.inputs
    can_fail = function in _DIVISIONS and dtypes.is_integer(site.step.outputs[0].dtype)
    (signal,) = pointwise(site, fills=[None, 1] if can_fail else [])
    if len(signal.axes) == 2:
        signal.keeps_masks = (
            function in ("add", "cast")
            or (function == "where" and inputs[0].is_pure)
            or (function in ("multiply", "divide", "minimum", "maximum") and any(x.is_pure for x in inputs))
        )
        signal.axes = tuple(_banded(axis, function, inputs) for axis in signal.axes)
    return [signal]


def _banded(axis: Axis, function: str, inputs: Sequence[Signal]) -> Axis:
    """Weights stay zero outside their band through what exporters put after a softmax."""
    bands = [own.band if (own := x.along(axis.number)) else None for x in inputs]
    if function == "where":
        kept = {band for band, x in zip(bands[1:], inputs[1:]) if not dims.same(filling(x.value), 0)}
        return replace(axis, band=kept.pop() if len(kept) == 1 else None)
    factors = {"multiply": bands, "cast": bands, "divide": bands[:1]}.get(function, [])
    return replace(axis, band=next(filter(None, factors), None))
