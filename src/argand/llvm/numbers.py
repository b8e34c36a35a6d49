"""Dimensions in generated code."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from argand.llvm.functions import floor_divide
from argand.llvm.language import Var, literal, maximum, minimum, select
from argand.llvm.language.writer import writer
from argand.types import dims
from argand.types.dims import Atom, Compound, Dim, Symbol, Symbolic
from argand.types.dtypes import FLOAT64, INT64

_SAFE = 2.0**62


def evaluate(dim: Dim, value_of: Callable[[Symbol], Var]) -> Var:
    """The terms of outer loops come first, so that LLVM can lift their sum out of inner ones."""
    if not isinstance(dim, Symbolic):
        return literal(_wrapped(dim))
    total = None
    for monomial, factor in sorted(dim.terms.items(), key=lambda term: _age(term[0])):
        term = literal(_wrapped(factor))
        for place, atom in enumerate(sorted(monomial, key=lambda atom: _age((atom,)))):
            value = _atom(atom, value_of)
            term = value if place == 0 and factor == 1 else value * term
        total = term if total is None else total + term
    assert total is not None
    return total


def _wrapped(number: int) -> int:
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


def _age(monomial: tuple[Atom, ...]) -> tuple[bool, list[Symbol]]:
    """Sorts terms by their newest loop, with the constant last."""
    loops = [symbol for atom in monomial for symbol in atom.dim.symbols if symbol.extent is not None]
    return not monomial, sorted(loops)[-1:]


def _atom(atom: Atom, value_of: Callable[[Symbol], Var]) -> Var:
    if isinstance(atom, Symbol):
        return value_of(atom)
    assert isinstance(atom, Compound)
    # The offsets of an unrolled tile share long divisions, which would take long to write each time.
    values = {symbol: value_of(symbol) for symbol in sorted(atom.dim.symbols)}
    if (known := writer().recall(key := (atom, *(x.text for x in values.values())))) is not None:
        return known
    return writer().remember(key, _compound(atom, values.__getitem__))


def _compound(atom: Compound, value_of: Callable[[Symbol], Var]) -> Var:
    left, right = evaluate(atom.left, value_of), evaluate(atom.right, value_of)
    if atom.function != "floordiv":
        return minimum(left, right) if atom.function == "min" else maximum(left, right)
    (left_low, left_high), (right_low, right_high) = dims.interval(atom.left), dims.interval(atom.right)
    if left_low >= 0 and right_low >= 0:
        unsigned = np.uint32 if max(left_high, right_high) < 1 << 32 else np.uint64
        if right_low == 0:
            left, right = select(right.equals(0), 0, left), maximum(right, 1)
        return (left.to(unsigned) // right.to(unsigned)).to(INT64)
    return select(right.equals(0), 0, floor_divide(left, select(right.equals(0), 1, right)))


def overflows(dim: Dim, value_of: Callable[[Symbol], Var]) -> Var | None:
    """Whether some step in evaluating `dim` leaves the range of int64, or `None` if none can."""
    tests = []
    for part in _polynomials(dim):
        if sum(max(map(abs, dims.interval(Symbolic(dict([term]))))) for term in part.terms.items()) >= _SAFE:
            size = literal(0, FLOAT64)
            for monomial, factor in part.terms.items():
                term = literal(abs(factor), FLOAT64)
                for atom in monomial:
                    term *= abs(_atom(atom, value_of).to(FLOAT64))
                size += term
            tests.append(size >= _SAFE)
    for test in tests[1:]:
        tests[0] |= test
    return tests[0] if tests else None


def _polynomials(dim: Dim) -> Iterator[Symbolic]:
    if isinstance(dim, Symbolic):
        yield dim
        for atom in dim.atoms():
            if isinstance(atom, Compound):
                yield from (*_polynomials(atom.left), *_polynomials(atom.right))
