"""Eigenvalues and eigenvectors of Hermitian matrices, by Jacobi rotations. Matrices are [n, n, batch]."""

from __future__ import annotations

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.own.pair import Pair, select
from argand.types.dims import Dim

_MOST_SWEEPS = 30
"""Convergence is quadratic, and ten sweeps are nearly always enough."""


def diagonalise(lower: Pair) -> tuple[Value, Pair]:
    """The rising eigenvalues, [n, batch], and their vectors as columns, from a lower triangle."""
    shape, count = lower.real.shape, len(lower.parts)
    rows, columns, batch = (xp.positions(shape, axis) for axis in range(3))
    matrix = select(rows >= columns, lower, lower.conj().map(lambda part: xp.transpose(part, [1, 0, 2])))
    identity = xp.broadcast_to(xp.cast(xp.equal(rows, columns), lower.real.dtype), shape)
    start = [*matrix.parts, identity, xp.full(shape, 0, identity.dtype)][: 2 * count]

    def rotate(turn: Dim, *state: Value) -> xp.Turn:
        matrix, vectors = _rotated(Pair(*state[:count]), Pair(*state[count:]), turn)
        return xp.Turn([*matrix.parts, *vectors.parts])

    def sweep(_: Dim, *state: Value) -> xp.Turn:
        state = xp.loop(shape[0], state, rotate)
        sizes = _magnitude(Pair(*state[:count]))
        off_diagonal = xp.reduce("maximum", xp.where(xp.equal(rows, columns), 0, sizes), (0, 1))
        floor = xp.reduce("maximum", sizes, (0, 1)) * float(np.finfo(sizes.dtype).eps)
        return xp.Turn(state, proceed=xp.reduce("add", xp.cast(off_diagonal > floor, np.int64)) > 0)

    state = xp.loop(_MOST_SWEEPS, start, sweep)
    diagonal = xp.gather(state[0], [columns, columns, batch])
    order = xp.argsort(diagonal, 1)
    vectors = Pair(*state[count:]).map(lambda part: xp.gather(part, [rows, order, batch]))
    return xp.gather(state[0], [order, order, batch])[0], _first_entry_positive(vectors)


def _magnitude(z: Pair) -> Value:
    return abs(z.real) if z.imag is None else xp.hypot(z.real, z.imag)


def _rotated(matrix: Pair, vectors: Pair, turn: Dim) -> tuple[Pair, Pair]:
    """Clear every entry (i, j) with i + j = `turn` modulo n. Their rotations touch different planes."""
    size = matrix.real.shape[0]
    own, batch = xp.arange(size)[:, None], xp.positions(matrix.real.shape[1:], 1)
    partner = (turn + size - own) % size

    def entries(part: Value, row: Value, column: Value) -> Value:
        return xp.gather(part, [row, column, batch])

    # Both partners read one entry, so that their rotations are exactly orthogonal.
    below = matrix.map(lambda part: entries(part, xp.maximum(own, partner), xp.minimum(own, partner)))
    gap = entries(matrix.real, partner, partner) - entries(matrix.real, own, own)
    cosine, sine = _rotations(own, partner, below, gap)

    def mixed(z: Pair, axis: int, sine: Pair) -> Pair:
        keep, take = (factor.map(lambda part: xp.expand_dims(part, 1 - axis)) for factor in (cosine, sine))
        return z * keep + z.map(lambda part: xp.take(part, partner[:, 0], axis)) * take

    return mixed(mixed(matrix, 1, sine), 0, sine.conj()), mixed(vectors, 1, sine)


def _rotations(own: Value, partner: Value, below: Pair, gap: Value) -> tuple[Pair, Pair]:
    """Each row's cosine and sine, from the entry that ties it to its partner and the gap on the diagonal."""
    coupling, gap = select(own < partner, below, below.conj()), gap * 0.5
    reach = abs(gap) + xp.hypot(gap, _magnitude(coupling))
    reach = xp.where((gap > 0) | (xp.equal(gap, 0) & (own < partner)), -reach, reach)
    idle = xp.equal(own, partner) | xp.equal(reach, 0)
    tangent = coupling.map(lambda part: xp.where(idle, 0, part / reach))
    cosine = Pair(1 / xp.sqrt(1 + (tangent * tangent.conj()).real))
    return cosine, tangent * cosine


def _first_entry_positive(vectors: Pair) -> Pair:
    first = vectors.map(lambda part: xp.narrow(part, 0, 0, 1))
    size = _magnitude(first)
    phase = first.conj().map(lambda part: xp.where(size > 0, part / size, 0))
    return vectors * Pair(xp.where(size > 0, phase.real, 1), phase.imag)
