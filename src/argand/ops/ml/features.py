"""Selecting, scaling and filling in numeric features."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from argand import native as xp
from argand.ops.annotations import T, Tensor
from argand.ops.domains import ml
from argand.ops.formula import Data
from argand.ops.ml.scores import Feature, rows
from argand.types import dims, dtypes


def _for_each_feature(numbers: Sequence[float], x: Data, name: str) -> Data:
    """An attribute with one number, or one for each position of the last axis of `x`."""
    if len(numbers) == 1:
        return xp.constant(numbers[0], x.dtype)
    xp.require(x.ndim > 0 and x.shape[-1] == len(numbers), f"{name} is for {len(numbers)} features")
    return xp.constant(numbers, x.dtype)


@ml.formula
def ArrayFeatureExtractor(x: Tensor[T], indices: Tensor[np.int64]) -> Tensor[T]:
    return xp.take(x[None] if x.ndim == 1 else x, xp.reshape(indices, [indices.size]), -1)


@ml.formula
def Binarizer(x: Tensor[Feature], *, threshold: float = 0.0) -> Tensor[Feature]:
    return xp.cast((x if dtypes.is_float(x.dtype) else xp.cast(x, np.float64)) > threshold, x.dtype)


@ml.formula
def FeatureVectorizer(
    *inputs: Tensor[np.float32 | np.float64 | np.int32 | np.int64], inputdimensions: Sequence[int]
) -> Tensor[np.float32]:
    """Each input is cut, or padded with zeros, to its stated width."""
    xp.require(len(inputs) == len(inputdimensions), "inputdimensions needs a width for each input")
    parts = []
    for x, width in zip(inputs, inputdimensions):
        flat = rows(xp.reshape(x, [x.shape[0], dims.product(x.shape[1:])]) if x.ndim > 2 else x)[:, :width]
        parts.append(xp.pad(flat, [(0, width - flat.shape[1])]))
    return xp.concatenate(parts, 1)


@ml.formula
def Imputer(
    x: Tensor[Feature],
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Tensor[Feature]:
    real = dtypes.is_float(x.dtype)
    replaced = replaced_value_float if real else replaced_value_int64
    imputed = _for_each_feature(
        imputed_value_floats if real else imputed_value_int64s, x, "the imputed value"
    )
    return xp.where(xp.isnan(x) if math.isnan(replaced) else xp.equal(x, replaced), imputed, x)


@ml.formula
def Normalizer(x: Tensor[Feature], *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> Tensor[np.float32]:
    y = xp.cast(x, np.float32)
    if norm == "MAX":
        size = xp.reduce("maximum", y, -1, keepdims=True)
    elif norm == "L1":
        size = xp.reduce("add", abs(y), -1, keepdims=True)
    else:
        size = xp.sqrt(xp.reduce("add", y * y, -1, keepdims=True))
    return xp.where(xp.equal(size, 0), y, y / size)


@ml.formula
def Scaler(
    x: Tensor[Feature], *, offset: Sequence[float] = (0.0,), scale: Sequence[float] = (1.0,)
) -> Tensor[np.float32]:
    y = x if dtypes.is_float(x.dtype) else xp.cast(x, np.float32)
    return xp.cast(
        (y - _for_each_feature(offset, y, "offset")) * _for_each_feature(scale, y, "scale"), np.float32
    )
