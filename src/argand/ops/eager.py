"""The functions of `argand.program` on NumPy arrays, so that one formula can be both kernel and lowering."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy import (
    arange,
    broadcast_to,
    concatenate,
    equal,
    exp,
    expand_dims,
    flip,
    floor,
    full,
    isnan,
    log,
    maximum,
    minimum,
    moveaxis,
    power,
    reshape,
    right_shift,
    rint,
    sqrt,
    stack,
    take,
    tanh,
    transpose,
    where,
)

from argand.program import Turn, axes_of, axis_of, require
from argand.program.graph import Array
from argand.types import dtypes

__all__ = [
    "arange",
    "argreduce",
    "attention",
    "axis_of",
    "broadcast_to",
    "cast",
    "clip",
    "concatenate",
    "conform",
    "constant",
    "equal",
    "erf",
    "exp",
    "expand_dims",
    "flip",
    "floor",
    "full",
    "gather",
    "integer_matmul",
    "isnan",
    "log",
    "loop",
    "maximum",
    "mean",
    "minimum",
    "moveaxis",
    "normalize",
    "pad",
    "power",
    "reduce",
    "require",
    "reshape",
    "right_shift",
    "rint",
    "sigmoid",
    "softmax",
    "sqrt",
    "stack",
    "take",
    "tanh",
    "transpose",
    "where",
    "widen",
]


def constant(contents: Any, dtype: Any = None) -> Array:
    return np.asarray(contents, dtype)


def cast(x: Array, dtype: Any) -> Array:
    return np.asarray(x).astype(dtype, copy=False)


def widen(x: Array) -> Array:
    return cast(x, dtypes.widened(x.dtype))


def conform(x: Array, shape: Iterable[int], message: str) -> Array:
    require(x.shape == tuple(shape), message)
    return x


def clip(x: Array, low: Any, high: Any) -> Array:
    return np.clip(x, low, high)


def erf(x: Array) -> Array:
    from scipy import special

    return special.erf(x)


def sigmoid(x: Array) -> Array:
    from scipy import special

    return special.expit(x)


def gather(x: Array, indices: Sequence[Array]) -> Array:
    return x[tuple(indices)]


def pad(x: Array, widths: Sequence[tuple[int, int]], fill: Any = 0) -> Array:
    """Unlike the primitive, it takes no negative width."""
    return np.pad(x, [(0, 0)] * (x.ndim - len(widths)) + list(widths), constant_values=fill)


def reduce(function: str, x: Array, axes: Any = None, keepdims: bool = False) -> Array:
    identity = {"maximum": -np.inf, "minimum": np.inf}.get(function) if x.dtype.kind == "f" else None
    options = {} if identity is None else {"initial": identity}
    return getattr(np, function).reduce(x, axes_of(axes, x.ndim), x.dtype, keepdims=keepdims, **options)


def mean(x: Array, axes: Any = None, keepdims: bool = False) -> Array:
    return cast(widen(x).mean(axes_of(axes, x.ndim), keepdims=keepdims), x.dtype)


def argreduce(function: str, x: Array, axis: int, keepdims: bool = False) -> Array:
    return cast((np.argmax if function == "maximum" else np.argmin)(x, axis, keepdims=keepdims), np.int64)


def softmax(x: Array, axis: int, zero_if_masked: bool = False) -> Array:
    peak = reduce("maximum", widen(x), axis, keepdims=True)
    weights = np.exp(widen(x) - peak)
    weights /= weights.sum(axis, keepdims=True)
    return cast(np.where(peak == -np.inf, 0, weights) if zero_if_masked else weights, x.dtype)


def normalize(x: Array, axes: Any, epsilon: float, centered: bool = True) -> Array:
    y = widen(x) - mean(widen(x), axes, keepdims=True) if centered else widen(x)
    return cast(y / np.sqrt(mean(y * y, axes, keepdims=True) + epsilon), x.dtype)


def attention(
    q: Array, k: Array, v: Array, scale: float, bias: Array | None = None, zero_if_masked: bool = False
) -> Array:
    scores = (q @ np.moveaxis(k, -1, -2)) * scale
    if bias is not None:
        scores = scores + np.broadcast_to(bias, scores.shape)
    return softmax(scores, -1, zero_if_masked) @ v


def integer_matmul(a: Array, b: Array, a_zero: Array, b_zero: Array) -> Array:
    # BLAS has no integer product, and float64 holds any sum of 8-bit products exactly.
    product = (a.astype(np.float64) - a_zero) @ (b.astype(np.float64) - b_zero)
    return cast(cast(product, np.int64), np.int32)


def loop(count: int, initial: Sequence[Array], body: Callable[..., Turn]) -> Sequence[Any]:
    """Unlike the primitive, it stacks nothing."""
    carried: Sequence[Any] = initial
    for index in range(count):
        carried, _, proceed = body(index, *carried)
        if proceed is not None and not proceed:
            break
    return carried
