"""Sums, products and extremes: reductions, pooling, depthwise convolution and narrow matrix products."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from argand.codegen.sums import Runs
from argand.cpu.ir import Reduction
from argand.cpu.kernels.elementwise import store_all
from argand.cpu.kernels.nests import parallel, parallel_vectors, serial, strips
from argand.cpu.kernels.point import Point
from argand.llvm.functions import FUNCTIONS, across_lanes, identity
from argand.llvm.language import Var, Variable, loop, minimum, select, shuffle
from argand.schedule.ir import Axes, Expr, Load, extent_of
from argand.types import dims
from argand.types.dims import Dim, Symbol
from argand.types.dtypes import DType

_RUN = 128


class Totals:
    """Vectors that are each combined lane by lane, from at most `terms` others."""

    def __init__(self, function: str, dtype: DType, lanes: int, terms: Dim, count: int = 1) -> None:
        self._function, self._identity = function, identity(function, dtype, lanes)
        self._variables = [Variable(self._identity) for _ in range(count)]
        self._runs = Runs(self._variables, terms if function == "add" else 0, _RUN)

    def add(self, *rounds: Iterable[Var], mask: Var | None = None) -> None:
        """Each round has a vector for each total. Lanes that it lacks, or that are masked, add nothing."""
        for values in rounds:
            for variable, value in zip(self._variables, values):
                variable.value = FUNCTIONS[self._function](variable.value, self._filled(value, mask))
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
    machine, natural = root.machine, root.machine.lanes(kernel.sources[0].dtype)
    terms = machine.cycles(kernel.sources) * dims.product(map(extent_of, kernel.inner))
    if kernel.across:
        _across(kernel, root, (terms + machine.cycles(kernel.stores)) * (kernel.lanes // natural))
    else:
        _within(kernel, root, terms // natural + machine.folding_lanes + 2 + machine.cycles(kernel.stores))


def _totals(kernel: Reduction, lanes: int, terms: Dim, count: int) -> dict[Totals, Expr]:
    """Those of each source."""
    pairs = zip(kernel.functions, kernel.sources)
    return {Totals(function, source.dtype, lanes, terms, count): source for function, source in pairs}


def _finish(kernel: Reduction, points: Iterable[Point], totals: Iterable[Sequence[Var]]) -> None:
    """`totals` has, for each source, one for each point."""
    for point, results in zip(points, zip(*totals)):
        point.assume(dict(zip(kernel.results, results)))
        store_all(point, kernel.stores, point.axis)


def _within(kernel: Reduction, root: Point, cycles: Dim) -> None:
    """Vectors along the terms, for a block of neighbouring results at once."""
    sides = {axis: side for axis, side in zip(kernel.axes[::-1], kernel.block[::-1]) if side > 1}
    blocks = {axis: Symbol(f"{axis}_block", extent=extent_of(axis) // n) for axis, n in sides.items()}
    places = list(itertools.product(*map(range, sides.values())))

    def members(point: Point) -> Iterator[Point]:
        for place in places:
            moves = ((axis, blocks[axis].dim * sides[axis] + step) for axis, step in zip(sides, place))
            yield functools.reduce(lambda at, move: at.moved(*move), moves, point)

    with parallel(root, [blocks.get(axis, axis) for axis in kernel.axes], cycles * len(places)) as point:
        (*outer, last), width = kernel.inner, kernel.lanes
        terms = dims.product(map(extent_of, outer)) * dims.ceil_divide(extent_of(last), width)
        totals = _totals(kernel, width, terms, len(places))
        with serial(point, outer) as row:
            for strip in strips(row, last, width):
                block = list(members(strip))
                for each, source in totals.items():
                    each.add((member.vector(source) for member in block), mask=strip.mask)
        _finish(kernel, members(point), [each.numbers() for each in totals])


def _across(kernel: Reduction, root: Point, cycles: Dim) -> None:
    """A result in each lane, for a few neighbouring rows at once."""
    (*outer, last), lanes, rows = kernel.axes, kernel.lanes, max(kernel.block)
    if rows == 1:
        for point in parallel_vectors(root, kernel.axes, lanes, cycles):
            _combine(kernel, [point])
        return
    row, height = outer[-1], extent_of(outer[-1])
    group = Symbol("rows", extent=dims.ceil_divide(height, rows))
    for point in parallel_vectors(root, (*outer[:-1], group, last), lanes, cycles * rows):
        first = point.number(group.dim * rows)
        if dims.nonnegative(height - rows):
            point = point.at(row, minimum(first, point.extent(row) - rows))
            _combine(kernel, [point.moved(row, row.dim + step) for step in range(rows)])
        else:
            _combine(kernel, [point.at(row, minimum(first + n, point.extent(row) - 1)) for n in range(rows)])


def _combine(kernel: Reduction, points: Sequence[Point]) -> None:
    outside = len(kernel.inner) - kernel.unrolled
    looped, unrolled = kernel.inner[:outside], kernel.inner[outside:]
    terms = dims.product(map(extent_of, kernel.inner))
    if not looped and all(isinstance(source, Load) for source in kernel.sources) and dims.hint(terms):
        pairs = zip(kernel.functions, kernel.sources)
        _finish(kernel, points, [[_by_lines(*pair, point, unrolled) for point in points] for pair in pairs])
        return
    totals = _totals(kernel, points[0].lanes, terms, len(points))
    with _together(points, looped) as inner:
        places = itertools.product(*(range(dims.hint(extent_of(axis))) for axis in unrolled))
        rounds = [
            [
                functools.reduce(lambda at, move: at.moved(*move), zip(unrolled, place), point)
                for point in inner
            ]
            for place in places
        ]
        for each, source in totals.items():
            each.add(*((point.vector(source) for point in row) for row in rounds))
    _finish(kernel, points, [each.vectors() for each in totals])


def _by_lines(function: str, source: Expr, point: Point, axes: Axes) -> Var:
    """A pool's window, each line first. Windows that overlap then share the work of their common lines."""
    if not axes:
        return point.vector(source)
    lines = (point.moved(axes[0], at) for at in range(point.extent(axes[0])))
    return functools.reduce(FUNCTIONS[function], (_by_lines(function, source, x, axes[1:]) for x in lines))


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
