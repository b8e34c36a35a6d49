"""The primitives that move data, each as the plainest ONNX operator that does as much."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from argand.lift.terms import Terms, ranked
from argand.model.draft import Term
from argand.program import Value, broadcast_shapes
from argand.program.movement import Iota, Region, Reshape, Windows
from argand.types import dims
from argand.types.dims import Dim, Shape

_SCATTERS = {None: "none", "add": "add", "multiply": "mul", "minimum": "min", "maximum": "max"}


def transposed(t: Terms, x: Term, shape: Shape, order: Sequence[int]) -> Term:
    long = [axis for axis in order if not dims.same(shape[axis], 1)]
    if long == sorted(long):
        return t.reshaped(x, shape, tuple(shape[axis] for axis in order))
    return t.draft.op("Transpose", x, perm=order)


def sliced(t: Terms, x: Value, region: Region) -> Term:
    term, bounds = t.term(x), []
    for axis, (start, step, count) in enumerate(zip(region.starts, region.steps, region.shape)):
        if step < 0:
            # It may stop at -1, which to Slice is the last position. So it is to a Range that ORT gathers by.
            term = t.draft.op("Gather", term, t.size(start) - t.positions(0, -step, count), axis=axis)
        elif step > 1 or not dims.same(count, x.shape[axis]):
            bounds.append((start, start + step * count, axis, step))
    return t.draft.op("Slice", term, *map(t.vector, zip(*bounds))) if bounds else term


def windowed(t: Terms, x: Value, windows: Windows, shape: Shape) -> Term:
    d, term, rank = t.draft, t.term(x), len(windows.strides)
    axes = list(range(x.ndim - rank))  # Which of the result's axes the term has, in its order.
    for axis, stride, gap in zip(range(x.ndim - rank, x.ndim), windows.strides, windows.dilations):
        count, size = shape[axis], shape[axis + rank]
        if not dims.same(size, x.shape[axis]):
            places = d.expand_dims(t.positions(0, stride, count), -1) + t.positions(0, gap, size)
            term = d.op("Gather", term, places, axis=axis - x.ndim)
            axes.append(axis)
        axes.append(axis + rank)
    term = transposed(t, term, tuple(shape[at] for at in axes), list(map(axes.index, sorted(axes))))
    return t.reshaped(term, tuple(shape[at] for at in sorted(axes)), shape)


def assembled(t: Terms, parts: Sequence[Value], regions: Sequence[Region], shape: Shape) -> Term:
    d, inner = t.draft, regions[-1]
    for axis in range(len(shape)):
        if _lie_end_to_end(regions, shape, axis):
            return d.concatenate(list(map(t.term, parts)), axis)
    borders = list(map(t.unrepeated, parts[:-1]))
    if set(inner.steps) == {1} and not any(x.ndim for x in borders) and len(set(map(t.term, borders))) == 1:
        after = (size - start - count for size, start, count in zip(shape, inner.starts, inner.shape))
        return d.op("Pad", t.term(parts[-1]), t.vector([*inner.starts, *after]), t.term(borders[0]))
    whole = d.full(t.size(dims.product(shape)), 0, parts[0].dtype)
    for part, region in zip(parts, regions):
        places = d.constant(0, "int64")
        for start, step, count, stride in zip(region.starts, region.steps, region.shape, _strides(shape)):
            places = d.expand_dims(places, -1) + t.positions(start, step, count) * t.size(stride)
        whole = d.op("ScatterElements", whole, *(d.op("Reshape", x, [-1]) for x in (places, t.term(part))))
    return t.reshaped(whole, (dims.product(shape),), shape)


def _lie_end_to_end(regions: Sequence[Region], shape: Shape, axis: int) -> bool:
    end: Dim = 0
    for region in regions:
        starts = tuple(end if at == axis else 0 for at in range(len(shape)))
        sizes = (*shape[:axis], region.shape[axis], *shape[axis + 1 :])
        if set(region.steps) != {1} or not dims.same_shape(
            (*region.starts, *region.shape), (*starts, *sizes)
        ):
            return False
        end += region.shape[axis]
    return True


def gathered(t: Terms, x: Value, indices: Sequence[Value], shape: Shape) -> Term:
    """Axes at either end that are left alone stay. Those between become one, on which ONNX gathers."""
    indices = list(map(t.unrepeated, indices))

    def is_left_alone(axis: int) -> bool:
        others = (ranked(index.shape, len(shape))[axis] for index in indices if index is not indices[axis])
        return (
            dims.same(x.shape[axis], shape[axis])
            and dims.same(_iota_length(indices[axis]), shape[axis])
            and dims.same(ranked(indices[axis].shape, len(shape))[axis], shape[axis])
            and indices.count(indices[axis]) == 1
            and all(dims.same(size, 1) for size in others)
        )

    room = min(x.ndim - 1, len(shape))
    lead = next((count for count in range(room) if not is_left_alone(count)), room)
    trail = next((count for count in range(room - lead) if not is_left_alone(-1 - count)), room - lead)
    picked, made = slice(lead, x.ndim - trail), slice(lead, len(shape) - trail)
    places = _flat(t, indices[picked], x.shape[picked])
    spread = broadcast_shapes(*(index.shape for index in indices[picked]))
    kept = ranked(spread, len(shape))[made]
    places = t.expanded(t.reshaped(places, spread, kept), kept, shape[made])
    joined = (*x.shape[:lead], dims.product(x.shape[picked]), *x.shape[picked.stop :])
    return t.draft.op("Gather", t.reshaped(t.term(x), x.shape, joined), places, axis=lead)


def scattered(t: Terms, function: str | None, x: Value, updates: Value, indices: Sequence[Value]) -> Term:
    d, indices = t.draft, list(map(t.unrepeated, indices))
    places = t.expanded(
        _flat(t, indices, x.shape), broadcast_shapes(*(i.shape for i in indices)), updates.shape
    )
    flat = (d.op("Reshape", term, [-1]) for term in (t.term(x), places, t.term(updates)))
    return t.reshaped(d.op("ScatterElements", *flat, reduction=_SCATTERS[function]), (x.size,), x.shape)


def _iota_length(index: Value) -> Dim | None:
    """How far an index counts, if that is all it does."""
    while index.step and isinstance(index.step.primitive, Reshape):
        index = index.step.inputs[0]
    return index.size if index.step and isinstance(index.step.primitive, Iota) else None


def _flat(t: Terms, indices: Sequence[Value], shape: Shape) -> Term:
    """Places in a flat tensor. The look-up counts a negative index from the end, and refuses a wild one."""
    if len(indices) == 1:
        return t.term(indices[0])
    offsets = (
        t.draft.op("Gather", t.positions(0, dims.maximum(stride, 1), size), t.term(index))
        for index, size, stride in zip(indices, shape, _strides(shape))
    )
    return functools.reduce(operator.add, offsets)


def _strides(shape: Shape) -> list[Dim]:
    return [dims.product(shape[axis + 1 :]) for axis in range(len(shape))]
