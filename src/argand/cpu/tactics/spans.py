"""Making a range of one axis of a value from no more than that range needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from argand import program as p
from argand.cpu.tactics.expand import Padding, row_axes
from argand.cpu.tactics.siblings import Reduces
from argand.cpu.tactics.winograd import Evaluate, Interpolate
from argand.program.builder import compact, current, emit, emit_many
from argand.program.elementwise import Map
from argand.program.fourier import FFT
from argand.program.graph import Step, Value
from argand.program.layers import Normalize, Softmax
from argand.program.movement import (
    Assemble,
    Broadcast,
    Region,
    Reshape,
    Slice,
    Transpose,
    View,
    Windows,
    view,
)
from argand.program.products import MatMul
from argand.program.reductions import Reduce
from argand.types import dims
from argand.types.dims import Dim, Shape


class Span(NamedTuple):
    """A range that is known to lie inside an axis."""

    axis: int
    start: Dim
    length: Dim

    def shape(self, whole: Shape) -> Shape:
        return _with(whole, self.axis, self.length)

    def region(self, whole: Shape) -> Region:
        return Region(_with((0,) * len(whole), self.axis, self.start), (1,) * len(whole), self.shape(whole))

    def on(self, axis: int) -> Span:
        return self._replace(axis=axis)

    def is_like(self, other: Span) -> bool:
        return dims.same_shape(self, other)


def _with(sizes: Shape, axis: int, size: Dim) -> Shape:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def needs(step: Step, span: Span) -> Sequence[Span | None] | None:
    """What a span of a step's results needs of each input, where `None` is all. Nothing if unknown."""
    if not step.inputs:
        return None
    axis, x, last = span.axis, step.inputs[0], step.outputs[0].ndim - 1
    match step.primitive:
        case Map():
            return [span] * len(step.inputs)
        case Transpose(order):
            return [span.on(order[axis])]
        case Broadcast():
            return [None if dims.same(x.shape[axis], 1) else span]
        case Slice(region) if region.steps[axis] == 1:
            return [span._replace(start=span.start + region.starts[axis])]
        case Reshape():
            return _before_reshape(span, x.shape, step.outputs[0].shape)
        case Windows(strides, dilations) if axis < x.ndim:
            if (place := axis - x.ndim + len(strides)) < 0:
                return [span]
            reach = (step.outputs[0].shape[x.ndim + place] - 1) * dilations[place] + 1
            length = dims.maximum((span.length - 1) * strides[place] + reach, 0)
            return [Span(axis, span.start * strides[place], length)]
        case Assemble(regions) as whole:
            is_crossed = all(_covers(region, axis, step.outputs[0]) for region in regions)
            if is_crossed or isinstance(whole, Padding):
                return [_inside(span, region, step.outputs[0]) for region in regions]
        case MatMul() if axis >= last - 1:
            return [None, span] if axis == last else [span, None]
        case MatMul() | Reduce() | Reduces() | Softmax() | Normalize() | FFT() | Evaluate() if (
            axis not in _mixed(step)
        ):
            return [span] * len(step.inputs)
        case Interpolate() if axis == 0:
            return [span.on(last - 1)]
        case Interpolate() if axis == 1 and dims.same(span.start % (rows := rows_of_a_tile(step)), 0):
            return [Span(last, span.start // rows, dims.ceil_divide(span.length, rows))]
    return None


def rows_of_a_tile(step: Step) -> Dim:
    """How many places on the first axis of space a step makes together."""
    if not isinstance(step.primitive, Interpolate):
        return 1
    return step.primitive.mixing.results * step.inputs[0].shape[step.outputs[0].ndim]


def _mixed(step: Step) -> Collection[int]:
    """The axes along which each result depends on many places."""
    match step.primitive:
        case Reduce(_, axes) | Reduces(_, axes):
            return axes
        case Softmax() | Normalize() as rows:
            return row_axes(rows)
        case FFT(axis=axis):
            return [axis]
        case Evaluate(_, rank):
            return range(rank)
    return ()


def _before_reshape(span: Span, before: Shape, after: Shape) -> list[Span] | None:
    leading = dims.product(after[: span.axis])
    starting = (axis for axis in range(len(before)) if dims.same(dims.product(before[:axis]), leading))
    if (axis := max(starting, default=None)) is None:
        return None
    if dims.same(before[axis], after[span.axis]):
        return [span.on(axis)]
    inner, old_inner = dims.product(after[span.axis + 1 :]), dims.product(before[axis + 1 :])
    if not dims.hint(old_inner):
        return None
    flat = span.start * inner, span.length * inner
    start, length = (dims.floor_divide(number, old_inner) for number in flat)
    return (
        [Span(axis, start, length)]
        if dims.same_shape((start * old_inner, length * old_inner), flat)
        else None
    )


def _covers(region: Region, axis: int, whole: Value) -> bool:
    return region.steps[axis] == 1 and dims.same(region.shape[axis], whole.shape[axis])


def _inside(span: Span, region: Region, whole: Value) -> Span:
    """The part of a span that lies in a region, counted from the region's corner."""
    if _covers(region, span.axis, whole):
        return span
    first, count = span.start - region.starts[span.axis], region.shape[span.axis]
    start, stop = (_clamped(at, count) for at in (first, first + span.length))
    return Span(span.axis, start, stop - start)


def _clamped(place: Dim, most: Dim) -> Dim:
    return dims.minimum(dims.maximum(place, 0), most)


def spanned(
    value: Value, span: Span, inside: Collection[Step] = (), outside: Callable[[Value], Value] = lambda x: x
) -> Value:
    """A span of a value. Views and the steps `inside` are done anew, and `outside` gives all else whole."""

    @cache
    def results(step: Step, span: Span) -> Sequence[Value] | None:
        if not (step in inside or isinstance(step.primitive, View)) or not (wanted := needs(step, span)):
            return None
        inputs = [part(x, own) if own else outside(x) for x, own in zip(step.inputs, wanted)]
        current().trace.origin = step.origin
        return _again(step, span, inputs)

    def part(x: Value, span: Span) -> Value:
        if x.step and (made := results(x.step, span)):
            return made[x.step.outputs.index(x)]
        if x.constant is not None and (few := compact(x.constant)).shape[span.axis] == 1:
            return p.broadcast_to(p.constant(few), span.shape(x.shape))
        return view(outside(x), span.region(x.shape))

    return part(value, span)


def _again(step: Step, span: Span, inputs: Sequence[Value]) -> Sequence[Value]:
    primitive, axis, shape = step.primitive, span.axis, span.shape(step.outputs[0].shape)
    match primitive:
        case Slice(region):
            return [view(inputs[0], Region(_with(region.starts, axis, 0), region.steps, shape))]
        case Broadcast() | Reshape() if dims.same_shape(inputs[0].shape, shape):
            return inputs
        case Assemble(regions):
            starts = [_clamped(region.starts[axis] - span.start, span.length) for region in regions]
            moved = [
                Region(
                    _with(region.starts, axis, 0 if _covers(region, axis, step.outputs[0]) else start),
                    region.steps,
                    x.shape,
                )
                for region, start, x in zip(regions, starts, inputs)
            ]
            return [emit(replace(primitive, regions=tuple(moved)), inputs, inputs[0].dtype, shape)]
    return emit_many(primitive, inputs, [(y.dtype, span.shape(y.shape)) for y in step.outputs])
