"""Softmax and normalisation, a row at a time. The row is computed once, and kept in cache between passes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from argand.cpu.ir import Rows
from argand.cpu.kernels.nests import fetch_ahead, parallel, strips, thread_memory
from argand.cpu.kernels.point import Point
from argand.cpu.kernels.reduction import Totals
from argand.llvm.language import Pointer, Var, intrinsic, literal, select
from argand.schedule.ir import extent_of
from argand.types import dims, dtypes


class _Row:
    def __init__(self, kernel: Rows, point: Point, memory: Pointer) -> None:
        self.kernel, self.point, self.memory = kernel, point, memory
        self.lanes = point.machine.lanes(memory.dtype) * kernel.vectors
        self._is_kept = not kernel.rereads

    def strips(self) -> Iterator[tuple[Point, Pointer]]:
        """Each vector of the row, and where it is kept. There is room for a whole vector at the end."""
        for strip in strips(self.point, self.kernel.column, self.lanes):
            yield strip, self.memory + strip.symbols[self.kernel.column]

    def fill(self, function: str) -> Var:
        """Compute the row, and give its combination by `function`."""
        total = self._total(function)
        for strip, kept in self.strips():
            total.add([value := strip.vector(self.kernel.source)], mask=strip.mask)
            if self._is_kept:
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
                ahead = strip.moved(row, row.dim + 1)
                fetch_ahead(ahead, [kernel.source, kernel.store], kernel.prefetched, {row, kernel.column})
        self._is_kept |= keep
        return total.numbers()[0]

    def _read(self, strip: Point, kept: Pointer) -> Var:
        return kept.load(strip.lanes) if self._is_kept else strip.vector(self.kernel.source)

    def _total(self, function: str) -> Totals:
        vectors = dims.ceil_divide(extent_of(self.kernel.column), self.lanes)
        return Totals(function, self.memory.dtype, self.lanes, vectors)

    def finish(self, result: Callable[[Var], Var]) -> None:
        for strip, kept in self.strips():
            strip.store(self.kernel.store, result(self._read(strip, kept)))


def rows(kernel: Rows, root: Point) -> None:
    dtype, length = dtypes.widened(kernel.source.dtype), extent_of(kernel.column)
    lanes = root.machine.lanes(dtype)
    memory = thread_memory(root, dtype, length + lanes * kernel.vectors)
    each = root.machine.cycles((kernel.source, kernel.store)) + root.machine.row_vector
    cycles = dims.ceil_divide(length, lanes) * each + root.machine.row_ends
    with parallel(root, kernel.axes, cycles) as point:
        row = _Row(kernel, point, memory(point))
        (_softmax if "softmax" in kernel.function else _normalize)(row)


def _softmax(row: _Row) -> None:
    peak = row.fill("maximum_of_numbers")  # A NaN reaches every result through the sum.
    masked = peak.equals(-math.inf) & (row.kernel.function == "masked_softmax")
    peak = select(masked, 0, peak)
    total = row.sum(lambda x: row.point.apply("exp_of_nonpositive", x.dtype, x - peak), keep=True)
    scale = select(masked, total, 1 / total)
    row.finish(lambda x: x * scale)


def _normalize(row: _Row) -> None:
    count = literal(row.point.extent(row.kernel.column)).to(row.memory.dtype)
    mean = row.fill("add") / count

    def centered(x: Var) -> Var:
        return x - mean if row.kernel.function == "center_and_scale" else x

    variance = row.sum(lambda x: centered(x) * centered(x)) / count
    scale = 1 / intrinsic("sqrt", variance + row.kernel.epsilon)
    row.finish(lambda x: centered(x) * scale)
