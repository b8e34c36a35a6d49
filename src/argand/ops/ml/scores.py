"""What the models share: rows of features going in, and scores and labels coming out."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from argand import native as xp
from argand.ops.formula import Data
from argand.types import dtypes
from argand.types.arrays import Array

Feature = TypeVar("Feature", np.float32, np.float64, np.int32, np.int64)
Label = TypeVar("Label", np.int64, str)
Transform: TypeAlias = Literal["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]


def rows(x: Data, dtype: Any = np.float32) -> Data:
    """`[rows, features]`. A vector is one row."""
    xp.require(x.ndim in (1, 2), "the input should be [rows, features] or [features]")
    return xp.cast(x[None] if x.ndim == 1 else x, dtype)


def matrix(numbers: Sequence[float], count: int, name: str) -> Array:
    """An attribute that lists `count` rows, one after another."""
    if count < 1 or not numbers or len(numbers) % count:
        raise ValueError(f"{name} has {len(numbers)} numbers, which do not make {count} rows")
    return np.array(numbers, np.float32).reshape(count, -1)


def dot_rows(x: Data, vectors: Array) -> Data:
    """The product of each row of `x` with each row of a table."""
    width = vectors.shape[1]
    return xp.conform(x, [x.shape[0], width], f"the model takes {width} features") @ xp.constant(vectors.T)


def class_labels(integers: Sequence[int], strings: Sequence[str]) -> Array:
    if bool(integers) == bool(strings):
        raise ValueError("the class labels should be given once, as integers or as strings")
    return np.array(strings, dtypes.STRING) if strings else np.array(integers, np.int64)


def labelled(classes: Data, labels: Array) -> Data:
    return xp.take(xp.constant(labels), xp.cast(classes, np.int64), 0)


def transformed(scores: Data, transform: Transform) -> Data:
    """Rows of scores after `post_transform`. ORT gives a lone score no transform but the probit."""
    if transform == "PROBIT":
        return _probit(scores)
    if transform == "NONE" or scores.shape[1] == 1:
        return scores
    if transform == "LOGISTIC":
        return xp.sigmoid(scores)
    if transform == "SOFTMAX_ZERO":
        scores = xp.where(abs(scores) > 1e-7, scores, -math.inf)
    return xp.softmax(scores, 1, zero_if_masked=True)


def two_classes(score: Data, transform: Transform, probability: bool) -> Data:
    """Both classes' scores, given a column with the positive one's: a probability, or else a margin."""
    both = xp.concatenate([1 - score if probability and transform != "LOGISTIC" else -score, score], 1)
    return transformed(both, transform) if transform in ("LOGISTIC", "PROBIT") else both


def _probit(probability: Data) -> Data:
    """Winitzki's approximation, good to 0.002. Exact values would differ visibly from ORT's."""
    shape = 0.147
    centred = 2 * probability - 1
    logarithm = xp.log((1 - centred) * (1 + centred))
    middle = 2 / (math.pi * shape) + logarithm / 2
    size = math.sqrt(2) * xp.sqrt(xp.sqrt(middle * middle - logarithm / shape) - middle)
    return xp.where(centred < 0, -size, size)
