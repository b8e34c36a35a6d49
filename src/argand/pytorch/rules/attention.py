"""Attention with a mask."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from argand.pytorch.promote import operand
from argand.pytorch.rules.table import aten, rule


@rule(aten.scaled_dot_product_attention)
def masked_attention(
    out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """A query that may see no key gives zeros. In PyTorch's translation it gives the mean, or NaN."""
    if attn_mask is None or dropout_p or is_causal:
        return NotImplemented
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    bias = torch.where(attn_mask, 0, -math.inf) if attn_mask.dtype == torch.bool else attn_mask
    factor = operand(query.shape[-1], out.dtype).rsqrt() if scale is None else scale
    attended = (query * factor @ key.mT + bias.to(out.dtype)).softmax(-1) @ value
    return torch.where(bias.amax(-1, keepdim=True) == -math.inf, 0, attended)
