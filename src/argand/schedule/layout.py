"""Where an element is: how views change an index, and how a buffer's order makes it an offset."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from argand.program.graph import Step
from argand.program.movement import Broadcast, Region, Reshape, Slice, Transpose, View, Windows
from argand.program.steering import pays
from argand.schedule.ir import Buffer, Load, parts
from argand.types import dims
from argand.types.dims import Dim, Shape, Symbol

Index: TypeAlias = tuple[Dim, ...]
Layout: TypeAlias = Callable[[Index], Dim]
"""Gives the offset of an element."""


@dataclass(frozen=True)
class Placement:
    buffer: Buffer
    layout: Layout

    def row(self, first: Dim) -> Placement:
        """That of the part whose first index is `first`."""
        return Placement(self.buffer, lambda rest: self.layout((first, *rest)))


@dataclass(frozen=True)
class Remap(View):
    """A back end's own kind of view."""

    def source(self, index: Index, shape: Shape) -> Index:
        """The index of an element in the input, which has this shape."""
        raise NotImplementedError


def dense(shape: Shape, order: Iterable[int] | None = None) -> Layout:
    """The layout with no gaps whose axes lie in this order, outermost first. By default, C order."""
    axes = tuple(range(len(shape)) if order is None else order)

    def layout(index: Index) -> Dim:
        offset: Dim = 0
        for axis in axes:
            offset = offset * shape[axis] + index[axis]
        return offset

    return layout


def in_region(region: Region, index: Index) -> Index:
    return tuple(start + step * at for start, step, at in zip(region.starts, region.steps, index))


def before_view(view: Step, index: Index) -> Index:
    """The index, in a view's input, of an element of its result."""
    shape = view.inputs[0].shape
    match view.primitive:
        case Reshape():
            return regroup(index, view.outputs[0].shape, shape)
        case Transpose(order):
            return tuple(index[order.index(axis)] for axis in range(len(order)))
        case Broadcast():
            return tuple(0 if dims.same(size, 1) else at for size, at in zip(shape, index))
        case Slice(region):
            return in_region(region, index)
        case Windows(strides, dilations):
            kept = len(shape) - len(strides)
            moves = zip(index[kept : len(shape)], strides, index[len(shape) :], dilations)
            return (*index[:kept], *(at * stride + tap * dilation for at, stride, tap, dilation in moves))
        case Remap() as remap:
            return remap.source(index, shape)
    raise AssertionError(view.primitive)


def before_views(views: Sequence[Step], index: Index) -> Index:
    for view in reversed(views):
        index = before_view(view, index)
    return index


def after_views(views: Sequence[Step], index: Index) -> Index:
    """The inverse of `before_views`, for reshapes and transposes."""
    for view in views:
        if isinstance(view.primitive, Transpose):
            index = tuple(index[axis] for axis in view.primitive.order)
        else:
            index = regroup(index, view.inputs[0].shape, view.outputs[0].shape)
    return index


def regroup(index: Index, shape: Shape, new_shape: Shape) -> Index:
    """The index of the same element after a reshape. Division is confined to the axes that really change."""
    old = [axis for axis, size in enumerate(shape) if not dims.same(size, 1)]
    new = [axis for axis, size in enumerate(new_shape) if not dims.same(size, 1)]
    result: list[Dim] = [0] * len(new_shape)
    while old and new:
        olds, news = [old.pop()], [new.pop()]
        while old or new:
            old_size, new_size = (
                dims.product(shape[a] for a in olds),
                dims.product(new_shape[a] for a in news),
            )
            if dims.same(old_size, new_size) and bool(old) == bool(new):
                break
            if old and (not new or dims.hint(old_size) < dims.hint(new_size)):
                olds.append(old.pop())
            else:
                news.append(new.pop())
        flat = dense(shape, reversed(olds))(index)
        for axis in news[:-1]:
            flat, result[axis] = dims.floor_divide(flat, new_shape[axis]), flat
            result[axis] -= flat * new_shape[axis]
        result[news[-1]] = flat
    return tuple(result)


def typical_stride(offset: Dim, axis: Symbol) -> int:
    """How far the first step along `axis` moves `offset`, in the run being planned."""
    steady = dims.stride(offset, axis)
    return dims.hint(dims.substitute(offset, {axis: 1}) - offset if steady is None else steady)


def order_of_offset(offset: Dim, index: Index) -> list[int]:
    """The places in `index`, from the one that moves `offset` furthest to the one that moves it least."""
    strides = [sum(abs(typical_stride(offset, axis)) for axis in dims.symbols(at)) for at in index]
    moving = iter(
        sorted((place for place, stride in enumerate(strides) if stride), key=lambda at: -strides[at])
    )
    return [next(moving) if stride else place for place, stride in enumerate(strides)]


def order_of_reads(expression: Any, index: Index) -> list[int]:
    """The order in which the expression's largest operand lies, which its result should follow."""
    axes = dims.symbols(*index)
    loads = [part for part in parts(expression) if isinstance(part, Load) and part.buffer.contents is None]
    widest = max(loads, key=lambda load: len(axes & dims.symbols(load.offset)), default=None)
    return order_of_offset(widest.offset if widest else 0, index)


def following(expression: Any, index: Index, shape: Shape) -> Layout:
    """The layout for a result that is made of `expression`."""
    order = order_of_reads(expression, index)
    return dense(shape, order if order != sorted(order) and pays("follow_layout") else None)
