"""One column's turn of Gauss-Jordan and of Cholesky elimination, for all the matrices of a batch at once.

A turn is elementwise work with no branch, so the same formula is a native loop's body and an ONNX Loop's.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from argand.ops.own.pair import Language, Pair, quotient, select


@dataclass(frozen=True)
class Elimination:
    p: Language
    axis: int
    """The axis of the rows. That of the columns is the next."""
    rows: Any
    """Each row's number, in a shape that broadcasts along `axis`."""

    def _row(self, matrix: Pair, index: Any) -> Pair:
        return matrix.map(lambda part: self.p.narrow(part, self.axis, index, 1))

    def _column(self, matrix: Pair, index: Any) -> Pair:
        return matrix.map(lambda part: self.p.narrow(part, self.axis + 1, index, 1))

    def _laid_flat(self, column: Any) -> Any:
        return self.p.expand_dims(self.p.squeeze(column, self.axis + 1), self.axis)

    def gauss_jordan(self, matrix: Pair, index: Any) -> Pair:
        """Clear column `index`, pivoting on its largest entry from the diagonal down."""
        p = self.p
        first, *others = map(abs, self._column(matrix, index).parts)
        sizes = p.where(self.rows >= index, sum(others, first), -1)
        chosen = p.equal(self.rows, p.argreduce("maximum", sizes, self.axis, keepdims=True))
        pivot = matrix.map(lambda part: p.reduce("add", p.where(chosen, part, 0), self.axis, keepdims=True))
        pivot = quotient(p, pivot, self._column(pivot, index))
        swapped = select(p, chosen, self._row(matrix, index), matrix)
        return select(p, p.equal(self.rows, index), pivot, swapped - self._column(swapped, index) * pivot)

    def cholesky(self, matrix: Pair, index: Any) -> Pair:
        """Make column `index` that of the factor, and take its outer product from the columns after it."""
        p = self.p
        column = self._column(matrix, index)
        root = p.sqrt(self._row(column, index).real)
        factor = Pair(
            p.where(self.rows >= index, column.real / root, 0),
            None if column.imag is None else p.where(self.rows > index, column.imag / root, 0),
        )
        rest = matrix - factor * factor.conj().map(self._laid_flat)
        return select(p, p.equal(self._laid_flat(self.rows), index), factor, rest)
