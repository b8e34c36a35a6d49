"""The kinds of kernel in a GPU's schedule. `tactics` makes them, and `kernels` writes their code.

The scheduler gives *stages*: small pieces of work, each with axes along which its points are independent. A
*team* is stages that one block of threads does in turn, for its own part of the axes that they have in
common, so that what they hand on stays in shared memory. A launch is a `Grid` of teams, or a `Call`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from argand.schedule.ir import Axes, Buffer, Expr, Kernel, Load, Store, parts
from argand.types import dims
from argand.types.dims import Dim, Shape, Symbol

BANKS = 32
"""Shared memory serves a word from each of its banks at once."""


@dataclass(frozen=True)
class Card:
    """What planning needs to know of a GPU. The defaults serve where there is none."""

    shared_bytes: int = 1 << 16
    """The most that a block may have. This is Turing's, the least of any card that is served."""
    processors: int = 108
    threads: int = 256
    """In a block. So many can all have the most registers that a thread may."""


@dataclass(frozen=True, eq=False)
class Stage(Kernel):
    axes: Axes
    stores: tuple[Store, ...]
    bounds: tuple[tuple[Dim, Dim], ...] = field(default=(), kw_only=True)
    """A point is left out unless the first of each pair is from 0 to just below the second."""

    def accesses(self) -> Iterator[tuple[Load | Store, bool]]:
        """Each load and store, with whether it writes."""
        yield from ((part, False) for part in parts(self) if isinstance(part, Load))
        yield from ((store, True) for store in self.stores)


@dataclass(frozen=True, eq=False)
class Loops(Stage):
    """The stores, at every point of the axes."""


@dataclass(frozen=True, eq=False)
class Reduction(Stage):
    """Each source is combined over `inner`, and is the `Result` of its own store."""

    function: str
    inner: Axes
    sources: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Scan(Stage):
    """The running combination of `source` along `column` is the `Result`."""

    function: str
    column: Symbol
    source: Expr


@dataclass(frozen=True, eq=False)
class Updates(Stage):
    """Atomically combines `value` with the element that `target` loads, which has 32 or 64 bits."""

    function: str
    target: Load
    value: Expr

    def accesses(self) -> Iterator[tuple[Load | Store, bool]]:
        yield from super().accesses()
        yield self.target, True


@dataclass(frozen=True, eq=False)
class Transform(Stage):
    """The primitive `FFT`, of `sources` along `sample`. The stores find `results` at each `bin`."""

    kind: str
    length: int
    radices: tuple[int, ...]
    sample: Symbol
    bin: Symbol
    sources: tuple[Expr, ...]
    results: tuple[Expr, ...]
    twiddles: Buffer
    """Pairs: those of each pass but the last, leg by leg, and then those that join a real signal's halves."""

    @property
    def points(self) -> int:
        return dims.hint(dims.product(self.radices))

    def plane(self, count: int) -> int:
        """The elements of scratch for one part, real or imaginary, of so many transforms."""
        return -(-count * self.points // BANKS) * BANKS


@dataclass(frozen=True, eq=False)
class Phase(Kernel):
    """A stage in its team."""

    stage: Stage
    common: Axes
    """Its axes that are the team's."""
    lanes: int
    """How many threads share the terms of one point."""
    reads_across: bool
    writes_across: bool
    """Whether neighbouring threads take neighbouring items, rather than the points or the terms of one."""

    @property
    def own(self) -> Axes:
        return tuple(axis for axis in self.stage.axes if axis not in self.common)


@dataclass(frozen=True, eq=False)
class Turns(Kernel):
    """A loop inside a kernel. Its body is stages until their team is settled, and then phases."""

    index: Symbol
    body: tuple[Any, ...]


class Shared(NamedTuple):
    """A buffer of which each block holds its own items' elements, and which is nowhere else."""

    buffer: Buffer
    start: int
    """In bytes."""
    pitch: int
    """From one item to the next, in elements."""
    digits: tuple[tuple[Dim, Dim], ...]
    """The stride and the extent of each of the team's axes in the buffer, outermost first."""


@dataclass(frozen=True, eq=False)
class Team(Kernel):
    """An *item* is a point of `extents`. A block takes `tile` of them through the body."""

    extents: Shape
    tile: int
    body: tuple[Phase | Turns, ...]
    shared: tuple[Shared, ...]
    shared_bytes: int
    """With the scratch of its phases, which comes first."""

    @property
    def blocks(self) -> Dim:
        return dims.ceil_divide(dims.product(self.extents), self.tile)


@dataclass(frozen=True, eq=False)
class Grid(Kernel):
    """Teams that need nothing of each other, each with its own run of blocks."""

    teams: tuple[Team, ...]
    threads: int

    @property
    def blocks(self) -> Dim:
        return sum(team.blocks for team in self.teams)

    @property
    def shared_bytes(self) -> int:
        return max(team.shared_bytes for team in self.teams)

    @property
    def stages(self) -> list[Stage]:
        return [phase.stage for team in self.teams for phase in leaves(team.body)]


class Strided(NamedTuple):
    """Elements of a buffer, as PyTorch can view them."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: Dim


@dataclass(frozen=True, eq=False)
class Call(Kernel):
    """`function(run, *operands)` of the library. The tensors that it gives become the results' memory."""

    name: str
    function: Callable[..., Any]
    operands: tuple[Strided, ...]
    results: tuple[Buffer, ...]


def leaves(body: Sequence[Any]) -> Iterator[Any]:
    """The stages or the phases of a body, with those inside its loops."""
    for each in body:
        yield from leaves(each.body) if isinstance(each, Turns) else [each]
