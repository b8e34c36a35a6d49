"""Operators whose one formula is both the NumPy kernel and the lowering."""

from typing import Any, TypeAlias

from argand import native
from argand.ops.framework.operator import Operator

Data: TypeAlias = Any
"""An array in a kernel, and a program value in a lowering."""


def namespace(x: Any) -> Any:
    """`argand.native`, which suits any `x`. It stays for formulas that were written to ask for it."""
    return native


def formula(operator: Operator) -> Operator:
    """Make the kernel the lowering too. It must compute through `argand.native` and other operators alone."""
    operator.lower(operator.definitions[0])
    return operator
