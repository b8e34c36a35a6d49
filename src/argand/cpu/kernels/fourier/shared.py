"""One long transform on several threads, which share its scratch memory and divide each of its steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from argand.cpu.kernels.fourier.scratch import Row, Scratch
from argand.cpu.kernels.nests import parallel
from argand.llvm.language import Var, call, literal, loop, minimum, when
from argand.schedule.ir import Buffer
from argand.types import dims
from argand.types.dims import Symbol


class SharedScratch(Scratch):
    @contextmanager
    def pieces(
        self, count: Var | int, size: int, *rows: Row
    ) -> Iterator[tuple[Scratch, Var, Var, list[Row]]]:
        """Ranges of this size that cover `count`, on any thread, with the scratch and rows that it sees."""
        total, memory = Symbol("count", size), Buffer(self.memory.dtype, 0)
        piece = Symbol("piece", extent=dims.ceil_divide(total.dim, size))
        root = replace(self.point.at(total, count), buffers={**self.point.buffers, memory: self.memory})
        with parallel(root, [piece], root.machine.grain // 2) as point:
            scratch = Scratch(self.recipe, point, point.buffers[memory])
            begin = point.number(piece.dim * size)
            planes = dict(zip(self.planes, scratch.planes))
            own = [replace(row, real=planes[row.real], imag=planes[row.imag]) for row in rows]
            yield scratch, begin, minimum(begin + size, point.symbols[total]), own

    @contextmanager
    def each(self, count: Var | int, *rows: Row) -> Iterator[tuple[Scratch, Var, Sequence[Row]]]:
        with (
            self.pieces(count, self.piece // self.width, *rows) as (scratch, begin, end, own),
            loop(begin, end, self.width) as index,
        ):
            yield scratch, index, own

    def run_passes(self, row: Row) -> None:
        """The first pass is divided by butterflies. It leaves as many separate transforms as its radix."""
        recipe, lanes, each = self.recipe, self.recipe.lanes, self.piece // self.recipe.lanes
        with when(literal(self.size) > lanes):
            with self.pieces(_first_pass(self)[1], each, row) as (scratch, begin, end, (own,)):
                arguments = own.real, own.imag, scratch.table(recipe.twiddles), *_first_pass(scratch)
                call(self.passes.one_of(recipe.radices), *arguments, begin, end, 1)
            with self.pieces(_first_pass(self)[0], 1, row) as (scratch, part, _, (own,)):
                radix, gap = _first_pass(scratch)
                twiddles = scratch.table(recipe.twiddles) + 2 * (radix - 1) * gap
                tables = twiddles, scratch.table(recipe.factors) + 2
                start = part * gap * lanes
                call(
                    self.passes.all_of(recipe.radices), own.real + start, own.imag + start, *tables, gap, 1, 1
                )


def _first_pass(scratch: Scratch) -> tuple[Var, Var]:
    """Its radix, and the gap between the legs of a butterfly."""
    radix = scratch.table(scratch.recipe.factors)[1]
    return radix, literal(scratch.size // scratch.width) // radix
