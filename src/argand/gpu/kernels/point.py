"""A thread's place in a stage, and how the threads of a block share the stage's points."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from argand.codegen.evaluator import Evaluator, Failure
from argand.gpu.ir import Phase, Team
from argand.llvm import functions, numbers
from argand.llvm.language import Pointer, Var, Variable, literal, loop, when
from argand.schedule.ir import Axes, Buffer, Expr, Load, Store, extent_of
from argand.types import dims, dtypes
from argand.types.dims import Dim, Symbol


@dataclass
class Thread:
    """What a thread has all through its kernel."""

    number: Var
    count: int
    buffers: Mapping[Buffer, Pointer]
    shared: Pointer
    failed: Variable
    """A thread that has failed goes on, since the others wait for it at each barrier."""
    may_fail: bool = False


@dataclass(frozen=True)
class Block:
    """The threads of a block, at one phase of their team."""

    thread: Thread
    team: Team
    first: Var
    """The number of its first item."""
    symbols: Mapping[Symbol, Var]
    phase: Phase

    def number(self, dim: Dim) -> Any:
        """A `Var`, or an `int` if it is known."""
        return dim if isinstance(dim, int) else numbers.evaluate(dim, self.symbols.__getitem__)

    def count(self, more: Axes = ()) -> Dim:
        """How many points the block has, with `more` axes after the phase's own."""
        return self.team.tile * dims.product(self._extents(more))

    def _extents(self, more: Axes) -> list[Dim]:
        return [extent_of(axis) for axis in (*self.phase.own, *more)]

    def point(self, number: Var, across: bool, more: Axes = ()) -> tuple[Point, Var]:
        """The point with this number, and whether there is one: the last block may be short of items."""
        team, axes, extents = self.team, (*self.phase.own, *more), self._extents(more)
        if across:
            *index, slot = self.digits(number, [*extents, team.tile])
        else:
            slot, *index = self.digits(number, [team.tile, *extents])
        item, items = self.first + slot, dims.product(team.extents)
        common = zip(self.phase.common, self.digits(item, team.extents))
        point = Point(self, {**self.symbols, **dict(common), **dict(zip(axes, index))}, slot)
        inside = literal(True, bool) if dims.same(items % team.tile, 0) else item < self.number(items)
        for at, size in self.phase.stage.bounds:
            inside &= (point.position(at) >= 0) & (point.position(at) < self.number(size))
        return point, inside

    @contextmanager
    def tasks(self, count: Dim) -> Iterator[Var]:
        """Each number below `count`, on one thread. The driver unrolls a loop whose turns it can count."""
        with loop(0, self.number(count), self.thread.count) as first:
            number, is_even = first + self.thread.number, dims.same(count % self.thread.count, 0)
            with when(literal(True, bool) if is_even else number < self.number(count)):
                yield number

    @contextmanager
    def points(self, across: bool, more: Axes = ()) -> Iterator[Point]:
        """Each point, on one thread. The body may hold no barrier."""
        with self.tasks(self.count(more)) as number:
            point, inside = self.point(number, across, more)
            with when(inside):
                yield point

    def digits(self, number: Var, extents: Sequence[Dim]) -> list[Var]:
        """The index that has this number in C order. A card divides 32 bits far faster than 64."""
        unsigned = np.uint32 if dims.interval(dims.product(extents))[1] < 1 << 31 else np.uint64
        rest, found = number.to(unsigned), []
        for extent in extents[:0:-1]:
            size = literal(self.number(extent)).to(unsigned)
            found.append(rest % size)
            rest //= size
        return [digit.to(dtypes.INT64) for digit in [rest, *found[::-1]][: len(extents)]]


@dataclass(frozen=True)
class Point(Evaluator):
    block: Block
    symbols: Mapping[Symbol, Var]
    slot: Var
    """Which of the block's items it is in."""
    result: Var | None = None
    _values: dict[Expr, Var] = field(default_factory=dict, init=False)

    def at(self, axes: Sequence[Symbol], index: Sequence[Var]) -> Point:
        return replace(self, symbols={**self.symbols, **dict(zip(axes, index))})

    def position(self, dim: Dim) -> Var:
        return numbers.evaluate(dim, self.symbols.__getitem__)

    def address(self, buffer: Buffer, offset: Dim) -> Pointer:
        thread = self.block.thread
        shared = next((each for each in self.block.team.shared if each.buffer is buffer), None)
        if not shared:
            return thread.buffers[buffer] + self.position(offset)
        for stride, extent in shared.digits:
            offset = offset // (stride * extent) * stride + offset % stride
        return (thread.shared + shared.start).to(buffer.dtype) + (
            self.slot * shared.pitch + self.position(offset)
        )

    @contextmanager
    def reaching(self, load: Load) -> Iterator[Pointer]:
        """The address of an element that data may choose. The body is left out if an index was wrong."""
        shift = self.value(load.shift) if load.shift else 0
        with when(~self.block.thread.failed.value):
            yield self.address(load.buffer, load.offset) + shift

    def load(self, load: Load) -> Var:
        if not load.shift:
            return self.address(load.buffer, load.offset).load()
        element = Variable(literal(0, dtypes.widened(load.dtype)))
        with self.reaching(load) as address:
            element.value = address.load()
        return element.value

    def fail_if(self, condition: Var, failure: Failure) -> None:
        self.block.thread.may_fail = True
        self.block.thread.failed.value |= condition

    def apply(self, function: str, dtype: dtypes.DType, *values: Var) -> Var:
        """16-bit floats are rounded at each step, as PyTorch's kernels round them."""
        value = super().apply(function, dtype, *values)
        return functions.cast(value, dtype) if dtype in dtypes.HALVES and function != "cast" else value

    def store(self, stores: Sequence[Store], results: Sequence[Var] = ()) -> None:
        """All is read before anything is written. If there are `results`, each store has its own."""
        points = [replace(self, result=result) for result in results] or [self] * len(stores)
        for store, value in [(store, point.value(store.value)) for store, point in zip(stores, points)]:
            self.address(store.buffer, store.offset).store(value)
