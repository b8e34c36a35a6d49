"""Elementwise work that transposes, a square at a time."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence

from argand.cpu.ir import Transpose
from argand.cpu.kernels.elementwise import store_all
from argand.cpu.kernels.nests import fetch_ahead, parallel, strips
from argand.cpu.kernels.point import Point
from argand.llvm.access import transposed
from argand.llvm.language import Pointer, Var, local_array, loop, minimum
from argand.schedule.ir import Buffer, Expr, Store, extent_of
from argand.types import dims, dtypes
from argand.types.dims import Symbol

_SQUARES_AHEAD = 2


class Band:
    """One of the groups of `side` neighbours on an axis. It is taken as one vector, or a point at a time."""

    def __init__(self, axis: Symbol, side: int, name: str, unrolled: bool = False) -> None:
        """`unrolled` needs whole groups. Lanes are then integers, so squares stay in registers."""
        self.axis, self.side, self.unrolled = axis, side, unrolled
        self.group = Symbol(name, extent=dims.ceil_divide(extent_of(axis), side))

    def written_out(self, unrolled: bool) -> Band:
        band = copy.copy(self)
        band.unrolled = unrolled
        return band

    def _top(self, point: Point) -> Var:
        top: Var = point.number(self.group.dim * self.side)
        return top

    def _first(self, point: Point) -> Var:
        """The index in the first lane. As in `strips`, a last vector moves back to be whole."""
        count, top = point.extent(self.axis), self._top(point)
        return minimum(top, count - self.side) if isinstance(count, int) and count > self.side else top

    def vector(self, point: Point) -> Iterable[Point]:
        if isinstance(count := point.extent(self.axis), int) and count >= self.side:
            return [point.along(self.axis, self._first(point), self.side)]
        return strips(point, self.axis, self.side, (self._top(point), self.side), overlap=True)

    def every_lane(self, point: Point) -> Iterator[tuple[Var | int, Point]]:
        """Each lane and its point. Those past the end of the axis repeat the last."""
        first, last = self._first(point), point.extent(self.axis) - 1
        if self.unrolled:
            point = point.at(self.axis, first)
            yield from ((lane, point.moved(self.axis, self.axis.dim + lane)) for lane in range(self.side))
            return
        with loop(self.side) as lane:
            yield lane, point.at(self.axis, minimum(first + lane, last))

    def lanes(self, point: Point) -> list[Point]:
        """The points of `every_lane`, all at once."""
        first, last = self._first(point), point.extent(self.axis) - 1
        return [point.at(self.axis, minimum(first + lane, last)) for lane in range(self.side)]

    def fetch_ahead(
        self, point: Point, body: Sequence[Expr | Store], line: Symbol, far: Sequence[Buffer]
    ) -> None:
        """Ask for what the next group will touch here. With a stream for each `line`, the CPU loses track."""
        fetch_ahead(point.moved(self.axis, self.axis.dim + self.side), body, far, {self.axis, line})

    def own_lanes(self, point: Point) -> Iterator[tuple[Var | int, Point]]:
        """Those that are on the axis. A loop also leaves out those of an earlier group."""
        if self.unrolled:
            yield from self.every_lane(point)
            return
        first = self._first(point)
        with loop(self._top(point) - first, minimum(point.extent(self.axis) - first, self.side)) as lane:
            yield lane, point.at(self.axis, first + lane)


def transpose(kernel: Transpose, root: Point) -> None:
    *outer, rows, columns = kernel.axes
    side = kernel.side
    down, across = Band(rows, side, "down", kernel.unrolled), Band(columns, side, "across", kernel.unrolled)
    cycles = side * (root.machine.cycles(kernel.stores) + root.machine.transposing * len(kernel.turned))
    with parallel(root, [*outer, down.group, across.group], cycles) as point:
        for strip in down.vector(point) if kernel.prefetched else ():
            for _, line in across.every_lane(strip):
                ahead = line.moved(rows, rows.dim + _SQUARES_AHEAD * side)
                fetch_ahead(ahead, kernel.turned, kernel.prefetched, {rows, columns})
        for line in in_square(point, down, across, kernel.turned):
            store_all(line, kernel.stores, columns)


def in_square(point: Point, down: Band, across: Band, turned: Sequence[Expr]) -> Iterator[Point]:
    """Vectors along `across`, at each place `down`. They know the parts that were read the other way."""
    side = down.side
    squares = {part: local_array(dtypes.widened(part.dtype), side * side) for part in turned}
    for strip in down.vector(point):
        for lane, line in across.every_lane(strip):
            for part, square in squares.items():
                (square + lane * side).store(line.vector(part))
    for square in squares.values():
        turn(square, side)
    for strip in across.vector(point):
        for lane, line in down.own_lanes(strip):
            line.assume({part: (square + lane * side).load(line.lanes) for part, square in squares.items()})
            yield line


def turn(square: Pointer, side: int) -> None:
    """Transpose a square where it lies."""
    places = [square + lane * side for lane in range(side)]
    for place, column in zip(places, transposed([place.load(side) for place in places])):
        place.store(column)
