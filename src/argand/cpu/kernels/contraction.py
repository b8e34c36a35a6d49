"""Matrix products, and so convolutions.

A tile of the result stays in registers while the depth is walked: each element of the left side is broadcast
against a row of the right side's panel. A block of panels stays in the core's cache while the tiles pass
over it, and they fetch the next block between them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from argand.codegen.sums import Runs
from argand.cpu.ir import Contraction
from argand.cpu.kernels.dots import multiply_add
from argand.cpu.kernels.nests import fetch_ahead, parallel, serial, strips
from argand.cpu.kernels.point import Point
from argand.llvm.language import (
    Pointer,
    Var,
    Variable,
    literal,
    local_array,
    loop,
    minimum,
    otherwise,
    shuffle,
    when,
)
from argand.schedule.ir import extent_of
from argand.types import dims, dtypes
from argand.types.dims import Dim, Symbol
from argand.types.dtypes import INT32, DType

RUN = 384
"""The longest run of like terms that stays within 1e-5. Ending one costs as much as a few steps."""


Multiply = Callable[[Any, Point, Sequence[Point], Symbol], list[Var]]
"""Gives the vectors of one tile, row by row, from the point of each row and the tile's own axis."""


def contraction(kernel: Contraction, root: Point) -> None:
    by_tiles(kernel, root, dims.product(map(extent_of, kernel.depth)), _multiply)


def by_tiles(kernel: Contraction, root: Point, depth: Dim, multiply: Multiply) -> None:
    height, width = kernel.tile
    lanes, panels, per_block = kernel.lanes, extent_of(kernel.panel), kernel.block
    tile = Symbol("tile", extent=dims.ceil_divide(extent_of(kernel.row), height))
    block = Symbol("block", extent=dims.ceil_divide(panels, per_block))
    # With few rows, the time goes to reading the panel.
    column = depth * max(height // root.machine.issue, 2) + height * root.machine.cycles(kernel.store)

    with parallel(root, [*kernel.batch, block, tile], per_block * (width // lanes) * column) as point:
        top, rows = point.number(tile.dim * height), point.extent(kernel.row)
        if dims.nonnegative(extent_of(kernel.row) - height):
            first = minimum(top, rows - height)  # The last tile moves up to be whole.
            indices = [first + step for step in range(height)]
        else:
            first, indices = top, [minimum(top + step, rows - 1) for step in range(height)]

        leftmost = point.number(block.dim * per_block)
        stop = 1 if dims.same(panels, 1) else minimum(leftmost + per_block, point.number(panels))
        with loop(0 if dims.same(panels, 1) else leftmost, stop) as panel:
            point = point.at(kernel.panel, panel)
            lines = [point.at(kernel.row, index) for index in indices]
            for _, vector in _vectors(kernel, lines) if kernel.prefetched else ():
                fetch_ahead(vector, [kernel.store], kernel.prefetched, {kernel.row, kernel.column})
            totals = multiply(kernel, point, lines, tile)
            whole = dims.floor_divide(extent_of(kernel.column), width)
            if not kernel.stores_directly:
                _finish(kernel, point, totals, first, top)
            elif dims.same(whole, panels) or dims.same(panels, 1):
                _store_directly(kernel, lines, totals)
            else:
                with when(panel < point.number(whole)):
                    _store_directly(kernel, lines, totals)
                with otherwise():
                    _finish(kernel, point, totals, first, top)


def _store_directly(kernel: Contraction, lines: Sequence[Point], totals: Sequence[Var]) -> None:
    for place, vector in _vectors(kernel, lines):
        vector.store(kernel.store, shuffle(totals[place], totals[place], range(vector.lanes)))


def _finish(kernel: Contraction, point: Point, totals: Sequence[Var], first: Var, top: Var) -> None:
    """The epilogue as a loop, over the rows from `top` of a tile that begins at `first`."""
    (height, width), lanes, panel = kernel.tile, kernel.lanes, point.symbols[kernel.panel]
    results = local_array(totals[0].dtype, height * width)
    for place, total in enumerate(totals):
        (results + place * lanes).store(total)
    with loop(top, minimum(top + height, point.extent(kernel.row))) as row:
        # A strip is read at its column in the whole result, which counts `width` for each earlier
        # panel. Taking `panel` from the tile's own row takes that away again.
        finished = results + ((row - first - panel) * width)
        line = point.at(kernel.row, row)
        for strip in strips(line, kernel.column, lanes * kernel.abreast, (panel * width, width)):
            strip.store(kernel.store, (finished + strip.symbols[kernel.column]).load(strip.lanes))


def _vectors(kernel: Contraction, lines: Sequence[Point]) -> Iterator[tuple[int, Point]]:
    """Each vector's place in the tile, and its point. A lone panel may be wider than the result."""
    width, lanes, columns = kernel.tile[1], kernel.lanes, extent_of(kernel.column)
    used = min(width, columns) if isinstance(columns, int) else width
    for row, line in enumerate(lines):
        for start in range(0, used, lanes):
            vector = line.along(kernel.column, line.symbols[kernel.panel] * width, min(lanes, used - start))
            yield (row * width + start) // lanes, vector.moved(kernel.column, kernel.column.dim + start)


def _lane_type(kernel: Contraction) -> DType:
    dtype = kernel.right.dtype
    return INT32 if kernel.group > 1 and dtype.kind in "iu" else dtypes.widened(dtype)


class _Prefetcher:
    """Asks for one tile's share of a panel in the next block, a little at each step of the depth."""

    def __init__(self, kernel: Contraction, point: Point, tile: Symbol) -> None:
        right, tiles, self._line = kernel.right, extent_of(tile), point.machine.line_bytes
        row_bytes = kernel.tile[1] * right.buffer.dtype.itemsize * kernel.group
        panel = point.address(right.buffer, dims.substitute(right.offset, dict.fromkeys(kernel.depth, 0)))
        self._step = point.number(dims.ceil_divide(row_bytes, tiles))
        self._usual_step = -(-row_bytes // max(dims.hint(tiles), 1))
        size = point.number(dims.product(map(extent_of, kernel.depth)) * row_bytes)
        share = point.symbols[tile] * self._step * (size // row_bytes)
        self._next = Variable((panel.to("u1") + (share + kernel.block * size)).address)

    def advance(self, steps: int) -> None:
        for line in range(-(-steps * self._usual_step // self._line)):
            Pointer.at(self._next.value + line * self._line).prefetch(2)
        self._next.value += steps * self._step


def _vector(weights: Pointer, first: int, dtype: DType, lanes: int) -> Var:
    """Floats may be stored in 16 bits, and narrower numbers are several to a lane."""
    if dtype.kind != "f":
        return (weights.to(dtype) + first).load(lanes)
    stored = (weights + first).load(lanes)
    return stored if stored.dtype == dtype else (stored.to("u4") << 16).bits(dtype)


def _multiply(kernel: Contraction, point: Point, lines: Sequence[Point], tile: Symbol) -> list[Var]:
    left, right, dtype = kernel.left, kernel.right, _lane_type(kernel)
    row_offset = dims.substitute(left.offset, dict.fromkeys(kernel.depth, 0))
    starts = [line.address(left.buffer, row_offset) for line in lines]
    prefetcher = _Prefetcher(kernel, point, tile) if kernel.prefetches else None
    lanes, operand = kernel.lanes, dtype if kernel.group == 1 else INT32
    across = kernel.tile[1] // lanes
    size, unroll = len(starts) * across, kernel.unroll
    copies = [[Variable(literal(0, dtype, lanes)) for _ in range(size)] for _ in range(kernel.chains)]
    depth_offset = left.offset - row_offset
    *outer, last = kernel.depth
    depth = dims.product(map(extent_of, kernel.depth))
    runs = Runs([variable for copy in copies for variable in copy], depth, RUN)

    def steps(at: Point, count: int) -> None:
        sums = [[variable.value for variable in copy] for copy in copies]
        for step in range(count):
            here, tile = at.moved(last, last.dim + step), sums[step % len(sums)]
            weights, offset = here.address(right.buffer, right.offset), here.number(depth_offset)
            vectors = [_vector(weights, number * lanes, operand, lanes) for number in range(across)]
            for row, start in enumerate(starts):
                element = (start + offset).to(operand).load().repeated(lanes)
                for place, vector in enumerate(vectors, row * across):
                    tile[place] = multiply_add(point.machine, kernel.group, element, vector, tile[place])
        for copy, tile in zip(copies, sums):
            for variable, total in zip(copy, tile):
                variable.value = total
        if prefetcher:
            prefetcher.advance(count)
        runs.count(count)

    with serial(point, outer) as at:
        extent = at.extent(last)
        whole = extent - extent % unroll
        if not isinstance(whole, int) or whole:
            with loop(0, whole, unroll) as index:
                steps(at.at(last, index), unroll)
        if not isinstance(extent, int):
            with loop(whole, extent) as index:
                steps(at.at(last, index), 1)
        elif extent > whole:
            steps(at.at(last, whole), extent - whole)
    sums = runs.finish()
    return [sum(sums[place + size :: size], sums[place]) for place in range(size)]
