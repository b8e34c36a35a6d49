"""Finding the loops that read along one axis and write along another, and so should go by squares."""

from __future__ import annotations

from collections.abc import Iterable

from argand.schedule.ir import Apply, Expr, Load, Loops, Tiles, extent_of, interleaved, parts
from argand.types import dims, dtypes
from argand.types.dims import Dim, Symbol

_LEAST_SIDE = 4


def tiled(loops: Loops, lanes: int) -> Loops | Tiles:
    stores = loops.stores
    written = (
        axis
        for axis in loops.axes
        if interleaved(stores, axis) or all(_steps(store.offset, axis, (1,)) for store in stores)
    )
    if len(loops.axes) < 2 or not (across := next(written, None)):
        return loops
    awkward = [load for load in _loads(store.value for store in stores) if not _suits(load, across)]
    read = (axis for load in awkward for axis in loops.axes if _steps(load.offset, axis, (1, -1, 2)))
    if not (down := next(read, None)):
        return loops
    shortest = min(lanes, *(dims.hint(extent_of(axis)) for axis in (down, across)))
    turned = turned_parts([store.value for store in stores], down, across)
    if shortest < min(_LEAST_SIDE, lanes) or not turned:
        return loops
    outer = [axis for axis in loops.axes if axis not in (down, across)]
    return Tiles((*outer, down, across), stores, turned, 1 << shortest.bit_length() - 1)


def turned_parts(expressions: Iterable[Expr], down: Symbol, across: Symbol) -> tuple[Expr, ...]:
    """The largest parts of the expressions that suit vectors along `down`, but not along `across`."""
    seen: set[Expr] = set()

    def search(expression: Expr) -> list[Expr]:
        loads = [] if expression in seen else _loads([expression])
        seen.add(expression)
        if all(_suits(load, across) for load in loads):
            return []
        if all(_suits(load, down) for load in loads) and expression.dtype != dtypes.BOOL:
            return [expression]
        operands = expression.operands if isinstance(expression, Apply) else ()
        return [part for operand in operands for part in search(operand)]

    return tuple(part for expression in expressions for part in search(expression))


def _steps(offset: Dim, axis: Symbol, strides: tuple[int, ...]) -> bool:
    return isinstance(stride := dims.stride(offset, axis), int) and stride in strides


def _suits(load: Load, axis: Symbol) -> bool:
    return load.shift is None and _steps(load.offset, axis, (0, 1, -1, 2))


def _loads(expressions: Iterable[Expr]) -> list[Load]:
    return [part for part in parts(tuple(expressions)) if isinstance(part, Load)]
