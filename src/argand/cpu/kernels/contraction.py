"""Matrix products, and so convolutions.

A tile of the result stays in registers while the depth is walked: each element of the left side is broadcast
against a row of the right side's panel. A block of panels stays in the core's cache while the tiles pass
over it, and they fetch the next block between them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from argand.cpu.kernels.nests import cost_of, parallel, serial, strips
from argand.cpu.kernels.point import Point
from argand.cpu.kernels.sums import Runs
from argand.llvm.language import Cell, Pointer, Var, call, fma, literal, local_array, loop, minimum
from argand.schedule.ir import Contraction, extent_of
from argand.types import dims
from argand.types.dims import Symbol
from argand.types.dtypes import INT32, DType

_LINE = 64
_RUN = 384
"""The longest run of like terms that stays within 1e-5. Ending one costs as much as a few steps."""


def contraction(kernel: Contraction, root: Point) -> None:
    (height, width), dtype = kernel.tile, _lane_type(kernel)
    lanes, panels = min(root.target.lanes(dtype), width), extent_of(kernel.panel)
    depth = dims.product(map(extent_of, kernel.depth))
    tile = Symbol("tile", extent=dims.ceil_divide(extent_of(kernel.row), height))
    per_block = _panels_per_block(kernel, tile, root.target.cache_bytes)
    block = Symbol("block", extent=dims.ceil_divide(panels, per_block))
    # With few rows, the time goes to reading the panel.
    cycles = per_block * (width // lanes) * (depth * max(height // 2, 2) + height * cost_of(kernel.store))

    with parallel(root, [*kernel.batch, block, tile], cycles) as point:
        top, rows = point.number(tile.dim * height), point.extent(kernel.row)
        if dims.nonnegative(extent_of(kernel.row) - height):
            first = minimum(top, rows - height)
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
            sums = _multiply(kernel, point, starts, _Prefetcher.of(kernel, point, tile, per_block))
            for place, total in enumerate(sums):
                (results + place * lanes).store(total)
            with loop(top, minimum(top + height, rows)) as row:
                finished = results + ((row - first - panel) * width)
                for strip in strips(point.at(kernel.row, row), kernel.column, lanes, (panel * width, width)):
                    strip.store(kernel.store, (finished + strip.symbols[kernel.column]).load(strip.lanes))


def _lane_type(kernel: Contraction) -> DType:
    return kernel.right.dtype if kernel.group == 1 else INT32


def _panel_bytes(kernel: Contraction) -> dims.Dim:
    return dims.product(map(extent_of, kernel.depth)) * kernel.tile[1] * _lane_type(kernel).itemsize


def _panels_per_block(kernel: Contraction, tile: Symbol, cache_bytes: int) -> int:
    panels = dims.hint(extent_of(kernel.panel))
    fitting = cache_bytes // 4 // max(dims.hint(_panel_bytes(kernel)), 1)
    leaving_tasks = panels * dims.hint(dims.product(map(extent_of, (*kernel.batch, tile)))) // 8
    most = max(1, min(fitting, leaving_tasks, panels))
    return -(-panels // -(-panels // most)) if panels else 1


class _Prefetcher:
    """Asks for one tile's share of a panel in the next block, a little at each step of the depth."""

    def __init__(self, start: Pointer, step: Var | int, usual_step: int) -> None:
        self._next, self._step, self._usual_step = Cell(start.address), step, usual_step

    @staticmethod
    def of(kernel: Contraction, point: Point, tile: Symbol, per_block: int) -> _Prefetcher | None:
        right, tiles = kernel.right, extent_of(tile)
        small = dims.hint(right.buffer.size) * right.dtype.itemsize <= point.target.cache_bytes // 4
        if right.buffer.contents is None or small or dims.hint(tiles) < 2:
            return None
        row_bytes = kernel.tile[1] * _lane_type(kernel).itemsize
        panel = point.address(right.buffer, dims.substitute(right.offset, dict.fromkeys(kernel.depth, 0)))
        step = point.number(dims.ceil_divide(row_bytes, tiles))
        size = point.number(_panel_bytes(kernel))
        start = panel.to("u1") + (point.symbols[tile] * step * (size // row_bytes) + per_block * size)
        return _Prefetcher(start, step, -(-row_bytes // dims.hint(tiles)))

    def advance(self, steps: int) -> None:
        for line in range(-(-steps * self._usual_step // _LINE)):
            Pointer.at(self._next.value + line * _LINE).prefetch(2)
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
    lanes, multiply_add = min(point.target.lanes(dtype), kernel.tile[1]), _MULTIPLY_ADD[kernel.group]
    across = kernel.tile[1] // lanes
    size = len(starts) * across
    unroll = 4 if size <= 12 else 2
    # A small tile has too few sums to keep the adders busy, so alternate steps go to copies of it.
    copies = [[Cell(literal(0, dtype, lanes)) for _ in range(size)] for _ in range(min(max(8 // size, 1), 4))]
    depth_offset = left.offset - dims.substitute(left.offset, dict.fromkeys(kernel.depth, 0))
    *outer, last = kernel.depth
    depth = dims.product(map(extent_of, kernel.depth))
    runs = Runs([cell for copy in copies for cell in copy], depth, _RUN)

    def steps(at: Point, count: int) -> None:
        sums = [[cell.value for cell in copy] for copy in copies]
        for step in range(count):
            here, tile = at.moved(last, last.dim + step), sums[step % len(sums)]
            weights, offset = here.address(right.buffer, right.offset), here.number(depth_offset)
            vectors = [(weights.to(dtype) + number * lanes).load(lanes) for number in range(across)]
            for row, start in enumerate(starts):
                element = (start + offset).to(dtype).load().repeated(lanes)
                for place, vector in enumerate(vectors, row * across):
                    tile[place] = multiply_add(element, vector, tile[place])
        for copy, tile in zip(copies, sums):
            for cell, total in zip(copy, tile):
                cell.value = total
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
