"""Non-maximum suppression. Boxes leave a heap by falling score, and each meets only those already taken."""

from __future__ import annotations

from argand.cpu.ir import Suppression
from argand.cpu.kernels.nests import parallel, strips, thread_memory
from argand.cpu.kernels.ordered import wherever
from argand.cpu.kernels.point import Point
from argand.cpu.kernels.sort import Heap, sort_key
from argand.llvm.language import Variable, lane_numbers, literal, loop, maximum, minimum, repeat, when
from argand.program.detection import overlap_of
from argand.schedule.ir import extent_of
from argand.types.dtypes import BOOL, INT64


def suppression(kernel: Suppression, root: Point) -> None:
    machine, dtype = root.machine, kernel.limit.dtype
    lanes, boxes = machine.lanes(dtype), extent_of(kernel.box)
    # The heap has two words for each box. Each side of the boxes taken follows, with a vector to spare.
    room = extent_of(kernel.rank) + lanes
    memory = thread_memory(root, INT64, 2 * boxes + 4 * room)
    cycles = boxes * machine.comparing + extent_of(kernel.rank) * machine.ranking
    with parallel(root, kernel.axes, cycles) as line:
        heap, size, count = Heap(words := memory(line)), Variable(0), Variable(0)
        taken = [(words + line.number(2 * boxes + side * room)).to(dtype) for side in range(4)]
        for strip in strips(line, kernel.rank, machine.lanes(INT64)):
            strip.store(kernel.store, literal(-1, INT64, strip.lanes))
        for point in wherever(line, kernel.box, kernel.eligible):
            # The root is the greatest, and of equal scores the first box is wanted.
            heap[size.value] = sort_key(point.value(kernel.score)), ~point.symbols[kernel.box]
            size.value += 1
        heap.arrange(size.value)
        with repeat() as stop_if:
            stop_if(size.value.equals(0) | (count.value >= line.extent(kernel.rank)))
            best = ~heap.pop(size.value)
            size.value -= 1
            corners = [line.at(kernel.box, best).value(side) for side in kernel.corners]
            is_covered = Variable(literal(False, BOOL))
            with loop(0, count.value, lanes) as first:
                others = [(side + first).load(lanes) for side in taken]
                overlaps = overlap_of(others, corners, minimum, maximum) > line.value(kernel.limit)
                is_covered.value |= (overlaps & (lane_numbers(lanes) < count.value - first)).any()
            with when(~is_covered.value):
                for side, corner in zip(taken, corners):
                    side[count.value] = corner
                line.at(kernel.rank, count.value).store(kernel.store, best)
                count.value += 1
