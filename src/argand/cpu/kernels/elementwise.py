"""Fused elementwise work and data movement."""

from __future__ import annotations

from argand.cpu.ir import Loops, interleaved
from argand.cpu.kernels.nests import parallel_vectors
from argand.cpu.kernels.point import Point
from argand.llvm.access import store_interleaved
from argand.schedule.ir import Store
from argand.types.dims import Symbol


def loops(kernel: Loops, root: Point) -> None:
    stores = kernel.stores
    lanes = root.machine.lanes(stores[0].buffer.dtype) * kernel.vectors
    cycles = (root.machine.cycles(stores) + len(stores)) * kernel.vectors
    for point in parallel_vectors(root, kernel.axes, lanes, cycles):
        store_all(point, stores, point.axis)


def store_all(point: Point, stores: tuple[Store, ...], axis: Symbol | None) -> None:
    """`axis` is the one that the vectors lie along."""
    values = [point.vector(store.value) for store in stores]
    if axis and point.lanes > 1 and point.count is None and interleaved(stores, axis):
        store_interleaved(point.address(stores[0].buffer, stores[0].offset), values)
    else:
        for store, value in zip(stores, values):
            point.write(store.buffer, store.offset, value)
