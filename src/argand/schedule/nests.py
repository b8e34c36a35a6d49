"""Shaping a loop nest: splitting axes to be rid of divisions, merging neighbours, choosing the innermost."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, TypeVar

from argand.schedule.ir import (
    Apply,
    Axes,
    Load,
    Store,
    extent_of,
    interleaved,
    parts,
    symbols_in,
    transform,
)
from argand.schedule.layout import Index, typical_stride
from argand.types import dims
from argand.types.dims import Call, Dim, Shape, Symbol, Symbolic

Body = TypeVar("Body")

_serials = itertools.count()


def new_axis(extent: Dim) -> Symbol:
    return Symbol("i", extent=extent, serial=next(_serials))


def new_index(shape: Shape) -> Index:
    return tuple(0 if dims.same(size, 1) else new_axis(size).dim for size in shape)


def axes_in(index: Index) -> Axes:
    return tuple(axis for at in index for axis in dims.symbols(at))


def _substituted(body: Body, values: dict[Symbol, Dim]) -> Body:
    return transform(body, lambda dim: dims.substitute(dim, values))


def _dims_in(body: Any) -> list[Symbolic]:
    return [part for part in parts(body) if isinstance(part, Symbolic)]


def _divisions(dim: Dim) -> Iterable[Call]:
    for atom in dim.atoms() if isinstance(dim, Symbolic) else ():
        if isinstance(atom, Call):
            yield from (*_divisions(atom.left), *_divisions(atom.right))
            if atom.function == "floordiv":
                yield atom


def _split_point(axes: Axes, body: Any) -> tuple[Symbol, Dim] | None:
    for division in (division for dim in _dims_in(body) for division in _divisions(dim)):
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
        body = _substituted(body, {axis: outer.dim * size + inner.dim})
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
            body = _substituted(body, {outer: 0, inner: both.dim})
            axes = (*axes[: place - 1], both, *axes[place + 1 :])
    return axes, body


def along(offset: Dim, axes: Axes) -> Axes:
    """`axes` in the order in which `offset` walks memory, outermost first."""
    return tuple(sorted(axes, key=lambda axis: -abs(typical_stride(offset, axis))))


def vector_cost(axis: Symbol, body: Any, lanes: int) -> float:
    """Roughly the cycles that each element takes with vectors along `axis`."""
    count = max(dims.hint(extent_of(axis)), 1)
    vectors = -(-count // lanes) if isinstance(axis.extent, int) else count // lanes + (count % lanes) / 2
    per_vector, per_element = 1.0, 0.0
    stores = [store for store in body if isinstance(store, Store)]
    for part in (*parts(body), *([] if stores and interleaved(stores, axis) else stores)):
        if isinstance(part, Apply):
            per_vector += 1
        elif isinstance(part, Load | Store):
            stride = dims.stride(part.offset, axis)
            shifted = isinstance(part, Load) and axis in symbols_in(part.shift)
            if (
                not shifted
                and isinstance(stride, int)
                and stride in ((0, 1, -1, 2) if isinstance(part, Load) else (1,))
            ):
                per_vector += abs(stride)
            else:
                per_element += 1 if isinstance(part, Load) else 1.5
    return per_element + (per_vector * vectors + 3) / count


def with_best_last(axes: Axes, body: Any, lanes: int) -> Axes:
    """`axes`, with the one that suits vectors best moved to the end."""
    if len(axes) < 2:
        return axes
    best = min(reversed(axes), key=lambda axis: vector_cost(axis, body, lanes))
    rest = [axis for axis in axes if axis is not best]
    # A transposing copy reads one element of each line, so the loop outside should read the others.
    for load in (part for part in parts(body) if isinstance(part, Load)):
        if abs(typical_stride(load.offset, best)) > lanes:
            rest.sort(key=lambda axis, offset=load.offset: typical_stride(offset, axis) == 1)  # type: ignore[misc]
    return (*rest, best)


def arrange(axes: Axes, stores: tuple[Store, ...], lanes: int) -> tuple[Axes, tuple[Store, ...]]:
    """The best nest for stores that may happen in any order."""
    axes, stores = split(axes, stores)
    axes, stores = merge(along(stores[0].offset, axes), stores)
    return with_best_last(axes, stores, lanes), stores
