"""Elementwise work, reductions, running totals and scatters."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from argand.codegen.sums import Runs
from argand.gpu.ir import Loops, Reduction, Scan, Updates
from argand.gpu.kernels import threads
from argand.gpu.kernels.point import Block, Point
from argand.llvm.functions import FUNCTIONS, identity
from argand.llvm.language import Var, Variable, literal, loop, minimum, repeat, when
from argand.schedule.ir import extent_of
from argand.types import dims, dtypes

_RUN = 128
"""How many float32 terms are added in one chain."""

_FOLDED = 8
"""How many lanes one thread combines between two barriers."""

_ATOMIC = {
    "add": {"f": "fadd", "i": "add", "u": "add"},
    "minimum": {"i": "min", "u": "umin"},
    "maximum": {"i": "max", "u": "umax"},
    "multiply": {},
}


def loops(stage: Loops, block: Block) -> None:
    with block.points(block.phase.writes_across) as point:
        point.store(stage.stores)


class _Lane(NamedTuple):
    """One of the threads that share a point."""

    point: Point
    inside: Var
    number: Var
    gap: int
    """How many threads further on the next lane is."""


@contextmanager
def _lanes(block: Block) -> Iterator[_Lane]:
    """Each point, on all of its lanes. Every thread runs the body equally often, so it may hold barriers."""
    phase, thread, count = block.phase, block.thread, block.number(block.count())
    abreast = thread.count // phase.lanes
    if phase.reads_across:
        lane, place = block.digits(thread.number, [phase.lanes, abreast])
    else:
        place, lane = block.digits(thread.number, [abreast, phase.lanes])
    with loop(0, count, abreast) as first:
        point, inside = block.point(first + place, phase.writes_across)
        yield _Lane(point, inside & (first + place < count), lane, abreast if phase.reads_across else 1)
        if phase.lanes > 1 and not dims.nonnegative(abreast - block.count()):
            threads.barrier()  # The next round writes to the same scratch.


def reduction(stage: Reduction, block: Block) -> None:
    thread, width = block.thread, block.phase.lanes
    if width == 1:
        with block.points(block.phase.writes_across) as point:
            point.store(stage.stores, _totals(stage, point))
        return
    scratch = thread.shared.to(dtypes.widened(stage.sources[0].dtype)) + thread.number
    cells = [scratch + place * thread.count for place in range(len(stage.sources))]

    def folded(count: int, gap: int) -> list[Var]:
        rows = [[cell[place * gap] for place in range(count)] for cell in cells]
        return [functools.reduce(FUNCTIONS[stage.function], row) for row in rows]

    def keep(totals: Sequence[Var]) -> None:
        for cell, total in zip(cells, totals):
            cell.store(total)

    with _lanes(block) as lane:
        with when(lane.inside):
            keep(_totals(stage, lane.point, lane.number))
        threads.barrier()
        while width > _FOLDED:
            width //= _FOLDED
            with when(lane.inside & (lane.number < width)):
                keep(folded(_FOLDED, width * lane.gap))
            threads.barrier()
        with when(lane.inside & lane.number.equals(0)):
            lane.point.store(stage.stores, folded(width, lane.gap))


def _totals(stage: Reduction, point: Point, lane: Var | None = None) -> list[Var]:
    """Of all the terms, or of those that fall to one lane."""
    block, extents = point.block, list(map(extent_of, stage.inner))
    terms, lanes = dims.product(extents), block.phase.lanes
    totals = [Variable(identity(stage.function, source.dtype)) for source in stage.sources]
    runs = Runs(totals, dims.ceil_divide(terms, lanes) if stage.function == "add" else 0, _RUN)
    with ExitStack() as nest:
        if lane is None:
            index = [nest.enter_context(loop(block.number(extent))) for extent in extents]
        else:
            index = block.digits(nest.enter_context(loop(lane, block.number(terms), lanes)), extents)
        term = point.at(stage.inner, index)
        for total, value in zip(totals, [term.value(source) for source in stage.sources]):
            total.value = FUNCTIONS[stage.function](total.value, value)
        runs.count()
    return runs.finish()


def scan(stage: Scan, block: Block) -> None:
    """Each lane takes a stretch. It first finds its total, and then starts from those of the lanes before."""
    combine, lanes, dtype = FUNCTIONS[stage.function], block.phase.lanes, dtypes.widened(stage.source.dtype)
    wide = dtypes.FLOAT64 if stage.function == "add" and dtype.kind == "f" else dtype
    length = block.number(extent_of(stage.column))
    stretch = block.number(dims.ceil_divide(extent_of(stage.column), lanes))
    cell = block.thread.shared.to(wide) + block.thread.number

    @contextmanager
    def running(lane: _Lane, total: Variable) -> Iterator[Point]:
        with loop(lane.number * stretch, minimum((lane.number + 1) * stretch, length)) as at:
            point = lane.point.at([stage.column], [at])
            total.value = combine(total.value, point.value(stage.source).to(wide))
            yield point

    # Unlike 0, this leaves the sign of a first term that is -0.
    start = (
        literal(-0.0, wide)
        if wide.kind == "f" and stage.function == "add"
        else identity(stage.function, wide)
    )
    with _lanes(block) as lane:
        total = Variable(start)
        if lanes > 1:
            with when(lane.inside), running(lane, total):
                pass
            cell.store(total.value)
            threads.barrier()
            total.value = start
            with loop(lane.number) as earlier:
                total.value = combine(total.value, cell[(earlier - lane.number) * lane.gap])
        with when(lane.inside), running(lane, total) as point:
            point.store(stage.stores, [total.value.to(dtype)])


def updates(stage: Updates, block: Block) -> None:
    dtype = stage.target.dtype
    with block.points(block.phase.writes_across) as point:
        value = point.value(stage.value)
        with point.reaching(stage.target) as address:
            if operation := _ATOMIC[stage.function].get(dtype.kind):
                address.combine_atomically(operation, value)
                return
            bits = address.to(f"i{dtype.itemsize}")
            with repeat() as stop_if:
                old = bits.load_atomically()
                stop_if(bits.swap_if(old, FUNCTIONS[stage.function](old.bits(dtype), value).bits(bits.dtype)))
