"""Multi-head attention as ORT's transformer optimiser writes it."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, NodeInfo, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import Data
from argand.ops.microsoft.quantized_products import MatMulIntegerToFloat
from argand.ops.standard.attention import join_heads, split_heads
from argand.ops.standard.products import product
from argand.ops.standard.quantized_products import Left, Right
from argand.types import dims
from argand.types.dims import Dim


def scale_of(q: Data, scale: float) -> float:
    """The attribute, or the usual scale if that is 0."""
    return scale or 1 / math.sqrt(int(q.shape[-1]))


def _kept(mask: Data, batch: Dim, total: Dim) -> Data:
    """Which keys a padding mask keeps, in a shape that broadcasts to `[batch, heads, queries, keys]`."""
    if mask.ndim > 1:
        xp.require(mask.ndim <= 3, "a mask has at most three axes")
        xp.require(mask.shape[-1] == total or mask.shape[-1] == 1, "the mask needs an element for each key")
        return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0
    keys, bounds = xp.arange(total), xp.cast(mask, np.int64)[:, None, None, None]
    xp.require(mask.shape[0] >= batch, "the mask needs a length for each item of the batch")
    kept = keys < xp.narrow(bounds, 0, 0, batch)
    if not dims.same(mask.shape[0], batch) and mask.shape[0] == 2 * batch:
        return kept & (keys >= xp.narrow(bounds, 0, batch, batch))
    return kept


def _bias(q: Data, k: Data, past: Dim, mask: Data, added: Data, fill: float, causal: bool) -> Data:
    """All that is added to the scores, or `None`."""
    (batch, _, length, _), total = q.shape, k.shape[2]
    zero, terms = xp.constant(0, q.dtype), []
    if mask is not None:
        terms.append(xp.where(_kept(mask, batch, total), zero, fill))
    if causal:
        # The last query sees every key, which tells only if there are more new keys than queries.
        query = xp.arange(length)[:, None]
        horizon = (
            query + past
            if dims.same(past + length, total)
            else xp.where(query < length - 1, query + past, total)
        )
        terms.append(xp.where(xp.arange(total) <= horizon, zero, -math.inf))
    if added is not None:
        terms.append(xp.widen(added))
    return sum(terms[1:], terms[0]) if terms else None


def _after(past: Data, new: Data) -> Data:
    return new if past is None else xp.concatenate([xp.widen(past), new], 2)


def _self_attention(
    packed: Data, widths: Sequence[Dim], heads: int, past: Data, scale: float, *masking: Data
) -> tuple[Data, Data]:
    """The output and the new cache, given the queries, keys and values side by side."""
    xp.require(packed.ndim == 3, "the input should be [batch, length, width]")
    widths = widths or [packed.shape[2] // 3] * 3
    xp.require(
        len(widths) == 3 and sum(widths) == packed.shape[2], "the weights do not divide into Q, K and V"
    )
    q, k, v = (split_heads(xp.narrow(packed, 2, sum(widths[:at]), widths[at]), heads) for at in range(3))
    if past is not None:
        k, v = _after(past[0], k), _after(past[1], v)
    y = xp.attention(q, k, v, scale_of(q, scale), _bias(q, k, k.shape[2] - q.shape[2], *masking))
    return join_heads(y), xp.stack([k, v], 0) if dims.same(widths[1], widths[2]) else None


@microsoft.formula
def Attention(
    x: Tensor[Float],
    weights: Tensor[Float],
    bias: Tensor[Float] | None = None,
    mask: Tensor[np.int32] | None = None,
    past: Tensor[Float] | None = None,
    attention_bias: Tensor[Float] | None = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: bool = False,
) -> tuple[Tensor[Float], Tensor[Float] | None]:
    """Like ORT on a CPU, it has neither rotation nor a cache that is updated in place."""
    packed = product(x, weights) if bias is None else product(x, weights) + xp.widen(bias)
    masking = mask, attention_bias, mask_filter_value, unidirectional
    y, present = _self_attention(packed, qkv_hidden_sizes, num_heads, past, scale, *masking)
    return xp.cast(y, x.dtype), None if present is None else xp.cast(present, x.dtype)


@microsoft.formula
def QAttention(
    x: Tensor[Left],
    weights: Tensor[Right],
    bias: Tensor[Float],
    x_scale: Tensor[Float],
    weight_scale: Tensor[Float],
    mask: Tensor[np.int32] | None = None,
    x_zero_point: Tensor[Left] | None = None,
    weight_zero_point: Tensor[Right] | None = None,
    past: Tensor[Float] | None = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    scale: float = 0.0,
    unidirectional: bool = False,
) -> tuple[Tensor[Float], Tensor[Float]]:
    packed = MatMulIntegerToFloat(x, weights, x_scale, weight_scale, x_zero_point, weight_zero_point, bias)
    masking = mask, None, mask_filter_value, unidirectional
    y, present = _self_attention(xp.widen(packed), (), num_heads, past, scale, *masking)
    return xp.cast(y, bias.dtype), xp.cast(present, bias.dtype)


def _unpacked(query: Data, key: Data, value: Data, bias: Data, heads: int) -> list[Data]:
    """Queries, keys and values as `[batch, heads, length, width]`, from any of ORT's packings."""
    if key is None or value is None:
        packed = query if key is None else key
        xp.require(packed.ndim == 5, "without a value, the query or the key must be packed, with five axes")
        parts = [join_heads(xp.moveaxis(packed[:, :, :, at], 1, 2)) for at in range(3 if key is None else 2)]
        query, key, value = [query, *parts][-3:]
    unpacked, start = [], 0
    for part in map(xp.widen, (query, key, value)):
        if bias is not None and part.ndim == 3:  # Keys that are split already have had their bias.
            part = part + xp.narrow(xp.widen(bias), 0, start, part.shape[2])
            start += part.shape[2]
        unpacked.append(split_heads(part, heads))
    return unpacked


@microsoft.formula
def MultiHeadAttention(
    query: Tensor[Float],
    key: Tensor[Float] | None = None,
    value: Tensor[Float] | None = None,
    bias: Tensor[Float] | None = None,
    mask: Tensor[np.int32] | None = None,
    attention_bias: Tensor[Float] | None = None,
    past_key: Tensor[Float] | None = None,
    past_value: Tensor[Float] | None = None,
    *,
    node: NodeInfo,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: bool = False,
) -> tuple[Tensor[Float], Tensor[Float], Tensor[Float], Tensor[Float] | None]:
    q, k, v = _unpacked(query, key, value, bias, num_heads)
    k, v, scale = _after(past_key, k), _after(past_value, v), scale_of(q, scale)
    past = 0 if past_key is None else past_key.shape[2]
    added = _bias(q, k, past, mask, attention_bias, mask_filter_value, unidirectional)
    y, scores = join_heads(xp.attention(q, k, v, scale, added)), None
    if node.wants(3):
        scores = xp.cast(q @ xp.moveaxis(k, 2, 3) * scale + (0 if added is None else added), query.dtype)
    return xp.cast(y, query.dtype), xp.cast(k, query.dtype), xp.cast(v, query.dtype), scores
