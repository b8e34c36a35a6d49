"""The layers of language models that carry a state of fixed size, and the gates around them."""

import math
from typing import Literal, TypeVar

import numpy as np

from argand import native as xp
from argand.native import Turn
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import Data
from argand.ops.microsoft.attention import scale_of
from argand.ops.standard.activations import Softplus, Swish
from argand.ops.standard.attention import join_heads, split_heads
from argand.ops.standard.convolution import Conv
from argand.ops.standard.normalization import RMSNormalization
from argand.types import dims

State = TypeVar("State", bound=np.floating)


@microsoft.formula
def CausalConvWithState(
    x: Tensor[Float],
    w: Tensor[Float],
    bias: Tensor[Float] | None = None,
    past: Tensor[Float] | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    channels_last: bool = False,
    dilation: int = 1,
    input_channel_offset: Literal[0] = 0,
    input_channels: Literal[0] = 0,
    ndim: Literal[1] = 1,
    state_channels_last: Literal[-1] = -1,
    state_length: Literal[0] = 0,
    state_update_capacity: Literal[0] = 0,
    state_window: Literal[0] = 0,
) -> tuple[Tensor[Float], Tensor[Float]]:
    """A depthwise filter. With `channels_last`, all the axes after time are channels."""
    time = 1 if channels_last else 2
    xp.require(
        w.ndim == 3 and (x.ndim == 3 or (x.ndim > 3 and channels_last)),
        "the input and the weights need three axes",
    )
    history = (w.shape[2] - 1) * dilation
    shape = [history if axis == time else size for axis, size in enumerate(x.shape)]
    past = xp.full(shape, 0, x.dtype) if past is None else past
    signal = xp.concatenate(
        [xp.conform(past, shape, "the state does not suit the input and the filter"), x], time
    )
    present = xp.narrow(signal, time, x.shape[time], history)
    if channels_last:
        signal = xp.moveaxis(xp.reshape(signal, [*signal.shape[:2], dims.product(x.shape[2:])]), 1, 2)
    y = Conv(xp.widen(signal), w, bias, dilations=[dilation], group=int(w.shape[0]))
    y = xp.cast(y if activation == "none" else Swish(y), x.dtype)
    return xp.reshape(xp.moveaxis(y, 1, 2), x.shape) if channels_last else y, present


def _repeated(x: Data, heads: int) -> Data:
    """`[batch, heads, ...]`, where neighbours share a head of `x`."""
    batch, given, *rest = x.shape
    xp.require(heads % given == 0, f"{heads} heads cannot share {given}")
    copies = xp.broadcast_to(x[:, :, None], [batch, given, heads // given, *rest])
    return xp.reshape(copies, [batch, heads, *rest])


@microsoft.formula
def LinearAttention(
    query: Tensor[Float],
    key: Tensor[Float],
    value: Tensor[Float],
    past: Tensor[State] | None = None,
    decay: Tensor[Float] | None = None,
    beta: Tensor[Float] | None = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    chunk_size: int = 64,
    scale: float = 0.0,
    state_window: Literal[0] = 0,
    update_rule: Literal["linear", "gated", "delta", "gated_delta"] = "gated_delta",
) -> tuple[Tensor[Float], Tensor[State]]:
    """Each head's state is a matrix from keys to values, which every token updates and then reads."""
    gated, delta = "gated" in update_rule, "delta" in update_rule
    xp.require(decay is not None or not gated, f"the rule {update_rule!r} needs 'decay'")
    xp.require(beta is not None or not delta, f"the rule {update_rule!r} needs 'beta'")
    q, v = split_heads(xp.widen(query), q_num_heads), split_heads(xp.widen(value), kv_num_heads)
    k = _repeated(split_heads(xp.widen(key), int(key.shape[-1] // q.shape[3])), kv_num_heads)
    heads, (batch, _, length, width) = max(q_num_heads, kv_num_heads), v.shape
    xp.require(heads % kv_num_heads == 0, "q_num_heads is not a multiple of kv_num_heads")
    q = _repeated(q * scale_of(q, scale), heads)
    q = xp.reshape(q, [batch, kv_num_heads, heads // kv_num_heads, length, q.shape[3]])
    fading: Data = xp.exp(split_heads(xp.widen(decay), kv_num_heads)) if gated and decay is not None else None
    rate: Data = xp.moveaxis(xp.widen(beta), 1, 2) if delta and beta is not None else None

    def turn(time: Data, state: Data) -> Turn:
        address, news = k[:, :, time, :, None], v[:, :, time, None]
        if gated:
            state = state * fading[:, :, time, :, None]
        if delta:
            recalled = xp.reduce("add", state * address, 2, keepdims=True)
            news = (news - recalled) * rate[:, :, time, None, None]
        state = state + address * news
        return Turn([state], [q[:, :, :, time] @ state])

    shape = (batch, kv_num_heads, k.shape[3], width)
    state = xp.full(shape, 0, query.dtype) if past is None else past
    initial = xp.cast(xp.conform(state, shape, "the state does not suit the keys and values"), v.dtype)
    if dims.same(length, 0):
        return xp.full([batch, 0, heads * width], 0, query.dtype), state
    present, reads = xp.loop(length, [initial], turn)
    y = join_heads(xp.moveaxis(xp.reshape(reads, [length, batch, heads, width]), 0, 2))
    return xp.cast(y, query.dtype), xp.cast(present, state.dtype)


@microsoft.formula
def LinearAttentionGate(
    a: Tensor[Float],
    dt_bias: Tensor[np.float32],
    decay_scale: Tensor[np.float32],
    b: Tensor[Float] | None = None,
) -> tuple[Tensor[Float], Tensor[Float] | None]:
    decay = decay_scale * Softplus(xp.cast(a, np.float32) + dt_bias)
    return xp.cast(decay, a.dtype), None if b is None else xp.sigmoid(b)


@microsoft.formula
def GatedRMSNorm(
    x: Tensor[Float],
    scale: Tensor[Float],
    gate: Tensor[Float],
    *,
    activation: Literal["silu", "swish", "sigmoid"] = "silu",
    epsilon: float = 1e-5,
) -> Tensor[Float]:
    """Each run of elements as long as `scale` is normalised by itself."""
    width = scale.size
    xp.require(x.ndim >= 1 and x.shape[-1] % width == 0, "the last axis is not a multiple of the scale's")
    groups = xp.reshape(x, [*x.shape[:-1], x.shape[-1] // width, width])
    y = xp.reshape(RMSNormalization(groups, xp.widen(scale), epsilon=epsilon), x.shape)
    return xp.cast(y * (xp.sigmoid if activation == "sigmoid" else Swish)(xp.widen(gate)), x.dtype)


@microsoft.formula
def GatedAdd(x: Tensor[Float], y: Tensor[Float], gate: Tensor[Float]) -> Tensor[Float]:
    return x + y * gate


@microsoft.formula
def EngramGate(
    key: Tensor[Float],
    query: Tensor[Float],
    value: Tensor[Float],
    key_scale: Tensor[Float],
    query_scale: Tensor[Float],
    conv_scale: Tensor[Float] | None = None,
    *,
    epsilon: float = 1e-5,
) -> tuple[Tensor[Float], Tensor[Float] | None]:
    k, q = (
        RMSNormalization(x, xp.widen(scale), epsilon=epsilon)
        for x, scale in ((key, key_scale), (query, query_scale))
    )
    match = xp.reduce("add", k * q, -1, keepdims=True) / math.sqrt(int(key.shape[-1]))
    size = xp.sqrt(xp.maximum(abs(match), 1e-6))
    y = (
        xp.sigmoid(xp.where(match > 0, size, xp.where(match < 0, -size, match)))
        * xp.widen(value)[..., None, :]
    )
    return xp.cast(y, key.dtype), None if conv_scale is None else RMSNormalization(
        y, conv_scale, epsilon=epsilon
    )
