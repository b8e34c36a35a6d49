"""The function that each launch becomes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from argand.gpu import ir
from argand.gpu.kernels import fourier, libm, stages, threads
from argand.gpu.kernels.point import Block, Thread
from argand.llvm import numbers
from argand.llvm.language import Module, PointerTo, Var, Variable, literal, loop, when
from argand.schedule.ir import Buffer, extent_of, parts
from argand.types import dims
from argand.types.dims import Symbol, Symbolic
from argand.types.dtypes import BOOL, INT64, DType

_GENERATORS: dict[type, Callable[[Any, Block], None]] = {
    ir.Loops: stages.loops,
    ir.Reduction: stages.reduction,
    ir.Scan: stages.scan,
    ir.Updates: stages.updates,
    ir.Transform: fourier.transform,
}

_ATTRIBUTES = "convergent nounwind"
"""The first keeps LLVM from moving a barrier into a branch."""


@dataclass(frozen=True)
class Entry:
    """A function of a flag for faults, then these buffers, then these symbols. Each takes 64 bits."""

    name: str
    grid: ir.Grid
    buffers: list[Buffer]
    written: set[Buffer]
    symbols: list[Symbol]
    may_fail: bool
    """If not, it leaves the flag alone."""


class Source:
    """The kernels of one plan. Those that differ only in their buffers share a function."""

    def __init__(self, grids: Sequence[ir.Grid]) -> None:
        self.module = Module(_ATTRIBUTES)
        self._names: dict[str, str] = {}
        self.entries = {grid: self._entry(grid) for grid in grids}
        libm.define_missing(self.module)

    @property
    def functions(self) -> dict[str, Entry]:
        """For each function, an entry that calls it."""
        return {entry.name: entry for entry in self.entries.values()}

    def _entry(self, grid: ir.Grid) -> Entry:
        pieces, shared = list(parts(grid)), {each.buffer for team in grid.teams for each in team.shared}
        buffers = [part for part in pieces if isinstance(part, Buffer) and part not in shared]
        written = {access.buffer for stage in grid.stages for access, writes in stage.accesses() if writes}
        axes = [part for part in pieces if isinstance(part, Symbol)]
        sizes = [*(part for part in pieces if isinstance(part, Symbolic)), *map(extent_of, axes)]
        symbols = sorted(dims.symbols(*sizes).difference(axes))
        # LLVM would move accesses through an exclusive pointer past a barrier, so none that is written is.
        pointers = [PointerTo(buffer.dtype, exclusive=buffer not in written) for buffer in buffers]
        parameters: list[DType | PointerTo] = [PointerTo(BOOL), *pointers, *[INT64] * len(symbols)]
        name = f"kernel{len(self._names)}"
        with self.module.function(name, parameters, exported=True) as (flag, *values):
            number, memory, failed = threads.thread_number(), threads.shared_memory(), literal(False, BOOL)
            thread = Thread(number, grid.threads, dict(zip(buffers, values)), memory, Variable(failed))
            _teams(grid, thread, dict(zip(symbols, values[len(buffers) :])))
            if thread.may_fail:
                with when(thread.failed.value):
                    flag.store(True)
        known = self._names.setdefault(self.module[name].replace(f"@{name}(", "@("), name)
        if known != name:
            del self.module[name]
        return Entry(known, grid, buffers, written - shared, symbols, thread.may_fail)


def _teams(grid: ir.Grid, thread: Thread, symbols: Mapping[Symbol, Var]) -> None:
    number = threads.block_number()
    for team in grid.teams:
        count = numbers.evaluate(team.blocks, symbols.__getitem__)
        with when((number >= 0) & (number < count)):
            _body(team.body, thread, team, number * team.tile, symbols)
        number -= count


def _body(
    body: Sequence[ir.Phase | ir.Turns],
    thread: Thread,
    team: ir.Team,
    first: Var,
    symbols: Mapping[Symbol, Var],
) -> None:
    for place, each in enumerate(body):
        if place:
            threads.barrier()
        if isinstance(each, ir.Turns):
            with loop(numbers.evaluate(extent_of(each.index), symbols.__getitem__)) as turn:
                _body(each.body, thread, team, first, {**symbols, each.index: turn})
                threads.barrier()
        else:
            _GENERATORS[type(each.stage)](each.stage, Block(thread, team, first, symbols, each))
