"""A transform's sources and its stores, seen as a row of complex numbers that its steps can use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from argand.codegen.butterflies import Complex
from argand.cpu.kernels.elementwise import store_all
from argand.cpu.kernels.nests import fetch_ahead
from argand.cpu.kernels.point import Point
from argand.cpu.transforms import Transform, in_vectors
from argand.llvm.access import zipped
from argand.llvm.language import Var, literal, select, shuffle
from argand.schedule.ir import Expr, Store, parts
from argand.types import dims
from argand.types.dims import Symbol, Symbolic
from argand.types.dtypes import INT32


def values(kernel: Transform, point: Point) -> list[Var]:
    """Whole vectors of the sources. What the lanes past the end of an axis hold is never used."""
    vectors, lanes = [point.vector(source) for source in kernel.sources], kernel.recipe.lanes
    if point.lanes == lanes:
        return vectors
    return [shuffle(x, x, [min(lane, x.lanes - 1) for lane in range(lanes)]) for x in vectors]


def finish(kernel: Transform, point: Point, results: Sequence[Var]) -> None:
    point.assume(dict(zip(kernel.results, results)))
    store_all(point, kernel.stores, point.axis if kernel.writes_across else kernel.bin)


def whole_vector(point: Point, axis: Symbol, number: Var, lanes: int) -> Point:
    """One of the vectors into which an axis divides evenly."""
    both = in_vectors(axis, lanes)
    assert both
    vector, lane = both
    strip = point.at(vector, number).along(lane, 0, lanes).at(axis, number * lanes)
    return strip.moved(axis, vector.dim * lanes + lane.dim)


@dataclass(frozen=True)
class Edge:
    """As in scratch memory, real samples go in pairs, and an inverse transform has its parts exchanged."""

    kernel: Transform
    point: Point
    """That of one transform, or a vector of those that go abreast."""

    def load(self, index: Var | int, width: int = 1) -> Complex:
        kind = self.kernel.function
        if kind == "real":
            low, high = (self._read(2 * index + half * width)[0] for half in (0, 1))
            if width == 1:
                return Complex(low, high)
            return Complex(*(shuffle(low, high, range(part, 2 * width, 2)) for part in (0, 1)))
        real, imag = self._read(index)
        if kind == "hermitian":
            return Complex(real, self._without_ends(imag, index, width))
        return Complex(imag, real) if kind == "inverse" else Complex(real, imag)

    def store(self, index: Var | int, z: Complex, width: int = 1) -> None:
        match self.kernel.function:
            case "forward":
                self._write(index, z.real, z.imag)
            case "inverse":
                self._write(index, z.imag, z.real)
            case "real":
                self._write(index, z.real, self._without_ends(z.imag, index, width))
            case "hermitian":
                for half, samples in enumerate(zipped([z.imag, z.real]) if width > 1 else [z.imag, z.real]):
                    self._write(2 * index + half * width, samples)

    def _without_ends(self, imag: Var, index: Var | int, width: int) -> Var:
        """The first and the last bin of a real signal are real."""
        bins = literal(range(width), INT32) + literal(index).to(INT32)
        is_end = bins.equals(0) | bins.equals(self.point.number(self.kernel.recipe.length) // 2)
        return select(is_end, 0, imag)

    def _read(self, index: Var | int) -> list[Var]:
        point = self._at(self.kernel.sample, index, is_aligned=True)
        self._fetch_ahead(point, self.kernel.sample, self.kernel.sources)
        return values(self.kernel, point)

    def _write(self, index: Var | int, *results: Var) -> None:
        recipe = self.kernel.recipe
        count = math.prod(recipe.radices)
        point = self._at(self.kernel.bin, index, is_aligned=count < recipe.lanes or not count % recipe.lanes)
        self._fetch_ahead(point, self.kernel.bin, self.kernel.stores)
        finish(self.kernel, point, [shuffle(x, x, range(point.lanes)) for x in results])

    def _at(self, axis: Symbol, index: Var | int, is_aligned: bool) -> Point:
        lanes = self.kernel.recipe.lanes
        if self.kernel.recipe.abreast:
            return self.point.at(axis, index)
        if is_aligned and in_vectors(axis, lanes) and self._divides(axis):
            return whole_vector(self.point, axis, literal(index) >> lanes.bit_length() - 1, lanes)
        return self.point.along(axis, index, lanes)

    def _divides(self, axis: Symbol) -> bool:
        offsets = (part for part in parts(self.kernel) if isinstance(part, Symbolic))
        return any(dims.stride(offset, axis) is None for offset in offsets)

    def _fetch_ahead(self, point: Point, line: Symbol, body: Sequence[Expr | Store]) -> None:
        """Ask for what the next transform, or the next that go abreast, will touch here."""
        if self.kernel.axes:
            axis, recipe = self.kernel.axes[-1], self.kernel.recipe
            ahead = point.moved(axis, axis.dim + recipe.lanes // recipe.width)
            fetch_ahead(ahead, body, self.kernel.prefetched, {axis, line})
