"""The loops of elementwise work: which axis vectors lie along, and whether to transpose by squares."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from argand.cpu.ir import Loops, Transpose, interleaved
from argand.cpu.machine import Machine
from argand.program.steering import choose, pays, prefer
from argand.schedule.ir import Apply, Axes, Buffer, Expr, Load, Store, extent_of, parts, symbols_in
from argand.schedule.layout import typical_stride
from argand.schedule.nests import along, merge, split, substituted
from argand.types import dims, dtypes
from argand.types.dims import Dim, Symbol


def plan_loops(axes: Axes, stores: tuple[Store, ...], machine: Machine) -> Loops | Transpose:
    lanes = machine.lanes(stores[0].buffer.dtype)
    axes, stores = split(axes, stores)
    axes, stores = merge(along(stores[0].offset, axes), stores)
    axes, stores = _with_short_axis_written_out(axes, stores, lanes, machine)
    axes = with_best_last(axes, stores, lanes, machine)
    if squares := _by_squares(axes, stores, lanes, machine):
        return squares
    # A vector has as many lanes for bytes as for 32 bits, so four of them fill one register.
    is_narrow = all(part.dtype.itemsize == 1 for part in parts(stores) if isinstance(part, Apply | Load))
    is_chain = machine.waits_on_itself(stores) or (is_narrow and bool(axes) and _are_plain(stores, axes[-1]))
    return Loops(axes, stores, abreast(extent_of(axes[-1]), lanes, is_chain) if axes else 1)


def _are_plain(stores: tuple[Store, ...], axis: Symbol) -> bool:
    return all(
        _steps(x.offset, axis, (0, 1)) for x in (*stores, *parts(stores)) if isinstance(x, Load | Store)
    )


def abreast(length: Dim, lanes: int, is_chain: bool) -> int:
    """The vectors that go together. Alone, one leaves the core idle in a long chain of dependent steps."""
    fitting = (n for n in (4, 2) if dims.same(length % (n * lanes), 0) or dims.hint(length) >= 6 * n * lanes)
    return prefer("abreast", (1, 2, 4), next(fitting, 1) if is_chain else 1)


def _with_short_axis_written_out(
    axes: Axes, stores: tuple[Store, ...], lanes: int, machine: Machine
) -> tuple[Axes, tuple[Store, ...]]:
    """An innermost axis that would fill little of a vector, as in upsampling, becomes interleaved stores."""
    if (
        len(axes) < 2
        or not isinstance(count := axes[-1].extent, int)
        or count * len(stores) > min(lanes // 2, 4)
    ):
        return axes, stores
    each = tuple(x for at in range(count) for x in substituted(stores, {axes[-1]: at}))
    is_cheap = machine.cycles(stores) <= machine.cheap_end
    return (
        (axes[:-1], each) if interleaved(each, axes[-2]) and pays("interleave", is_cheap) else (axes, stores)
    )


def vector_cost(axis: Symbol, body: Any, lanes: int, machine: Machine) -> float:
    """Roughly the cycles that each element takes with vectors along `axis`."""
    count = max(dims.hint(extent_of(axis)), 1)
    vectors = -(-count // lanes) if isinstance(axis.extent, int) else count // lanes + (count % lanes) / 2
    per_vector, per_element = 1.0, 0.0
    stores = [store for store in body if isinstance(store, Store)]
    for part in (*parts(body), *([] if stores and interleaved(stores, axis) else stores)):
        if isinstance(part, Apply):
            per_vector += 1
        elif isinstance(part, Load | Store):
            stride, is_load = dims.stride(part.offset, axis), isinstance(part, Load)
            shifted = isinstance(part, Load) and axis in symbols_in(part.shift)
            if not shifted and isinstance(stride, int) and stride in ((0, 1, -1, 2) if is_load else (1,)):
                per_vector += abs(stride)
            else:
                per_element += machine.gathered_lane if is_load else machine.scattered_lane
    return per_element + (per_vector * vectors + machine.entering_loop) / count


def with_best_last(axes: Axes, body: Any, lanes: int, machine: Machine) -> Axes:
    """`axes`, with the one that suits vectors best moved to the end. Options count from there."""
    if len(axes) < 2:
        return axes
    place = choose("vector_axis", range(len(axes)), lambda n: vector_cost(axes[~n], body, lanes, machine))
    best = axes[~place]
    rest = [axis for axis in axes if axis is not best]
    # A transposing copy reads one element of each line, so the loop outside should read the others.
    for load in _loads(body):
        if abs(typical_stride(load.offset, best)) > lanes:
            rest.sort(key=lambda axis, offset=load.offset: typical_stride(offset, axis) == 1)  # type: ignore[misc]
    return (*rest, best)


def _by_squares(axes: Axes, stores: tuple[Store, ...], lanes: int, machine: Machine) -> Transpose | None:
    """For loops that read along one axis and write along another."""
    written = (
        axis
        for axis in axes
        if interleaved(stores, axis) or all(_steps(store.offset, axis, (1,)) for store in stores)
    )
    if len(axes) < 2 or not (across := next(written, None)):
        return None
    awkward = [load for load in _loads(stores) if not _suits(load, across)]
    read = (axis for load in awkward for axis in axes if _steps(load.offset, axis, (1, -1, 2)))
    if not (down := next(read, None)):
        return None
    side = min(lanes, *(dims.hint(extent_of(axis)) for axis in (down, across)))
    turned = turned_parts([store.value for store in stores], down, across)
    if side < 2 or not turned or not pays("transpose", side >= min(machine.least_square, lanes)):
        return None
    outer = [axis for axis in axes if axis not in (down, across)]
    side = 1 << side.bit_length() - 1
    if side == lanes and _wants_whole_lines(turned, stores, down, across, side, machine):
        side *= 2
    far = [x for x in far_buffers(turned, machine) if 2 * side * x.dtype.itemsize >= machine.line_bytes]
    unrolled = unrolls_squares((down, across), side, stores, machine)
    return Transpose((*outer, down, across), stores, turned, side, unrolled, tuple(far))


def _wants_whole_lines(
    turned: tuple[Expr, ...],
    stores: tuple[Store, ...],
    down: Symbol,
    across: Symbol,
    side: int,
    machine: Machine,
) -> bool:
    """Whether a square that covers half a cache line should be twice as wide."""
    is_half = 2 * side * dtypes.FLOAT32.itemsize == machine.line_bytes
    if not is_half or any(dims.hint(extent_of(axis)) < 2 * side for axis in (down, across)):
        return False
    is_crowded = _crowds(_loads(turned), across, machine) or _crowds(stores, down, machine, is_swept=False)
    return pays("line_squares", is_crowded)


def _crowds(loads: Iterable[Load | Store], axis: Symbol, machine: Machine, is_swept: bool = True) -> bool:
    """Whether the lines that one sweep along `axis` has half read are lost from the cache before the next."""
    steps = (typical_stride(x.offset, axis) * x.buffer.dtype.itemsize for x in loads)
    spacing = max((math.gcd(step, machine.cache_way_bytes) for step in steps if step), default=0)
    held = dims.hint(extent_of(axis)) * max(spacing, machine.line_bytes)
    return spacing == machine.cache_way_bytes or (is_swept and held > machine.cache_bytes)


def far_buffers(body: Any, machine: Machine) -> tuple[Buffer, ...]:
    """Those that will not be in the core's cache, and so are worth asking for ahead."""
    buffers = [part for part in parts(body) if isinstance(part, Buffer)]
    cached = machine.cache_bytes // 2
    return tuple(x for x in buffers if pays("prefetch", dims.hint(x.size) * x.dtype.itemsize > cached))


def unrolls_squares(axes: Axes, side: int, body: Any, machine: Machine) -> bool:
    """Whether to write `body` out for each row of a square. Every square along `axes` must be whole."""
    is_whole = all(isinstance(axis.extent, int) and axis.extent >= side for axis in axes)
    return is_whole and pays("unroll_squares", machine.cycles(body) <= machine.cheap_end)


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
    return axis not in symbols_in(load.shift) and _steps(load.offset, axis, (0, 1, -1, 2))


def _loads(expressions: Iterable[Expr | Store]) -> list[Load]:
    return [part for part in parts(tuple(expressions)) if isinstance(part, Load)]
