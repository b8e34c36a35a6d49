"""Operators that draw random numbers.

A node with a seed has a stream of its own, which starts with the session and goes on from run to run.
Only the NumPy kernels keep such streams.
"""

from typing import Any

import numpy as np

from argand import native as xp
from argand.native import Value, require
from argand.ops.annotations import Float, Integer, NodeInfo, Tensor, U
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.framework.prepared import prepared
from argand.ops.standard.helpers import like_input, scalar
from argand.types import dtypes
from argand.types.dims import Shape


class _Source:
    """The random numbers of one node, as arrays or as a program's values."""

    def __init__(self, x: Data, seed: float | None, node: NodeInfo) -> None:
        if isinstance(x, Value) and seed is not None:
            raise xp.Decline("a seeded node keeps its own stream of random numbers")
        self._generator: Any = None if isinstance(x, Value) else _generator(seed, node)

    def uniform(self, shape: Shape) -> Any:
        return xp.uniform(shape) if self._generator is None else self._generator.random(shape)

    def normal(self, shape: Shape) -> Any:
        return xp.normal(shape) if self._generator is None else self._generator.standard_normal(shape)


def _generator(seed: float | None, node: NodeInfo) -> np.random.Generator | np.random.RandomState:
    if seed is None:
        return np.random.default_rng()
    whole = int(seed) if float(seed).is_integer() else int(np.float32(seed).view(np.uint32))
    # RandomState, since NumPy promises that its streams never change.
    return prepared(node, lambda: np.random.RandomState(whole % 2**32))


def _drawn(numbers: Any, offset: float, scale: float, dtype: Any) -> Any:
    if isinstance(numbers, Value) and np.dtype(dtype) == dtypes.FLOAT64:
        raise xp.Decline("native random numbers have the precision of float32")
    return xp.cast(numbers if (offset, scale) == (0, 1) else numbers * scale + offset, dtype)


@like_input
@standard.formula(pure=False)
def RandomUniformLike(
    x: Tensor,
    *,
    low: float = 0.0,
    high: float = 1.0,
    dtype: type[Float] | None = None,
    seed: float | None = None,
    node: NodeInfo,
) -> Tensor[Float]:
    return _drawn(_Source(x, seed, node).uniform(x.shape), low, high - low, dtype or x.dtype)


@like_input
@standard.formula(pure=False)
def RandomNormalLike(
    x: Tensor,
    *,
    mean: float = 0.0,
    scale: float = 1.0,
    dtype: type[Float] | None = None,
    seed: float | None = None,
    node: NodeInfo,
) -> Tensor[Float]:
    return _drawn(_Source(x, seed, node).normal(x.shape), mean, scale, dtype or x.dtype)


@standard.formula(pure=False)
def RandomUniform(
    *,
    shape: list[int],
    low: float = 0.0,
    high: float = 1.0,
    dtype: type[Float] = np.float32,  # type: ignore[assignment]
    seed: float | None = None,
    node: NodeInfo,
) -> Tensor[Float]:
    return RandomUniformLike(
        xp.full(shape, 0, np.bool_), low=low, high=high, dtype=dtype, seed=seed, node=node
    )


@standard.formula(pure=False)
def RandomNormal(
    *,
    shape: list[int],
    mean: float = 0.0,
    scale: float = 1.0,
    dtype: type[Float] = np.float32,  # type: ignore[assignment]
    seed: float | None = None,
    node: NodeInfo,
) -> Tensor[Float]:
    return RandomNormalLike(
        xp.full(shape, 0, np.bool_), mean=mean, scale=scale, dtype=dtype, seed=seed, node=node
    )


@like_input
@standard.formula(pure=False)
def Bernoulli(
    x: Tensor[Float], *, dtype: type[U] | None = None, seed: float | None = None, node: NodeInfo
) -> Tensor[U]:
    numbers = _Source(x, seed, node).uniform(x.shape)
    return xp.cast(numbers < xp.cast(x, numbers.dtype), dtype or x.dtype)


@standard.formula(pure=False)
def Multinomial(
    logits: Tensor[Float],
    *,
    sample_size: int = 1,
    dtype: type[Integer] = np.int32,  # type: ignore[assignment]
    seed: float | None = None,
    node: NodeInfo,
) -> Tensor[Integer]:
    require(logits.ndim == 2, "the input must be [batch, classes]")
    require(logits.shape[1] >= 1, "there are no classes to draw from")
    numbers = _Source(logits, seed, node).uniform((logits.shape[0], sample_size))
    logits = xp.cast(logits, numbers.dtype)
    totals = xp.scan("add", xp.exp(logits - xp.reduce("maximum", logits, 1, keepdims=True)), 1)
    targets, rows, last = numbers * totals[:, -1:], xp.positions(numbers.shape, 0), logits.shape[1] - 1
    # A binary search for the number of classes whose running total each target has passed.
    chosen = xp.full(numbers.shape, 0, np.int64)
    for bit in reversed(range(int(last).bit_length())):
        trial = xp.minimum(chosen + (1 << bit), last)
        chosen = xp.where(xp.gather(totals, [rows, trial - 1]) <= targets, trial, chosen)
    return xp.cast(chosen, dtype)


@standard.formula(since=10, pure=False, promoted={"ratio": "ratio"})
def Dropout(
    x: Tensor[Float],
    ratio: Tensor[np.floating] | None = None,
    training: Tensor[np.bool_] | None = None,
    *,
    seed: int | None = None,
    node: NodeInfo,
) -> tuple[Tensor[Float], Tensor[np.bool_]]:
    if training is None or not any(xp.integers(training)):
        return x, xp.full(x.shape, True, np.bool_)
    numbers, wide = _Source(x, seed, node).uniform(x.shape), xp.widen(x)
    share = xp.constant(0.5) if ratio is None else scalar(ratio, "ratio")
    (valid,) = xp.sizes(xp.cast((share >= 0) & (share < 1), np.int64))
    require(valid == 1, "'ratio' must be at least 0 and below 1")
    kept = numbers >= xp.cast(share, numbers.dtype)
    return xp.cast(xp.where(kept, wide / (1 - xp.cast(share, wide.dtype)), 0), x.dtype), kept


@standard.formula
def Dropout_7(x: Tensor[Float], *, ratio: float = 0.5) -> tuple[Tensor[Float], Tensor[Float]]:
    return x, xp.full(x.shape, 1, x.dtype)
