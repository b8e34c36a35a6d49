"""Resizing, where ONNX's Resize would round otherwise than PyTorch."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from argand.pytorch.decompose import decomposition
from argand.pytorch.internals import OpOverload
from argand.pytorch.nodes import Size, emit
from argand.pytorch.promote import operand
from argand.pytorch.rules.indexing import resized
from argand.pytorch.rules.sampling import cubic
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


def _by_indices(op: OpOverload, out: Tensor, x: Tensor, *settings: Any) -> Tensor:
    """Resize works out its sizes in float32: 10 x 0.7 is 6, where PyTorch has 7."""
    factors = settings[-1] or ()
    if all(isinstance(factor, float | int) and factor == float(np.float32(factor)) for factor in factors):
        return NotImplemented
    parts = decomposition(op)
    assert parts
    return parts(x, *settings)


for _name in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d"):
    _operator = getattr(aten, f"upsample_{_name}").vec
    rule(_operator)(partial(_by_indices, _operator))


def _antialiased(
    kernel: Callable[[Tensor], Tensor],
    radius: int,
    out: Tensor,
    x: Tensor,
    size: Any,
    corners: bool,
    factors: Sequence[float] | None,
) -> Tensor:
    """The kernel is stretched by as much as the image shrinks, and normalised over what lies inside."""
    if corners or not factors:
        return NotImplemented
    for axis, factor in zip((-2, -1), factors):
        stretch = max(1 / factor, 1)
        centres = (torch.arange(out.shape[axis], dtype=x.dtype)[:, None] + 0.5) / factor
        places = (centres - radius * stretch + 0.5).floor() + torch.arange(
            math.ceil(2 * radius * stretch) + 1
        )
        distances = (places + 0.5 - centres).abs() / stretch
        inside = (places >= 0) & (places < x.shape[axis]) & (distances < radius)
        weights = torch.where(inside, kernel(distances), 0)
        taps = x.movedim(axis, -1)[..., torch.where(inside, places, 0).long()]
        x = (taps * (weights / weights.sum(-1, keepdim=True))).sum(-1).movedim(-1, axis)
    return x


rule(aten._upsample_bilinear2d_aa.vec)(partial(_antialiased, lambda distance: 1 - distance, 1))
rule(aten._upsample_bicubic2d_aa.vec)(partial(_antialiased, partial(cubic, sharpness=-0.5), 2))
