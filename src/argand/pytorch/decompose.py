"""PyTorch's ways of saying one operator in terms of others."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from argand.pytorch.internals import OpOverload, decomposition_table


def decomposition(op: OpOverload) -> Callable[..., Any] | None:
    if op.namespace == "prims":
        return getattr(op, "impl_aten", None)
    if op._can_decompose():
        return op.decompose
    return decomposition_table.get(op)


@cache
def out_of_place(op: OpOverload) -> OpOverload | None:
    """For an operator such as `add_`, the one that takes the same arguments and returns a new tensor."""
    name = op.overloadpacket.__name__
    if not name.endswith("_") or not op._schema.is_mutable:
        return None
    packet = getattr(getattr(torch.ops, op.namespace), name[:-1], None)
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return next((other for other in overloads if _parameters(other) == _parameters(op)), None)


def _parameters(op: OpOverload) -> list[tuple[str, str]]:
    return [(argument.name, str(argument.type)) for argument in op._schema.arguments]
