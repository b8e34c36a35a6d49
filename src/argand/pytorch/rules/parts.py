"""Operators of Argand's own domain, which take a complex tensor as two real ones."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from argand.pytorch.nodes import OWN_DOMAIN, Form, emit, emit_all


def own(op_type: str, *inputs: Any, like: Form | Tensor, **attributes: Any) -> Tensor:
    return emit(op_type, *inputs, like=like, domain=OWN_DOMAIN, **attributes)


def part_of(like: Form | Tensor) -> Form:
    """The form of a tensor's real or imaginary part."""
    return Form(like.dtype.to_real(), like.shape)


def in_parts(op_type: str, *inputs: Any, like: Form | Tensor, **attributes: Any) -> Tensor:
    """A node that gives a real result, or both parts of a complex one."""
    if not like.dtype.is_complex:
        return own(op_type, *inputs, like=like, **attributes)
    return torch.complex(
        *emit_all(op_type, *inputs, like=[part_of(like)] * 2, domain=OWN_DOMAIN, **attributes)
    )


def imaginary_parts(*tensors: Tensor) -> list[Tensor]:
    """The optional inputs that make an operator complex."""
    return [tensor.imag for tensor in tensors if tensor.is_complex()]
