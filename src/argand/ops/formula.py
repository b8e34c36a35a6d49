"""Operators whose one formula is both the NumPy kernel and the lowering."""

from typing import Any, TypeAlias

from argand import program
from argand.ops import eager
from argand.ops.framework.operator import Operator

Data: TypeAlias = Any
"""An array in a kernel, and a program value in a lowering."""


def namespace(x: Any) -> Any:
    """The functions that suit `x`: those of `argand.program` for a value, and their twins for an array."""
    return program if isinstance(x, program.Value) else eager


def formula(operator: Operator) -> Operator:
    """Make the kernel the lowering too. It must compute through `namespace` alone."""
    operator.lower(operator.definitions[0])
    return operator
