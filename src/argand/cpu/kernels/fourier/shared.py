"""One long transform on several threads, which share a bench and divide each of its steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from argand.cpu.kernels.fourier.bench import Bench, Row
from argand.cpu.kernels.nests import WORTH_SHARING, parallel
from argand.llvm.language import Var, call, literal, loop, minimum, when
from argand.schedule.ir import Buffer
from argand.types import dims
from argand.types.dims import Symbol

SHARED_FROM = 1 << 17
"""The length from which a transform has outgrown one core's cache, so that little is lost by moving it."""

PIECE = 1 << 13
"""How many places make one task."""


class SharedBench(Bench):
    @contextmanager
    def pieces(self, count: Var | int, size: int, *rows: Row) -> Iterator[tuple[Bench, Var, Var, list[Row]]]:
        """Ranges of this size that cover `count`, on any thread, with the bench and rows as it sees them."""
        total, memory = Symbol("count", SHARED_FROM), Buffer(self.memory.dtype, 0)
        piece = Symbol("piece", extent=dims.ceil_divide(total.dim, size))
        root = replace(self.point.at(total, count), buffers={**self.point.buffers, memory: self.memory})
        with parallel(root, [piece], WORTH_SHARING // 2) as point:
            bench, begin = Bench(self.recipe, point, point.buffers[memory]), point.number(piece.dim * size)
            planes = dict(zip(self.planes, bench.planes))
            own = [replace(row, real=planes[row.real], imag=planes[row.imag]) for row in rows]
            yield bench, begin, minimum(begin + size, point.symbols[total]), own

    @contextmanager
    def each(self, count: Var | int, *rows: Row) -> Iterator[tuple[Bench, Var, Sequence[Row]]]:
        with (
            self.pieces(count, PIECE // self.width, *rows) as (bench, begin, end, own),
            loop(begin, end, self.width) as index,
        ):
            yield bench, index, own

    def run_passes(self, row: Row) -> None:
        """The first pass is divided by butterflies. It leaves as many separate transforms as its radix."""
        recipe, lanes = self.recipe, self.recipe.lanes
        with when(literal(self.size) > lanes):
            with self.pieces(_first_pass(self)[1], PIECE // lanes, row) as (bench, begin, end, (own,)):
                arguments = own.real, own.imag, bench.table(recipe.twiddles), *_first_pass(bench)
                call(self.passes.one_of(recipe.radices), *arguments, begin, end, 1)
            with self.pieces(_first_pass(self)[0], 1, row) as (bench, part, _, (own,)):
                radix, gap = _first_pass(bench)
                tables = bench.table(recipe.twiddles) + 2 * (radix - 1) * gap, bench.table(recipe.factors) + 2
                start = part * gap * lanes
                call(self.passes.all_of(recipe.radices), own.real + start, own.imag + start, *tables, gap)


def _first_pass(bench: Bench) -> tuple[Var, Var]:
    """Its radix, and the gap between the legs of a butterfly."""
    radix = bench.table(bench.recipe.factors)[1]
    return radix, literal(bench.size // bench.width) // radix
