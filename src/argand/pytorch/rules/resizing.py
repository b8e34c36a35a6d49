"""Resizing to the nearest neighbour."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.nodes import Size, emit
from argand.pytorch.promote import operand
from argand.pytorch.rules.indexing import resized
from argand.pytorch.rules.table import aten, rule
from argand.pytorch.sizes import expression, same


def _nearest(offset: float, out: Tensor, x: Tensor, _: Any, *factors: Any) -> Tensor:
    """PyTorch multiplies by a float32 step, where ONNX's Resize divides by its inverse.

    They differ where a result lies exactly on a boundary, so Resize serves only for a whole factor.
    """
    axes = range(2, x.ndim)
    factors = tuple(factors[0]) if factors and isinstance(factors[0], list | tuple) else factors
    factors += (None,) * (len(axes) - len(factors))
    ratios = [expression(out.shape[axis]) / expression(x.shape[axis]) for axis in axes]
    if not offset and all(
        ratio.is_Integer and factor in (None, int(ratio)) for ratio, factor in zip(ratios, factors)
    ):
        return NotImplemented
    for axis, factor in zip(axes, factors):
        old, new = x.shape[axis], out.shape[axis]
        if not same(old, new) or factor not in (None, 1):
            x = emit("Gather", x, _sources(old, new, factor, offset), like=resized(x, axis, new), axis=axis)
    return x


def _sources(old: Size, new: Size, factor: float | None, offset: float) -> Tensor:
    step = (
        operand(1 / factor, torch.float32)
        if factor
        else operand(old, torch.float32) / operand(new, torch.float32)
    )
    places = torch.arange(new, dtype=torch.float64 if offset else torch.float32) + offset
    return torch.minimum((places * step).float().floor().long(), operand(old - 1, torch.int64))


for _rank in (1, 2, 3):
    rule(getattr(aten, f"upsample_nearest{_rank}d"))(partial(_nearest, 0))
    rule(getattr(aten, f"_upsample_nearest_exact{_rank}d"))(partial(_nearest, 0.5))
