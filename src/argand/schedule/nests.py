"""Shaping a loop nest: splitting axes to be rid of divisions, ordering them, and merging neighbours."""

from __future__ import annotations

import itertools
from typing import Any, TypeVar

from argand.schedule.ir import Axes, extent_of, parts, transform
from argand.schedule.layout import Index, typical_stride
from argand.types import dims
from argand.types.dims import Dim, Shape, Symbol, Symbolic

Body = TypeVar("Body")

_serials = itertools.count()


def new_axis(extent: Dim) -> Symbol:
    return Symbol("i", extent=extent, serial=next(_serials))


def new_index(shape: Shape) -> Index:
    return tuple(0 if dims.same(size, 1) else new_axis(size).dim for size in shape)


def axes_in(index: Index) -> Axes:
    return tuple(axis for at in index for axis in dims.symbols(at))


def substituted(body: Body, values: dict[Symbol, Dim]) -> Body:
    return transform(body, lambda dim: dims.substitute(dim, values))


def _dims_in(body: Any) -> list[Symbolic]:
    return [part for part in parts(body) if isinstance(part, Symbolic)]


def _split_point(axes: Axes, body: Any) -> tuple[Symbol, Dim] | None:
    for division in (division for dim in _dims_in(body) for division in dims.divisions(dim)):
        for axis in axes:
            step = dims.stride(division.left, axis)
            if step is None or dims.same(step, 0):
                continue
            inner, extent = dims.floor_divide(division.right, step), extent_of(axis)
            divides = dims.same(inner * step, division.right) and dims.same(
                dims.floor_divide(extent, inner) * inner, extent
            )
            if divides and dims.nonnegative(inner) and not (dims.same(inner, 1) or dims.same(inner, extent)):
                return axis, inner
    return None


def split(axes: Axes, body: Body) -> tuple[Axes, Body]:
    """Make two axes of each one that the body divides by a factor of its extent."""
    for _ in range(2 * len(axes) + 6):
        if not (point := _split_point(axes, body)):
            break
        axis, size = point
        outer, inner = new_axis(extent_of(axis) // size), new_axis(size)
        body = substituted(body, {axis: outer.dim * size + inner.dim})
        place = axes.index(axis)
        axes = (*axes[:place], outer, inner, *axes[place + 1 :])
    return axes, body


def merge(axes: Axes, body: Body) -> tuple[Axes, Body]:
    """Make one axis of each two neighbours that every offset walks as one."""
    for place in reversed(range(1, len(axes))):
        outer, inner = axes[place - 1 : place + 1]
        strides = [(dims.stride(dim, outer), dims.stride(dim, inner)) for dim in _dims_in(body)]
        if all(a is not None and b is not None and dims.same(a, b * extent_of(inner)) for a, b in strides):
            both = new_axis(extent_of(outer) * extent_of(inner))
            body = substituted(body, {outer: 0, inner: both.dim})
            axes = (*axes[: place - 1], both, *axes[place + 1 :])
    return axes, body


def along(offset: Dim, axes: Axes) -> Axes:
    """`axes` in the order in which `offset` walks memory, outermost first."""
    return tuple(sorted(axes, key=lambda axis: -abs(typical_stride(offset, axis))))
