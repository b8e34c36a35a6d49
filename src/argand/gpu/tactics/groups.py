"""Stages that may be one team, and the proof that no block of it needs another's work.

An axis is *common* to a group if every stage has it, and it is the same digit of the offset in every access
to a buffer that they hand on. Each element of such a buffer then belongs to one item, and so to one block.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from argand.gpu.ir import Stage, Turns, leaves
from argand.schedule.ir import Buffer, Load, Store, extent_of
from argand.types import dims
from argand.types.dims import Dim, Symbol


@dataclass(frozen=True, eq=False)
class Common:
    extent: Dim
    axes: Mapping[Stage, Symbol]
    strides: Mapping[Buffer, Dim | None]
    """In each buffer, if the axis is a digit of every offset there."""

    def fits(self, other: Common, handed_on: Collection[Buffer]) -> bool:
        return dims.same(self.extent, other.extent) and all(
            _agreed(self.strides[buffer], other.strides[buffer]) is not None for buffer in handed_on
        )

    def joined(self, other: Common) -> Common:
        both = {
            x: _agreed(self.strides[x], other.strides[x]) for x in self.strides.keys() & other.strides.keys()
        }
        return Common(self.extent, {**self.axes, **other.axes}, {**self.strides, **other.strides, **both})


@dataclass(frozen=True, eq=False)
class Group:
    body: tuple[Stage | Turns, ...]
    common: tuple[Common, ...]
    reads: frozenset[Buffer]
    writes: frozenset[Buffer]
    origins: tuple[str, ...]

    @staticmethod
    def of(stage: Stage, origins: tuple[str, ...], changing: Collection[Buffer]) -> Group:
        """Only the buffers that are `changing` can be handed on."""
        accesses = [(access, writes) for access, writes in stage.accesses() if access.buffer in changing]
        reads, writes = (
            frozenset(x.buffer for x, does in accesses if does == side) for side in (False, True)
        )
        common = []
        for axis in stage.axes:
            strides: dict[Buffer, Dim | None] = {}
            for access, _ in accesses:
                digit = _digit(access, axis)
                strides[access.buffer] = _agreed(strides.get(access.buffer, digit), digit)
            common.append(Common(extent_of(axis), {stage: axis}, strides))
        return Group((stage,), tuple(common), reads, writes, origins)

    @cached_property
    def stages(self) -> list[Stage]:
        return list(leaves(self.body))

    def then(self, other: Group, handed_on: Collection[Buffer]) -> Group:
        common, unmatched = [], list(other.common)
        for ours in self.common:
            if theirs := next((each for each in unmatched if ours.fits(each, handed_on)), None):
                unmatched.remove(theirs)
                common.append(ours.joined(theirs))
        reads, writes = self.reads | other.reads, self.writes | other.writes
        return Group(self.body + other.body, tuple(common), reads, writes, self.origins + other.origins)

    def repeated(self, index: Symbol) -> Group:
        """In a loop, a stage hands on to itself whatever it writes."""

        def is_steady(common: Common) -> bool:
            sizes = [common.extent, *(common.strides[buffer] for buffer in self.writes)]
            return all(size is not None and index not in dims.symbols(size) for size in sizes)

        return replace(self, body=(Turns(index, self.body),), common=tuple(filter(is_steady, self.common)))

    def shares(self, buffer: Buffer) -> tuple[int, tuple[tuple[Dim, Dim], ...]] | None:
        """How many elements of a buffer each item has, if that is fixed, and the digits that say whose."""
        digits = [
            (stride, each.extent) for each in self.common if (stride := each.strides[buffer]) is not None
        ]
        size = buffer.size // dims.product(extent for _, extent in digits)
        are_whole = all(dims.same(buffer.size % (stride * extent), 0) for stride, extent in digits)
        if len(digits) < len(self.common) or not isinstance(size, int) or not are_whole:
            return None
        # An outer stride is a multiple of an inner one, so any large sizes put them in order.
        return size, tuple(
            sorted(digits, key=lambda digit: -dims.evaluate(digit[0], defaultdict(lambda: 1 << 20)))
        )


def _agreed(ours: Dim | None, theirs: Dim | None) -> Dim | None:
    return ours if theirs is not None and dims.same(ours, theirs) else None


def _digit(access: Load | Store, axis: Symbol) -> Dim | None:
    """The stride `s` for which `offset // s % extent` is provably the axis."""
    stride = dims.stride(access.offset, axis)
    if stride is None or dims.same(stride, 0) or (isinstance(access, Load) and access.shift):
        return None
    if any(symbol.extent is not None for symbol in dims.symbols(stride)) or not dims.nonnegative(stride):
        return None
    inner = (access.offset - stride * axis.dim) % (stride * extent_of(axis))
    return stride if dims.nonnegative(stride - 1 - inner) else None
