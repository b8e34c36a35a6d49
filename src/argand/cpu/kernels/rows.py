"""Softmax and normalisation. A row is computed once, and kept in cache between passes.

Each pass must wait for the total of the one before, so a few short rows take each pass in turn.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from argand.cpu.ir import Rows
from argand.cpu.kernels.nests import fetch_ahead, parallel, strips, thread_memory
from argand.cpu.kernels.point import Point
from argand.cpu.kernels.reduction import Totals
from argand.llvm.language import Pointer, Var, intrinsic, literal, local_array, loop, minimum, select
from argand.schedule.ir import extent_of
from argand.types import dims, dtypes
from argand.types.dims import Dim, Symbol


class _Row:
    def __init__(self, kernel: Rows, point: Point, memory: Pointer) -> None:
        self.kernel, self.point, self.memory = kernel, point, memory
        self.lanes = point.machine.lanes(memory.dtype) * kernel.vectors

    def strips(self) -> Iterator[tuple[Point, Pointer]]:
        """Each vector of the row, and where it is kept. There is room for a whole vector at the end."""
        for strip in strips(self.point, self.kernel.column, self.lanes):
            yield strip, self.memory + strip.symbols[self.kernel.column]

    def fill(self, function: str) -> Var:
        """Compute the row, and give its combination by `function`."""
        total = self._total(function)
        for strip, kept in self.strips():
            total.add([value := strip.vector(self.kernel.source)], mask=strip.mask)
            if not self.kernel.rereads:
                kept.store(value)
        return total.numbers()[0]

    def sum(self, term: Callable[[Var], Var], keep: bool = False) -> Var:
        """This pass is all arithmetic, so it asks for the memory that is to come."""
        total, kernel = self._total("add"), self.kernel
        for strip, kept in self.strips():
            value = term(self._read(strip, kept))
            if keep:
                kept.store(value)
            total.add([value], mask=strip.mask)
            for row in kernel.axes[-1:]:
                ahead = strip.moved(row, row.dim + kernel.together)
                fetch_ahead(ahead, [kernel.source, kernel.store], kernel.prefetched, {row, kernel.column})
        return total.numbers()[0]

    def _read(self, strip: Point, kept: Pointer) -> Var:
        return strip.vector(self.kernel.source) if self.kernel.rereads else kept.load(strip.lanes)

    def _total(self, function: str) -> Totals:
        vectors = dims.ceil_divide(extent_of(self.kernel.column), self.lanes)
        return Totals(function, self.memory.dtype, self.lanes, vectors)

    def finish(self, result: Callable[[Var], Var], is_kept: bool = False) -> None:
        for strip, kept in self.strips():
            value = kept.load(strip.lanes) if is_kept else self._read(strip, kept)
            strip.store(self.kernel.store, result(value))


class _Group:
    """The rows that go together, of which `first` is the first."""

    def __init__(self, kernel: Rows, point: Point, memory: Pointer, room: Dim, first: Dim) -> None:
        self.kernel, self.point, self.memory = kernel, point, memory
        self.room, self.first = point.number(room), point.number(first)

    def each(self, step: Callable[..., Var | None], *given: Pointer) -> Any:
        """Do a step for each row, with its own of the numbers `given`, and keep the numbers that it gives."""
        kernel, point = self.kernel, self.point
        results = local_array(self.memory.dtype, kernel.together)

        def do(point: Point, place: Var | int) -> None:
            row = _Row(kernel, point, self.memory + place * self.room)
            if (result := step(row, *(numbers[place] for numbers in given))) is not None:
                results[place] = result

        if kernel.together == 1:
            do(point, 0)
            return results
        axis = kernel.axes[-1]
        with loop(minimum(point.extent(axis) - self.first, kernel.together)) as place:
            do(point.at(axis, self.first + place), place)
        return results


def rows(kernel: Rows, root: Point) -> None:
    dtype, length = dtypes.widened(kernel.source.dtype), extent_of(kernel.column)
    lanes, axes = root.machine.lanes(dtype), kernel.axes
    room = (dims.ceil_divide(length, lanes) + kernel.vectors) * lanes
    memory = thread_memory(root, dtype, room * kernel.together)
    each = root.machine.cycles((kernel.source, kernel.store)) + root.machine.row_vector
    cycles = dims.ceil_divide(length, lanes) * each + root.machine.row_ends
    group = Symbol("group", extent=dims.ceil_divide(extent_of(axes[-1]), kernel.together) if axes else 1)
    is_grouped = kernel.together > 1
    with parallel(root, (*axes[:-1], group) if is_grouped else axes, cycles * kernel.together) as point:
        first = group.dim * kernel.together if is_grouped else 0
        (_softmax if "softmax" in kernel.function else _normalize)(
            _Group(kernel, point, memory(point), room, first)
        )


def _softmax(group: _Group) -> None:
    def scale(row: _Row, peak: Var) -> Var:
        masked = peak.equals(-math.inf) & (row.kernel.function == "masked_softmax")
        peak = select(masked, 0, peak)
        total = row.sum(lambda x: row.point.apply("exp_of_nonpositive", x.dtype, x - peak), keep=True)
        return select(masked, total, 1 / total)

    peaks = group.each(lambda row: row.fill("maximum_of_numbers"))  # A NaN reaches every result by the sum.
    group.each(lambda row, scale: row.finish(lambda x: x * scale, is_kept=True), group.each(scale, peaks))


def _normalize(group: _Group) -> None:
    kernel = group.kernel
    count = literal(group.point.extent(kernel.column)).to(group.memory.dtype)

    def centered(x: Var, mean: Var) -> Var:
        return x - mean if kernel.function == "center_and_scale" else x

    def scale(row: _Row, mean: Var) -> Var:
        variance = row.sum(lambda x: centered(x, mean) * centered(x, mean)) / count
        return 1 / intrinsic("sqrt", variance + kernel.epsilon)

    means = group.each(lambda row: row.fill("add") / count)
    scales = group.each(scale, means)
    group.each(lambda row, mean, scale: row.finish(lambda x: centered(x, mean) * scale), means, scales)
