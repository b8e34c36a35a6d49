"""Steps that treat each moment by itself, and so run on a span as they do on the whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from argand.program import Value
from argand.streaming.attention import follow_masks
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
    function: str = site.primitive.function
    can_fail = function in _DIVISIONS and dtypes.is_integer(site.step.outputs[0].dtype)
    (signal,) = pointwise(site, fills=[None, 1] if can_fail else [])
    if len(signal.axes) == 2:
        follow_masks(site, function, signal)
    return [signal]
