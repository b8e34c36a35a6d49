"""Matrix products, and so convolutions.

A tile of the result stays in registers while the depth is walked: each element of the left side is broadcast
against a row of the right side's panel. A block of panels stays in the core's cache while the tiles pass
over it, and they fetch the next block between them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from argand.codegen.sums import Runs
from argand.cpu.ir import Contraction
from argand.cpu.kernels.nests import parallel, serial, strips
from argand.cpu.kernels.point import Point
from argand.llvm.language import Pointer, Var, Variable, call, fma, literal, local_array, loop, minimum
from argand.schedule.ir import extent_of
from argand.types import dims
from argand.types.dims import Symbol
from argand.types.dtypes import INT32, DType

_RUN = 384
"""The longest run of like terms that stays within 1e-5. Ending one costs as much as a few steps."""


def contraction(kernel: Contraction, root: Point) -> None:
    (height, width), dtype = kernel.tile, _lane_type(kernel)
    lanes, panels, per_block = kernel.lanes, extent_of(kernel.panel), kernel.block
    depth = dims.product(map(extent_of, kernel.depth))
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
        row_offset = dims.substitute(kernel.left.offset, dict.fromkeys(kernel.depth, 0))
        starts = [point.at(kernel.row, index).address(kernel.left.buffer, row_offset) for index in indices]
        results = local_array(dtype, height * width)

        leftmost = point.number(block.dim * per_block)
        stop = 1 if dims.same(panels, 1) else minimum(leftmost + per_block, point.number(panels))
        with loop(0 if dims.same(panels, 1) else leftmost, stop) as panel:
            point = point.at(kernel.panel, panel)
            prefetcher = _Prefetcher(kernel, point, tile) if kernel.prefetches else None
            for place, total in enumerate(_multiply(kernel, point, starts, prefetcher)):
                (results + place * lanes).store(total)
            with loop(top, minimum(top + height, rows)) as row:
                # A strip is read at its column in the whole result, which counts `width` for each earlier
                # panel. Taking `panel` from the tile's own row takes that away again.
                finished = results + ((row - first - panel) * width)
                for strip in strips(point.at(kernel.row, row), kernel.column, lanes, (panel * width, width)):
                    strip.store(kernel.store, (finished + strip.symbols[kernel.column]).load(strip.lanes))


def _lane_type(kernel: Contraction) -> DType:
    return kernel.right.dtype if kernel.group == 1 else INT32


class _Prefetcher:
    """Asks for one tile's share of a panel in the next block, a little at each step of the depth."""

    def __init__(self, kernel: Contraction, point: Point, tile: Symbol) -> None:
        right, tiles, self._line = kernel.right, extent_of(tile), point.machine.line_bytes
        row_bytes = kernel.tile[1] * _lane_type(kernel).itemsize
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


def _add_byte_products(unsigned: Var, signed: Var, total: Var) -> Var:
    name, lanes = f"llvm.x86.avx512.vpdpbusd.{32 * total.lanes}", total.lanes
    return call(name, total, unsigned.bits("u1"), signed.bits("i1"), returns=INT32, lanes=lanes)


def _add_pair_products(left: Var, right: Var, total: Var) -> Var:
    name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[total.lanes]
    return total + call(
        f"llvm.x86.{name}", left.bits("i2"), right.bits("i2"), returns=INT32, lanes=total.lanes
    )


_MULTIPLY_ADD: dict[int, Callable[[Var, Var, Var], Var]] = {
    1: fma,
    2: _add_pair_products,
    4: _add_byte_products,
}


def _multiply(
    kernel: Contraction, point: Point, starts: Sequence[Pointer], prefetcher: _Prefetcher | None
) -> list[Var]:
    """The vectors of one tile, row by row. `starts` are where its rows begin in the left side."""
    left, right, dtype = kernel.left, kernel.right, _lane_type(kernel)
    lanes, multiply_add = kernel.lanes, _MULTIPLY_ADD[kernel.group]
    across = kernel.tile[1] // lanes
    size, unroll = len(starts) * across, kernel.unroll
    copies = [[Variable(literal(0, dtype, lanes)) for _ in range(size)] for _ in range(kernel.chains)]
    depth_offset = left.offset - dims.substitute(left.offset, dict.fromkeys(kernel.depth, 0))
    *outer, last = kernel.depth
    depth = dims.product(map(extent_of, kernel.depth))
    runs = Runs([variable for copy in copies for variable in copy], depth, _RUN)

    def steps(at: Point, count: int) -> None:
        sums = [[variable.value for variable in copy] for copy in copies]
        for step in range(count):
            here, tile = at.moved(last, last.dim + step), sums[step % len(sums)]
            weights, offset = here.address(right.buffer, right.offset), here.number(depth_offset)
            vectors = [(weights.to(dtype) + number * lanes).load(lanes) for number in range(across)]
            for row, start in enumerate(starts):
                element = (start + offset).to(dtype).load().repeated(lanes)
                for place, vector in enumerate(vectors, row * across):
                    tile[place] = multiply_add(element, vector, tile[place])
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
