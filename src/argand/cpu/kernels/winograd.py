"""A small constant matrix, applied along each axis of a tile of vectors: Winograd's transforms."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from argand.cpu.ir import Mixing, Winograd
from argand.cpu.kernels.nests import parallel_vectors, serial
from argand.cpu.kernels.point import Point
from argand.llvm.language import Var, fma, local_array
from argand.schedule.ir import Axes, Result


def winograd(kernel: Winograd, root: Point) -> None:
    (points, _, side), rank, dtype = kernel.mixing, len(kernel.taps), kernel.source.dtype
    each = root.machine.cycles(kernel.source) + root.machine.winograd_mixing
    lanes, cycles = root.machine.lanes(dtype), max(points, side) ** rank * each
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


def _tile(kernel: Winograd, point: Point, taps: Axes) -> Iterable[Var]:
    """The source mixed along `taps`, in C order. The last sums are made only as they are taken."""
    if not taps:
        return [point.vector(kernel.source)]
    slices = [list(_tile(kernel, point.moved(taps[0], at), taps[1:])) for at in range(kernel.mixing.given)]
    columns = [_mixed(kernel.mixing, line) for line in zip(*slices)]
    return (value for row in zip(*columns) for value in row)


def _mixed(mixing: Mixing, given: Sequence[Var]) -> Iterator[Var]:
    @functools.cache
    def value(number: int) -> Var:
        if number < mixing.given:
            return given[number]
        (first, factor), *rest = sorted(mixing.sums[number - mixing.given], key=lambda term: term[1] != 1)
        total = value(first) * factor  # LLVM drops a factor of 1, here and below.
        for term, factor in rest:
            total = fma(value(term), factor, total) if abs(factor) != 1 else total + value(term) * factor
        return total

    return map(value, range(mixing.given + len(mixing.sums))[-mixing.results :])
