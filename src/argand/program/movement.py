"""Primitives that only move data. All but `Assemble` are views, which cost nothing on their own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from argand.program.builder import assume, compact, constant, current, emit, footprint, require
from argand.program.graph import Array, Operand, Primitive, Value
from argand.types import dims, dtypes
from argand.types.dims import Dim, Shape

_LONGEST_CLAMP = 100
"""By `dims.size`."""


@dataclass(frozen=True)
class View(Primitive):
    """Each element of the result is one element of the only input."""


@dataclass(frozen=True)
class Reshape(View):
    def fold(self, result: Value, *inputs: Array) -> Array:
        return inputs[0].reshape(_integers(result.shape))


@dataclass(frozen=True)
class Transpose(View):
    order: tuple[int, ...]

    def fold(self, result: Value, *inputs: Array) -> Array:
        return inputs[0].transpose(self.order)


@dataclass(frozen=True)
class Broadcast(View):
    """Repeats the axes of size 1. The input has the result's rank."""

    def fold(self, result: Value, *inputs: Array) -> Array:
        return np.broadcast_to(inputs[0], _integers(result.shape))


@dataclass(frozen=True)
class Region:
    """Along each axis, the positions `start`, `start + step`, ..., as many as `shape` says."""

    starts: Shape
    steps: tuple[int, ...]
    shape: Shape

    def slices(self) -> Any:
        """The same in NumPy's terms, or `None` if any of it is symbolic."""
        if not dims.is_static(self.starts + self.shape):
            return None
        spans = zip(_integers(self.starts), self.steps, _integers(self.shape))
        ranges = [(start, start + step * count, step) if count else (0, 0, 1) for start, step, count in spans]
        return (..., *(slice(start, stop if stop >= 0 else None, step) for start, stop, step in ranges))


@dataclass(frozen=True)
class Slice(View):
    region: Region

    def fold(self, result: Value, *inputs: Array) -> Array | None:
        slices = self.region.slices()
        return None if slices is None else inputs[0][slices]


@dataclass(frozen=True)
class Windows(View):
    """Sliding windows over the last axes: `[..., *lengths]` becomes `[..., *positions, *window]`."""

    strides: Shape
    dilations: Shape


@dataclass(frozen=True)
class Assemble(Primitive):
    """Writes each input to its region, later ones over earlier ones. Together they cover the result."""

    regions: tuple[Region, ...]

    def is_alone(self, place: int) -> bool:
        """Whether one of the regions provably shares no element with another."""
        return all(apart(self.regions[place], x) for at, x in enumerate(self.regions) if at != place)

    def fold(self, result: Value, *inputs: Array) -> Array | None:
        symbolic = any(part.dtype == object for part in inputs)
        whole = np.empty(_integers(result.shape), object if symbolic else result.dtype)
        for region, part in zip(self.regions, inputs):
            if (slices := region.slices()) is None:
                return None
            whole[slices] = part
        return whole


@dataclass(frozen=True)
class Iota(Primitive):
    """The int64 vector 0, 1, 2, ... It never folds: back ends make more of a position than of a table."""


def axis_of(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for a tensor of rank {rank}")
    return int(axis) % rank


def reshape(x: Value, shape: Iterable[Dim]) -> Value:
    """`x` in another shape, one size of which may be -1."""
    sizes = [dims.as_dim(size) for size in shape]
    if open_axes := [axis for axis, size in enumerate(sizes) if dims.same(size, -1)]:
        require(len(open_axes) == 1, "only one size of a shape may be -1")
        others = -dims.product(sizes)
        require(others != 0, "a size of -1 is ambiguous beside a size of 0")
        sizes[open_axes[0]] = dims.floor_divide(x.size, others)
    require(dims.product(sizes) == x.size, f"{x} cannot take the shape {sizes}")
    if x.step and isinstance(x.step.primitive, Reshape):
        x = x.step.inputs[0]
    return x if dims.same_shape(x.shape, tuple(sizes)) else emit(Reshape(), [x], x.dtype, sizes)


def transpose(x: Value, order: Iterable[int]) -> Value:
    axes = tuple(axis_of(axis, x.ndim) for axis in order)
    require(sorted(axes) == list(range(x.ndim)), f"{list(axes)} is not an order of {x.ndim} axes")
    if x.step and isinstance(x.step.primitive, Transpose):
        axes, x = tuple(x.step.primitive.order[axis] for axis in axes), x.step.inputs[0]
    if axes == tuple(range(x.ndim)):
        return x
    return emit(Transpose(axes), [x], x.dtype, [x.shape[axis] for axis in axes])


def moveaxis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.ndim))
    order.insert(axis_of(destination, x.ndim), order.pop(axis_of(source, x.ndim)))
    return transpose(x, order)


def expand_dims(x: Value, axes: int | Sequence[int]) -> Value:
    listed = [axes] if isinstance(axes, int) else axes
    places = {axis_of(axis, x.ndim + len(listed)) for axis in listed}
    require(len(places) == len(listed), f"the axes {list(listed)} repeat")
    sizes = iter(x.shape)
    return reshape(x, [1 if axis in places else next(sizes) for axis in range(x.ndim + len(places))])


def squeeze(x: Value, axes: int | Sequence[int]) -> Value:
    places = {axis_of(axis, x.ndim) for axis in ([axes] if isinstance(axes, int) else axes)}
    for axis in places:
        require(x.shape[axis] == 1, f"axis {axis} of {x} is not of size 1")
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in places])


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result: list[Dim] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            result[axis] = _broadcast_sizes(result[axis], size)
    return tuple(result)


def _broadcast_sizes(left: Dim, right: Dim) -> Dim:
    if dims.same(left, right) or dims.same(right, 1):
        return left
    if dims.same(left, 1):
        return right
    # Equal sizes are by far the likeliest, so only an actual 1 beside another size says otherwise.
    if (dims.actual(left) == 1) != (dims.actual(right) == 1):
        one, other = (left, right) if dims.actual(left) == 1 else (right, left)
        assume(one == 1)
        return other
    if isinstance(left, int) and isinstance(right, int):
        raise ValueError(f"sizes {left} and {right} do not broadcast")
    _assume_equal(left, right, left, right)
    return min(left, right, key=lambda size: (dims.size(size), dims.order(size)))


def _assume_equal(left: Dim, right: Dim, *repeatable: Dim) -> None:
    """If they differ in the run being planned, the plan will refuse them. It must not refuse a size of 1."""
    if isinstance(equal := left == right, dims.Condition) and current().trace.refutes(equal):
        for size in repeatable:
            assume(size != 1)
    assume(equal)


def broadcast_to(x: Value, shape: Iterable[Dim]) -> Value:
    target = tuple(map(dims.as_dim, shape))
    if dims.same_shape(x.shape, target):
        return x
    require(x.ndim <= len(target), f"{x} does not broadcast to {list(target)}")
    # Restate each size as 1 or as the target's own expression, so that back ends can tell which repeat.
    sizes: list[Dim] = [1] * (len(target) - x.ndim)
    for size, wanted in zip(x.shape, target[len(sizes) :]):
        repeats = dims.same(size, 1) or dims.actual(size) == 1 != dims.actual(wanted)
        sizes.append(1 if repeats else wanted)
        _assume_equal(size, sizes[-1], size)
    x = restate(x, tuple(sizes))
    return x if dims.same_shape(x.shape, target) else emit(Broadcast(), [x], x.dtype, target)


def restate(x: Value, shape: Shape) -> Value:
    """`x` with sizes that are known to equal its own, after any new leading axes of size 1."""
    if x.ndim < len(shape):
        x = reshape(x, (1,) * (len(shape) - x.ndim) + x.shape)
    return view(x, Region((0,) * x.ndim, (1,) * x.ndim, shape))


def conform(x: Value, shape: Iterable[Dim], message: str) -> Value:
    """`x`, which is required to have this shape, with its sizes spelt the same way."""
    sizes = tuple(shape)
    require(x.ndim == len(sizes), message)
    for size, wanted in zip(x.shape, sizes):
        require(size == wanted, message)
    return restate(x, sizes)


def full(shape: Iterable[Dim], fill: Operand, dtype: Any) -> Value:
    return broadcast_to(fill if isinstance(fill, Value) else constant(fill, dtype), shape)


def filling(x: Value) -> Any:
    """What every element is, if that is one known number or size. Otherwise `None`."""
    while x.step and isinstance(x.step.primitive, View):
        x = x.step.inputs[0]
    return compact(x.known).item() if x.known is not None and footprint(x.known) == 1 else None


def arange(count: Dim) -> Value:
    return emit(Iota(), [], dtypes.INT64, [count])


def positions(shape: Shape, axis: int) -> Value:
    """Each element's position along `axis`, in a shape that broadcasts to `shape`."""
    return reshape(arange(shape[axis]), [size if at == axis else 1 for at, size in enumerate(shape)])


def view(x: Value, region: Region) -> Value:
    """A region of `x`, which the caller has made sure lies inside it."""
    if dims.same_shape(x.shape, region.shape) and all(step == 1 for step in region.steps):
        return x
    if x.step and isinstance(x.step.primitive, Slice):
        outer, x = x.step.primitive.region, x.step.inputs[0]
        starts = tuple(
            first + step * start for first, step, start in zip(outer.starts, outer.steps, region.starts)
        )
        steps = tuple(step * inner for step, inner in zip(outer.steps, region.steps))
        return view(x, Region(starts, steps, region.shape))
    if x.step and isinstance(x.step.primitive, Assemble):
        for part, place in reversed(list(zip(x.step.inputs, x.step.primitive.regions))):
            if _holds(place, region):
                starts = tuple(start - first for start, first in zip(region.starts, place.starts))
                return view(part, Region(starts, region.steps, region.shape))
            if not apart(place, region):
                break
    return emit(Slice(region), [x], x.dtype, region.shape)


def _spans(region: Region) -> list[tuple[Dim, Dim]]:
    """The lowest and the highest position on each axis."""
    ends = [(start, start + step * (count - 1)) for start, step, count in zip(*vars(region).values())]
    return [span if step > 0 else (span[1], span[0]) for span, step in zip(ends, region.steps)]


def _holds(outer: Region, inner: Region) -> bool:
    return all(step == 1 for step in outer.steps) and all(
        dims.nonnegative(low - first) and dims.nonnegative(last - high)
        for (first, last), (low, high) in zip(_spans(outer), _spans(inner))
    )


def apart(left: Region, right: Region) -> bool:
    """Whether two regions provably share no element."""
    return any(
        dims.nonnegative(low - last - 1) or dims.nonnegative(first - high - 1)
        for (first, last), (low, high) in zip(_spans(left), _spans(right))
    )


def narrow(x: Value, axis: int, start: Dim, count: Dim, step: int = 1) -> Value:
    """`count` positions of one axis, which are required to exist."""
    axis = axis_of(axis, x.ndim)
    step = 1 if dims.same(count, 1) else step
    region = Region(
        _replace((0,) * x.ndim, axis, dims.as_dim(start)),
        _replace((1,) * x.ndim, axis, step),
        _replace(x.shape, axis, dims.as_dim(count)),
    )
    if not dims.same(count, 0):
        low, high = _spans(region)[axis]
        require(low >= 0, "a slice starts before its axis")
        require(high < x.shape[axis], "a slice ends past its axis")
    return view(x, region)


def subscript(x: Value, key: Any) -> Value:
    """NumPy's basic indexing. The bounds of a slice may be symbolic, and are clamped without a guard."""
    items = list(key) if isinstance(key, tuple) else [key]
    given = sum(item is not None and item is not ... for item in items)
    require(given <= x.ndim, f"too many indices for {x}")
    place = next((at for at, item in enumerate(items) if item is ...), len(items))
    items[place : place + 1] = [slice(None)] * (x.ndim - given)
    starts: list[Dim] = []
    shape: list[Dim] = []
    steps, counts = [], []
    for item in items:
        if item is None:
            shape.append(1)
            continue
        size = x.shape[len(starts)]
        if isinstance(item, slice):
            start, step, count = _clamped(item, size)
            shape.append(count)
        else:
            start, step, count = _from_front(item, size), 1, 1
            require(start >= 0, "an index is out of range")
            require(start < size, "an index is out of range")
        starts.append(start)
        steps.append(1 if dims.same(count, 1) else step)
        counts.append(count)
    return reshape(view(x, Region(tuple(starts), tuple(steps), tuple(counts))), shape)


def _from_front(position: Dim, size: Dim) -> Dim:
    position = dims.as_dim(position)
    if dims.nonnegative(position):
        return position
    if any(symbol.extent is not None for symbol in dims.symbols(position)):  # No guard holds for every turn.
        return position + size * dims.minimum(dims.maximum(-position, 0), 1)
    return position + size if position < 0 else position


def _clamped(span: slice, size: Dim) -> tuple[Dim, int, Dim]:
    step = 1 if span.step is None else int(span.step)
    require(step != 0, "a slice's step is 0")
    step = max(-dims.LARGEST, min(step, dims.LARGEST))
    low, high = (0, size) if step > 0 else (-1, size - 1)
    ends = (span.start, span.stop) if step > 0 else (span.stop, span.start)
    # An end is not clamped where the slice is empty anyway, so the count's formula stays short.
    least = low if ends[0] is None else _ordered(_from_front(ends[0], size), low)[1]
    most = high if ends[1] is None else _ordered(_from_front(ends[1], size), high)[0]
    start = dims.minimum(least, high) if step > 0 else dims.maximum(most, low)
    return start, step, _ordered(dims.ceil_divide(most - least, abs(step)), 0)[1]


def _ordered(left: Dim, right: Dim) -> tuple[Dim, Dim]:
    """The smaller and the larger. A slice of a slice may double a formula, so guards settle long ones."""
    short = dims.size(left) + dims.size(right) < _LONGEST_CLAMP
    if short or any(symbol.extent is not None for symbol in dims.symbols(left, right)):
        return dims.minimum(left, right), dims.maximum(left, right)
    return (left, right) if left <= right else (right, left)


def flip(x: Value, axis: int) -> Value:
    return narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def windows(
    x: Value, sizes: Sequence[Dim], strides: Sequence[Dim], dilations: Sequence[Dim] | None = None
) -> Value:
    """Sliding windows over the last `len(sizes)` axes: `[..., *lengths]` to `[..., *positions, *sizes]`."""
    gaps = tuple(dilations or (1,) * len(sizes))
    counts = window_counts(x.shape[x.ndim - len(sizes) :], sizes, strides, gaps)
    shape = (*x.shape[: x.ndim - len(sizes)], *counts, *sizes)
    return emit(Windows(tuple(map(dims.as_dim, strides)), gaps), [x], x.dtype, shape)


def window_counts(
    lengths: Sequence[Dim], sizes: Sequence[Dim], strides: Sequence[Dim], dilations: Sequence[Dim]
) -> Shape:
    """How many windows fit along each axis."""
    require(len(lengths) == len(sizes) == len(strides) == len(dilations), "the window's ranks disagree")
    counts = []
    for length, size, stride, dilation in zip(lengths, sizes, strides, dilations):
        for number in (size, stride, dilation):
            require(number >= 1, "a window's size, stride and dilation must be positive")
        slack = length - dilation * (size - 1) - 1
        require(slack >= 0, "the window is longer than the input")
        counts.append(slack // stride + 1)
    return tuple(counts)


def assemble(shape: Iterable[Dim], parts: Sequence[tuple[Region, Value]]) -> Value:
    """A tensor that `parts` cover, later ones over earlier ones. They must lie inside it."""
    sizes = tuple(shape)
    dtype = parts[0][1].dtype
    require(all(part.dtype == dtype for _, part in parts), "the parts differ in dtype")
    parts = [(region, part) for region, part in parts if not dims.same(part.size, 0)]
    if not parts:
        return full(sizes, 0, dtype)
    if len(parts) == 1 and all(step == 1 for step in parts[0][0].steps):
        return restate(parts[0][1], sizes)
    regions, values = zip(*parts)
    return emit(Assemble(regions), values, dtype, sizes)


def overwrite(x: Value, region: Region, part: Value) -> Value:
    """`x`, with `part` in place of one region."""
    whole = Region((0,) * x.ndim, (1,) * x.ndim, x.shape)
    parts = [(whole, x)]
    if x.step and isinstance(x.step.primitive, Assemble):
        parts = list(zip(x.step.primitive.regions, x.step.inputs))
    return assemble(x.shape, [*(old for old in parts if not _holds(region, old[0])), (region, part)])


def concatenate(xs: Sequence[Value], axis: int) -> Value:
    axis = axis_of(axis, xs[0].ndim)
    parts = []
    end: Dim = 0
    for x in xs:
        require(x.ndim == xs[0].ndim, "the inputs differ in rank")
        shape = _replace(xs[0].shape, axis, x.shape[axis])
        region = Region(_replace((0,) * x.ndim, axis, end), (1,) * x.ndim, shape)
        parts.append((region, conform(x, shape, f"{xs[0]} and {x} differ outside axis {axis}")))
        end += x.shape[axis]
    return assemble(_replace(xs[0].shape, axis, end), parts)


def stack(xs: Sequence[Value], axis: int) -> Value:
    return concatenate([expand_dims(x, axis) for x in xs], axis)


def pad(x: Value, widths: Sequence[tuple[Dim, Dim]], fill: Operand = 0) -> Value:
    """Surround `x` with `fill`: a `(before, after)` for each of its last axes. A negative width crops."""
    widths = [(0, 0)] * (x.ndim - len(widths)) + list(widths)
    require(len(widths) == x.ndim, f"too many widths for {x}")
    shape = tuple(size + before + after for size, (before, after) in zip(x.shape, widths))
    for axis, (before, after) in enumerate(widths):
        cut_before, cut_after = dims.maximum(-before, 0), dims.maximum(-after, 0)
        x = narrow(x, axis, cut_before, x.shape[axis] - cut_before - cut_after)
    starts = tuple(dims.maximum(before, 0) for before, _ in widths)
    ones = (1,) * x.ndim
    borders = []
    for axis, (_, after) in enumerate(widths):
        for start, count in ((0, starts[axis]), (starts[axis] + x.shape[axis], dims.maximum(after, 0))):
            corner = (*starts[:axis], start, *(0,) * (x.ndim - axis - 1))
            borders.append(Region(corner, ones, (*x.shape[:axis], count, *shape[axis + 1 :])))
    parts = [
        (border, full(border.shape, fill, x.dtype))
        for border in borders
        if not dims.same(dims.product(border.shape), 0)
    ]
    return assemble(shape, [*parts, (Region(starts, ones, x.shape), x)])


def _replace(items: tuple[Any, ...], axis: int, item: Any) -> tuple[Any, ...]:
    return (*items[:axis], item, *items[axis + 1 :])


def _integers(shape: Shape) -> tuple[int, ...]:
    return tuple(map(dims.hint, shape))
