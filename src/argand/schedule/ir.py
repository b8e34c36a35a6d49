"""A program as a CPU runs it: kernels over buffers, each kernel a loop nest around an expression.

All of it is plain data. A loop's index is a `Symbol` with an extent, and the place of an element in a
buffer is a `Dim` over such symbols, so a view of any kind is just another offset.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from argand.program.builder import Check
from argand.program.graph import Array
from argand.types import dims, dtypes
from argand.types.dims import Dim, Shape, Symbol, Symbolic
from argand.types.dtypes import DType

Axes: TypeAlias = tuple[Symbol, ...]
Matrix: TypeAlias = tuple[tuple[float, ...], ...]
Part = TypeVar("Part")


@dataclass(eq=False)
class Buffer:
    dtype: DType
    size: Dim
    """In elements."""
    contents: Array | None = None
    """Those of a constant."""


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
    """Work that becomes one function. Each kind has a generator in `cpu.kernels`."""


@dataclass(frozen=True, eq=False)
class Loops(Kernel):
    """Stores for every point of `axes`, with vectors along the last."""

    axes: Axes
    stores: tuple[Store, ...]


@dataclass(frozen=True, eq=False)
class Tiles(Kernel):
    """The same by squares of the last two axes. The `turned` parts are read along the last but one."""

    axes: Axes
    stores: tuple[Store, ...]
    turned: tuple[Expr, ...]
    side: int


@dataclass(frozen=True, eq=False)
class Reduction(Kernel):
    """For every point of `axes`, `source` is combined over `inner`, and is the store's `Result`."""

    function: str
    axes: Axes
    inner: Axes
    source: Expr
    store: Store
    across: bool
    """Whether vectors lie along the last of `axes`, rather than along the last of `inner`."""


@dataclass(frozen=True, eq=False)
class Contraction(Kernel):
    """The sum over `depth` of `left * right`, for each batch, row and column, as the store's `Result`.

    `right` is laid out in panels as wide as a tile. Its offset is that of a panel's first column, which
    `panel` numbers. The offset of `left` is one part that the row sets plus one that the depth sets.
    Where `group` is more than 1, each step of the depth takes so many neighbouring narrow integers.
    """

    batch: Axes
    row: Symbol
    column: Symbol
    depth: Axes
    panel: Symbol
    left: Load
    right: Load
    store: Store
    tile: tuple[int, int]
    """Rows, and columns."""
    group: int


@dataclass(frozen=True, eq=False)
class Mixing(Kernel):
    """For every point of `axes`, `matrix` is applied along the `taps` of `source`, and is the `Result`."""

    matrix: Matrix
    axes: Axes
    taps: Axes
    places: Axes
    """The place in the mixed tile. The extents stop at the edge of the image."""
    source: Expr
    store: Store


@dataclass(frozen=True, eq=False)
class Rows(Kernel):
    """A softmax or a normalisation of `source` along `column`, as the store's `Result`."""

    function: Literal["softmax", "masked_softmax", "center_and_scale", "scale"]
    axes: Axes
    column: Symbol
    source: Expr
    store: Store
    epsilon: float = 0.0


@dataclass(frozen=True, eq=False)
class Sweep(Kernel):
    """For every point of `axes`, the running combination of `source` along `column`, as the `Result`."""

    function: str
    axes: Axes
    column: Symbol
    source: Expr
    store: Store


@dataclass(frozen=True, eq=False)
class Sort(Kernel):
    """Sorts `source` along `column`. The store's `Result` is the position that has `rank`."""

    axes: Axes
    column: Symbol
    rank: Symbol
    source: Expr
    store: Store
    descending: bool


@dataclass(frozen=True, eq=False)
class Updates(Kernel):
    """For every point of `axes` in order, sets the element that `target` loads to `value`."""

    axes: Axes
    target: Load
    value: Expr


@dataclass(frozen=True, eq=False)
class Compaction(Kernel):
    """Lists the positions along `column` where `mask` holds, and stores their number."""

    column: Symbol
    mask: Expr
    positions: Buffer
    count: Buffer


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    origins: tuple[str, ...]
    """The nodes that it stands for, for people to read."""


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


@dataclass(frozen=True, eq=False)
class Verify:
    check: Check
    origin: str


Action: TypeAlias = Launch | Assign | Branch | Repeat | Verify


@dataclass(frozen=True, eq=False)
class Port:
    """An input or an output, in C order."""

    buffer: Buffer
    shape: Shape
    external: bool = True
    """Whether the caller provides the memory: for all but an output whose size depends on data."""


@dataclass(eq=False)
class Schedule:
    inputs: list[Port]
    outputs: list[Port]
    actions: list[Action]
    homes: dict[Buffer, tuple[int, int]] = field(default_factory=dict)
    """The slot and the byte offset of each working buffer. Slot 0 holds all those of fixed size."""
    fixed_bytes: int = 0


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


def interleaved(stores: Sequence[Store], axis: Symbol) -> bool:
    """Whether each step along `axis` writes neighbours, one for each store, as for complex pairs."""
    first = stores[0]
    return (
        len(stores) in (2, 4)
        and dims.same(dims.stride(first.offset, axis), len(stores))
        and all(
            s.buffer is first.buffer and dims.same(s.offset, first.offset + n) for n, s in enumerate(stores)
        )
    )


def describe(kernel: Kernel) -> str:
    """A kernel's kind and the extents of its loops, for people to read."""
    fields = vars(kernel)
    groups = [
        value if isinstance(value, tuple) else (value,) for name, value in fields.items() if name != "panel"
    ]
    nests = [group for group in groups if group and all(isinstance(axis, Symbol) for axis in group)]
    sizes = " x ".join(f"[{', '.join(str(axis.extent) for axis in nest)}]" for nest in nests)
    return " ".join(filter(None, [type(kernel).__name__.lower(), fields.get("function"), sizes]))


def parts(root: Any) -> Iterator[Any]:
    """Each buffer, symbol, symbolic dim and expression in a kernel or an action, once, in a steady order."""
    seen: set[int] = set()
    pending = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, tuple | list):
            pending.extend(reversed(item))
        elif id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, Buffer | Symbol | Symbolic | Expr):
                yield item
            if isinstance(item, Kernel | Expr | Store | Launch | Assign | Branch | Repeat):
                pending.extend(reversed(vars(item).values()))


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
