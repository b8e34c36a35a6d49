"""The kinds of kernel in a CPU's schedule. `tactics` makes them, and `kernels` has a generator for each.

A kernel holds every decision about its code. Those of Fourier transforms are in `transforms`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from argand.schedule.ir import Axes, Buffer, Expr, Kernel, Load, Store
from argand.types import dims
from argand.types.dims import Dim, Symbol


class Mixing(NamedTuple):
    """A small constant matrix, as sums that follow the `given` values. The last so many are its `results`."""

    given: int
    sums: tuple[tuple[tuple[int, float], ...], ...]
    """Each term is the number of an earlier value, and its factor."""
    results: int


@dataclass(frozen=True, eq=False)
class Loops(Kernel):
    """Stores for every point of `axes`, with vectors along the last."""

    axes: Axes
    stores: tuple[Store, ...]
    vectors: int
    """How many go through each instruction together."""


@dataclass(frozen=True, eq=False)
class Transpose(Kernel):
    """The same by squares of the last two axes. The `turned` parts are read along the last but one."""

    axes: Axes
    stores: tuple[Store, ...]
    turned: tuple[Expr, ...]
    side: int
    unrolled: bool
    """Whether the rows of a square are written out, so that it stays in registers."""
    prefetched: tuple[Buffer, ...]


@dataclass(frozen=True, eq=False)
class Reduction(Kernel):
    """For every point of `axes`, each source is combined over `inner`, and is one of the `results`."""

    functions: tuple[str, ...]
    axes: Axes
    inner: Axes
    sources: tuple[Expr, ...]
    results: tuple[Expr, ...]
    stores: tuple[Store, ...]
    across: bool
    """Whether vectors lie along the last of `axes`, rather than along the last of `inner`."""
    lanes: int
    """A vector that is wider than the CPU's is several registers, and so several sums."""
    block: tuple[int, ...]
    """For each of `axes`, how many neighbours are made together, to share what they all read."""
    unrolled: int
    """How many of the last of `inner` are written out, if `across`."""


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
    lanes: int
    group: int
    block: int
    """How many panels stay in cache while the tiles pass over them."""
    prefetches: bool
    """Whether the tiles fetch the next block between them."""
    unroll: int
    chains: int
    """Alternate steps go to so many copies of the tile, since each sum must wait for its last term."""
    stores_directly: bool
    """Whether the epilogue is written out for each vector of the tile, rather than looped over a copy."""
    prefetched: tuple[Buffer, ...]
    """Those of the epilogue that a tile asks for before it begins."""
    abreast: int
    """How many vectors go through a looped epilogue together."""


@dataclass(frozen=True, eq=False)
class NarrowContraction(Contraction):
    """The same, where each lane of `right` is a word of fields, and `depth` is blocks and then their words.

    Fields are taken one at a time as floats less `zero`, or, if `group` is 4, one from each byte. The sum
    over a block is the `Result` of `scaled`, which goes into the total. Both are read at `lane` of a panel.
    """

    bits: int
    lane: Symbol
    zero: Expr
    scaled: Expr


@dataclass(frozen=True, eq=False)
class Winograd(Kernel):
    """For every point of `axes`, `mixing` is applied along the `taps` of `source`, and is the `Result`."""

    mixing: Mixing
    axes: Axes
    taps: Axes
    places: Axes
    """The place in the transformed tile. The extents stop at the edge of the image."""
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
    epsilon: float
    rereads: bool
    """Whether `source` is worked out again, rather than kept."""
    prefetched: tuple[Buffer, ...]
    vectors: int
    """How many go through each instruction together."""
    together: int
    """How many rows take each pass in turn."""


@dataclass(frozen=True, eq=False)
class Scan(Kernel):
    """For every point of `axes`, the running combination of `source` along `column`, as the `Result`."""

    function: str
    axes: Axes
    column: Symbol
    source: Expr
    store: Store
    vectors: int
    """How many vectors of neighbours on the last of `axes` go together. With 0, each goes alone."""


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
class Suppression(Kernel):
    """`Suppress` for every point of `axes`. The store's `Result` is the box that has `rank`."""

    axes: Axes
    box: Symbol
    rank: Symbol
    corners: tuple[Expr, ...]
    score: Expr
    eligible: Expr
    limit: Expr
    store: Store


@dataclass(frozen=True, eq=False)
class Updates(Kernel):
    """For every point of `axes` in order, sets the element that `target` loads to `value`."""

    axes: Axes
    target: Load
    value: Expr
    vectors: bool


@dataclass(frozen=True, eq=False)
class Compaction(Kernel):
    """Lists the positions along `column` where `mask` holds, and stores their number."""

    column: Symbol
    mask: Expr
    positions: Buffer
    count: Buffer


@dataclass(frozen=True, eq=False)
class Filtering(Kernel):
    """For each channel, `source` along `sample` passes through every section, and is the store's `Result`.

    The coefficients, the first state and the stores of the last have an entry for each tap or delay.
    """

    channel: Symbol
    section: Symbol
    sample: Symbol
    source: Expr
    forward: tuple[Expr, ...]
    feedback: tuple[Expr, ...]
    state: tuple[Expr, ...]
    store: Store
    last: tuple[Store, ...]
    abreast: int
    """How many channels share a vector. If 1, its lanes hold the sections instead."""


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


@dataclass(frozen=True, eq=False)
class Invocation(Kernel):
    """A call of a C++ operator, which the driver makes itself. See `program.external.Frame`."""

    serial: int
    inputs: tuple[tuple[Buffer, Dim, tuple[Dim, ...]], ...]
    """Where each begins, and its shape. It is in C order."""
    outputs: tuple[tuple[Buffer, tuple[Dim | None, ...]], ...]
    """Each with the sizes that it is assumed to have."""
    words: Buffer
    """In which the callee tells of them."""
