"""Sums, products and extremes: reductions, pooling, depthwise convolution and narrow matrix products."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from argand.cpu.kernels.nests import cost_of, parallel, parallel_vectors, serial, strips
from argand.cpu.kernels.point import Point
from argand.cpu.kernels.sums import Runs
from argand.llvm.functions import FUNCTIONS, across_lanes, identity
from argand.llvm.language import Cell, Var, loop, minimum, select, shuffle
from argand.schedule.ir import Axes, Load, Reduction, extent_of, parts, symbols_in
from argand.types import dims
from argand.types.dims import Dim, Symbol
from argand.types.dtypes import DType

_CHAINS = 4
"""Sums that are kept going at once, since each must wait for its last term."""

_UNROLLED = 36
"""The most instructions, roughly, that the innermost terms of one sum are unrolled to."""

_RUN = 128


class Totals:
    """Vectors that are each combined lane by lane, from at most `terms` others."""

    def __init__(self, function: str, dtype: DType, lanes: int, terms: Dim, count: int = 1) -> None:
        self._function, self._identity = function, identity(function, dtype, lanes)
        self._cells = [Cell(self._identity) for _ in range(count)]
        self._runs = Runs(self._cells, terms if function == "add" else 0, _RUN)

    def add(self, *rounds: Iterable[Var], mask: Var | None = None) -> None:
        """Each round has a vector for each total. Lanes that it lacks, or that are masked, add nothing."""
        for values in rounds:
            for cell, value in zip(self._cells, values):
                cell.value = FUNCTIONS[self._function](cell.value, self._filled(value, mask))
        self._runs.count(len(rounds))

    def _filled(self, value: Var, mask: Var | None) -> Var:
        if mask is not None:
            return select(mask, value, self._identity)
        if value.lanes == self._identity.lanes:
            return value
        filler = self._identity.lane(0).repeated(value.lanes)
        return shuffle(value, filler, [min(lane, value.lanes) for lane in range(self._identity.lanes)])

    def vectors(self) -> list[Var]:
        return self._runs.finish()

    def numbers(self) -> list[Var]:
        """Each combined across its lanes."""
        return [across_lanes(self._function, vector) for vector in self.vectors()]


def reduction(kernel: Reduction, root: Point) -> None:
    lanes = root.target.lanes(kernel.source.dtype)
    cycles = cost_of(kernel.source) * dims.product(map(extent_of, kernel.inner))
    if kernel.across:
        _across(kernel, root, lanes, cycles + cost_of(kernel.store))
    elif kernel.inner:
        _within(kernel, root, lanes, cycles // lanes + 10 + cost_of(kernel.store))
    else:
        with parallel(root, kernel.axes, cycles + cost_of(kernel.store)) as point:
            point.store(kernel.store, point.value(kernel.source))


def _within(kernel: Reduction, root: Point, lanes: int, cycles: Dim) -> None:
    """Vectors along the terms, for a block of neighbouring results at once, which share what they read."""
    sides = _block(kernel, root.target.registers // 2 + 1)
    blocks = {axis: Symbol(f"{axis}_block", extent=extent_of(axis) // n) for axis, n in sides.items()}
    places = list(itertools.product(*map(range, sides.values())))

    def members(point: Point) -> Iterator[Point]:
        for place in places:
            moves = ((axis, blocks[axis].dim * sides[axis] + step) for axis, step in zip(sides, place))
            yield functools.reduce(lambda at, move: at.moved(*move), moves, point)

    with parallel(root, [blocks.get(axis, axis) for axis in kernel.axes], cycles * len(places)) as point:
        *outer, last = kernel.inner
        width = _width(kernel, lanes, 1 if sides else _CHAINS)
        terms = dims.product(map(extent_of, outer)) * dims.ceil_divide(extent_of(last), width)
        totals = Totals(kernel.function, kernel.source.dtype, width, terms, len(places))
        with serial(point, outer) as row:
            for strip in strips(row, last, width):
                totals.add((member.vector(kernel.source) for member in members(strip)), mask=strip.mask)
        for total, member in zip(totals.numbers(), members(point)):
            member.store(kernel.store, total)


def _block(kernel: Reduction, most: int) -> dict[Symbol, int]:
    """How many results go together along each of the last axes, where some operand stays the same."""
    reads = [symbols_in(part) for part in parts(kernel.source) if isinstance(part, Load)]
    sides = {}
    for axis in reversed(kernel.axes[-2:] if cost_of(kernel.source) < 8 else ()):
        shared = any(kernel.inner[-1] in symbols and axis not in symbols for symbols in reads)
        fitting = [n for n in (4, 3, 2) if n <= most and dims.same(extent_of(axis) % n, 0)]
        if shared and fitting:
            sides[axis], most = fitting[0], most // fitting[0]
    return sides


def _width(kernel: Reduction, lanes: int, chains: int) -> int:
    """A wider vector is several registers, and so several sums."""
    extent, wide = extent_of(kernel.inner[-1]), lanes * chains
    if dims.hint(extent) >= wide * (2 if dims.same(extent % wide, 0) else 8) and cost_of(kernel.source) < 8:
        return wide
    return min(lanes, max(extent, 1)) if isinstance(extent, int) else lanes


def _across(kernel: Reduction, root: Point, lanes: int, cycles: Dim) -> None:
    """A result in each lane, for a few neighbouring rows at once, which share what they both read."""
    *outer, last = kernel.axes
    height, cheap = extent_of(outer[-1]) if outer else 1, cost_of(kernel.source) <= 8
    rows = _rows_together(height, root.target.registers) if cheap else 1
    terms = dims.hint(dims.product(map(extent_of, kernel.inner)))
    while cheap and terms > _UNROLLED and rows * lanes < 2 * _CHAINS * root.target.lanes(kernel.source.dtype):
        if not dims.same(extent_of(last) % (2 * lanes), 0) and dims.hint(extent_of(last)) < 16 * lanes:
            break
        lanes, cycles = 2 * lanes, 2 * cycles
    if rows == 1:
        for point in parallel_vectors(root, kernel.axes, lanes, cycles):
            _combine(kernel, [point])
        return
    row, group = outer[-1], Symbol("rows", extent=dims.ceil_divide(height, rows))
    for point in parallel_vectors(root, (*outer[:-1], group, last), lanes, cycles * rows):
        first = point.number(group.dim * rows)
        if dims.nonnegative(height - rows):
            point = point.at(row, minimum(first, point.extent(row) - rows))
            _combine(kernel, [point.moved(row, row.dim + step) for step in range(rows)])
        else:
            _combine(kernel, [point.at(row, minimum(first + n, point.extent(row) - 1)) for n in range(rows)])


def _rows_together(height: Dim, registers: int) -> int:
    """Enough to keep the adders busy, with the fewest rows done twice at the end."""
    if dims.hint(height) <= _CHAINS or not isinstance(height, int):
        return max(min(dims.hint(height), _CHAINS), 1)
    return min(range(_CHAINS, min(height, registers // 2 - 1, 7) + 1), key=lambda rows: -height % rows)


def _combine(kernel: Reduction, points: Sequence[Point]) -> None:
    looped, unrolled = _split_for_unrolling(kernel.inner, _UNROLLED // cost_of(kernel.source))
    terms = dims.product(map(extent_of, kernel.inner))
    totals = Totals(kernel.function, kernel.source.dtype, points[0].lanes, terms, len(points))

    def terms_at(inner: Sequence[Point], place: tuple[int, ...]) -> Iterator[Var]:
        for point in inner:
            moved = functools.reduce(lambda at, move: at.moved(*move), zip(unrolled, place), point)
            yield moved.vector(kernel.source)

    with _together(points, looped) as inner:
        places = itertools.product(*(range(dims.hint(extent_of(axis))) for axis in unrolled))
        totals.add(*(terms_at(inner, place) for place in places))
    for total, point in zip(totals.vectors(), points):
        point.store(kernel.store, total)


def _split_for_unrolling(axes: Axes, most_terms: int) -> tuple[Axes, Axes]:
    for place in range(len(axes)):
        terms = dims.product(map(extent_of, axes[place:]))
        if isinstance(terms, int) and terms <= most_terms:
            return axes[:place], axes[place:]
    return axes, ()


@contextmanager
def _together(points: Sequence[Point], axes: Axes) -> Iterator[Sequence[Point]]:
    if not axes:
        yield points
        return
    with (
        loop(points[0].extent(axes[0])) as index,
        _together([point.at(axes[0], index) for point in points], axes[1:]) as inner,
    ):
        yield inner
