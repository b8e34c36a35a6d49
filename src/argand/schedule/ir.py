"""A program as a back end runs it: kernels over buffers, each kernel a loop nest around an expression.

All of it is plain data. A loop's index is a `Symbol` with an extent, and the place of an element in a
buffer is a `Dim` over such symbols, so a view of any kind is just another offset.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from argand.program.builder import Check
from argand.program.graph import Array
from argand.types import dims, dtypes
from argand.types.dims import Dim, Shape, Symbol, Symbolic
from argand.types.dtypes import DType

Axes: TypeAlias = tuple[Symbol, ...]
Part = TypeVar("Part")


@dataclass(eq=False)
class Buffer:
    dtype: DType
    size: Dim
    """In elements."""
    contents: Array | None = None
    """Those of a constant."""
    is_lent: bool = False
    """Whether its memory is that of the C++ operator which makes it."""


class Expr:
    """One element's value. Equal subexpressions are one object, and are computed once."""

    dtype: DType


@dataclass(frozen=True, eq=False)
class Number(Expr):
    value: float
    dtype: DType


@dataclass(frozen=True, eq=False)
class Position(Expr):
    """A dimension or a loop's index, as data."""

    dim: Dim
    dtype: DType = dtypes.INT64


@dataclass(frozen=True, eq=False)
class Load(Expr):
    buffer: Buffer
    offset: Dim
    dtype: DType
    shift: Expr | None = None
    """A further offset that depends on data."""


@dataclass(frozen=True, eq=False)
class Apply(Expr):
    """A function of `Map`; `index`, which wraps and checks one against a size; or `noise` of a position."""

    function: str
    operands: tuple[Expr, ...]
    dtype: DType


@dataclass(frozen=True, eq=False)
class Result(Expr):
    """What the kernel's own work gives for this element. The expression around it is the epilogue."""

    dtype: DType


@dataclass(frozen=True, eq=False)
class Store:
    buffer: Buffer
    offset: Dim
    value: Expr

    @property
    def changes_nothing(self) -> bool:
        load = self.value
        if not isinstance(load, Load) or load.shift:
            return False
        return load.buffer is self.buffer and dims.same(load.offset, self.offset)


class Kernel:
    """Work that becomes one function. A back end defines the kinds, as frozen dataclasses."""


@dataclass(eq=False)
class Launch:
    kernel: Kernel
    origins: tuple[str, ...]
    """The nodes that it stands for, for people to read."""
    grain: int = dims.LARGEST
    """The fewest cycles of work that it shares among threads."""


@dataclass(frozen=True, eq=False)
class Assign:
    """Gives a symbol its value."""

    symbol: Symbol
    value: Expr


@dataclass(frozen=True, eq=False)
class Branch:
    condition: Expr
    if_true: list[Action]
    if_false: list[Action]


@dataclass(frozen=True, eq=False)
class Repeat:
    index: Symbol
    body: list[Action]
    proceed: Expr | None
    """Read after each turn."""
    is_shared: bool = False
    """Whether threads may each take whole turns."""


@dataclass(frozen=True, eq=False)
class Verify:
    check: Check
    origin: str


Action: TypeAlias = Launch | Assign | Branch | Repeat | Verify


@dataclass(frozen=True, eq=False)
class Argument:
    """An input or an output, in C order."""

    buffer: Buffer
    shape: Shape
    external: bool = True
    """Whether the caller provides the memory: for all but an output that is donated, or sized by data."""


@dataclass(frozen=True)
class Donation:
    """An output that lies in the memory of an input, by their places. See `schedule.donation`."""

    input: int
    output: int
    axis: int | None
    """The time axis of a ring. With none, there is a journal."""
    extra: int = 0
    """The first of the outputs that it adds after the program's own."""


@dataclass(eq=False)
class Schedule:
    inputs: list[Argument]
    outputs: list[Argument]
    actions: list[Action]
    homes: dict[Buffer, tuple[int, int]] = field(default_factory=dict)
    """The slot and the byte offset of each working buffer. Slot 0 holds all those of fixed size."""
    fixed_bytes: int = 0
    private: dict[Repeat, set[Buffer]] = field(default_factory=dict)
    """The buffers that live within a turn of each shared loop. Every thread has its own."""
    private_slot: int = 0
    """The first of their slots, which holds all those of fixed size."""
    private_bytes: int = 0
    donations: list[Donation] = field(default_factory=list)


def walk(actions: Sequence[Action]) -> Iterator[Action]:
    """Every action, with those inside branches and loops."""
    for action in actions:
        yield action
        if isinstance(action, Branch):
            yield from walk(action.if_true + action.if_false)
        elif isinstance(action, Repeat):
            yield from walk(action.body)


def extent_of(axis: Symbol) -> Dim:
    assert axis.extent is not None
    return axis.extent


def stores_of(kernel: Kernel) -> list[Store]:
    fields = (x for field in vars(kernel).values() for x in (field if isinstance(field, tuple) else [field]))
    return [field for field in fields if isinstance(field, Store)]


def describe(kernel: Kernel) -> str:
    """A kernel's kind and the extents of its loops, for people to read."""
    fields = vars(kernel)
    groups = [
        value if isinstance(value, tuple) else (value,) for name, value in fields.items() if name != "panel"
    ]
    nests = [group for group in groups if group and all(isinstance(axis, Symbol) for axis in group)]
    sizes = " x ".join(f"[{', '.join(str(axis.extent) for axis in nest)}]" for nest in nests)
    functions = fields.get("functions", [fields.get("function")])
    return " ".join(filter(None, [type(kernel).__name__.lower(), *functions, sizes]))


def parts(root: Any) -> Iterator[Any]:
    """Each buffer, symbol, symbolic dim and expression in a kernel or an action, once, in a steady order."""
    seen: set[int] = set()
    pending = [root]
    while pending:
        item = pending.pop()
        is_list, is_part, has_fields = _role(type(item))  # type: ignore[arg-type]
        if is_list:
            pending += item[::-1]
        elif (is_part or has_fields) and id(item) not in seen:
            seen.add(id(item))
            if is_part:
                yield item
            if has_fields:
                pending += reversed(item.__dict__.values())


@functools.cache  # No loop of the compiler is hotter than that of `parts`.
def _role(kind: type) -> tuple[bool, bool, bool]:
    return (
        issubclass(kind, tuple | list),
        issubclass(kind, Buffer | Symbol | Symbolic | Expr),
        issubclass(kind, Kernel | Expr | Store | Launch | Assign | Branch | Repeat),
    )


def symbols_in(root: Any) -> frozenset[Symbol]:
    """The symbols that the offsets and positions under `root` use."""
    return dims.symbols(*(part for part in parts(root) if isinstance(part, Symbolic)))


def transform(root: Part, change: Callable[[Dim], Dim]) -> Part:
    """A copy of a kernel, a store, an expression or a tuple of them, with each symbolic dim changed."""
    done: dict[int, Any] = {}

    def visit(item: Any) -> Any:
        if isinstance(item, Symbolic):
            return change(item)
        if isinstance(item, tuple):
            return tuple(map(visit, item))
        if not isinstance(item, Kernel | Expr | Store) or isinstance(item, Result):
            return item
        if id(item) not in done:
            fields = {name: visit(value) for name, value in vars(item).items()}
            done[id(item)] = dataclasses.replace(item, **fields)  # type: ignore[type-var]
        return done[id(item)]

    return visit(root)
