"""Reading and writing by indices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.internals import OpOverload
from argand.pytorch.nodes import emit
from argand.pytorch.rules.indexing import cut
from argand.pytorch.rules.table import aten, rule
from argand.pytorch.sizes import same

_REDUCTIONS = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}


def _with_long_indices(
    op: OpOverload, out: Tensor, x: Tensor, indices: Any, *args: Any, **kwargs: Any
) -> Tensor:
    """PyTorch also indexes by int32, and by uint8 as a mask. GatherND and ScatterND do not."""
    wanted = {torch.int32: torch.int64, torch.uint8: torch.bool}
    if not any(index is not None and index.dtype in wanted for index in indices):
        return NotImplemented
    indices = [None if index is None else index.to(wanted.get(index.dtype, index.dtype)) for index in indices]
    return op(x, indices, *args, **kwargs)


for _operator in (
    aten.index.Tensor,
    aten._unsafe_index.Tensor,
    aten.index_put.default,
    aten._unsafe_index_put.default,
):
    rule(_operator)(partial(_with_long_indices, _operator))


@rule(aten.index.Tensor, aten._unsafe_index.Tensor)
def index_one_axis(out: Tensor, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """PyTorch's translation would transpose the whole tensor twice."""
    (axis, index), *others = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if others or index.dtype != torch.int64:
        return NotImplemented
    return emit("Gather", x, index, like=out, axis=axis)


@rule(aten.index_put)
def put_by_masks(
    out: Tensor, x: Tensor, indices: Sequence[Tensor | None], new: Tensor, accumulate: bool = False
) -> Tensor:
    """One mask, wherever it stands, is a choice. Otherwise each mask becomes the indices that it picks."""
    (axis, mask), *others = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if not any(index is not None and index.dtype == torch.bool for index in indices):
        return NotImplemented
    after = x.ndim - axis - mask.ndim
    if not others and (new.ndim <= after or same(new.shape[-1 - after], 1)):
        if new.ndim > after:
            new = new.unflatten(-1 - after, [1] * mask.ndim)
        return torch.where(mask.reshape(*mask.shape, *[1] * after), x + new if accumulate else new, x)
    picked = [
        line
        for index in indices
        for line in (
            index.nonzero().unbind(1) if index is not None and index.dtype == torch.bool else [index]
        )
    ]
    return aten.index_put(x, picked, new, accumulate)


@rule(aten.take)
def take(out: Tensor, x: Tensor, places: Tensor) -> Tensor:
    return emit("Gather", x.flatten(), places, like=out)


@rule(aten.index_reduce)
def index_reduce(
    out: Tensor, x: Tensor, axis: int, index: Tensor, new: Tensor, how: str, *, include_self: bool = True
) -> Tensor:
    places = index.long().reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)).expand(new.shape)
    return x.scatter_reduce(axis, places, new, how, include_self=include_self)


def _within(new: Tensor, index: Tensor) -> Tensor:
    """PyTorch lets the source be larger than the indices, and ONNX does not."""
    for axis, size in enumerate(index.shape):
        new = cut(new, axis, 0, size)
    return new


@rule(aten.scatter.src)
def scatter(out: Tensor, x: Tensor, axis: int, index: Tensor, new: Tensor) -> Tensor:
    return emit("ScatterElements", x, index, _within(new, index), like=out, axis=axis) if x.ndim else new


@rule(aten.scatter_add)
def scatter_add(out: Tensor, x: Tensor, axis: int, index: Tensor, new: Tensor) -> Tensor:
    return scatter_reduce(out, x, axis, index, new, "sum")


@rule(aten.scatter.reduce, aten.scatter.value_reduce)
def scatter_and_combine(out: Tensor, x: Tensor, axis: int, index: Tensor, new: Any, *, reduce: str) -> Tensor:
    if x.is_complex():
        return NotImplemented
    new = new if isinstance(new, Tensor) else torch.full_like(index, new, dtype=x.dtype)
    return x.scatter_reduce(axis, index, new, {"add": "sum", "multiply": "prod"}[reduce])


@rule(aten.scatter_reduce)
def scatter_reduce(
    out: Tensor, x: Tensor, axis: int, index: Tensor, new: Tensor, how: str, *, include_self: bool = True
) -> Tensor:
    """PyTorch's translation overwrites, in place of taking a mean."""
    if not x.ndim or x.is_complex() or x.dtype == torch.bool:
        return NotImplemented
    new = _within(new, index)

    def scattered(into: Tensor, terms: Tensor, reduction: str) -> Tensor:
        return emit("ScatterElements", into, index, terms, like=into, axis=axis, reduction=reduction)

    start = x
    if not include_self:
        # Any one of a place's terms is neutral to their maximum or minimum.
        neutral = new if how in ("amax", "amin") else torch.full_like(new, how == "prod")
        start = scattered(x, neutral, "none")
    total = scattered(start, new, _REDUCTIONS[how])
    if how != "mean":
        return total
    counts = scattered(torch.full_like(x, include_self), torch.ones_like(new), "add").clamp(min=1)
    return total / counts if x.is_floating_point() else total // counts
