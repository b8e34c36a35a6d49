"""Transforms whose first step reads the sources itself, or whose last step does the stores.

Each spares a trip through scratch memory, at the price of code that is written anew for the kernel.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from argand.codegen.butterflies import Complex, butterfly
from argand.cpu.kernels.fourier.edge import Edge
from argand.cpu.kernels.fourier.passes import merged, twiddled
from argand.cpu.kernels.fourier.scratch import Numbers, Row, Scratch
from argand.cpu.kernels.point import Point
from argand.cpu.transforms import Transform
from argand.llvm.language import Pointer, Var, call, loop, minimum
from argand.schedule.ir import extent_of
from argand.types import dims


class DirectScratch(Scratch):
    def __init__(
        self, kernel: Transform, point: Point, memory: Pointer, edges: Callable[[], Iterable[Edge]]
    ) -> None:
        """The code that uses `edges` is written once for each, and a run takes one of them."""
        super().__init__(kernel.recipe, point, memory)
        self.kernel, self.edges = kernel, edges
        self.count = math.prod(self.recipe.radices)

    def mix_halves(self, source: Numbers, result: Numbers, inverse: bool) -> None:
        if not (self.kernel.reads_directly if inverse else self.kernel.writes_directly):
            return super().mix_halves(source, result, inverse)
        for edge in self.edges():
            super().mix_halves(edge if inverse else source, result if inverse else edge, inverse)
        return None

    def smooth(self, row: Row, spare: Row) -> Row:
        kernel, radices, abreast = self.kernel, self.recipe.radices, self.recipe.abreast
        is_fed = kernel.reads_directly and kernel.function != "hermitian"
        is_drained = kernel.writes_directly and kernel.function != "real"
        if is_fed and not abreast and len(radices) == 1 and self.count <= self.width:
            for edge in self.edges():  # It never leaves the registers.
                self._combine(butterfly(self._legs(edge, 0)), 0, edge if is_drained else spare)
            return spare
        for edge in self.edges() if is_fed else ():
            self._first_pass(edge, row)
        self._inner_passes(row, int(is_fed), len(radices) - (is_drained and abreast))
        if abreast:
            for edge in self.edges() if is_drained else ():
                self._last_pass(row, edge)
        else:
            for edge in self.edges():
                self._combine_tiles(row, edge if is_drained else spare)
        return self.after_passes(row, spare)

    def _legs(self, edge: Edge, place: Var | int) -> list[Complex]:
        """The inputs of a butterfly of the first pass. Padding makes the last ones zero."""
        radix, width = self.recipe.radices[0], self.width
        given = dims.hint(extent_of(self.kernel.sample)) * radix // self.length
        legs = [edge.load((place + self.count // radix * n) * width, width) for n in range(given)]
        return legs + [Complex(*[self.memory.zeros(self.recipe.lanes)] * 2)] * (radix - given)

    def _first_pass(self, edge: Edge, row: Row) -> None:
        gap = self.count // self.recipe.radices[0]
        with loop(gap) as place:
            bins = butterfly(self._legs(edge, place))
            for n, z in enumerate(
                twiddled(bins, self.table(self.recipe.twiddles), place) if gap > 1 else bins
            ):
                row.store((place + gap * n) * self.width, z, self.width)

    def _inner_passes(self, row: Row, first: int, stop: int) -> None:
        radices = self.recipe.radices
        if first < stop:
            blocks = math.prod(radices[:first])
            span, used = self.count // blocks, self.count - self.count // blocks
            tables = self.table(self.recipe.twiddles) + 2 * used, self.table(self.recipe.factors) + 1 + first
            name = self.passes.all_of(radices[first:stop])
            call(name, row.real, row.imag, *tables, span, blocks, math.prod(radices[stop:]))

    def _last_pass(self, row: Row, edge: Edge) -> None:
        radix = self.recipe.radices[-1]
        with loop(self.count // radix) as first:
            start = self.table(self.recipe.order)[first]
            for n, z in enumerate(butterfly([row.load(start + n) for n in range(radix)])):
                edge.store(first + self.count // radix * n, z)

    def _combine_tiles(self, row: Row, result: Numbers) -> None:
        side, ordered = (
            min(self.count, self.width),
            replace(row, depth=self.width, order=self.table(self.recipe.order)),
        )
        with loop(0, self.count, side) as tile:
            first = minimum(tile, self.count - side) if self.count % side else tile
            self._combine([ordered.load(first + n) for n in range(side)], first, result)

    def _combine(self, rows: list[Complex], first: Var | int, result: Numbers) -> None:
        for n, z in enumerate(merged(rows, self.table(self.recipe.crossing), first)):
            result.store(first + max(self.count, self.width) * n, z, self.width)
