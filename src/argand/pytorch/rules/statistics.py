"""Order statistics, distinct values and counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.nodes import Form, emit
from argand.pytorch.promote import operand
from argand.pytorch.rules.table import aten, rule


def _in_order(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Along the last axis: the numbers sorted, where each came from, and how many. A NaN comes last."""
    missing = x != x
    keys = (
        torch.where(missing, math.inf, x.clamp(max=torch.finfo(x.dtype).max)) if x.is_floating_point() else x
    )
    places = keys.sort(-1)[1]
    return x.gather(-1, places), places, (~missing).sum(-1, keepdim=True)


def _quantile(
    skips_nan: bool,
    out: Tensor,
    x: Tensor,
    shares: Any,
    axis: int | None = None,
    keep: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    rows = x.flatten() if axis is None else x.movedim(axis, -1)
    values, _, count = _in_order(rows)
    rank = operand(shares, x.dtype).reshape(-1) * (count - 1).clamp(min=0)
    if whole := {"lower": torch.floor, "higher": torch.ceil, "nearest": torch.round}.get(interpolation):
        found = values.gather(-1, whole(rank).long())
    else:
        below, above = (values.gather(-1, at.long()) for at in (rank.floor(), rank.ceil()))
        found = below + (above - below) * (0.5 if interpolation == "midpoint" else rank - rank.floor())
    undefined = count == 0 if skips_nan else count < rows.shape[-1]
    return torch.where(undefined, math.nan, found).movedim(-1, 0).reshape(out.shape)


rule(aten.quantile)(partial(_quantile, False))
rule(aten.nanquantile)(partial(_quantile, True))


@rule(aten.nanmedian.default)
def overall_median_of_numbers(out: Tensor, x: Tensor) -> Tensor:
    return x.flatten().nanmedian(0)[0]


@rule(aten.nanmedian.dim)
def median_of_numbers(outs: Sequence[Tensor], x: Tensor, axis: int, keep: bool = False) -> list[Tensor]:
    values, places, count = _in_order(x.movedim(axis, -1))
    return [y.gather(-1, (count - 1).clamp(min=0) // 2).reshape(outs[0].shape) for y in (values, places)]


def _starts_run(x: Tensor) -> Tensor:
    """Along the last axis, whether each element differs from the one before."""
    return (x != x.roll(1, -1)) | (torch.arange(x.shape[-1]) == 0)


@rule(aten.mode)
def mode(outs: Sequence[Tensor], x: Tensor, axis: int = -1, keep: bool = False) -> list[Tensor]:
    """The least of the commonest values, and its last place."""
    values, places, _ = _in_order(x.movedim(axis, -1))
    runs = _starts_run(values).cumsum(-1) - 1
    lengths = torch.zeros_like(runs).scatter_add(-1, runs, torch.ones_like(runs))
    last = lengths.cumsum(-1).gather(-1, lengths.argmax(-1, keepdim=True)) - 1
    return [y.gather(-1, last).reshape(outs[0].shape) for y in (values, places)]


def _runs(out: Tensor, x: Tensor) -> list[Tensor]:
    """Of a vector's runs of equal elements: their values, the run of each element, and their lengths."""
    starts, places = _starts_run(x), Form(torch.int64, out.shape)
    ends = emit("Compress", torch.arange(x.shape[0]) + 1, starts.roll(-1), like=places)
    firsts = emit("Compress", torch.arange(x.shape[0]), starts, like=places)
    return [x[firsts], starts.cumsum(0) - 1, ends - firsts]


def _wanted(outs: Sequence[Tensor], found: Sequence[Tensor], flags: Sequence[bool]) -> list[Tensor]:
    return [
        y if flag else torch.zeros(0, dtype=out.dtype) for out, y, flag in zip(outs, found, (True, *flags))
    ]


@rule(aten.unique_consecutive)
def distinct_neighbours(
    outs: Sequence[Tensor], x: Tensor, inverse: bool = False, counts: bool = False, axis: int | None = None
) -> list[Tensor]:
    if axis is not None and x.ndim > 1:
        return NotImplemented
    values, runs, lengths = _runs(outs[0], x.flatten())
    return _wanted(outs, [values, runs.reshape(x.shape), lengths], (inverse, counts))


@rule(aten._unique2, aten._unique)
def distinct(
    outs: Sequence[Tensor], x: Tensor, _: bool = True, inverse: bool = False, counts: bool = False
) -> list[Tensor]:
    """Unlike Unique, this is native."""
    places = _in_order(x.flatten().to(torch.int32 if x.dtype == torch.bool else x.dtype))[1]
    values, runs, lengths = _runs(outs[0], x.flatten()[places])
    return _wanted(outs, [values, runs.scatter(0, places, runs).reshape(x.shape), lengths], (inverse, counts))


@rule(aten.bincount)
def count_each(out: Tensor, x: Tensor, weights: Tensor | None = None, least: Any = 0) -> Tensor:
    size = torch.cat([x.long() + 1, operand(least, torch.int64).reshape(1)]).amax(0, keepdim=True)
    blank = emit("Expand", operand(0, out.dtype), size, like=out)
    terms = torch.ones_like(x, dtype=out.dtype) if weights is None else weights.to(out.dtype)
    return emit("ScatterElements", blank, x.long(), terms, like=out, reduction="add")


@rule(aten.pdist, aten._pdist_forward)
def pairwise_distances(out: Tensor, x: Tensor, order: float = 2) -> Tensor:
    numbers = torch.arange(x.shape[0])
    return emit(
        "Compress", torch.cdist(x, x, order).flatten(), (numbers[:, None] < numbers).flatten(), like=out
    )
