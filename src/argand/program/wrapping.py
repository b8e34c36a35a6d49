"""Where a tensor's integers are held as dimensions. Data wraps around, and a `Dim` does not."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from argand.types import dims
from argand.types.dims import Atom, Condition, Dim, Symbol, Symbolic
from argand.types.dtypes import DType


def guards_against_wrapping(numbers: Iterable[Dim], dtype: DType) -> list[Condition] | None:
    """What must hold for all of `numbers` to fit in `dtype`. `None` if it fails in the run being planned."""
    limits, guards = np.iinfo(dtype), []
    for number in numbers:
        low, high = dims.interval(number)
        if limits.min <= low and high <= limits.max:
            continue
        if not isinstance(number, Symbolic):
            return None
        for atoms, factor in number.terms.items():
            # Each term keeps to its share, found by division so that the guard itself cannot overflow.
            room: Dim = limits.max // 4 // len(number.terms) // abs(factor)
            for atom in atoms:
                room = room // dims.maximum(_reach(atom), 1)
            if dims.actual(room) < 1:
                return None
            if isinstance(guard := room >= 1, Condition):
                guards.append(guard)
    return guards


def _reach(atom: Atom) -> Dim:
    """A bound on its magnitude that holds for every turn of a loop."""
    if isinstance(atom, Symbol):
        return abs(atom.dim) if atom.extent is None else _magnitude(atom.extent)
    if all(symbol.extent is None for symbol in atom.dim.symbols):
        return abs(atom.dim)
    assert isinstance(atom, dims.Compound)
    return _magnitude(atom.left) + (0 if atom.function == "floordiv" else _magnitude(atom.right))


def _magnitude(dim: Dim) -> Dim:
    terms = dim.terms if isinstance(dim, Symbolic) else {(): dim}
    return sum(abs(factor) * dims.product(map(_reach, atoms)) for atoms, factor in terms.items())
