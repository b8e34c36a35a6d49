"""One column's turn of Gauss-Jordan and of Cholesky elimination. Matrices are [rows, columns, batch].

A turn is elementwise work with no branch, so all the matrices of a batch take it at once.
"""

from __future__ import annotations

from argand import program as p
from argand.ops.own.pair import Pair, quotient, select
from argand.types.dims import Dim


def _row(matrix: Pair, index: Dim) -> Pair:
    return matrix.map(lambda part: p.narrow(part, 0, index, 1))


def _column(matrix: Pair, index: Dim) -> Pair:
    return matrix.map(lambda part: p.narrow(part, 1, index, 1))


def gauss_jordan(matrix: Pair, index: Dim) -> Pair:
    """Clear column `index`, pivoting on its largest entry from the diagonal down."""
    rows = p.positions(matrix.real.shape, 0)
    first, *others = map(abs, _column(matrix, index).parts)
    sizes = p.where(rows >= index, sum(others, first), -1)
    chosen = p.equal(rows, p.argreduce("maximum", sizes, 0, keepdims=True))
    pivot = matrix.map(lambda part: p.reduce("add", p.where(chosen, part, 0), 0, keepdims=True))
    pivot = quotient(pivot, _column(pivot, index))
    swapped = select(chosen, _row(matrix, index), matrix)
    return select(p.equal(rows, index), pivot, swapped - _column(swapped, index) * pivot)


def cholesky(matrix: Pair, index: Dim) -> Pair:
    """Make column `index` that of the factor, and take its outer product from the columns after it."""
    rows, columns = (p.positions(matrix.real.shape, axis) for axis in (0, 1))
    column = _column(matrix, index)
    root = p.sqrt(_row(column, index).real)
    factor = Pair(
        p.where(rows >= index, column.real / root, 0),
        None if column.imag is None else p.where(rows > index, column.imag / root, 0),
    )
    rest = matrix - factor * factor.conj().map(lambda part: p.expand_dims(p.squeeze(part, 1), 0))
    return select(p.equal(columns, index), factor, rest)
