"""Long float32 sums that do not drift.

Each addition rounds by a share of the total so far, so one chain of `n` like terms ends `n / 5e7` off. Here a
chain is cut after a short run, and the runs are added up apart: in float64, if there may be many.
"""

from __future__ import annotations

from collections.abc import Sequence

from argand.llvm.language import Cell, Var, literal, when
from argand.types import dims
from argand.types.dims import Dim
from argand.types.dtypes import BOOL, FLOAT32, FLOAT64

_FEW_RUNS = 32


class Runs:
    """Watches over cells to each of which at most `terms` are added. It writes nothing for short sums."""

    def __init__(self, cells: Sequence[Cell], terms: Dim, run: int) -> None:
        self._cells, self._run = cells, run
        self._totals: list[Cell] = []
        if cells[0].value.dtype == FLOAT32 and not dims.nonnegative(run - terms):
            self._dtype = FLOAT32 if dims.nonnegative(_FEW_RUNS * run - terms) else FLOAT64
            self._totals = [Cell(literal(0, self._dtype, cell.value.lanes)) for cell in cells]
            self._left, self._was_cut = Cell(run), Cell(literal(False, BOOL))

    def count(self, terms: int = 1) -> None:
        """Note that each cell has gained so many terms."""
        if self._totals:
            self._left.value -= terms
            with when(self._left.value <= 0):
                for cell, total in zip(self._cells, self._totals):
                    total.value += cell.value.to(self._dtype)
                    cell.value = 0
                self._left.value, self._was_cut.value = self._run, True

    def finish(self) -> list[Var]:
        if self._totals:
            with when(self._was_cut.value):
                for cell, total in zip(self._cells, self._totals):
                    cell.value = (total.value + cell.value.to(self._dtype)).to(FLOAT32)
        return [cell.value for cell in self._cells]
