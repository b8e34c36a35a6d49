"""Operands of a kind that PyTorch's translation, or ORT's kernel, does not take."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.internals import OpOverload
from argand.pytorch.promote import operand
from argand.pytorch.rules.table import aten, overloads, rule
from argand.pytorch.sizes import SYMBOLIC

_NARROW = (torch.bool, torch.uint8, torch.int8, torch.int16)
_COMPARING = """
    max min amax amin argmax argmin maximum minimum clamp clamp_min clamp_max sort topk where masked_fill
    neg tril triu
"""


def _as_int32(op: OpOverload, outs: Any, *args: Any, **kwargs: Any) -> Any:
    """The translator casts each result back."""
    if (outs if isinstance(outs, Tensor) else outs[0]).dtype.is_floating_point:
        return NotImplemented
    narrow = [
        isinstance(arg, Tensor) and arg.dtype in _NARROW and parameter.name not in ("condition", "mask")
        for arg, parameter in zip(args, op._schema.arguments)
    ]
    if not any(narrow):
        return NotImplemented
    return op(*(arg.int() if is_narrow else arg for arg, is_narrow in zip(args, narrow)), **kwargs)


for _operator in overloads(_COMPARING):
    rule(_operator)(partial(_as_int32, _operator))


def _size_as_tensor(packet: Any, out: Tensor, x: Tensor, number: Any) -> Tensor:
    return (
        packet(x.to(out.dtype), operand(number, out.dtype))
        if isinstance(number, SYMBOLIC)
        else NotImplemented
    )


for _name in (
    "remainder",
    "fmod",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "__and__",
    "__or__",
    "__xor__",
):
    rule(getattr(aten, _name).Scalar)(partial(_size_as_tensor, getattr(aten, _name)))


@rule(aten.ceil, aten.floor, aten.round.default, aten.trunc)
def already_whole(out: Tensor, x: Tensor) -> Tensor:
    return NotImplemented if x.is_floating_point() else x
