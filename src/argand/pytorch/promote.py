"""PyTorch mixes dtypes, and ONNX does not: each operand is converted before its operator is written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.internals import OpOverload, TypePromotionTable, dtype_to_type
from argand.pytorch.nodes import translator
from argand.pytorch.sizes import SYMBOLIC


def operand(value: Any, dtype: torch.dtype) -> Tensor:
    """A tensor or a number, as a tensor of this dtype."""
    if not isinstance(value, Tensor):
        return translator().scalar(value, dtype)
    return value if value.dtype == dtype else value.to(dtype)  # Even an idle `to` would be translated.


def promoted(
    op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """An operator's arguments in the dtype that PyTorch computes it in."""
    args, kwargs = list(args), dict(kwargs)
    if rule := _table().get_rule(op.overloadpacket):
        plan = rule.preview_type_promotion(tuple(args), kwargs)
        for at, dtype in plan.args_dtypes.items():
            args[at] = _converted(args[at], dtype, op._schema.arguments[at])
        for parameter in op._schema.arguments:
            if wanted := plan.kwargs_dtypes.get(parameter.name):
                kwargs[parameter.name] = _converted(kwargs[parameter.name], wanted, parameter)
    elif op.namespace == "prims" and torch.Tag.pointwise in op.tags:
        dtype = [arg.dtype for arg in args if isinstance(arg, Tensor)][-1]
        args = [arg if isinstance(arg, Tensor) else operand(arg, dtype) for arg in args]
    return args, kwargs


def _converted(value: Any, dtype: torch.dtype, parameter: torch.Argument) -> Any:
    if isinstance(value, list | tuple):
        return [_converted(item, dtype, parameter) for item in value]
    if isinstance(value, (Tensor, *SYMBOLIC)) or "Tensor" in str(parameter.type):
        return operand(value, dtype)
    return dtype_to_type(dtype)(value)


@cache
def _table() -> TypePromotionTable:
    return TypePromotionTable()
