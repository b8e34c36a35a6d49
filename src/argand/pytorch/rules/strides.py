"""`as_strided`, which reads the memory behind a view, where ONNX knows only the view."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from argand.pytorch.internals import optimization_hint
from argand.pytorch.nodes import Size, emit
from argand.pytorch.promote import operand
from argand.pytorch.rules.table import aten, rule
from argand.pytorch.sizes import same


def of_memory(
    input: Tensor, size: Sequence[Size], stride: Sequence[Size], storage_offset: Size = None
) -> Tensor:
    """Stands in while capturing: the same view, of a tensor that lies in memory as ONNX has it."""
    whole = input if input._base is None else input._base
    order = sorted(range(whole.ndim), key=lambda axis: -optimization_hint(whole.stride()[axis], 1 << 20))
    # PyTorch can follow a write through `as_strided` only if that is the first view taken.
    memory = whole if whole.is_contiguous() else whole.permute(order).view(-1)
    if memory.is_complex() != input.is_complex():
        memory = (
            torch.view_as_real(memory).view(-1)
            if memory.is_complex()
            else torch.view_as_complex(memory.view(-1, 2))
        )
    if not same(memory.storage_offset(), 0) or not memory.is_contiguous():
        raise NotImplementedError("as_strided reads around a detached view. Detach its result instead")
    return aten.as_strided(
        memory, size, stride, input.storage_offset() if storage_offset is None else storage_offset
    )


def _places(size: Sequence[Size], stride: Sequence[Size], offset: Size | None) -> Tensor:
    places = operand(0 if offset is None else offset, torch.int64)
    for length, step in zip(size, stride):
        places = places[..., None] + torch.arange(length) * step
    return places


@rule(aten.as_strided, aten.as_strided_copy)
def as_strided(
    out: Tensor, x: Tensor, size: Sequence[Size], stride: Sequence[Size], offset: Size = None
) -> Tensor:
    return emit("Gather", x.flatten(), _places(size, stride, offset), like=out)


@rule(aten.as_strided_scatter)
def as_strided_scatter(
    out: Tensor, x: Tensor, new: Tensor, size: Sequence[Size], stride: Sequence[Size], offset: Size = None
) -> Tensor:
    flat, places = x.flatten(), _places(size, stride, offset).flatten()
    return emit("ScatterElements", flat, places, new.flatten(), like=flat).reshape(x.shape)
