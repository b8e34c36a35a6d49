"""A small constant matrix, applied along both axes of a tile of vectors: Winograd's transforms."""

from __future__ import annotations

from collections.abc import Sequence

from argand.cpu.language import Var, fma, local_array
from argand.cpu.nests import cost_of, parallel_vectors, serial
from argand.cpu.point import Point
from argand.program.schedule import Matrix, Mixing, Result


def mixing(kernel: Mixing, root: Point) -> None:
    matrix, dtype = kernel.matrix, kernel.source.dtype
    (down, across), (row, column) = kernel.taps, kernel.places
    taps, side, lanes = range(len(matrix[0])), len(matrix), root.target.lanes(dtype)
    for point in parallel_vectors(root, kernel.axes, lanes, len(taps) ** 2 * (cost_of(kernel.source) + 8)):
        rows = [
            _mixed(matrix, [point.moved(down, i).moved(across, j).vector(kernel.source) for j in taps])
            for i in taps
        ]
        tile = {(i, j): x for j, line in enumerate(zip(*rows)) for i, x in enumerate(_mixed(matrix, line))}
        if isinstance(kernel.store.value, Result) and (row.extent, column.extent) == (side, side):
            for (i, j), value in tile.items():
                point.moved(row, i).moved(column, j).store(kernel.store, value)
            continue
        # A loop writes the epilogue once, and stops at the edge of the image.
        kept = local_array(dtype, side * side * lanes)
        for (i, j), value in tile.items():
            (kept + (i * side + j) * lanes).store(value)
        with serial(point, kernel.places) as place:
            place.store(
                kernel.store, (kept + place.number((row.dim * side + column.dim) * lanes)).load(place.lanes)
            )


def _mixed(matrix: Matrix, values: Sequence[Var]) -> list[Var]:
    results = []
    for row in matrix:
        (factor, first), *rest = sorted(
            ((f, x) for f, x in zip(row, values) if f), key=lambda term: term[0] != 1
        )
        total = first if factor == 1 else first * factor
        for factor, value in rest:
            total = (
                total + value if factor == 1 else total - value if factor == -1 else fma(value, factor, total)
            )
        results.append(total)
    return results
