"""Bodies of the linear algebra operators: a Loop over the columns."""

from __future__ import annotations

from collections.abc import Callable

from argand.ops.own.elimination import Elimination
from argand.ops.own.pair import Pair
from argand.rewrite.draft import Draft, Term
from argand.types import dtypes


def _eliminated(d: Draft, matrix: Pair, step: Callable[[Elimination, Pair, Term], Pair]) -> Pair:
    size = d.size(matrix.real, -2)
    elimination = Elimination(d, -2, d.expand_dims(d.arange(size), -1))
    with d.nested() as scope:
        index, going = d.term(dtypes.INT64, shape=()), d.term(dtypes.BOOL, shape=())
        carried = matrix.map(lambda part: d.term(part.dtype))
        results = [d.op("Identity", going), *step(elimination, carried, d.expand_dims(index, 0)).parts]
    body = scope.graph((x.name for x in (index, going, *carried.parts)), (x.name for x in results), "column")
    final = matrix.map(lambda part: d.term(part.dtype))
    d.add("Loop", [d.squeeze(size, 0), d.constant(True), *matrix.parts], final.parts, {"body": body})
    return final


def solve(d: Draft, a: Term, b: Term, a_imag: Term | None = None, b_imag: Term | None = None) -> list[Term]:
    def spread(x: Term, other: Term) -> Term:
        return d.op("Expand", x, d.concatenate([d.op("Shape", other, end=-2), [1, 1]], 0))

    sides = zip(Pair(a, a_imag).parts, Pair(b, b_imag).parts)
    matrix = Pair(*(d.concatenate([spread(left, right), spread(right, left)], -1) for left, right in sides))
    solved = _eliminated(d, matrix, Elimination.gauss_jordan)
    return [d.narrow(part, -1, d.size(a, -1), d.size(b, -1)) for part in solved.parts]


def inverse(d: Draft, a: Term, a_imag: Term | None = None) -> list[Term]:
    numbers = d.arange(d.size(a, -1))
    identity = d.cast(d.equal(d.expand_dims(numbers, -1), numbers), a.dtype)
    return solve(d, a, identity, a_imag, identity * 0 if a_imag else None)


def cholesky(d: Draft, a: Term, a_imag: Term | None = None) -> list[Term]:
    return _eliminated(d, Pair(a, a_imag), Elimination.cholesky).parts
