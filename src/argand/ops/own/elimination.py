"""One column's turn of Gauss-Jordan and of Cholesky elimination. Matrices are [rows, columns, batch].

A turn is elementwise work with no branch, so all the matrices of a batch take it at once.
"""

from __future__ import annotations

from argand import native as xp
from argand.ops.own.pair import Pair, quotient, select
from argand.types.dims import Dim


def _row(matrix: Pair, index: Dim) -> Pair:
    return matrix.map(lambda part: xp.narrow(part, 0, index, 1))


def _column(matrix: Pair, index: Dim) -> Pair:
    return matrix.map(lambda part: xp.narrow(part, 1, index, 1))


def gauss_jordan(matrix: Pair, index: Dim) -> Pair:
    """Clear column `index`, pivoting on its largest entry from the diagonal down."""
    rows = xp.positions(matrix.real.shape, 0)
    first, *others = map(abs, _column(matrix, index).parts)
    sizes = xp.where(rows >= index, sum(others, first), -1)
    chosen = xp.equal(rows, xp.argreduce("maximum", sizes, 0, keepdims=True))
    pivot = matrix.map(lambda part: xp.reduce("add", xp.where(chosen, part, 0), 0, keepdims=True))
    pivot = quotient(pivot, _column(pivot, index))
    swapped = select(chosen, _row(matrix, index), matrix)
    return select(xp.equal(rows, index), pivot, swapped - _column(swapped, index) * pivot)


def cholesky(matrix: Pair, index: Dim) -> Pair:
    """Make column `index` that of the factor, and take its outer product from the columns after it."""
    rows, columns = (xp.positions(matrix.real.shape, axis) for axis in (0, 1))
    column = _column(matrix, index)
    root = xp.sqrt(_row(column, index).real)
    factor = Pair(
        xp.where(rows >= index, column.real / root, 0),
        None if column.imag is None else xp.where(rows > index, column.imag / root, 0),
    )
    rest = matrix - factor * factor.conj().map(lambda part: xp.expand_dims(xp.squeeze(part, 1), 0))
    return select(xp.equal(columns, index), factor, rest)
