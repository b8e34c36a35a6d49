"""A place in a kernel's loops, at which expressions become instructions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from argand.codegen.evaluator import Evaluator, Failure
from argand.cpu.machine import Machine
from argand.cpu.runtime.workspace import Status, Word
from argand.llvm import access, functions, numbers, tabulated
from argand.llvm.language import (
    Module,
    Pointer,
    Var,
    lane_numbers,
    leave,
    literal,
    minimum,
    shuffle,
    when,
)
from argand.llvm.language.writer import writer
from argand.schedule.ir import Buffer, Expr, Load, Store
from argand.types import dims, dtypes
from argand.types.dims import Compound, Dim, Symbol


@dataclass
class Setting:
    """What all the points of one kernel share."""

    module: Module
    machine: Machine
    name: str
    grain: int = 0
    divisions: list[Compound] = field(default_factory=list)
    may_fail: bool = False
    is_random: bool = False


@dataclass(frozen=True)
class Point(Evaluator):
    """Where a kernel is. Points are never changed: entering a loop makes a new one."""

    setting: Setting
    workspace: Pointer
    buffers: Mapping[Buffer, Pointer]
    symbols: Mapping[Symbol, Var]
    thread: Var | int = 0
    moves: Mapping[Symbol, Dim] = field(default_factory=dict)
    axis: Symbol | None = None
    """The axis that vectors lie along. `symbols` has the index of the first lane."""
    lanes: int = 1
    count: Var | None = None
    """How many lanes are inside the axis, if only the run can tell."""
    result: Var | None = None
    _values: dict[Expr, Var] = field(default_factory=dict, init=False)

    @property
    def machine(self) -> Machine:
        return self.setting.machine

    def at(self, axis: Symbol, index: Var | int) -> Point:
        point = replace(self, symbols={**self.symbols, axis: literal(index)})
        for division in self.setting.divisions:
            if axis in division.dim.symbols and division.dim.symbols <= point.symbols.keys():
                point.number(division.dim)
        return point

    def along(self, axis: Symbol, first: Var | int, lanes: int, count: Var | None = None) -> Point:
        """A vector of points. With a `count`, the lanes from there on touch no memory."""
        return replace(self.at(axis, first), axis=axis, lanes=lanes, count=count)

    def moved(self, axis: Symbol, dim: Dim) -> Point:
        """With `dim` in place of `axis`. The copies of an unrolled loop then share equal loads."""
        return replace(self, moves={**self.moves, axis: dim})

    @property
    def mask(self) -> Var | None:
        if self.count is None:
            return None
        return literal(range(self.lanes), dtypes.INT32) < self.count.to(dtypes.INT32)

    def number(self, dim: Dim) -> Any:
        """The value of `dim` in the first lane: a `Var`, or an `int` if it is known."""
        return self._scalar(dims.substitute(dim, self.moves))

    def extent(self, axis: Symbol) -> Any:
        assert axis.extent is not None
        return self._scalar(axis.extent)

    def _scalar(self, dim: Dim) -> Any:
        return dim if isinstance(dim, int) else numbers.evaluate(dim, self.symbols.__getitem__)

    def _vector(self, dim: Dim) -> Var:
        lanes = lane_numbers(self.lanes)
        lanes = lanes if self.count is None else minimum(lanes, self.count - 1)
        return numbers.evaluate(dim, lambda s: self.symbols[s] + lanes if s == self.axis else self.symbols[s])

    def _stride(self, offset: Dim) -> Dim | None:
        return dims.stride(offset, self.axis) if self.axis and self.lanes > 1 else 0

    def address(self, buffer: Buffer, offset: Dim) -> Pointer:
        """That of the element in the first lane."""
        return self.buffers[buffer] + self.number(offset)

    def fail_if(self, condition: Var, failure: Failure) -> None:
        self.setting.may_fail = True
        with when((condition if (mask := self.mask) is None else condition & mask).any()):
            self.workspace[Word.STATUS] = Status.BAD_INDEX if failure == "index" else Status.DIVISION_BY_ZERO
            leave()

    def vector(self, expression: Expr) -> Var:
        return self.value(expression).repeated(self.lanes)

    def position(self, dim: Dim) -> Var:
        return self._vector(dims.substitute(dim, self.moves))

    def apply(self, function: str, dtype: dtypes.DType, *values: Var) -> Var:
        if function in tabulated.FUNCTIONS and values[0].dtype == dtypes.FLOAT32 and self.machine.looks_up:
            return tabulated.FUNCTIONS[function](*values)
        if function != "noise":
            return super().apply(function, dtype, *values)
        self.setting.is_random = True
        return functions.noise(values[0], self.workspace[Word.SEED])

    def _locate(self, buffer: Buffer, offset: Dim, shift: Expr | None) -> tuple[Pointer, Any]:
        """The first lane's address and a stride, or else a base and a vector of offsets."""
        base, offset = self.buffers[buffer], dims.substitute(offset, self.moves)
        extra = self.value(shift) if shift else 0
        stride = self._stride(offset)
        if stride is None or (isinstance(extra, Var) and extra.lanes > 1):
            return base, self._vector(offset) + extra
        return base + self._scalar(offset) + extra, self._scalar(stride)

    def load(self, load: Load) -> Var:
        if self._is_paired(load):
            # Loading the pairs whole lets their other halves, such as imaginary parts, share the loads.
            half = dims.substitute(load.offset, self.moves) % 2
            start = self.address(load.buffer, load.offset - half)
            if (pairs := writer().recall(name := (start.text, "pairs", self.lanes))) is None:
                pairs = writer().remember(name, start.load(2 * self.lanes))
            return shuffle(pairs, pairs, range(int(half), 2 * self.lanes, 2))
        start, spacing = self._locate(load.buffer, load.offset, load.shift)
        key = (start.text, str(spacing), self.lanes, str(self.count))
        if (loaded := writer().recall(key)) is not None:
            return loaded
        if isinstance(spacing, Var) and spacing.lanes > 1:
            return access.load_scattered(start, spacing, self.mask, self.machine.gathers)
        return writer().remember(key, access.load_strided(start, spacing, self.lanes, self.mask))

    def _is_paired(self, load: Load) -> bool:
        """Whether a whole vector is the same half of neighbouring pairs, of which its buffer is made."""
        if load.shift or self.count is not None or self.lanes == 1:
            return False
        steps_by_two = dims.same(self._stride(offset := dims.substitute(load.offset, self.moves)), 2)
        return steps_by_two and isinstance(offset % 2, int) and dims.same(load.buffer.size % 2, 0)

    def prefetch(self, buffer: Buffer, offset: Dim) -> None:
        """Ask for the lines of a vector, unless it is scattered. The halves of pairs ask only once."""
        stride = self._stride(dims.substitute(offset, self.moves))
        if not isinstance(stride, int) or stride not in (1, 2):
            return
        start = self.address(buffer, offset - offset % 2 if isinstance(offset % 2, int) else offset)
        if writer().recall(key := (start.text, "prefetched")) is None:
            writer().remember(key, True)
            for step in range(0, stride * self.lanes, self.machine.line_bytes // buffer.dtype.itemsize):
                (start + step).prefetch(2)

    def write(self, buffer: Buffer, offset: Dim, value: Var, shift: Expr | None = None) -> None:
        start, spacing = self._locate(buffer, offset, shift)
        if isinstance(spacing, Var) and spacing.lanes > 1:
            access.store_scattered(start, spacing, value.repeated(self.lanes), self.mask)
        else:
            access.store_strided(start, spacing, value.repeated(self.lanes), self.mask)

    def store(self, store: Store, result: Var | None = None) -> None:
        self.write(store.buffer, store.offset, replace(self, result=result).value(store.value))
