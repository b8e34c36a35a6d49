"""Bodies of the linear algebra operators: a Loop over the columns, or over Jacobi rotations."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from argand.model.draft import Draft, Term
from argand.ops.own.elimination import Elimination
from argand.ops.own.jacobi import MOST_SWEEPS, first_entry_positive, rotations
from argand.ops.own.pair import Pair, select
from argand.rewrite.bodies import elementwise
from argand.types import dtypes


def _looped(d: Draft, count: Term, starts: Sequence[Term], turn: Callable[..., Sequence[Term]]) -> list[Term]:
    """`turn(index, going, *state)` gives whether to go on, and the next state."""
    with d.nested() as scope:
        inputs = [d.term(dtypes.INT64, shape=()), d.term(dtypes.BOOL, shape=())]
        inputs += [d.term(start.dtype) for start in starts]
        results = [d.op("Identity", x) for x in turn(d.expand_dims(inputs[0], 0), *inputs[1:])]
    body = scope.graph((x.name for x in inputs), (x.name for x in results), "turn")
    final = [d.term(start.dtype) for start in starts]
    d.add("Loop", [d.squeeze(count, 0), d.constant(True), *starts], final, {"body": body})
    return final


def _eliminated(d: Draft, matrix: Pair, step: Callable[[Elimination, Pair, Term], Pair]) -> Pair:
    size = d.size(matrix.real, -2)
    elimination = Elimination(d, -2, d.expand_dims(d.arange(size), -1))

    def turn(index: Term, going: Term, *parts: Term) -> list[Term]:
        return [going, *step(elimination, Pair(*parts), index).parts]

    return Pair(*_looped(d, size, matrix.parts, turn))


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


def eigh(d: Draft, a: Term, a_imag: Term | None = None) -> list[Term]:
    size, lower = d.size(a, -1), Pair(a, a_imag)
    own, count = d.arange(size), len(lower.parts)
    rows = d.expand_dims(own, -1)
    on_diagonal = d.equal(rows, own)

    def hypot(x: Term, y: Term) -> Term:
        return elementwise.hypot(d, x, y)[0]

    def take(x: Term, places: Term, axis: int) -> Term:
        return d.op("Gather", x, places, axis=axis)

    def diagonal(x: Term) -> Term:
        return d.reduce("add", d.where(on_diagonal, x, 0), -1)

    def unfinished(matrix: Pair) -> Term:
        sizes = functools.reduce(operator.add, map(abs, matrix.parts))
        off, whole = (d.op("ReduceMax", x, [-2, -1]) for x in (d.where(on_diagonal, 0, sizes), sizes))
        large = d.cast(off > whole * float(np.finfo(a.dtype).eps), a.dtype)
        return d.op("ReduceSum", large, keepdims=0) > 0

    def turn(index: Term, going: Term, *state: Term) -> list[Term]:
        matrix, vectors = Pair(*state[:count]), Pair(*state[count:])
        partner = d.op("Mod", index + size - own, size)
        ties = matrix.map(lambda part: diagonal(take(part, partner, -1)))
        below = ties.map(lambda part: take(part, d.op("Max", own, partner), -1))
        values = diagonal(matrix.real)
        cosine, sine = rotations(d, hypot, own, partner, below, take(values, partner, -1) - values)

        def mixed(z: Pair, axis: int, sine: Pair) -> Pair:
            keep, share = (x.map(lambda part: d.expand_dims(part, -3 - axis)) for x in (cosine, sine))
            return z * keep + z.map(lambda part: take(part, partner, axis)) * share

        matrix = mixed(mixed(matrix, -1, sine), -2, sine.conj())
        return [unfinished(matrix), *matrix.parts, *mixed(vectors, -1, sine).parts]

    upper = lower.conj().map(lambda part: d.op("Einsum", part, equation="...ij->...ji"))
    identity = d.op("Expand", d.cast(on_diagonal, a.dtype), d.shape(a))
    starts = [*select(d, rows >= own, lower, upper).parts, identity, identity * 0][: 2 * count]
    state = _looped(d, size * MOST_SWEEPS, starts, turn)
    values, order = d.term(a.dtype), d.term(dtypes.INT64)
    d.add("TopK", [diagonal(state[0]), size], [values, order], {"largest": 0})
    columns = d.op("Expand", d.expand_dims(order, -2), d.shape(a))
    vectors = Pair(*(d.op("GatherElements", part, columns, axis=-1) for part in state[count:]))
    return [values, *first_entry_positive(d, hypot, vectors, -2, d.constant([0], dtypes.INT64)).parts]
