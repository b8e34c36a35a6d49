"""The attention of decoder-only language models: grouped heads, rotary positions and a cache."""

import math
from typing import Literal

import numpy as np

from argand.ops.annotations import Float, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import Data, formula, namespace
from argand.ops.microsoft.attention import scale_of
from argand.ops.standard import attention
from argand.ops.standard.attention import join_heads, split_heads
from argand.ops.standard.helpers import one_size, require_all
from argand.ops.standard.normalization import RMSNormalization
from argand.types import dims
from argand.types.dims import Dim


@formula
@microsoft.op
def RotaryEmbedding(
    x: Tensor[Float],
    position_ids: Tensor[np.int64],
    cos_cache: Tensor[Float],
    sin_cache: Tensor[Float],
    *,
    interleaved: bool = False,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor[Float]:
    """A vector of one position is that of the first token. Like ORT, it ignores `scale`."""
    xp = namespace(x)
    xp.require(
        x.ndim in (3, 4) and cos_cache.ndim == 2, "the input needs three or four axes, and a cache two"
    )
    turned = rotary_embedding_dim or 2 * int(cos_cache.shape[1])
    if position_ids.ndim < 2:
        position_ids = (xp.reshape(position_ids, []) + xp.arange(x.shape[-2]))[None]
    return attention.RotaryEmbedding(
        x,
        cos_cache[:, : turned // 2],
        sin_cache[:, : turned // 2],
        position_ids,
        interleaved=interleaved,
        num_heads=None if x.ndim == 4 else num_heads or x.shape[2] // turned,
        rotary_embedding_dim=turned,
    )


def _heads(query: Data, key: Data, value: Data, heads: int, shared: int) -> list[Data]:
    """Queries, keys and values split into heads. Without keys, `query` has all three side by side."""
    xp = namespace(query)
    xp.require(shared >= 1 and heads % shared == 0, "num_heads is not a multiple of kv_num_heads")
    xp.require((key is None) == (value is None), "the key and the value go together")
    if key is None:
        packed = split_heads(xp.widen(query), heads + 2 * shared)
        return [packed[:, :heads], packed[:, heads : heads + shared], packed[:, heads + shared :]]
    return [split_heads(xp.widen(x), count) for x, count in ((query, heads), (key, shared), (value, shared))]


def _cached(past: Data, new: Data, starts: Data, capacity: Dim) -> Data:
    """For each item of the batch: its first `starts` rows of `past`, then `new`, then zeros."""
    xp, (batch, heads, length, width) = namespace(new), new.shape
    shape = (batch, heads, capacity, width)
    item, head, row, column = (xp.positions(shape, axis) for axis in range(4))
    offset = row - starts[:, None, None, None]
    cache = xp.where(offset < length, xp.gather(new, [item, head, xp.clip(offset, 0, length - 1), column]), 0)
    if past is None:
        return cache
    past = xp.conform(
        xp.widen(past), (batch, heads, past.shape[2], width), "the cache does not suit the keys"
    )
    return xp.where(offset < 0, xp.pad(past, [(0, capacity - past.shape[2]), (0, 0)]), cache)


def _weights(scores: Data, sinks: Data) -> Data:
    """A softmax in which each head's sink, if there are any, takes a share."""
    xp = namespace(scores)
    if sinks is None:
        return xp.softmax(scores, -1, zero_if_masked=True)
    peak = xp.maximum(xp.reduce("maximum", scores, -1, keepdims=True), sinks)
    weights = xp.exp(scores - peak)
    return weights / (xp.reduce("add", weights, -1, keepdims=True) + xp.exp(sinks - peak))


@formula
@microsoft.op
def GroupQueryAttention(
    query: Tensor[Float],
    key: Tensor[Float] | None,
    value: Tensor[Float] | None,
    past_key: Tensor[Float] | None,
    past_value: Tensor[Float] | None,
    last_positions: Tensor[np.int32],
    total_length: Tensor[np.int32],
    cos_cache: Tensor[Float] | None = None,
    sin_cache: Tensor[Float] | None = None,
    position_ids: Tensor[np.int64] | None = None,
    attention_bias: Tensor[Float] | None = None,
    head_sink: Tensor[Float] | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm_weight: Tensor[Float] | None = None,
    k_norm_weight: Tensor[Float] | None = None,
    *,
    kv_num_heads: int,
    num_heads: int,
    causal: bool = True,
    do_rotary: bool = False,
    k_quant_type: Literal["NONE"] = "NONE",
    kv_cache_bit_width: Literal[0] = 0,
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    qk_output: Literal[0] = 0,
    rotary_interleaved: bool = False,
    scale: float = 0.0,
    sliding_window_cache: Literal[0] = 0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
    v_quant_type: Literal["NONE"] = "NONE",
) -> tuple[Tensor[Float], Tensor[Float], Tensor[Float]]:
    """The cache holds floats, and keeps its length if that is enough."""
    xp = namespace(query)
    q, k, v = _heads(query, key, value, num_heads, kv_num_heads)
    batch, _, length, width = q.shape
    stored = 0 if past_key is None else past_key.shape[2]
    capacity = dims.maximum(one_size(total_length, "total_sequence_length"), stored)
    ends = xp.cast(xp.reshape(last_positions, [batch]), np.int64) + 1
    starts = xp.maximum(ends - length, 0)
    fitting = (ends >= 0) & (starts <= stored) & (starts + length <= capacity)
    require_all(fitting, "seqlens_k does not suit the cache and total_sequence_length")
    places = starts[:, None] + xp.arange(length)

    if q_norm_weight is not None and k_norm_weight is not None:
        norms = (q, q_norm_weight), (k, k_norm_weight)
        q, k = (RMSNormalization(x, xp.widen(weight), epsilon=qk_norm_epsilon) for x, weight in norms)
    if do_rotary:
        xp.require(cos_cache is not None and sin_cache is not None, "do_rotary needs cos_cache and sin_cache")
        turns = places if position_ids is None else position_ids[:, :1] + xp.arange(length)
        q, k = (
            RotaryEmbedding(x, turns, cos_cache, sin_cache, interleaved=rotary_interleaved) for x in (q, k)
        )
    k, v = _cached(past_key, k, starts, capacity), _cached(past_value, v, starts, capacity)

    keys, place = xp.arange(capacity), places[:, None, :, None]
    visible = keys < ends[:, None, None, None]
    visible = visible & (keys <= place) if causal else visible
    visible = visible & (keys > place - local_window_size) if local_window_size >= 0 else visible

    # The heads of a group are rows of one matrix, so that their keys are read once.
    grouped = (batch, kv_num_heads, num_heads // kv_num_heads * length)
    scores = xp.reshape(q, [*grouped, width]) @ xp.moveaxis(k, 2, 3) * scale_of(q, scale)
    scores = xp.reshape(
        softcap * xp.tanh(scores / softcap) if softcap else scores, [batch, num_heads, length, capacity]
    )
    if attention_bias is not None:
        scores = scores + xp.pad(xp.widen(attention_bias), [(0, capacity - attention_bias.shape[-1])])
    sinks = xp.constant(0, scores.dtype) if smooth_softmax == 1 else None
    sinks = sinks if head_sink is None else xp.reshape(xp.widen(head_sink), [num_heads, 1, 1])
    weights = _weights(xp.where(visible, scores, -math.inf), sinks)
    y = join_heads(xp.reshape(xp.reshape(weights, [*grouped, capacity]) @ v, q.shape))
    return xp.cast(y, query.dtype), xp.cast(k, query.dtype), xp.cast(v, query.dtype)
