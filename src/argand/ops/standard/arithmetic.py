"""Arithmetic on pairs of tensors, with NumPy's broadcasting."""

from argand.ops.annotations import Number, Tensor
from argand.ops.domains import standard
from argand.program import Value


@standard.op
def Add(a: Tensor[Number], b: Tensor[Number]) -> Tensor[Number]:
    return a + b


@Add.lower
def _add(a: Value, b: Value) -> Value:
    return a + b
