"""A small constant matrix, applied along each axis of a tile of vectors: Winograd's transforms."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from argand.cpu.ir import Matrix, Winograd
from argand.cpu.kernels.nests import parallel_vectors, serial
from argand.cpu.kernels.point import Point
from argand.llvm.language import Var, fma, local_array
from argand.schedule.ir import Axes, Result


def winograd(kernel: Winograd, root: Point) -> None:
    (side, points), rank, dtype = np.shape(kernel.matrix), len(kernel.taps), kernel.source.dtype
    each = root.machine.cycles(kernel.source) + root.machine.winograd_mixing
    lanes, cycles = root.machine.lanes(dtype), points**rank * each
    for point in parallel_vectors(root, kernel.axes, lanes, cycles):
        tile = zip(np.ndindex(*[side] * rank), _tile(kernel, point, kernel.taps))
        if isinstance(kernel.store.value, Result) and all(axis.extent == side for axis in kernel.places):
            for place, value in tile:
                moves = zip(kernel.places, place)
                functools.reduce(lambda at, move: at.moved(*move), moves, point).store(kernel.store, value)
            continue
        # A loop writes the epilogue once, and stops at the edge of the image.
        kept = local_array(dtype, side**rank * lanes)
        for number, (_, value) in enumerate(tile):
            (kept + number * lanes).store(value)
        offset = sum(axis.dim * side**power * lanes for power, axis in enumerate(reversed(kernel.places)))
        with serial(point, kernel.places) as inner:
            inner.store(kernel.store, (kept + inner.number(offset)).load(inner.lanes))


def _tile(kernel: Winograd, point: Point, taps: Axes) -> list[Var]:
    """The source mixed along `taps`, in C order."""
    if not taps:
        return [point.vector(kernel.source)]
    slices = [_tile(kernel, point.moved(taps[0], at), taps[1:]) for at in range(len(kernel.matrix[0]))]
    columns = [_mixed(kernel.matrix, line) for line in zip(*slices)]
    return [value for row in zip(*columns) for value in row]


def _mixed(matrix: Matrix, values: Sequence[Var]) -> list[Var]:
    results = []
    for row in matrix:
        terms = [(factor, value) for factor, value in zip(row, values) if factor]
        (factor, first), *rest = sorted(terms, key=lambda term: term[0] != 1)
        total = first * factor  # LLVM drops a factor of 1, here and below.
        for factor, value in rest:
            total = fma(value, factor, total) if abs(factor) != 1 else total + value * factor
        results.append(total)
    return results
