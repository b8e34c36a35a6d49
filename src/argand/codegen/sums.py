"""Long float32 sums that do not drift.

Each addition rounds by a share of the total so far, so one chain of `n` like terms ends `n / 5e7` off. Here a
chain is cut after a short run, and the runs are added up apart: in float64, if there may be many.
"""

from __future__ import annotations

from collections.abc import Sequence

from argand.llvm.language import Var, Variable, literal, when
from argand.types import dims
from argand.types.dims import Dim
from argand.types.dtypes import BOOL, FLOAT32, FLOAT64

_FEW_RUNS = 32


class Runs:
    """Watches over variables to each of which at most `terms` are added. It writes nothing for short sums."""

    def __init__(self, variables: Sequence[Variable], terms: Dim, run: int) -> None:
        self._variables, self._run = variables, run
        self._totals: list[Variable] = []
        if variables[0].value.dtype == FLOAT32 and not dims.nonnegative(run - terms):
            self._dtype = FLOAT32 if dims.nonnegative(_FEW_RUNS * run - terms) else FLOAT64
            self._totals = [Variable(literal(0, self._dtype, variable.value.lanes)) for variable in variables]
            self._left, self._was_cut = Variable(run), Variable(literal(False, BOOL))

    def count(self, terms: int = 1) -> None:
        """Note that each variable has gained so many terms."""
        if self._totals:
            self._left.value -= terms
            with when(self._left.value <= 0):
                for variable, total in zip(self._variables, self._totals):
                    total.value += variable.value.to(self._dtype)
                    variable.value = 0
                self._left.value, self._was_cut.value = self._run, True

    def finish(self) -> list[Var]:
        if self._totals:
            with when(self._was_cut.value):
                for variable, total in zip(self._variables, self._totals):
                    variable.value = (total.value + variable.value.to(self._dtype)).to(FLOAT32)
        return [variable.value for variable in self._variables]
