"""A digest of all that a program computes, however it was made."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from argand.program.builder import compact
from argand.program.external import Callee
from argand.program.graph import Program, Value
from argand.types.dims import Compound, Symbol, Symbolic


def digests(program: Program) -> tuple[str, str]:
    """One that leaves out the hints of its symbols, which bear only on speed, and one that has them too."""
    walk, digest = _Walk(), hashlib.sha256()
    for word in walk.words(program):
        digest.update(ascii(word).encode() + b" ")
    plain = digest.hexdigest()
    digest.update(ascii([symbol.hint for symbol in walk.symbols]).encode())
    return plain, digest.hexdigest()


class _Walk:
    """It goes by the fields of records, so that it cannot miss one that a new primitive brings."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}
        self.symbols: list[Symbol] = []

    def words(self, x: Any) -> Iterator[object]:
        if isinstance(x, str | bytes | int | float | np.generic | np.dtype | None):
            yield x
            return
        if isinstance(x, Value | Symbol | np.ndarray):
            if id(x) in self._numbers:
                yield "again", self._numbers[id(x)]
                return
            self._numbers[id(x)] = len(self._numbers)
        parts = self._parts(x)
        yield type(x).__name__, len(parts)
        for part in parts:
            yield from self.words(part)

    def _parts(self, x: Any) -> list[Any]:
        match x:
            case tuple() | list():
                return list(x)
            case dict():
                return list(x.items())
            case Value():
                return [x.dtype, x.shape, x.known]
            case np.ndarray() if x.dtype == object:
                return [x.shape, x.ravel().tolist()]
            case np.ndarray():
                held = np.ascontiguousarray(compact(x))
                return [
                    x.dtype,
                    x.shape,
                    held.shape,
                    hashlib.sha256(held.reshape(-1).view(np.uint8).data).digest(),
                ]
            case Symbolic():
                return sorted(x.terms.items(), key=lambda term: term[0])
            case Symbol():
                self.symbols.append(x)
                return [x.key, x.interval, x.extent]
            case Callee():
                return []
            case Compound():
                return [x.function, x.left, x.right]
        return [getattr(x, field.name) for field in dataclasses.fields(x)]
