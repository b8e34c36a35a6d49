"""Scaled dot-product attention, and rotary position embeddings."""

from typing import Literal, TypeVar

import numpy as np

from argand import native as xp
from argand.native import require
from argand.ops.annotations import Float, NodeInfo, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard.products import broadcast_onto
from argand.types import dims, dtypes
from argand.types.dims import Dim

Values = TypeVar("Values", bound=np.floating)


@standard.formula(since=23)
def Attention(
    q: Tensor[Float],
    k: Tensor[Float],
    v: Tensor[Values],
    attn_mask: Tensor | None = None,
    past_key: Tensor[Float] | None = None,
    past_value: Tensor[Values] | None = None,
    nonpad_kv_seqlen: Tensor[np.int64] | None = None,
    *,
    is_causal: bool = False,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: Literal[1, 10, 11, 16] = 1,
    node: NodeInfo | None = None,
) -> tuple[Tensor[Float], Tensor[Float], Tensor[Values], Tensor[Float] | None]:
    dtype, packed = q.dtype, q.ndim == 3
    require(q.ndim == k.ndim == v.ndim, "Q, K and V differ in rank")
    require((past_key is None) == (past_value is None), "past_key and past_value must come together")
    q, k, v = split_heads(q, q_num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    offset: Data = 0
    if past_key is not None and past_value is not None:
        k, v = xp.concatenate([past_key, k], 2), xp.concatenate([past_value, v], 2)
        offset = past_key.shape[2]
    (batch, _, queries, width), keys = q.shape, k.shape[2]
    k = xp.conform(k, (batch, k.shape[1], keys, width), "K differs from Q in batch or head size")
    v = xp.conform(v, (*k.shape[:3], v.shape[3]), "V differs from K in batch, heads or length")

    place = xp.arange(keys)
    visible = []
    if nonpad_kv_seqlen is not None:
        filled = xp.conform(nonpad_kv_seqlen, [batch], "nonpad_kv_seqlen needs one element for each sequence")
        filled = filled[:, None, None, None]
        visible.append(place < filled)
        offset = filled - queries if past_key is None else offset
    now = xp.arange(queries)[:, None] + offset
    if is_causal or right_window_size >= 0:
        visible.append(place - now <= (0 if is_causal else right_window_size))
    if left_window_size >= 0:
        visible.append(now - place <= left_window_size)

    wide = (
        dtypes.FLOAT64 if dtypes.FLOAT64 in (dtype, dtypes.from_onnx(softmax_precision)) else dtypes.FLOAT32
    )
    bias = None if attn_mask is None else _additive(attn_mask, keys, wide, not node or node.version >= 24)
    for condition in visible:
        bias = xp.where(condition, xp.constant(0, wide) if bias is None else bias, -np.inf)
    scale = max(int(width), 1) ** -0.5 if scale is None else scale
    shown = qk_matmul_output_mode if node and node.wants(3) else None
    y, stage = _attend(xp.cast(q, wide), xp.cast(k, wide), xp.cast(v, wide), bias, scale, softcap, shown)
    y = xp.cast(join_heads(y) if packed else y, dtype)
    return y, k, v, None if stage is None else xp.cast(stage, dtype)


def split_heads(x: Data, heads: int | None) -> Data:
    """`[batch, heads, length, width]`, from that or from `[batch, length, heads * width]`."""
    if x.ndim == 4:
        return x
    require(x.ndim == 3, "an input must have three or four axes")
    if heads is None or heads < 1:
        raise ValueError("with inputs of three axes, the attributes must give the number of heads")
    require(x.shape[2] % heads == 0, f"the last axis does not divide into {heads} heads")
    return xp.moveaxis(xp.reshape(x, [*x.shape[:2], heads, x.shape[2] // heads]), 1, 2)


def join_heads(x: Data) -> Data:
    """The inverse of `split_heads`."""
    batch, heads, length, width = x.shape
    return xp.reshape(xp.moveaxis(x, 1, 2), [batch, length, heads * width])


def _additive(mask: Data, keys: Dim, dtype: dtypes.DType, may_be_short: bool) -> Data:
    """What a mask adds to the scores."""
    bias = xp.where(mask, xp.constant(0, dtype), -np.inf) if mask.dtype == bool else xp.cast(mask, dtype)
    if not may_be_short or mask.ndim == 0:
        return bias
    require(mask.shape[-1] <= keys, "the mask is longer than the keys")
    return xp.pad(bias, [(0, keys - mask.shape[-1])], -np.inf)


def _attend(
    q: Data, k: Data, v: Data, bias: Data, scale: float, softcap: float, shown: int | None
) -> tuple[Data, Data]:
    """The result, and the scores at the stage that is `shown`."""
    (batch, heads, queries, _), (_, shared, keys, _) = q.shape, k.shape
    require(shared >= 1, "K has no heads")
    require(heads % shared == 0, "the heads of Q are not a multiple of those of K")

    def grouped(x: Data) -> Data:
        """With an axis for the query heads that share keys and values, which then need no copies."""
        if dims.same(heads, shared):
            return x
        return xp.reshape(x, [batch, shared, x.shape[1] // shared, *x.shape[2:]])

    def ungrouped(x: Data) -> Data:
        return xp.reshape(x, [batch, heads, queries, x.shape[-1]])

    masked = bias is not None
    if masked:
        full = broadcast_onto(bias, (batch, heads, queries, keys), "the mask")
        is_shared = not dims.same(heads, shared) and (bias.ndim < 3 or dims.same(bias.shape[-3], 1))
        bias = xp.expand_dims(bias, max(bias.ndim - 3, 0)) if is_shared else grouped(full)
    q, k, v = grouped(q), grouped(k), grouped(v)
    if shown is None and not softcap:
        return ungrouped(xp.attention(q, k, v, scale, bias, zero_if_masked=masked)), None
    raw = (q @ xp.moveaxis(k, -1, -2)) * scale
    capped = xp.tanh(raw / softcap) * softcap if softcap else raw
    biased = capped + bias if masked else capped
    weights = xp.softmax(biased, -1, zero_if_masked=masked)
    return ungrouped(xp.matmul(weights, v)), None if shown is None else ungrouped(
        (raw, capped, biased, weights)[shown]
    )


@standard.formula(since=23)
def RotaryEmbedding(
    x: Tensor[Float],
    cos_cache: Tensor[Float],
    sin_cache: Tensor[Float],
    position_ids: Tensor[np.int64] | None = None,
    *,
    interleaved: bool = False,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Tensor[Float]:
    heads = xp.widen(split_heads(x, num_heads))
    *outer, width = heads.shape
    turned = rotary_embedding_dim or width
    require(turned % 2 == 0, "the rotated part of a head must have an even size")
    require(rotary_embedding_dim >= 0, "'rotary_embedding_dim' is negative")
    require(turned <= width, "'rotary_embedding_dim' is larger than a head")

    def angles(cache: Data) -> Data:
        table = cache if position_ids is None else xp.take(cache, position_ids, 0)
        require(table.ndim == 3, "a cache has two axes with position_ids, which has two, and three without")
        return broadcast_onto(xp.widen(table)[:, None], (*outer, turned // 2), "a cache")

    cos, sin = angles(cos_cache), angles(sin_cache)
    pairs = xp.reshape(
        heads[..., :turned], [*outer, *((turned // 2, 2) if interleaved else (2, turned // 2))]
    )
    real, imaginary = (pairs[..., part] if interleaved else pairs[..., part, :] for part in (0, 1))
    pairs = xp.stack([real * cos - imaginary * sin, real * sin + imaginary * cos], -1 if interleaved else -2)
    y = xp.reshape(pairs, [*outer, turned])
    if rotary_embedding_dim:
        y = xp.concatenate([y, heads[..., turned:]], -1)
    return xp.cast(xp.reshape(join_heads(y) if x.ndim == 3 else y, x.shape), x.dtype)
