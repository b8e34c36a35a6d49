"""Fourier transforms in shared memory, decimated in frequency.

A butterfly writes where it read, so a transform needs room for its points only once, and a pass needs one
barrier. That leaves the bins in digit-reversed order, which the way out undoes. An inverse transform is a
forward one with the real and imaginary parts swapped at both ends.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from argand.codegen.butterflies import Complex, butterfly
from argand.gpu.ir import BANKS, Transform
from argand.gpu.kernels import threads
from argand.gpu.kernels.point import Block, Point
from argand.llvm.language import Pointer, Var, Variable, literal, otherwise, select, when
from argand.schedule.ir import extent_of
from argand.types import dims
from argand.types.dims import Symbol

_INDEX = np.uint32


class _Scratch:
    """The points of all the block's transforms, one transform after another, in two planes."""

    def __init__(self, stage: Transform, block: Block) -> None:
        self.stage, self.block, self.count = stage, block, dims.hint(block.count())
        self._memory, self._plane = block.thread.shared.to(stage.twiddles.dtype), stage.plane(self.count)

    def part(self, plane: Var | int, place: Var) -> Pointer:
        """Each row of banks is shuffled by its number, so that a stride of a power of two meets them all."""
        row = place // BANKS
        shuffled = place ^ ((row ^ row // BANKS) % BANKS)
        return self._memory + (shuffled + plane * self._plane).to(np.int64)

    def __getitem__(self, place: Var) -> Complex:
        return Complex(self.part(0, place).load(), self.part(1, place).load())

    def __setitem__(self, place: Var, z: Complex) -> None:
        self.part(0, place).store(z.real)
        self.part(1, place).store(z.imag)

    def twiddle(self, place: Var) -> Complex:
        return Complex.from_table(self.block.thread.buffers[self.stage.twiddles], place.to(np.int64))

    def joining_twiddle(self, k: Var) -> Complex:
        return self.twiddle(k + (dims.hint(self.stage.twiddles.size) // 2 - self.stage.points - 1))

    @contextmanager
    def each(self, count: int) -> Iterator[tuple[Var, Var]]:
        """So many tasks for each transform, shared among the threads: its number, and the task's."""
        with self.block.tasks(self.count * count) as task:
            yield task.to(_INDEX) // count, task.to(_INDEX) % count

    @contextmanager
    def along(self, axis: Symbol, across: bool) -> Iterator[tuple[Point, Var, Var]]:
        """Each point of an axis in each transform, with where that transform starts, and its index."""
        with self.block.points(across, (axis,)) as point:
            number = point.slot
            for own in self.block.phase.own:
                number = number * dims.hint(extent_of(own)) + point.symbols[own]
            yield point, number.to(_INDEX) * self.stage.points, point.symbols[axis].to(_INDEX)

    def reversed(self, k: Var) -> Var:
        """Where the passes leave a bin."""
        place, gap = literal(0, _INDEX), self.stage.points
        for radix in self.stage.radices:
            gap //= radix
            place, k = place + k % radix * gap, k // radix
        return place


def transform(stage: Transform, block: Block) -> None:
    scratch = _Scratch(stage, block)
    _read(stage, scratch)
    threads.barrier()
    if stage.kind == "hermitian" and stage.points != stage.length:
        _part_halves(stage, scratch)
        threads.barrier()
    span, table = stage.points, 0
    for radix in stage.radices:
        _pass(scratch, radix, span, table)
        threads.barrier()
        span //= radix
        table += (radix - 1) * span
    with scratch.along(stage.bin, block.phase.writes_across) as (point, start, k):
        point.assume(dict(zip(stage.results, _result(stage, scratch, start, k))))
        point.store(stage.stores)


def _read(stage: Transform, scratch: _Scratch) -> None:
    points, halved = stage.points, stage.points != stage.length
    wanted = Symbol("sample", extent=stage.length // 2 + 1 if stage.kind == "hermitian" else stage.length)
    with scratch.along(wanted, scratch.block.phase.reads_across) as (point, start, n):
        zero = literal(0, stage.twiddles.dtype)
        parts = [Variable(zero), Variable(zero)]
        with when(n.to(np.int64) < point.position(extent_of(stage.sample))):  # The rest is padding.
            sample = point.at([stage.sample], [n.to(np.int64)])
            for part, source in zip(parts, stage.sources):
                part.value = sample.value(source)
        real, imag = (part.value for part in parts)
        if stage.kind == "real" and halved:
            scratch.part(n % 2, start + n // 2).store(real)
        elif stage.kind in ("real", "forward"):
            scratch[start + n] = Complex(real, imag)
        elif stage.kind == "inverse":
            scratch[start + n] = Complex(imag, real)
        elif halved:
            with when((n % points).equals(0)):  # The first and the last bin are real, and share a place.
                scratch.part(n // points, start).store(real)
            with otherwise():
                scratch[start + n] = Complex(real, imag)
        else:
            imag = select(n.equals(0), zero, imag)
            scratch[start + (points - n) % points] = Complex(-imag, real)
            scratch[start + n] = Complex(imag, real)


def _part_halves(stage: Transform, scratch: _Scratch) -> None:
    """From a real signal's bins to those of its even samples plus i times its odd ones, swapped."""
    points = stage.points
    with scratch.each(points // 2 + 1) as (number, k):
        here, there = number * points + k, number * points + (points - k) % points
        low, high, first = scratch[here], scratch[there].conj(), k.equals(0)
        high = Complex(select(first, low.imag, high.real), select(first, 0, high.imag))
        low = Complex(low.real, select(first, 0, low.imag))
        even, odd = low + high, ((high - low) * scratch.joining_twiddle(k).conj()).over_i()
        for place, z in (there, (even - odd).conj()), (here, even + odd):
            scratch[place] = Complex(z.imag, z.real)


def _pass(scratch: _Scratch, radix: int, span: int, table: int) -> None:
    """Butterflies whose legs divide each `span` points evenly. `table` is where their twiddles begin."""
    gap, points = span // radix, scratch.stage.points
    with scratch.each(points // radix) as (number, task):
        first = number * points + task // gap * span + task % gap
        legs = [first + leg * gap for leg in range(radix)]
        for leg, z in enumerate(butterfly([scratch[place] for place in legs])):
            scratch[legs[leg]] = (
                z * scratch.twiddle(task % gap + (table + (leg - 1) * gap)) if leg and gap > 1 else z
            )


def _result(stage: Transform, scratch: _Scratch, start: Var, k: Var) -> list[Var]:
    points, halved = stage.points, stage.points != stage.length
    if stage.kind == "hermitian":
        plane, k = (1 - k % 2, k // 2) if halved else (literal(1, _INDEX), k)
        return [scratch.part(plane, start + scratch.reversed(k)).load()]
    z = scratch[start + scratch.reversed(k % points)]
    if halved:
        mirrored = scratch[start + scratch.reversed((points - k) % points)].conj()
        z = (z + mirrored + (z - mirrored).over_i() * scratch.joining_twiddle(k)).scaled(0.5)
    return [z.imag, z.real] if stage.kind == "inverse" else [z.real, z.imag]
