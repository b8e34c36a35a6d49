"""Loops that make a value a band at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from argand.program.builder import building, current, emit
from argand.program.control import Loop
from argand.program.graph import Value
from argand.program.movement import Region
from argand.schedule.ir import (
    Action,
    Assign,
    Buffer,
    Launch,
    Repeat,
    extent_of,
    parts,
    stores_of,
    symbols_in,
    walk,
)
from argand.types import dims
from argand.types.dims import Dim, Shape, Symbol


@dataclass(frozen=True)
class Bands(Loop):
    """A loop whose turns each make one `region` of its only result. They may run in any order, or at once."""

    region: Region


def in_bands(shape: Shape, axis: int, size: int, body: Callable[[Dim, Dim], Value]) -> Value:
    """A value of this shape, from `body(start, length)` for ranges of an axis. The last may be shorter."""
    whole = shape[axis]
    if dims.nonnegative(size - whole):
        return body(0, whole)
    index = current().trace.symbol(0, extent=dims.ceil_divide(whole, size))
    start = index.dim * size
    with building() as block:
        part = body(start, size if dims.same(whole % size, 0) else dims.minimum(size, whole - start))
        block.outputs = (part,)
    region = Region(
        tuple(start if at == axis else 0 for at in range(len(shape))), (1,) * len(shape), part.shape
    )
    return emit(Bands(index, block, False, region), [], part.dtype, shape)


def hoisted(actions: Sequence[Action], index: Symbol) -> tuple[list[Action], list[Action]]:
    """The launches that every turn would do alike, such as packing an operand, and all the rest."""
    varying = {
        index,
        *(
            a.symbol if isinstance(a, Assign) else a.index
            for a in walk(actions)
            if isinstance(a, Assign | Repeat)
        ),
    }

    def is_steady(action: Action) -> bool:
        pieces = list(parts(action))
        sizes = [
            x.size if isinstance(x, Buffer) else extent_of(x)
            for x in pieces
            if isinstance(x, Buffer) or (isinstance(x, Symbol) and x.extent is not None)
        ]
        return isinstance(action, Launch) and varying.isdisjoint(symbols_in(action) | dims.symbols(*sizes))

    steady = list(filter(is_steady, actions))
    while True:
        staying = [action for action in actions if action not in steady]
        changing = {x.buffer for a in walk(staying) if isinstance(a, Launch) for x in stores_of(a.kernel)}
        if len(kept := [action for action in steady if changing.isdisjoint(parts(action))]) == len(steady):
            return steady, staying
        steady = kept
