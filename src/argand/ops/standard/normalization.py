"""Normalisation layers. Their statistics are taken in float32 at least, whatever `stash_type` says."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from argand import native as xp
from argand.native import require
from argand.ops.annotations import Float, NodeInfo, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard.convolution import per_channel
from argand.ops.standard.pooling import root
from argand.ops.standard.products import broadcast_onto
from argand.ops.standard.window import Ints
from argand.types import dims

Scale = TypeVar("Scale", bound=np.floating)
Statistic = TypeVar("Statistic", bound=np.floating)


@standard.formula
def BatchNormalization(
    x: Tensor[Float],
    scale: Tensor[Scale],
    bias: Tensor[Scale],
    mean: Tensor[Statistic],
    variance: Tensor[Statistic],
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: bool = False,
    spatial: bool = True,
    is_test: bool = False,
    consumed_inputs: Ints = None,
    node: NodeInfo | None = None,
) -> tuple[Tensor[Float], Tensor[Statistic], Tensor[Statistic], Tensor[Statistic], Tensor[Statistic]]:
    """Before opset 14, asking for the statistics is what selects training."""
    require(x.ndim >= 1, "the input needs a batch axis")
    y = xp.widen(x)
    if x.ndim == 1 or not spatial:
        y = xp.reshape(y, [x.shape[0], dims.product(x.shape[1:])])
    named = {"the scale": scale, "the bias": bias, "the mean": mean, "the variance": variance}
    gain, offset, centre, spread = (
        per_channel(vector if spatial else xp.reshape(vector, [vector.size]), y, name)
        for name, vector in named.items()
    )
    statistics = [centre, spread]
    if training_mode or (node and node.version < 14 and node.wants(1)):
        running = statistics
        centre, spread = _moments(y, [0, *range(2, y.ndim)])
        statistics = [old * momentum + new * (1 - momentum) for old, new in zip(running, (centre, spread))]
    inverse = 1 / xp.sqrt(spread + epsilon)
    factor = gain * inverse
    y = xp.cast(xp.reshape(y * factor + (offset - centre * factor), x.shape), x.dtype)
    new_mean, new_variance, saved_mean, saved_inverse = (
        xp.cast(xp.reshape(vector, mean.shape), mean.dtype) for vector in (*statistics, centre, inverse)
    )
    return y, new_mean, new_variance, saved_mean, saved_inverse


def _moments(x: Data, axes: Sequence[int]) -> tuple[Data, Data]:
    """The mean and the variance, with `axes` kept."""
    mean = xp.mean(x, axes, keepdims=True)
    deviation = x - mean
    return mean, xp.mean(deviation * deviation, axes, keepdims=True)


@standard.formula
def LayerNormalization(
    x: Tensor[Float],
    scale: Tensor[Scale],
    bias: Tensor[Scale] | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: type[Statistic] = np.float32,  # type: ignore[assignment]
    node: NodeInfo | None = None,
) -> tuple[Tensor[Float], Tensor[Statistic] | None, Tensor[Statistic] | None]:
    """ONNX has it from opset 17, and ORT's optimiser puts it in models of every opset."""
    axes = range(xp.axis_of(axis, x.ndim), x.ndim)
    y = xp.cast(_affine(xp.normalize(xp.widen(x), axes, epsilon), scale, bias), x.dtype)
    if not (node and any(node.wanted[1:])):
        return y, None, None
    mean, variance = _moments(xp.widen(x), axes)
    return y, xp.cast(mean, stash_type), xp.cast(1 / xp.sqrt(variance + epsilon), stash_type)


@standard.formula(since=23)
def RMSNormalization(
    x: Tensor[Float], scale: Tensor[Scale], *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor[Scale]:
    axes = range(xp.axis_of(axis, x.ndim), x.ndim)
    return xp.cast(_affine(xp.normalize(xp.widen(x), axes, epsilon, centered=False), scale), scale.dtype)


def _affine(x: Data, scale: Data, bias: Data = None) -> Data:
    y = x * broadcast_onto(xp.cast(scale, x.dtype), x.shape, "the scale")
    return y if bias is None else y + broadcast_onto(xp.cast(bias, x.dtype), x.shape, "the bias")


@standard.formula
def InstanceNormalization(
    x: Tensor[Float],
    scale: Tensor[Float],
    bias: Tensor[Float],
    *,
    epsilon: float = 1e-5,
    consumed_inputs: Ints = None,
) -> Tensor[Float]:
    require(x.ndim >= 3, "the input needs a batch axis, a channel axis and at least one more")
    return xp.cast(
        _channel_affine(xp.normalize(xp.widen(x), range(2, x.ndim), epsilon), scale, bias), x.dtype
    )


@standard.formula(since=18)
def GroupNormalization(
    x: Tensor[Float],
    scale: Tensor[Float],
    bias: Tensor[Float],
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    node: NodeInfo | None = None,
) -> Tensor[Float]:
    """Before opset 21, the scale and the bias have an element for each group, and not for each channel."""
    require(x.ndim >= 2 and num_groups >= 1, "the input needs a channel axis, and at least one group")
    require(x.shape[1] % num_groups == 0, f"the channels do not divide into {num_groups} groups")
    groups = xp.reshape(xp.widen(x), [x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]])
    y = xp.normalize(groups, range(2, groups.ndim), epsilon)
    y = _channel_affine(y if node and node.version < 21 else xp.reshape(y, x.shape), scale, bias)
    return xp.cast(xp.reshape(y, x.shape), x.dtype)


def _channel_affine(x: Data, scale: Data, bias: Data) -> Data:
    return x * per_channel(scale, x, "the scale") + per_channel(bias, x, "the bias")


@standard.formula
def LpNormalization(x: Tensor[Float], *, axis: int = -1, p: int = 2) -> Tensor[Float]:
    wide = xp.widen(x)
    norm = root(xp.reduce("add", xp.power(abs(wide), p), axis, keepdims=True), p)
    return xp.cast(xp.where(xp.equal(norm, 0), 0, wide / norm), x.dtype)


@standard.formula
def MeanVarianceNormalization(
    x: Tensor[Float],
    *,
    axes: Sequence[int] = (0, 2, 3),
    epsilon: float = 1e-9,
    across_channels: bool = False,
    normalize_variance: bool = True,
) -> Tensor[Float]:
    """The last two attributes are those of the experimental operator that came before opset 9."""
    mean, variance = _moments(xp.widen(x), range(x.ndim) if across_channels or not axes else axes)
    y = xp.widen(x) - mean
    return xp.cast(y / (xp.sqrt(variance) + epsilon) if normalize_variance else y, x.dtype)


@standard.formula
def LRN(
    x: Tensor[Float], *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor[Float]:
    require(x.ndim >= 2 and size >= 1, "the input needs a channel axis, and 'size' must be positive")
    wide = xp.widen(x)
    squares = xp.pad(xp.moveaxis(wide * wide, 1, -1), [((size - 1) // 2, size // 2)])
    energy = xp.moveaxis(xp.reduce("add", xp.windows(squares, [size], [1]), -1), -1, 1)
    return xp.cast(wide / xp.power(bias + energy * (alpha / size), beta), x.dtype)
