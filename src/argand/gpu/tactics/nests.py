"""Reshaping the axes of stages, so that neighbours have some in common and memory is read in lines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from argand.gpu.ir import BANKS, Loops, Stage
from argand.gpu.tactics.sizes import typical
from argand.program.steering import pays
from argand.schedule.ir import (
    Apply,
    Buffer,
    Expr,
    Launch,
    Load,
    Schedule,
    Store,
    extent_of,
    parts,
    transform,
    walk,
)
from argand.schedule.layout import dense, typical_stride
from argand.schedule.nests import merge, new_axis
from argand.types import dims
from argand.types.dims import Dim, Symbol

S = TypeVar("S", bound=Stage)

_LEAST_SIDE = 16
"""A square with a shorter one would leave most of its threads idle."""

_MOST_TURNED = 4


def aligned(schedule: Schedule) -> Schedule:
    """Give stages the same axes in what they hand on, where a crop or a reshape lies between them."""
    launches = [x for x in walk(schedule.actions) if isinstance(x, Launch)]
    stages = {launch: launch.kernel for launch in launches if isinstance(launch.kernel, Stage)}
    written: dict[Buffer, list[tuple[int, int]]] = defaultdict(list)
    for launch, stage in stages.items():
        stages[launch] = stage = _uncropped(stage, written) if isinstance(stage, Loops) else stage
        for buffer, _, first, last in _spans(stage):
            written[buffer] += [(first, last)] * any(store.buffer is buffer for store in stage.stores)
    cuts: dict[Buffer, set[int]] = defaultdict(set)
    for launch in [*reversed(stages), *stages]:
        stage = stages[launch]
        while found := next(_cuts(stage, cuts), None):
            axis, size = found
            stage = _cut(stage, axis, new_axis(extent_of(axis) // size), new_axis(size))
        for buffer, _, first, last in _spans(stage):
            cuts[buffer] |= {first, last} if written[buffer] else set()
        launch.kernel = stages[launch] = stage
    return schedule


def _uncropped(loops: Loops, written: Mapping[Buffer, list[tuple[int, int]]]) -> Loops:
    """Loops that read all but the ends of some rows, taken as one line, made to go by those rows."""
    for buffer, axis, first, last in _spans(loops):
        offset = next(access.offset for access, _ in loops.accesses() if access.buffer is buffer)
        start = dims.substitute(offset, dict.fromkeys(loops.axes, 0))
        for row, whole in sorted(written.get(buffer, ()), reverse=True):
            is_crop = isinstance(start, int) and 0 <= start <= whole - last and last < whole < 2 * last
            if first < row < last and row % first == 0 and is_crop:
                rows, columns = new_axis(whole // row), new_axis(row // first)
                bounded = replace(loops, bounds=(*loops.bounds, (axis.dim, last // first)))
                return _cut(bounded, axis, rows, columns, start // first)
    return loops


def _cut(stage: S, axis: Symbol, outer: Symbol, inner: Symbol, start: Dim = 0) -> S:
    axes = tuple(new for old in stage.axes for new in ((outer, inner) if old is axis else (old,)))
    return replace(_substituted(stage, {axis: outer.dim * extent_of(inner) + inner.dim - start}), axes=axes)


def _cuts(stage: Stage, cuts: Mapping[Buffer, set[int]]) -> Iterator[tuple[Symbol, int]]:
    for buffer, axis, first, last in _spans(stage):
        for cut in sorted(cuts.get(buffer, ())):
            if first < cut < last and cut % first == 0 == last % cut:
                yield axis, cut // first


def _spans(stage: Stage) -> Iterator[tuple[Buffer, Symbol, int, int]]:
    """The fixed strides at which each axis begins and ends, in each buffer."""
    for access, _ in stage.accesses():
        for axis in stage.axes:
            stride = dims.stride(access.offset, axis)
            if isinstance(stride, int) and stride > 0 and isinstance(axis.extent, int):
                yield access.buffer, axis, stride, stride * axis.extent


def _substituted(stage: S, values: Mapping[Symbol, Dim]) -> S:
    return transform(stage, lambda dim: dims.substitute(dim, values))


def flattened(loops: Loops) -> Loops:
    """With as few axes as can be, since a thread finds each by a division."""
    axes, (stores, bounds) = merge(loops.axes, (loops.stores, loops.bounds))
    return Loops(axes, stores, bounds=bounds)


def by_squares(loops: Loops) -> tuple[Loops, Loops] | None:
    """Loops that read along one axis and write along another, as two that hand squares on."""
    if len(loops.axes) < 2:
        return None
    across = loops.axes[-1]
    loads = [x for x in parts(loops) if isinstance(x, Load) and not x.shift]
    awkward = [x for x in loads if abs(typical_stride(x.offset, across)) > 2 and x.buffer.contents is None]
    along = [
        (axis, x) for x in awkward for axis in loops.axes if abs(typical_stride(x.offset, axis)) in (1, 2)
    ]
    if not along:
        return None
    down = along[0][0]
    is_large = min(typical(extent_of(axis)) for axis in (down, across)) >= _LEAST_SIDE
    if not pays("transpose", is_large):
        return None
    squares = tuple(new_axis(dims.ceil_divide(extent_of(axis), BANKS)) for axis in (down, across))
    row, column = new_axis(BANKS), new_axis(BANKS)
    outer = (*(axis for axis in loops.axes if axis not in (down, across)), *squares)
    shape = (*map(extent_of, outer), BANKS, BANKS + 1)  # The odd width puts a column in different banks.
    offset = dense(shape)(tuple(axis.dim for axis in (*outer, row, column)))
    turned = [x for axis, x in along if axis is down][:_MOST_TURNED]
    copies = {x: Load(Buffer(x.dtype, dims.product(shape)), offset, x.dtype) for x in turned}
    places = {down: squares[0].dim * BANKS + row.dim, across: squares[1].dim * BANKS + column.dim}
    bounds = (*loops.bounds, *((axis.dim, extent_of(axis)) for axis in (down, across)))
    kept = tuple(Store(copy.buffer, offset, x) for x, copy in copies.items())
    known: dict[Expr, Expr] = dict(copies.items())
    stores = tuple(replace(store, value=_with(store.value, known)) for store in loops.stores)
    reading, writing = (
        Loops((*outer, column, row), kept, bounds=bounds),
        Loops((*outer, row, column), stores, bounds=bounds),
    )
    return _substituted(reading, places), _substituted(writing, places)


def _with(expression: Any, known: dict[Expr, Expr]) -> Any:
    """An expression with some of its parts replaced."""
    if expression not in known:
        known[expression] = expression
        if isinstance(expression, Apply):
            known[expression] = replace(
                expression, operands=tuple(_with(x, known) for x in expression.operands)
            )
        elif isinstance(expression, Load) and expression.shift:
            known[expression] = replace(expression, shift=_with(expression.shift, known))
    return known[expression]
