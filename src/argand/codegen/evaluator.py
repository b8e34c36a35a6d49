"""Turning a kernel's expressions into instructions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, TypeAlias

from argand.llvm import functions
from argand.llvm.language import Var, literal, select
from argand.schedule.ir import Apply, Expr, Load, Number, Position
from argand.types import dtypes
from argand.types.dims import Dim

Failure: TypeAlias = Literal["index", "division"]


class Evaluator:
    """A place in a kernel's loops. A back end says how to find positions and elements there, and to fail."""

    result: Var | None
    """What stands for `Result`."""
    _values: dict[Expr, Var]

    def position(self, dim: Dim) -> Var:
        raise NotImplementedError

    def load(self, load: Load) -> Var:
        raise NotImplementedError

    def fail_if(self, condition: Var, failure: Failure) -> None:
        """After a failure, no load that depends on data may take place."""
        raise NotImplementedError

    def value(self, expression: Expr) -> Var:
        """The expression here: a vector, or one number if all lanes agree."""
        if expression not in self._values:
            self._values[expression] = self._compute(expression)
        return self._values[expression]

    def assume(self, values: Mapping[Expr, Var]) -> None:
        """Give the results of a kernel that has more than one."""
        self._values.update(values)

    def _compute(self, expression: Expr) -> Var:
        match expression:
            case Number(number, dtype):
                return literal(number, dtypes.widened(dtype))
            case Position(dim):
                return self.position(dim)
            case Load():
                return self.load(expression)
            case Apply(function, operands, dtype):
                values = [self.value(operand) for operand in operands]
                lanes = max(value.lanes for value in values)
                return self.apply(function, dtype, *(value.repeated(lanes) for value in values))
        assert self.result is not None
        return self.result

    def apply(self, function: str, dtype: dtypes.DType, *values: Var) -> Var:
        if function == "cast":
            return functions.cast(values[0], dtype)
        if function == "index":
            index, size = values
            index = select(index < 0, index + size, index)
            self.fail_if((index < 0) | (index >= size), "index")
            return index
        if function in functions.DIVISIONS and dtype.kind in "iu":
            zero = values[1].equals(0)
            self.fail_if(zero, "division")
            values = values[0], select(zero, 1, values[1])  # For lanes and threads that go on.
        return functions.FUNCTIONS[function](*values)
