"""Eigenvalues and eigenvectors of Hermitian matrices, by Jacobi rotations. Matrices are [n, n, batch]."""

from __future__ import annotations

import numpy as np

from argand import program as p
from argand.ops.own.pair import Pair, select
from argand.program import Value
from argand.types.dims import Dim

_MOST_SWEEPS = 30
"""Convergence is quadratic, and ten sweeps are nearly always enough."""


def diagonalise(lower: Pair) -> tuple[Value, Pair]:
    """The rising eigenvalues, [n, batch], and their vectors as columns, from a lower triangle."""
    shape, count = lower.real.shape, len(lower.parts)
    rows, columns, batch = (p.positions(shape, axis) for axis in range(3))
    matrix = select(rows >= columns, lower, lower.conj().map(lambda part: p.transpose(part, [1, 0, 2])))
    identity = p.broadcast_to(p.cast(p.equal(rows, columns), lower.real.dtype), shape)
    start = [*matrix.parts, identity, p.full(shape, 0, identity.dtype)][: 2 * count]

    def rotate(turn: Dim, *state: Value) -> p.Turn:
        matrix, vectors = _rotated(Pair(*state[:count]), Pair(*state[count:]), turn)
        return p.Turn([*matrix.parts, *vectors.parts])

    def sweep(_: Dim, *state: Value) -> p.Turn:
        state = p.loop(shape[0], state, rotate)
        sizes = _magnitude(Pair(*state[:count]))
        off_diagonal = p.reduce("maximum", p.where(p.equal(rows, columns), 0, sizes), (0, 1))
        floor = p.reduce("maximum", sizes, (0, 1)) * float(np.finfo(sizes.dtype).eps)
        return p.Turn(state, proceed=p.reduce("add", p.cast(off_diagonal > floor, np.int64)) > 0)

    state = p.loop(_MOST_SWEEPS, start, sweep)
    diagonal = p.gather(state[0], [columns, columns, batch])
    order = p.argsort(diagonal, 1)
    vectors = Pair(*state[count:]).map(lambda part: p.gather(part, [rows, order, batch]))
    return p.gather(state[0], [order, order, batch])[0], _first_entry_positive(vectors)


def _magnitude(z: Pair) -> Value:
    return abs(z.real) if z.imag is None else p.hypot(z.real, z.imag)


def _rotated(matrix: Pair, vectors: Pair, turn: Dim) -> tuple[Pair, Pair]:
    """Clear every entry (i, j) with i + j = `turn` modulo n. Their rotations touch different planes."""
    size = matrix.real.shape[0]
    own, batch = p.arange(size)[:, None], p.positions(matrix.real.shape[1:], 1)
    partner = (turn + size - own) % size

    def entries(part: Value, row: Value, column: Value) -> Value:
        return p.gather(part, [row, column, batch])

    # Both partners read one entry, so that their rotations are exactly orthogonal.
    below = matrix.map(lambda part: entries(part, p.maximum(own, partner), p.minimum(own, partner)))
    gap = entries(matrix.real, partner, partner) - entries(matrix.real, own, own)
    cosine, sine = _rotations(own, partner, below, gap)

    def mixed(z: Pair, axis: int, sine: Pair) -> Pair:
        keep, take = (factor.map(lambda part: p.expand_dims(part, 1 - axis)) for factor in (cosine, sine))
        return z * keep + z.map(lambda part: p.take(part, partner[:, 0], axis)) * take

    return mixed(mixed(matrix, 1, sine), 0, sine.conj()), mixed(vectors, 1, sine)


def _rotations(own: Value, partner: Value, below: Pair, gap: Value) -> tuple[Pair, Pair]:
    """Each row's cosine and sine, from the entry that ties it to its partner and the gap on the diagonal."""
    coupling, gap = select(own < partner, below, below.conj()), gap * 0.5
    reach = abs(gap) + p.hypot(gap, _magnitude(coupling))
    reach = p.where((gap > 0) | (p.equal(gap, 0) & (own < partner)), -reach, reach)
    idle = p.equal(own, partner) | p.equal(reach, 0)
    tangent = coupling.map(lambda part: p.where(idle, 0, part / reach))
    cosine = Pair(1 / p.sqrt(1 + (tangent * tangent.conj()).real))
    return cosine, tangent * cosine


def _first_entry_positive(vectors: Pair) -> Pair:
    first = vectors.map(lambda part: p.narrow(part, 0, 0, 1))
    size = _magnitude(first)
    phase = first.conj().map(lambda part: p.where(size > 0, part / size, 0))
    return vectors * Pair(p.where(size > 0, phase.real, 1), phase.imag)
