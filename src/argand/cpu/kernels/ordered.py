"""Kernels in which each step depends on the one before."""

from __future__ import annotations

from argand.cpu.kernels.nests import cost_of, parallel, parallel_vectors, serial, strips
from argand.cpu.kernels.point import Point
from argand.llvm.functions import FUNCTIONS, identity
from argand.llvm.language import Cell, when
from argand.schedule.ir import Compaction, Load, Sweep, Updates, extent_of, parts, symbols_in
from argand.types import dims, dtypes
from argand.types.dims import Symbol


def _lie_side_by_side(loads: object, axis: Symbol) -> bool:
    return all(
        axis not in symbols_in(load.shift) and dims.stride(load.offset, axis) in (0, 1)
        for load in parts(loads)
        if isinstance(load, Load)
    )


def sweep(kernel: Sweep, root: Point) -> None:
    cycles = extent_of(kernel.column) * (cost_of(kernel.source) + 3)
    if kernel.axes and _lie_side_by_side(kernel.source, kernel.axes[-1]):
        for point in parallel_vectors(root, kernel.axes, root.target.lanes(kernel.source.dtype), cycles):
            _sweep_line(kernel, point)
    else:
        with parallel(root, kernel.axes, cycles) as point:
            _sweep_line(kernel, point)


def _sweep_line(kernel: Sweep, line: Point) -> None:
    """Every partial sum is a result, so a float one is kept in float64 throughout."""
    dtype = dtypes.widened(kernel.source.dtype)
    wide = dtypes.FLOAT64 if kernel.function == "add" and dtype.kind == "f" else dtype
    running = Cell(identity(kernel.function, wide, line.lanes))
    with serial(line, [kernel.column]) as point:
        running.value = FUNCTIONS[kernel.function](running.value, point.vector(kernel.source).to(wide))
        point.store(kernel.store, running.value.to(dtype))


def updates(kernel: Updates, root: Point) -> None:
    target, axes = kernel.target, kernel.axes

    def update(point: Point) -> None:
        point.write(target.buffer, target.offset, point.value(kernel.value), target.shift)

    if axes and _lie_side_by_side(target, axes[-1]) and axes[-1] in dims.symbols(target.offset):
        with serial(root, axes[:-1]) as row:
            for strip in strips(row, axes[-1], root.target.lanes(target.dtype)):
                update(strip)
    else:
        with serial(root, axes) as point:
            update(point)


def compaction(kernel: Compaction, root: Point) -> None:
    count = Cell(0)
    with serial(root, [kernel.column]) as point, when(point.value(kernel.mask)):
        root.buffers[kernel.positions][count.value] = point.symbols[kernel.column]
        count.value += 1
    root.buffers[kernel.count][0] = count.value
