"""The tile of a product whose weights are fields of a few bits, decoded in registers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from argand.codegen.sums import Runs
from argand.cpu.ir import NarrowContraction
from argand.cpu.kernels.contraction import RUN, by_tiles
from argand.cpu.kernels.dots import multiply_add
from argand.cpu.kernels.point import Point
from argand.llvm.language import Var, Variable, literal, loop
from argand.schedule.ir import extent_of
from argand.types.dims import Symbol
from argand.types.dtypes import FLOAT32, INT32

_AHEAD = 2048
"""How many bytes ahead the weights are fetched. With few rows, a tile waits for little else."""


def narrow_contraction(kernel: NarrowContraction, root: Point) -> None:
    block, word = kernel.depth
    by_tiles(kernel, root, extent_of(block) * extent_of(word) * _steps(kernel), _multiply)


def _steps(kernel: NarrowContraction) -> int:
    """Those that use up one word."""
    return 32 // kernel.bits // kernel.group


def _multiply(kernel: NarrowContraction, point: Point, lines: Sequence[Point], _: Symbol) -> list[Var]:
    (block, word), lanes, dtype = kernel.depth, kernel.lanes, FLOAT32 if kernel.group == 1 else INT32
    firsts = range(0, kernel.tile[1], lanes)
    totals = [Variable(literal(0, FLOAT32, lanes)) for _ in lines for _ in firsts]
    runs = Runs(totals, extent_of(block), RUN)
    with loop(point.extent(block)) as number:
        point, lines = point.at(block, number), [line.at(block, number) for line in lines]
        zeros = [point.along(kernel.lane, first, lanes).value(kernel.zero) for first in firsts]
        copies = [[Variable(literal(0, dtype, lanes)) for _ in totals] for _ in range(kernel.chains)]
        with loop(point.extent(word)) as index:
            weights = point.at(word, index).address(kernel.right.buffer, kernel.right.offset)
            for line in range(0, 4 * kernel.tile[1], point.machine.line_bytes):
                (weights.to("u1") + (_AHEAD + line)).prefetch()
            fields = [_fields(kernel, (weights + at).load(lanes), zero) for at, zero in zip(firsts, zeros)]
            starts = [line.at(word, index).address(kernel.left.buffer, kernel.left.offset) for line in lines]
            for step, vectors in enumerate(zip(*fields)):
                sums = iter(copies[step % kernel.chains])
                for start in starts:
                    element = (start.to(dtype) + step).load().repeated(lanes)
                    for vector, total in zip(vectors, sums):
                        total.value = multiply_add(point.machine, kernel.group, vector, element, total.value)
        strips = (line.along(kernel.lane, first, lanes) for line in lines for first in firsts)
        for strip, total, first, *rest in zip(strips, totals, *copies):
            result = sum((each.value for each in rest), first.value).to(FLOAT32)
            total.value += replace(strip, result=result).value(kernel.scaled)
        runs.count()
    return runs.finish()


def _fields(kernel: NarrowContraction, words: Var, zero: Var) -> Iterator[Var]:
    mask = (1 << kernel.bits) - 1
    for start in range(0, 32 // kernel.group, kernel.bits):
        if kernel.group > 1:
            yield ((words.bits("u4") >> start) & mask * 0x01010101).bits(INT32)
            continue
        # A field stays where it is, under the exponent that makes its lowest bit worth 1. So one shift
        # serves half a word, and one exact subtraction takes the place of converting it.
        half, place = words >> 16 if start >= 16 else words, start % 16
        base = np.float32(2.0 ** (23 - place))
        yield ((half & mask << place) | int(base.view(np.int32))).bits(FLOAT32) - (zero + float(base))
