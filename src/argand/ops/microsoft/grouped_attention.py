"""The attention of decoder-only language models: grouped heads, rotary positions and a cache."""

import math
from typing import Literal

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import Data
from argand.ops.microsoft.attention import scale_of
from argand.ops.standard import attention
from argand.ops.standard.attention import join_heads, split_heads
from argand.ops.standard.helpers import one_size, require_all
from argand.ops.standard.normalization import RMSNormalization
from argand.program.builder import is_donated, is_frugal
from argand.types import dims
from argand.types.dims import Dim


@microsoft.formula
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


@microsoft.formula
def MRotaryEmbedding(
    x: Tensor[Float],
    position_ids: Tensor[np.int64],
    cos_cache: Tensor[Float],
    sin_cache: Tensor[Float],
    *,
    mrope_section: tuple[int, int, int],
    interleaved: bool = False,
    is_packed_batching: Literal[0] = 0,
    mrope_layout: Literal[0, 1] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor[Float]:
    """A token has a position in time, height and width, and each angle follows one of the three."""
    angles = np.arange(sum(mrope_section))
    xp.require(
        position_ids.ndim == 3 and cos_cache.ndim == 2, "position_ids needs three axes, and a cache two"
    )
    xp.require(min(mrope_section) >= 0, "a section is negative")
    turned = rotary_embedding_dim or 2 * int(cos_cache.shape[1])
    xp.require(turned == 2 * len(angles), "the sections do not add up to half the rotated part of a head")
    in_turn = np.where(angles // 3 < np.take(mrope_section, angles % 3), angles % 3, 0)
    followed = in_turn if mrope_layout else np.repeat(np.arange(3), mrope_section)
    rows = xp.moveaxis(xp.take(position_ids, xp.constant(followed), 0), 0, 2)
    cos, sin = (
        xp.widen(xp.gather(cache, [rows, xp.arange(len(angles))])) * scale for cache in (cos_cache, sin_cache)
    )
    heads = None if x.ndim == 4 else num_heads or x.shape[2] // turned
    return attention.RotaryEmbedding(
        x, cos, sin, interleaved=interleaved, num_heads=heads, rotary_embedding_dim=turned
    )


def _heads(query: Data, key: Data, value: Data, heads: int, shared: int) -> list[Data]:
    """Queries, keys and values split into heads. Without keys, `query` has all three side by side."""
    xp.require(shared >= 1 and heads % shared == 0, "num_heads is not a multiple of kv_num_heads")
    xp.require((key is None) == (value is None), "the key and the value go together")
    if key is None:
        packed = split_heads(xp.widen(query), heads + 2 * shared)
        return [packed[:, :heads], packed[:, heads : heads + shared], packed[:, heads + shared :]]
    return [split_heads(xp.widen(x), count) for x, count in ((query, heads), (key, shared), (value, shared))]


def _given_places(position_ids: Data, length: Dim, total: Dim) -> Data:
    """A first prompt, which is all of the sequence, counts on from the first id."""
    xp.require(position_ids.ndim == 2, "position_ids should be [batch, length]")
    xp.require(position_ids.shape[1] >= length, "position_ids needs an id for each token")
    counted = position_ids[:1, :1] + xp.arange(length)
    return xp.where(xp.constant(total - length) > 0, xp.narrow(position_ids, 1, 0, length), counted)


def _capacity(stored: Dim, length: Dim, total: Dim) -> Dim:
    """The length of the new cache: `total`, or that of the old one if it is enough."""
    if is_frugal():
        return dims.maximum(stored, total)
    # Each case takes a plan. But a size that follows from shapes lets the cache be made in the output itself.
    if total <= stored:
        return stored
    return stored + length if total == stored + length else total


def _cached(past: Data, new: Data, starts: Data, counts: Data, used: Dim) -> Data:
    """For each item of the batch: its first `starts` rows of `past`, then `counts` of `new`, then zeros."""
    batch, heads, length, width = new.shape
    shape = (batch, heads, used, width)
    item, head, row, column = (xp.positions(shape, axis) for axis in range(4))
    offset = row - starts[:, None, None, None]
    cache = xp.full(shape, 0, new.dtype)
    if length != 0:
        rows = xp.gather(new, [item, head, xp.clip(offset, 0, length - 1), column])
        cache = xp.where(offset < counts[:, None, None, None], rows, 0)
    if past is None or past.shape[2] == 0:
        return cache
    past = xp.conform(past, (batch, heads, past.shape[2], width), "the cache does not suit the keys")
    rows = xp.gather(past, [item, head, xp.minimum(row, past.shape[2] - 1), column])
    return xp.where(offset < 0, xp.widen(rows), cache)


def _appended(past: Data, new: Data, starts: Data) -> Data:
    """The same for a cache that is written where it lies. As in ORT, rows past the new ones are kept."""
    past = xp.conform(past, (*new.shape[:2], past.shape[2], new.shape[3]), "the cache does not suit the keys")
    item, head, row, column = (xp.positions(new.shape, axis) for axis in range(4))
    return xp.scatter(past, [item, head, row + starts[:, None, None, None], column], xp.cast(new, past.dtype))


def _weights(scores: Data, sinks: Data) -> Data:
    """A softmax in which each head's sink, if there are any, takes a share."""
    if sinks is None:
        return xp.softmax(scores, -1, zero_if_masked=True)
    peak = xp.maximum(xp.reduce("maximum", scores, -1, keepdims=True), sinks)
    weights = xp.exp(scores - peak)
    return weights / (xp.reduce("add", weights, -1, keepdims=True) + xp.exp(sinks - peak))


@microsoft.formula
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
    query_lengths: Tensor[np.int32] | None = None,
    *,
    kv_num_heads: int,
    num_heads: int,
    causal: bool = True,
    do_rotary: bool = False,
    k_norm_epsilon: float | None = None,
    k_quant_type: Literal["NONE"] = "NONE",
    kv_cache_bit_width: Literal[0] = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: Literal[0, 1, 2] = 0,
    rotary_interleaved: bool = False,
    scale: float = 0.0,
    sliding_window_cache: Literal[0] = 0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
    v_quant_type: Literal["NONE"] = "NONE",
) -> tuple[Tensor[Float], Tensor[Float], Tensor[Float], Tensor[Float] | None]:
    """The cache holds floats, and keeps its length if that is enough.

    With no new keys, the cache is another layer's, which has added those of these queries already.
    """
    q, k, v = _heads(query, key, value, num_heads, kv_num_heads)
    batch, _, length, width = q.shape
    stored = 0 if past_key is None else past_key.shape[2]
    total = one_size(total_length, "total_sequence_length")
    capacity = _capacity(stored, length, total)
    ends = xp.cast(xp.reshape(last_positions, [batch]), np.int64) + 1
    counts = xp.full([batch], length, np.int64) if query_lengths is None else query_lengths
    counts = xp.cast(xp.conform(counts, [batch], "query_seqlens needs a length for each item"), np.int64)
    starts, borrowed = xp.maximum(ends - counts, 0), k.shape[2] == 0
    kept = ends if borrowed else starts
    fitting = (ends >= 0) & (kept <= stored) & (starts + counts <= capacity) & (counts <= length)
    require_all(fitting & (counts >= 0), "seqlens_k does not suit the cache and total_sequence_length")
    places = starts[:, None] + xp.arange(length)
    if query_lengths is not None:  # Rows of padding could otherwise lie past the tables of angles.
        places = xp.minimum(places, xp.maximum(ends - 1, 0)[:, None])

    def placed(x: Data, weight: Data, epsilon: float | None) -> Data:
        if weight is not None:
            x = RMSNormalization(x, xp.widen(weight), epsilon=epsilon or qk_norm_epsilon)
        if not do_rotary:
            return x
        xp.require(cos_cache is not None and sin_cache is not None, "do_rotary needs cos_cache and sin_cache")
        turns = places if position_ids is None else _given_places(position_ids, length, total)
        return RotaryEmbedding(x, turns, cos_cache, sin_cache, interleaved=rotary_interleaved)

    xp.require((q_norm_weight is None) == (k_norm_weight is None), "the two norms' weights go together")
    q = placed(q, q_norm_weight, q_norm_epsilon)
    k = k if borrowed else placed(k, k_norm_weight, k_norm_epsilon)
    (furthest,) = xp.sizes(xp.reduce("maximum", xp.maximum(ends, kept + counts)))
    used = dims.minimum(dims.maximum(furthest, 0), capacity)  # No query sees the rest of the cache.
    pairs, is_whole = ((past_key, k), (past_value, v)), query_lengths is None and not borrowed
    if is_whole and is_donated(past_key) and is_donated(past_value) and dims.same(capacity, stored):
        caches = [_appended(past, new, kept) for past, new in pairs]
        k, v = (xp.widen(xp.narrow(x, 2, 0, used)) for x in caches)
        if not dims.same(batch, 1):  # A weight of 0 would not hide a NaN in the unused rows of a short item.
            v = xp.where(xp.arange(used)[:, None] < ends[:, None, None, None], v, 0)
    else:
        k, v = (_cached(past, new, kept, counts, used) for past, new in pairs)
        caches = [xp.pad(xp.cast(x, query.dtype), [(0, capacity - used), (0, 0)]) for x in (k, v)]

    keys, place = xp.arange(used), places[:, None, :, None]
    visible = keys < ends[:, None, None, None]
    visible = visible & (keys <= place) if causal else visible
    visible = visible & (keys > place - local_window_size) if local_window_size >= 0 else visible

    # The heads of a group are rows of one matrix, so that their keys are read once.
    grouped = (batch, kv_num_heads, num_heads // kv_num_heads * length)
    scores = xp.reshape(q, [*grouped, width]) @ xp.moveaxis(k, 2, 3) * scale_of(q, scale)
    scores = xp.reshape(
        softcap * xp.tanh(scores / softcap) if softcap else scores, [batch, num_heads, length, used]
    )
    if attention_bias is not None:
        scores = scores + xp.pad(xp.widen(attention_bias), [(0, used - attention_bias.shape[-1])])
    sinks = xp.constant(0, scores.dtype) if smooth_softmax == 1 else None
    sinks = sinks if head_sink is None else xp.reshape(xp.widen(head_sink), [num_heads, 1, 1])
    weights = _weights(xp.where(visible, scores, -math.inf), sinks)
    y = join_heads(xp.reshape(xp.reshape(weights, [*grouped, used]) @ v, q.shape))
    shown = weights if qk_output == 2 else xp.where(visible, scores, 0)
    shown = xp.cast(xp.pad(shown, [(0, total - used)]), query.dtype) if qk_output else None
    return xp.cast(y, query.dtype), caches[0], caches[1], shown
