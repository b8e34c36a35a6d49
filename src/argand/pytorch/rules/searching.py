"""Real operators that sort, search or pool, and that PyTorch translates in part or not at all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.nodes import Size
from argand.pytorch.promote import operand
from argand.pytorch.rules.control import repeated
from argand.pytorch.rules.table import aten, rule
from argand.pytorch.sizes import fixed, same


@rule(aten.sort.stable)
def stable_sort(outs: Any, x: Tensor, *, stable: Any, dim: int = -1, descending: bool = False) -> Any:
    """ONNX's TopK is always stable."""
    return aten.sort.default(x, dim, descending)


def _ignoring_nan(choose: Any, out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.where(a != a, b, torch.where(b != b, a, choose(a, b)))


rule(aten.fmax)(partial(_ignoring_nan, torch.maximum))
rule(aten.fmin)(partial(_ignoring_nan, torch.minimum))


@rule(aten.searchsorted)
def search(
    out: Tensor, row: Tensor, x: Any, *, right: bool = False, side: Any = None, sorter: Any = None, **_: Any
) -> Tensor:
    """Binary search: each turn tries to move every answer on by half as much as the last."""
    row = row if sorter is None else row.gather(-1, sorter)
    x, size = operand(x, torch.result_type(row, x)), operand(row.shape[-1], torch.int64)
    turns = ((size + 1.0).log() / math.log(2)).long() + 1

    def halve(_: Tensor, found: Tensor, stride: Tensor) -> list[Tensor]:
        tried = torch.minimum(found + stride, size)
        last = row.take(tried - 1) if row.ndim == 1 else row.gather(-1, tried - 1)
        beyond = last > x if right or side == "right" else last >= x
        return [torch.where(beyond, found, tried), (stride + 1) // 2]

    return repeated(turns, halve, torch.zeros(out.shape, dtype=torch.int64), size // 2 + 1)[0]


@rule(aten.cdist, aten._cdist_forward)
def distances(out: Tensor, a: Tensor, b: Tensor, order: float = 2, *_: Any) -> Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), order, dim=-1)


def _bins(size: Size, count: Size) -> tuple[Tensor, Tensor]:
    """The places in each bin of an adaptive pool, the last one repeated to fill a row, and which are real."""
    number = torch.arange(count)[:, None]
    last = ((number + 1) * size - 1) // count
    places = number * size // count + torch.arange((size + count - 1) // count + 1)
    return torch.minimum(places, last), places <= last


@rule(aten.adaptive_avg_pool1d, aten.adaptive_avg_pool2d, aten.adaptive_avg_pool3d)
@rule(aten._adaptive_avg_pool2d, aten._adaptive_avg_pool3d)
def adaptive_mean(out: Tensor, x: Tensor, counts: Sequence[Size]) -> Tensor:
    axes = list(range(-len(counts), 0))
    if all(same(count, 1) for count in counts):
        return x.mean(axes, keepdim=True)
    for axis, count in zip(axes, counts):
        line, size = x.movedim(axis, -1), fixed(x.shape[axis])
        if size and fixed(count) and not size % count:
            line = line.unflatten(-1, (count, -1)).mean(-1)
        else:
            places, real = _bins(x.shape[axis], count)
            line = torch.where(real, line[..., places], 0).sum(-1) / real.sum(-1)
        x = line.movedim(-1, axis)
    return x


@rule(aten.adaptive_max_pool2d, aten.adaptive_max_pool3d)
def adaptive_max(outs: Any, x: Tensor, counts: Sequence[Size]) -> list[Tensor]:
    area = x.shape[-len(counts) :]
    sources = torch.arange(math.prod(area)).reshape(area).expand(x.shape)
    for axis in range(-1, -len(counts) - 1, -1):
        places, _ = _bins(x.shape[axis], counts[axis])
        bins, candidates = (y.movedim(axis, -1)[..., places] for y in (x, sources))
        x = bins.amax(-1).movedim(-1, axis)
        sources = candidates.gather(-1, bins.argmax(-1, keepdim=True)).squeeze(-1).movedim(-1, axis)
    return [x, sources]


@rule(aten.embedding_bag, aten._embedding_bag, aten._embedding_bag_forward_only)
def embedding_bag(
    outs: Sequence[Tensor],
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_gradient: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Tensor | None = None,
    has_last_offset: bool = False,
    padding: int | None = None,
) -> list[Tensor]:
    """The modes are sum, mean and maximum. Only the first result is for the user."""
    starts = offsets[:-1] if has_last_offset else offsets
    bags = torch.searchsorted(starts.long(), torch.arange(indices.shape[0]), right=True) - 1
    rows, blank = table[indices], table.new_zeros(outs[0].shape)
    kept = (indices != (-1 if padding is None else padding)).unsqueeze(-1)
    spread = bags.unsqueeze(-1).expand(rows.shape)
    counts = blank[:, :1].scatter_add(0, bags.unsqueeze(-1), kept.to(table.dtype))
    if mode == 2:
        largest = (blank - math.inf).scatter_reduce(0, spread, torch.where(kept, rows, -math.inf), "amax")
        return [torch.where(counts > 0, largest, 0)]
    total = blank.scatter_add(
        0, spread, torch.where(kept, rows if weights is None else rows * weights[:, None], 0)
    )
    return [total / counts.clamp(min=1) if mode == 1 else total]
