"""Sums, products and extremes: reductions, pooling, depthwise convolution and narrow matrix products."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from argand.cpu.functions import FUNCTIONS, across_lanes, identity
from argand.cpu.language import Cell, Var, loop, minimum, select, shuffle
from argand.cpu.nests import cost_of, parallel, parallel_vectors, serial, strips
from argand.cpu.point import Point
from argand.program.schedule import Axes, Reduction, extent_of
from argand.types import dims
from argand.types.dims import Dim, Symbol
from argand.types.dtypes import DType

_CHAINS = 4
"""Sums that are kept going at once, since each must wait for its last term."""

_UNROLLED = 36
"""The most instructions, roughly, that the innermost terms of one sum are unrolled to."""


class Total:
    """Vectors combined lane by lane, and at the end across the lanes."""

    def __init__(self, function: str, dtype: DType, lanes: int) -> None:
        self.function, self.identity = function, identity(function, dtype, lanes)
        self.cell = Cell(self.identity)

    def add(self, value: Var, point: Point) -> None:
        """Include the lanes of `value` that are inside `point`'s axis."""
        value, lanes = value.repeated(point.lanes), self.identity.lanes
        if (mask := point.mask) is not None:
            value = select(mask, value, self.identity)
        elif value.lanes < lanes:
            filler = self.identity.lane(0).repeated(value.lanes)
            value = shuffle(value, filler, [min(lane, value.lanes) for lane in range(lanes)])
        self.cell.value = FUNCTIONS[self.function](self.cell.value, value)

    @property
    def value(self) -> Var:
        return across_lanes(self.function, self.cell.value)


def reduction(kernel: Reduction, root: Point) -> None:
    lanes = root.target.lanes(kernel.source.dtype)
    cycles = cost_of(kernel.source) * dims.product(map(extent_of, kernel.inner))
    if kernel.across:
        _across(kernel, root, lanes, cycles + cost_of(kernel.store))
    else:
        with parallel(root, kernel.axes, cycles // lanes + 10 + cost_of(kernel.store)) as point:
            point.store(kernel.store, _within(kernel, point, lanes))


def _within(kernel: Reduction, point: Point, lanes: int) -> Var:
    """One result, from vectors that lie along its terms."""
    if not kernel.inner:
        return point.value(kernel.source)
    *outer, last = kernel.inner
    extent = extent_of(last)
    lanes = min(lanes, max(extent, 1)) if isinstance(extent, int) else lanes
    # A wider vector is several registers, and so several sums.
    least = lanes * _CHAINS * (2 if dims.same(extent % (lanes * _CHAINS), 0) else 8)
    wide = lanes * _CHAINS if dims.hint(extent) >= least and cost_of(kernel.source) < 8 else lanes
    total = Total(kernel.function, kernel.source.dtype, wide)
    with serial(point, outer) as row:
        for strip in strips(row, last, wide):
            total.add(strip.value(kernel.source), strip)
    return total.value


def _across(kernel: Reduction, root: Point, lanes: int, cycles: Dim) -> None:
    """A result in each lane, for a few neighbouring rows at once, which share what they both read."""
    *outer, last = kernel.axes
    height, cheap = extent_of(outer[-1]) if outer else 1, cost_of(kernel.source) <= 8
    rows = max(min(dims.hint(height), _CHAINS), 1) if cheap else 1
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


def _combine(kernel: Reduction, points: Sequence[Point]) -> None:
    combine = FUNCTIONS[kernel.function]
    looped, unrolled = _split_for_unrolling(kernel.inner, _UNROLLED // cost_of(kernel.source))
    totals = [Cell(identity(kernel.function, kernel.source.dtype, point.lanes)) for point in points]
    with _together(points, looped) as inner:
        for place in itertools.product(*(range(dims.hint(extent_of(axis))) for axis in unrolled)):
            for total, point in zip(totals, inner):
                term = functools.reduce(lambda at, move: at.moved(*move), zip(unrolled, place), point)
                total.value = combine(total.value, term.vector(kernel.source))
    for total, point in zip(totals, points):
        point.store(kernel.store, total.value)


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
