"""The two ends of a transform, which are all that is written anew for each: its loads and its stores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from argand.codegen.butterflies import Complex
from argand.cpu.kernels.fourier.direct import DirectScratch
from argand.cpu.kernels.fourier.edge import Edge, finish, values, whole_vector
from argand.cpu.kernels.fourier.scratch import Row, Scratch, either, scratch_size
from argand.cpu.kernels.fourier.shared import SharedScratch
from argand.cpu.kernels.nests import parallel, serial, strips, thread_memory
from argand.cpu.kernels.point import Point
from argand.cpu.kernels.transpose import Band, in_square
from argand.cpu.transforms import Transform, in_vectors
from argand.llvm.access import transposed
from argand.llvm.language import Pointer, Var, Variable, literal, local_array, loop, shuffle
from argand.schedule.ir import Expr, Store, extent_of
from argand.types import dims
from argand.types.dims import Symbol


def transform(kernel: Transform, root: Point) -> None:
    recipe, axes = kernel.recipe, kernel.axes
    memory = thread_memory(root, recipe.twiddles.dtype, scratch_size(recipe))
    if kernel.divided:
        _Shared(kernel, SharedScratch(recipe, root, memory(root))).run()
        return
    each = root.machine.fft_vector + root.machine.cycles((kernel.sources, kernel.stores))
    cycles = (recipe.length // recipe.width + 1) * each
    band = Band(axes[-1], recipe.lanes, "group") if recipe.abreast else None
    with parallel(root, (*axes[:-1], band.group) if band else axes, cycles) as point:

        def edges() -> Iterator[Edge]:
            return (Edge(kernel, each) for each in (band.vector(point) if band else [point]))

        is_direct = kernel.reads_directly or kernel.writes_directly
        own = memory(point)
        scratch = DirectScratch(kernel, point, own, edges) if is_direct else Scratch(recipe, point, own)
        (_Abreast(kernel, scratch, band) if band else _Alone(kernel, scratch)).run()


class _Ends(ABC):
    def __init__(self, kernel: Transform, scratch: Scratch, begin: Var | None = None) -> None:
        """With `begin`, only one piece of each axis is covered."""
        self.kernel, self.scratch, self.begin = kernel, scratch, begin
        self.point, self.lanes = scratch.point, kernel.recipe.lanes
        self.source, self.result = scratch.rows(kernel.function)

    def run(self) -> None:
        if not self.kernel.reads_directly:
            self.read()
            self.pad()
        self.scratch.transform(self.kernel.function)
        if not self.kernel.writes_directly:
            self.write()

    @abstractmethod
    def read(self) -> None: ...

    @abstractmethod
    def write(self) -> None: ...

    def along(self, axis: Symbol, overlap: bool) -> Iterator[Point]:
        span = None if self.begin is None else (self.begin, self.scratch.piece)
        if span or not in_vectors(axis, self.lanes):
            yield from strips(self.point, axis, self.lanes, span, overlap)
            return
        with loop(self.point.number(extent_of(axis) // self.lanes)) as number:
            yield whole_vector(self.point, axis, number, self.lanes)

    def pad(self) -> None:
        scratch, kind, given = self.scratch, self.kernel.function, extent_of(self.kernel.sample)
        needed = self.kernel.recipe.length // 2 + 1 if kind == "hermitian" else self.kernel.recipe.length
        if not dims.same(given, needed):
            start, stop = self.point.number(given), self.point.number(needed)
            shift = scratch.halved if kind == "real" else 0
            scratch.clear(self.source.real, _shifted(start + shift, shift), _shifted(stop, shift))
            scratch.clear(self.source.imag, _shifted(start, shift), _shifted(stop, shift))


def _shifted(number: Var | int, bits: Var | int) -> Var | int:
    return number >> bits if isinstance(bits, int) else literal(number) >> bits


class _Alone(_Ends):
    """One transform, with vectors along it."""

    def read(self) -> None:
        for strip in self.along(self.kernel.sample, overlap=False):
            index, parts = strip.symbols[self.kernel.sample], values(self.kernel, strip)
            if self.kernel.function == "real":
                self._keep_real(index, parts[0])
            else:
                self.source.store(index, Complex(*parts), self.lanes)

    def _keep_real(self, index: Var, x: Var) -> None:
        def in_pairs() -> None:
            halves = (shuffle(x, x, range(part, self.lanes, 2)) for part in (0, 1))
            self.source.store(index >> 1, Complex(*halves), self.lanes // 2)

        either(self.scratch.halved > 0, in_pairs, lambda: (self.source.real + index).store(x))

    def write(self) -> None:
        real = self.kernel.function == "hermitian"
        for strip in self.along(self.kernel.bin, overlap=not real):
            index = strip.symbols[self.kernel.bin]
            if real:
                finish(self.kernel, strip, [self._real_samples(index, strip.lanes)])
            else:
                z = self.result.load(index, strip.lanes)
                finish(self.kernel, strip, [z.real, z.imag])

    def _real_samples(self, index: Var, count: int) -> Var:
        samples, half = Variable(self.result.real.zeros(count)), self.lanes // 2

        def in_pairs() -> None:
            z = self.result.load(index >> 1, half)
            samples.value = shuffle(z.real, z.imag, [lane // 2 + lane % 2 * half for lane in range(count)])

        def alone() -> None:
            samples.value = (self.result.real + index).load(count)

        either(self.scratch.halved > 0, in_pairs, alone)
        return samples.value


class _Shared(_Ends):
    """The same, a piece at a time on any thread."""

    scratch: SharedScratch

    def _pieces(self, axis: Symbol) -> Any:
        return self.scratch.pieces(self.point.extent(axis), self.scratch.piece)

    def read(self) -> None:
        with self._pieces(self.kernel.sample) as (scratch, begin, *_):
            _Alone(self.kernel, scratch, begin).read()

    def write(self) -> None:
        with self._pieces(self.kernel.bin) as (scratch, begin, *_):
            _Alone(self.kernel, scratch, begin).write()


class _Abreast(_Ends):
    """A transform in each lane. Where memory runs along the transforms, square tiles are transposed."""

    def __init__(self, kernel: Transform, scratch: Scratch, band: Band) -> None:
        super().__init__(kernel, scratch)
        self.band = band

    def _place(self, row: Row, parts: int, part: Var | int, index: Var) -> Pointer:
        """Where the vector of one part of a number is. Real numbers may be paired."""
        if parts == 1:
            part, index = index & self.scratch.halved, index >> self.scratch.halved
        return row.real + part * self.scratch.plane + row.offset(index)

    def _tiles(self, parts: int, unrolled: bool) -> tuple[Band, list[Pointer]]:
        """The transforms, to be taken one by one, and a square for each part."""
        squares = [local_array(self.source.real.dtype, self.lanes**2) for _ in range(parts)]
        return self.band.written_out(unrolled), squares

    def _across(self, line: Symbol, body: Sequence[Expr | Store]) -> Iterator[tuple[Var, Point]]:
        for strip in self.band.vector(self.point):
            with loop(strip.extent(line)) as index:
                self.band.fetch_ahead(point := strip.at(line, index), body, line, self.kernel.prefetched)
                yield index, point

    def _squares(self) -> Iterator[tuple[Var, Point]]:
        samples = Band(self.kernel.sample, self.lanes, "samples", self.kernel.unrolled[0])
        with serial(self.point, [samples.group]) as square:
            for point in in_square(
                square, samples, self.band.written_out(samples.unrolled), self.kernel.turned
            ):
                self.band.fetch_ahead(point, self.kernel.sources, samples.axis, self.kernel.prefetched)
                yield point.number(samples.axis.dim), point

    def read(self) -> None:
        sample, parts = self.kernel.sample, len(self.kernel.sources)
        if self.kernel.reads_across:
            for index, point in (
                self._squares() if self.kernel.turned else self._across(sample, self.kernel.sources)
            ):
                for part, value in enumerate(values(self.kernel, point)):
                    self._place(self.source, parts, part, index).store(value)
            return
        band, squares = self._tiles(parts, self.kernel.unrolled[0])
        for strip in self.along(sample, overlap=True):
            for lane, line in band.every_lane(strip):
                for square, value in zip(squares, values(self.kernel, line)):
                    (square + lane * self.lanes).store(value)
            for part, square in enumerate(squares):
                rows = [(square + lane * self.lanes).load(self.lanes) for lane in range(self.lanes)]
                for step, value in enumerate(transposed(rows)[: strip.lanes]):
                    self._place(self.source, parts, part, strip.symbols[sample] + step).store(value)

    def write(self) -> None:
        bin_, parts = self.kernel.bin, len(self.kernel.results)
        if self.kernel.writes_across:
            for index, point in self._across(bin_, self.kernel.stores):
                places = [self._place(self.result, parts, part, index) for part in range(parts)]
                finish(self.kernel, point, [place.load(point.lanes) for place in places])
            return
        band, squares = self._tiles(parts, self.kernel.unrolled[1])
        for strip in self.along(bin_, overlap=True):
            indices = [strip.symbols[bin_] + step for step in range(self.lanes)]
            for part, square in enumerate(squares):
                columns = [self._place(self.result, parts, part, index).load(self.lanes) for index in indices]
                for lane, value in enumerate(transposed(columns)):
                    (square + lane * self.lanes).store(value)
            for row, line in band.own_lanes(strip):
                finish(self.kernel, line, [(x + row * self.lanes).load(strip.lanes) for x in squares])
