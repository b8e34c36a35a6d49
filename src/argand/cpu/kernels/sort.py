"""The first few positions in sorted order, or all of them, by a heap of the best seen so far."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from argand.cpu.ir import Sort
from argand.cpu.kernels.nests import parallel, strips, thread_memory
from argand.cpu.kernels.point import Point
from argand.llvm.language import Pointer, Var, Variable, literal, loop, maximum, minimum, repeat, select, when
from argand.schedule.ir import extent_of
from argand.types.dtypes import FLOAT64, INT64

Entry: TypeAlias = tuple[Var, Var]
"""A key, and the position that it came from, which breaks ties."""

_HIGHEST = np.iinfo(np.int64).max


def sort(kernel: Sort, root: Point) -> None:
    memory = thread_memory(root, INT64, 2 * extent_of(kernel.rank) + 2)
    each = root.machine.cycles(kernel.source) + root.machine.comparing
    cycles = extent_of(kernel.column) * each + extent_of(kernel.rank) * root.machine.ranking
    with parallel(root, kernel.axes, cycles) as line:
        heap, count = Heap(memory(line)), literal(line.extent(kernel.rank))

        def key_at(point: Point) -> Var:
            key = sort_key(point.value(kernel.source))
            return ~key if kernel.descending else key

        def entry(position: Var) -> Entry:
            return key_at(line.at(kernel.column, position)), position

        with when(count > 0):
            with loop(count) as position:
                heap[position] = entry(position)
            heap.arrange(count)
            for strip in strips(line, kernel.column, line.machine.lanes(INT64)):
                # Most vectors hold nothing better than the worst that is kept.
                first = strip.symbols[kernel.column]
                stop = minimum(first + strip.lanes, line.extent(kernel.column))
                with when((key_at(strip) < heap[0][0]).any()), loop(maximum(first, count), stop) as position:
                    new = entry(position)
                    with when(_before(new, heap[0])):
                        heap.sink(literal(0), new, count)
        with loop(count) as step:
            last = count - 1 - step
            line.at(kernel.rank, last).store(kernel.store, heap.pop(last + 1))


def sort_key(x: Var) -> Var:
    """An int64 that sorts as `x` does, with NaN last and both zeros equal."""
    if x.dtype.kind != "f":
        return x.to(INT64) ^ ~_HIGHEST if x.dtype == np.uint64 else x.to(INT64)
    bits = select(x.equals(0), 0, x.to(FLOAT64)).bits(INT64)
    return select(x.is_nan(), _HIGHEST, select(bits < 0, bits ^ _HIGHEST, bits))


def _before(a: Entry, b: Entry) -> Var:
    return (a[0] < b[0]) | (a[0].equals(b[0]) & (a[1] < b[1]))


class Heap:
    """Entries of which none comes after its parent, so that the root is the last."""

    def __init__(self, words: Pointer) -> None:
        self._words = words

    def __getitem__(self, place: Var | int) -> Entry:
        return self._words[2 * place], self._words[2 * place + 1]

    def __setitem__(self, place: Var, entry: Entry) -> None:
        self._words[2 * place], self._words[2 * place + 1] = entry

    def arrange(self, size: Var) -> None:
        """Make a heap of entries in any order."""
        with loop(parents := size >> 1) as step:
            self.sink(parents - 1 - step, self[parents - 1 - step], size)

    def pop(self, size: Var) -> Var:
        """Remove the root, and give its position."""
        position = self[0][1]
        self.sink(literal(0), self[size - 1], size - 1)
        return position

    def sink(self, start: Var, entry: Entry, size: Var) -> None:
        """Put `entry` at `start`, or as far below it as it belongs."""
        place = Variable(start)
        with repeat() as stop_if:
            left = 2 * place.value + 1
            stop_if(left >= size)
            right = minimum(left + 1, size - 1)
            child = select(_before(self[left], self[right]), right, left)
            stop_if(_before(self[child], entry))
            self[place.value] = self[child]
            place.value = child
        self[place.value] = entry
