"""A transform between its loads and its stores: the steps that take place in a thread's scratch memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from argand.codegen.butterflies import Complex
from argand.cpu.kernels.fourier.passes import Passes
from argand.cpu.kernels.point import Point
from argand.cpu.transforms import Recipe
from argand.llvm.language import Pointer, Var, call, literal, loop, otherwise, shuffle, when
from argand.schedule.ir import Buffer
from argand.types.dims import Dim


class Numbers(Protocol):
    """Complex numbers that are taken `width` neighbours at a time."""

    def load(self, index: Var | int, width: int = 1) -> Complex: ...

    def store(self, index: Var | int, z: Complex, width: int = 1) -> None: ...


@dataclass(frozen=True)
class Row:
    """Complex numbers, with the parts apart. A place is `depth` elements: one for each transform."""

    real: Pointer
    imag: Pointer
    depth: int
    order: Pointer | None = None
    """The place of each number, if they are not in order."""

    @property
    def swapped(self) -> Row:
        """With the parts exchanged, before and after, a forward transform is an inverse one."""
        return replace(self, real=self.imag, imag=self.real)

    def offset(self, index: Var | int) -> Var | int:
        return (self.order[index] if self.order else index) * self.depth

    def load(self, index: Var | int, width: int = 1) -> Complex:
        offset, lanes = self.offset(index), width * self.depth
        return Complex((self.real + offset).load(lanes), (self.imag + offset).load(lanes))

    def store(self, index: Var | int, z: Complex, width: int = 1) -> None:
        offset, lanes = self.offset(index), width * self.depth
        (self.real + offset).store(z.real.repeated(lanes))
        (self.imag + offset).store(z.imag.repeated(lanes))

    def make_real(self, index: Var | int) -> None:
        (self.imag + self.offset(index)).store(self.imag.zeros(self.depth))


def either(condition: Any, if_true: Callable[[], object], if_false: Callable[[], object]) -> None:
    """A branch, unless the condition is known already."""
    if not isinstance(condition, Var):
        (if_true if condition else if_false)()
        return
    with when(condition):
        if_true()
    with otherwise():
        if_false()


def _plane(recipe: Recipe) -> Dim:
    """The elements of one part of a row. Vectors may overrun either end, and rows should not share sets."""
    lanes = recipe.lanes
    return (recipe.room * lanes + lanes * lanes if recipe.abreast else recipe.room) + 5 * lanes


def scratch_size(recipe: Recipe) -> Dim:
    return _plane(recipe) * (2 if recipe.abreast and not recipe.chirp else 4) + recipe.lanes


class Scratch:
    def __init__(self, recipe: Recipe, point: Point, memory: Pointer) -> None:
        self.recipe, self.point, self.memory, self.width = recipe, point, memory, recipe.width
        self.passes = Passes(
            point.setting.module, memory.dtype, recipe.lanes, point.machine.first_cache_bytes
        )
        self.piece = point.machine.fft_piece
        length = point.number(recipe.length)
        self.length: Any = literal(length) if recipe.factors.contents is None else length
        self.halved = 1 - (self.length & 1) if recipe.halves else 0
        """1 if pairs of real samples are taken as complex numbers, or else 0."""
        self.points = self.length >> self.halved
        self.plane = point.number(_plane(recipe))
        self.planes = planes = [memory + recipe.lanes + self.plane * n for n in range(4)]
        self.first = Row(planes[0], planes[1], recipe.lanes // self.width)
        self.second = Row(planes[2], planes[3], recipe.lanes // self.width)

    @property
    def size(self) -> Any:
        factors = self.recipe.factors
        return self.table(factors)[0] if factors.contents is None else self.recipe.room

    def table(self, buffer: Buffer | None) -> Pointer:
        assert buffer
        return self.point.buffers[buffer]

    def factor(self, buffer: Buffer | None, index: Var) -> Complex:
        return Complex.from_table(self.table(buffer), index, self.width)

    def clear(self, plane: Pointer, start: Var | int, stop: Var | int) -> None:
        if not (isinstance(start, int) and isinstance(stop, int) and start >= stop):
            with loop(start, stop, self.width) as index:
                (plane + index * self.first.depth).store(plane.zeros(self.recipe.lanes))

    def rows(self, kind: str) -> tuple[Row, Row]:
        """Where a transform of this kind takes its input, and where it leaves its output."""
        spectrum = self.after_passes(self.first, self.second)
        if self.recipe.abreast:
            return self.first, spectrum
        return self.second if kind == "hermitian" else self.first, self.first if kind == "real" else spectrum

    def transform(self, kind: str) -> None:
        source, result = self.rows(kind)
        if kind == "real":
            either(self._is_halved, lambda: self._real_in_pairs(result), lambda: self._real_alone(result))
        elif kind == "forward":
            self._complex(self.first, self.second)
        else:
            if kind == "hermitian":
                source.make_real(0)
                either(self._is_halved, lambda: self._pair_up(source), lambda: self._reflect(source))
            self._complex(self.first.swapped, self.second.swapped)

    @property
    def _is_halved(self) -> Any:
        return self.halved > 0

    def after_passes(self, row: Row, spare: Row) -> Row:
        return replace(row, order=self.table(self.recipe.order)) if self.recipe.abreast else spare

    def smooth(self, row: Row, spare: Row) -> Row:
        """The transform of as many points as the size."""
        self.run_passes(row)
        if not self.recipe.abreast:
            with self.each(self.size // self.width, row, spare) as (scratch, tile, (source, result)):
                parts = source.real, source.imag, result.real, result.imag
                tables = scratch.table(self.recipe.crossing), scratch.table(self.recipe.order)
                call(self.passes.combine(), *parts, *tables, scratch.size // self.width, tile)
        return self.after_passes(row, spare)

    def run_passes(self, row: Row) -> None:
        tables = self.table(self.recipe.twiddles), self.table(self.recipe.factors) + 1
        call(
            self.passes.all_of(self.recipe.radices),
            row.real,
            row.imag,
            *tables,
            self.size // self.width,
            1,
            1,
        )

    @contextmanager
    def each(self, count: Var | int, *rows: Any) -> Iterator[tuple[Scratch, Var, Sequence[Any]]]:
        """Each vector's index up to `count`. The body may use only the scratch and rows that it gets."""
        with loop(0, count, self.width) as index:
            yield self, index, rows

    def _complex(self, row: Row, spare: Row) -> Row:
        either(self.size > self.points, lambda: self._bluestein(row, spare), lambda: self.smooth(row, spare))
        return self.after_passes(row, spare)

    def _bluestein(self, row: Row, spare: Row) -> None:
        """The transform as a convolution with a chirp, which may be padded to a convenient size."""
        chirp = self.recipe.chirp
        self._multiply(row, chirp, self.points, row)
        self.clear(row.real, self.points, self.size)
        self.clear(row.imag, self.points, self.size)
        self._multiply(self.smooth(row, spare), self.recipe.filter, self.size, spare)
        convolved = self.smooth(spare.swapped, row.swapped).swapped
        self._multiply(convolved, chirp, self.points, self.after_passes(row, spare))

    def _multiply(self, source: Row, table: Buffer | None, count: Var | int, result: Row) -> None:
        with self.each(count, source, result) as (scratch, index, (source, result)):
            result.store(index, source.load(index, self.width) * scratch.factor(table, index), self.width)

    def _copy(self, source: Row, count: Var | int, result: Row) -> None:
        if source.real is not result.real:
            with loop(0, count, self.width) as index:
                result.store(index, source.load(index, self.width), self.width)

    def _real_in_pairs(self, result: Row) -> None:
        spectrum = self._complex(self.first, self.second)
        spectrum.store(self.points, spectrum.load(0))
        self.mix_halves(spectrum, result, inverse=False)
        result.make_real(0)
        result.make_real(self.points)

    def _real_alone(self, result: Row) -> None:
        self.clear(self.first.imag, 0, self.points)
        self._copy(self._complex(self.first, self.second), self.points // 2 + 1, result)
        result.make_real(0)

    def _pair_up(self, bins: Row) -> None:
        bins.make_real(self.points)
        self.mix_halves(bins, self.first, inverse=True)

    def _reflect(self, bins: Row) -> None:
        self._copy(bins, self.points // 2 + 1, self.first)
        with loop(1, self.points // 2 + 1) as index:
            self.first.store(self.points - index, self.first.load(index).conj())

    def mix_halves(self, source: Numbers, result: Numbers, inverse: bool) -> None:
        """Between the spectra of a real signal and of its pairs. Each bin mixes with its mirror image."""
        width = self.width
        with self.each(self.points // 2 + 1, source, result) as (scratch, index, (source, result)):
            mirror = (scratch.points - width + 1) - index
            near, far = source.load(index, width), self._backwards(source.load(mirror, width)).conj()
            factor = scratch.factor(self.recipe.halves, index)
            even, odd = near + far, (near - far) * (factor.conj() if inverse else factor)
            near, far = even + odd, (even - odd).conj()
            if not inverse:
                near, far = near.scaled(0.5), far.scaled(0.5)
            result.store(mirror, self._backwards(far), width)
            result.store(index, near, width)

    def _backwards(self, z: Complex) -> Complex:
        if self.width == 1:
            return z
        return Complex(*(shuffle(part, part, range(self.width)[::-1]) for part in (z.real, z.imag)))
