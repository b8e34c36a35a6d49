"""Layer normalisation, joined with the residual or the embeddings before it."""

from typing import TypeAlias

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import Data
from argand.ops.standard.normalization import LayerNormalization, RMSNormalization
from argand.ops.standard.products import broadcast_onto
from argand.ops.standard.quantization import dequantized

Ids: TypeAlias = Tensor[np.int32]
Bytes: TypeAlias = Tensor[np.int8 | np.uint8]
Single: TypeAlias = Tensor[np.float32]


def _residual(x: Data, skip: Data, bias: Data) -> Data:
    total = xp.widen(x) + broadcast_onto(xp.widen(skip), x.shape, "skip")
    return total if bias is None else total + broadcast_onto(xp.widen(bias), x.shape, "the bias")


def _with_statistics(y: Data, total: Data, epsilon: float, centered: bool) -> tuple[Data, Data, Data, Data]:
    mean = xp.mean(total, -1, keepdims=True) if centered else xp.full([*y.shape[:-1], 1], 0, total.dtype)
    inverse = 1 / xp.sqrt(xp.mean((total - mean) * (total - mean), -1, keepdims=True) + epsilon)
    return y, xp.cast(mean, np.float32), xp.cast(inverse, np.float32), xp.cast(total, y.dtype)


@microsoft.formula
def SkipLayerNormalization(
    x: Tensor[Float],
    skip: Tensor[Float],
    gamma: Tensor[Float],
    beta: Tensor[Float] | None = None,
    bias: Tensor[Float] | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor[Float], Single, Single, Tensor[Float]]:
    total = _residual(x, skip, bias)
    y = xp.cast(LayerNormalization(total, gamma, beta, epsilon=epsilon)[0], x.dtype)
    return _with_statistics(y, total, epsilon, centered=True)


@microsoft.formula
def SkipSimplifiedLayerNormalization(
    x: Tensor[Float],
    skip: Tensor[Float],
    gamma: Tensor[Float],
    bias: Tensor[Float] | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor[Float], Single, Single, Tensor[Float]]:
    total = _residual(x, skip, bias)
    return _with_statistics(RMSNormalization(total, gamma, epsilon=epsilon), total, epsilon, centered=False)


def _lookups(ids: Data, segment_ids: Data, position_ids: Data = None) -> list[Data]:
    """The rows to read from the tables of words, of positions and, if there is one, of segments."""
    xp.require(ids.ndim == 2, "input_ids should be [batch, length]")
    positions = xp.arange(ids.shape[1]) if position_ids is None else position_ids
    return [ids, positions] if segment_ids is None else [ids, positions, segment_ids]


def _lengths(ids: Data, mask: Data) -> Data:
    if mask is None:
        return xp.full([ids.shape[0]], 0, np.int32)
    return xp.reduce("add", xp.cast(xp.equal(mask, 1), np.int32), 1)


@microsoft.formula
def EmbedLayerNormalization(
    ids: Ids,
    segment_ids: Ids | None,
    words: Tensor[Float],
    positions: Tensor[Float],
    segments: Tensor[Float] | None,
    gamma: Tensor[Float],
    beta: Tensor[Float],
    mask: Ids | None = None,
    position_ids: Ids | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor[Float], Ids, Tensor[Float]]:
    xp.require((segment_ids is None) == (segments is None), "segment_ids and their table go together")
    lookups: Data = zip((words, positions, segments), _lookups(ids, segment_ids, position_ids))
    first, *others = (xp.widen(xp.take(table, rows, 0)) for table, rows in lookups)
    total = sum(others, first)
    y = LayerNormalization(total, gamma, beta, epsilon=epsilon)[0]
    return xp.cast(y, words.dtype), _lengths(ids, mask), xp.cast(total, words.dtype)


@microsoft.formula
def QEmbedLayerNormalization(
    ids: Ids,
    segment_ids: Ids | None,
    words: Bytes,
    positions: Bytes,
    segments: Bytes | None,
    gamma: Bytes,
    beta: Bytes,
    mask: Ids | None,
    *parameters: Tensor | None,
    epsilon: float = 1e-12,
) -> tuple[Single, Ids]:
    """The parameters are a scale for each of the five quantised inputs, and then a zero point for each."""
    xp.require((segment_ids is None) == (segments is None), "segment_ids and their table go together")
    xp.require(len(parameters) == 10, "it needs five scales and five zero points")
    lookups: Data = enumerate(zip((words, positions, segments), _lookups(ids, segment_ids)))
    first, *others = (
        dequantized(xp.take(table, rows, 0), *parameters[at::5]) for at, (table, rows) in lookups
    )
    affine = dequantized(gamma, *parameters[3::5]), dequantized(beta, *parameters[4::5])
    return LayerNormalization(sum(others, first), *affine, epsilon=epsilon)[0], _lengths(ids, mask)
