"""Kernels in which each step depends on the one before."""

from __future__ import annotations

from collections.abc import Iterator

from argand.cpu.ir import Compaction, Scan, Updates
from argand.cpu.kernels.nests import parallel, parallel_vectors, serial, strips
from argand.cpu.kernels.point import Point
from argand.llvm.functions import FUNCTIONS, identity
from argand.llvm.language import Variable, call, literal, repeat
from argand.schedule.ir import Expr, extent_of
from argand.types import dtypes
from argand.types.dims import Symbol


def scan(kernel: Scan, root: Point) -> None:
    cycles = extent_of(kernel.column) * (root.machine.cycles(kernel.source) + root.machine.latency - 1)
    if kernel.vectors:
        lanes = root.machine.lanes(kernel.source.dtype) * kernel.vectors
        for point in parallel_vectors(root, kernel.axes, lanes, cycles * kernel.vectors):
            _scan_line(kernel, point)
    else:
        with parallel(root, kernel.axes, cycles) as point:
            _scan_line(kernel, point)


def _scan_line(kernel: Scan, line: Point) -> None:
    """Every partial sum is a result, so a float one is kept in float64 throughout."""
    dtype = dtypes.widened(kernel.source.dtype)
    wide = dtypes.FLOAT64 if kernel.function == "add" and dtype.kind == "f" else dtype
    running = Variable(identity(kernel.function, wide, line.lanes))
    with serial(line, [kernel.column]) as point:
        running.value = FUNCTIONS[kernel.function](running.value, point.vector(kernel.source).to(wide))
        point.store(kernel.store, running.value.to(dtype))


def updates(kernel: Updates, root: Point) -> None:
    target, axes = kernel.target, kernel.axes

    def update(point: Point) -> None:
        point.write(target.buffer, target.offset, point.value(kernel.value), target.shift)

    if kernel.vectors:
        with serial(root, axes[:-1]) as row:
            for strip in strips(row, axes[-1], root.machine.lanes(target.dtype)):
                update(strip)
    else:
        with serial(root, axes) as point:
            update(point)


def compaction(kernel: Compaction, root: Point) -> None:
    count = Variable(0)
    for point in wherever(root, kernel.column, kernel.mask):
        root.buffers[kernel.positions][count.value] = point.symbols[kernel.column]
        count.value += 1
    root.buffers[kernel.count][0] = count.value


def wherever(line: Point, axis: Symbol, mask: Expr) -> Iterator[Point]:
    """The points of an axis at which a mask holds, in order, found a vector at a time."""
    for strip in strips(line, axis, line.machine.lanes(dtypes.INT32)):
        holds = strip.vector(mask)
        left = Variable((holds if strip.mask is None else holds & strip.mask).as_bits())
        with repeat() as stop_if:
            stop_if(left.value.equals(0))
            lane = call("llvm.cttz.i64", left.value, literal(True, bool), returns=dtypes.INT64)
            yield line.at(axis, strip.symbols[axis] + lane)
            left.value &= left.value - 1
