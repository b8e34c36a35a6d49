"""The expression for one element of a value, with all that is not stored written out inside it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Protocol

from argand.program.builder import compact
from argand.program.elementwise import Map
from argand.program.graph import Array, Value
from argand.program.indexing import Gather
from argand.program.movement import Iota, View
from argand.program.wrapping import guards_against_wrapping
from argand.schedule.ir import Apply, Expr, Load, Number, Position
from argand.schedule.layout import Index, Placement, before_view, dense
from argand.schedule.nests import new_axis
from argand.types import dims, dtypes
from argand.types.dims import Dim

_ON_DIMS: dict[str, Callable[..., Dim]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "negative": lambda a: -a,
    "absolute": abs,
    "minimum": dims.minimum,
    "maximum": dims.maximum,
    "floor_divide": dims.floor_divide,
    "mod": lambda a, b: a - b * dims.floor_divide(a, b),
}
POSITIONAL = frozenset(_ON_DIMS)
"""The functions that keep an index a `Dim`, so that loads through it can still be seen to be contiguous."""

_LONGEST_POSITION = 80
"""By `dims.size`. Repeated products and clamps would otherwise make a `Dim` grow without end."""


_WRAPPING_ALIKE = frozenset({"add", "subtract", "multiply", "negative"})
"""These give the same 64 bits whether or not their operands have wrapped."""

_LONGEST_UNIFORM = 1024
"""A constant of up to this many elements is a number if they are all the same."""


class Memory(Protocol):
    def placement(self, value: Value) -> Placement | None:
        """Where a value is, if it is stored or known."""

    def materialise(self, value: Value) -> Placement:
        """Store a value in C order."""

    def assume(self, guards: Iterable[dims.Condition]) -> None:
        """Check these before the kernel being made."""


class Expressions:
    """Builds the expressions of one kernel, and notes the nodes that they came from."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.given: dict[Value, Expr] = {}
        """What stands for the values that the kernel itself computes."""
        self.origins: dict[str, None] = {}
        self._built: dict[Hashable, Expr] = {}

    def at(self, value: Value, index: Index) -> Expr:
        if value in self.given:
            return self.given[value]
        if (key := (value, index)) not in self._built:
            self._built[key] = self._build(value, index)
        return self._built[key]

    def load(self, value: Value, index: Index, suits: Callable[[Load], bool]) -> Load:
        """An element as a plain load that `suits`, from a copy if the value is not already so."""
        element = self.at(value, index)
        if isinstance(element, Load) and element.shift is None and suits(element):
            return element
        return Load(self.memory.materialise(value).buffer, dense(value.shape)(index), value.dtype)

    def _build(self, value: Value, index: Index) -> Expr:
        if value.known is not None and _is_uniform(known := compact(value.known)):
            return scalar(known.item(0), value.dtype)
        if placement := self.memory.placement(value):
            return Load(placement.buffer, placement.layout(index), value.dtype)
        step = value.step
        assert step, f"{value} is read before it is made"
        if isinstance(step.primitive, View):
            return self.at(step.inputs[0], before_view(step, index))
        self.origins[step.origin] = None
        match step.primitive:
            case Iota():
                return Position(index[0])
            case Map(function):
                return self._applied(function, tuple(self.at(x, index) for x in step.inputs), value.dtype)
            case Gather():
                return self.pick(step.inputs[0], [self.at(x, index) for x in step.inputs[1:]])
        raise AssertionError(f"{step.primitive} is not stored")

    def _applied(self, function: str, operands: tuple[Expr, ...], dtype: dtypes.DType) -> Expr:
        positions = [operand.dim for operand in operands if isinstance(operand, Position)]
        if function in _ON_DIMS and len(positions) == len(operands):
            divides_safely = function not in ("floor_divide", "mod") or dims.nonnegative(positions[1] - 1)
            guards = [] if function in _WRAPPING_ALIKE else guards_against_wrapping(positions, dtype)
            if divides_safely and guards is not None:
                dim = _ON_DIMS[function](*positions)
                if dims.size(dim) < _LONGEST_POSITION and (dims.symbols(dim) or abs(dim) <= dims.LARGEST):
                    self.memory.assume(guards)
                    return Position(dim)
        return Apply(function, operands, dtype)

    def pick(self, source: Value, indices: list[Expr], placement: Placement | None = None) -> Load:
        """The element of `source` at indices that may come from data, and so are checked."""
        index = tuple(
            at.dim if isinstance(at, Position) and _in_range(at.dim, size) else new_axis(size).dim
            for at, size in zip(indices, source.shape)
        )
        checked = {
            axis: Apply("index", (at, Position(size)), dtypes.INT64)
            for at, stand_in, size in zip(indices, index, source.shape)
            if not (isinstance(at, Position) and at.dim is stand_in)
            for axis in dims.symbols(stand_in)
        }

        def steady(load: Load) -> bool:
            strides = [dims.stride(load.offset, axis) for axis in checked]
            return all(stride is not None and dims.symbols(stride).isdisjoint(checked) for stride in strides)

        if placement:
            load = Load(placement.buffer, placement.layout(index), source.dtype)
        else:
            load = self.load(source, index, steady)
        shift = None
        for axis, position in checked.items():
            term = Apply("multiply", (position, Position(dims.split(load.offset, axis)[0])), dtypes.INT64)
            shift = term if shift is None else Apply("add", (shift, term), dtypes.INT64)
        return Load(load.buffer, dims.substitute(load.offset, dict.fromkeys(checked, 0)), source.dtype, shift)


def _is_uniform(array: Array) -> bool:
    if array.size == 1 or array.dtype == object or not 0 < array.size <= _LONGEST_UNIFORM:
        return array.size == 1
    data = array.tobytes()
    return data == data[: array.itemsize] * array.size


def _in_range(position: Dim, size: Dim) -> bool:
    return dims.nonnegative(position) and dims.nonnegative(size - 1 - position)


def scalar(item: Dim | float, dtype: dtypes.DType) -> Expr:
    if isinstance(item, dims.Symbolic):
        return Position(item) if dtype == dtypes.INT64 else Apply("cast", (Position(item),), dtype)
    small = dtype == dtypes.INT64 and abs(item) <= dims.LARGEST
    return Position(int(item)) if small else Number(item, dtype)
