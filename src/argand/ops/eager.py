"""The functions of `argand.program` on NumPy arrays, so that one formula can be both kernel and lowering."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import (
    arange,
    broadcast_to,
    ceil,
    concatenate,
    equal,
    exp,
    expand_dims,
    expm1,
    flip,
    floor,
    full,
    isnan,
    log,
    log1p,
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
from numpy.lib.stride_tricks import sliding_window_view

from argand.program import Turn, axes_of, axis_of, require
from argand.program.graph import Array
from argand.program.movement import window_counts
from argand.program.reductions import Axes, Combiner
from argand.types import dtypes

__all__ = [
    "arange",
    "argreduce",
    "attention",
    "axes_of",
    "axis_of",
    "broadcast_to",
    "cast",
    "ceil",
    "clip",
    "concatenate",
    "conform",
    "constant",
    "contents",
    "conv",
    "conv_transpose",
    "equal",
    "erf",
    "exp",
    "expand_dims",
    "expm1",
    "extremes",
    "flip",
    "floor",
    "full",
    "gather",
    "integer_matmul",
    "isnan",
    "log",
    "log1p",
    "loop",
    "maximum",
    "mean",
    "minimum",
    "moveaxis",
    "normalize",
    "overlap_add",
    "pad",
    "positions",
    "power",
    "reduce",
    "require",
    "reshape",
    "right_shift",
    "rint",
    "scatter",
    "sigmoid",
    "sizes",
    "softmax",
    "sqrt",
    "stack",
    "take",
    "tanh",
    "transpose",
    "where",
    "widen",
    "windows",
]

Widths: TypeAlias = Sequence[tuple[int, int]]

_PATCH_ELEMENTS = 1 << 21
"""How many elements of a convolution's patches are spelt out at a time."""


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


def pad(x: Array, widths: Widths, fill: Any = 0) -> Array:
    widths = [(0, 0)] * (x.ndim - len(widths)) + list(widths)
    shape = [size + before + after for size, (before, after) in zip(x.shape, widths)]
    x = x[tuple(slice(max(-a, 0), max(size + min(b, 0), 0)) for size, (a, b) in zip(x.shape, widths))]
    if list(x.shape) == shape:
        return x
    padded = np.full(shape, fill, x.dtype)
    padded[tuple(slice(max(a, 0), max(a, 0) + size) for size, (a, _) in zip(x.shape, widths))] = x
    return padded


def reduce(function: Combiner, x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    start = (
        {}
        if function in ("add", "multiply") or x.dtype == bool
        else {"initial": extremes(x.dtype)[function == "minimum"]}
    )
    return getattr(np, function).reduce(x, axes_of(axes, x.ndim), x.dtype, keepdims=keepdims, **start)


def mean(x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    # NumPy sums a strided axis one element after another, which float32 is too short for.
    places = axes_of(axes, x.ndim)
    total = np.add.reduce(widen(x), places, np.result_type(widen(x), np.float64), keepdims=keepdims)
    return cast(total / math.prod(x.shape[axis] for axis in places), x.dtype)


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
    """Unlike the primitive, it leaves the stacks out if there are no turns."""
    carried: Sequence[Any] = initial
    turns: list[Any] = []
    for index in range(count):
        carried, stacked, proceed = body(index, *carried)
        if stacked:
            turns.append(stacked)
        if proceed is not None and not proceed:
            break
    return (*carried, *map(np.stack, zip(*turns)))


def sizes(x: Array) -> tuple[int, ...]:
    return tuple(x.ravel().tolist())


def contents(x: Array) -> Array:
    return x


def positions(shape: Sequence[int], axis: int) -> Array:
    return np.arange(shape[axis]).reshape([size if at == axis else 1 for at, size in enumerate(shape)])


def scatter(x: Array, indices: Sequence[Array], updates: Array) -> Array:
    y = x.copy()
    y[tuple(indices)] = updates
    return y


def windows(
    x: Array, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int] | None = None
) -> Array:
    dilations = dilations or [1] * len(sizes)
    window_counts(x.shape[x.ndim - len(sizes) :], sizes, strides, dilations)
    spans = [dilation * (size - 1) + 1 for size, dilation in zip(sizes, dilations)]
    every = sliding_window_view(x, tuple(spans), tuple(range(-len(sizes), 0)))  # type: ignore[call-overload]
    return every[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]


def extremes(dtype: dtypes.DType) -> tuple[float, float]:
    """The lowest and the highest value of a dtype."""
    return (-math.inf, math.inf) if dtypes.is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def conv(
    x: Array, weights: Array, strides: Sequence[int], dilations: Sequence[int], pads: Widths, groups: int = 1
) -> Array:
    """A matrix product of the weights and the patches, for a band of rows at a time."""
    rank, batch, filters = x.ndim - 2, x.shape[0], weights.shape[0]
    depth = math.prod(weights.shape[1:])
    patches = windows(pad(x, pads), weights.shape[2:], strides, dilations)
    patches = np.moveaxis(patches, range(-rank, 0), range(2, 2 + rank))
    rows, *rest = patches.shape[-rank:]
    matrix = weights.reshape(groups, filters // groups, depth)
    y = np.empty((batch, filters, rows, *rest), x.dtype)
    band = max(_PATCH_ELEMENTS * rows // max(patches.size, 1), 1)
    for start in range(0, rows, band):
        part = y[:, :, start : start + band]
        columns = patches[(slice(None),) * (2 + rank) + (slice(start, start + band),)]
        columns = np.ascontiguousarray(columns).reshape(batch, groups, depth, math.prod(part.shape[2:]))
        part[...] = (matrix @ columns).reshape(part.shape)
    return y


def conv_transpose(
    x: Array,
    weights: Array,
    bias: Array,
    strides: Sequence[int],
    dilations: Sequence[int],
    crops: Widths,
    groups: int = 1,
) -> Array:
    """A matrix product that gives a patch for each position, and the sum of the patches."""
    (batch, channels, *space), (_, filters, *taps) = x.shape, weights.shape
    matrix = weights.reshape(groups, channels // groups, filters * math.prod(taps)).swapaxes(1, 2)
    patches = matrix @ x.reshape(batch, groups, channels // groups, math.prod(space))
    y = overlap_add(patches.reshape(batch, groups * filters, *taps, *space), strides, dilations)
    return pad(y, [(-before, -after) for before, after in crops]) + bias.reshape(-1, *[1] * len(space))


def overlap_add(patches: Array, strides: Sequence[int], dilations: Sequence[int]) -> Array:
    """The sum of `[batch, channels, *taps, *positions]`, each at `tap * dilation + position * stride`."""
    rank = len(strides)
    if math.prod(patches.shape[2 : 2 + rank]) > math.prod(patches.shape[2 + rank :]):
        # Taps and positions play the same part, so walk through whichever are fewer.
        return overlap_add(np.moveaxis(patches, range(-rank, 0), range(2, 2 + rank)), dilations, strides)
    taps = patches.shape[2 : 2 + rank]
    spans = [stride * (count - 1) + 1 for stride, count in zip(strides, patches.shape[2 + rank :])]
    lengths = [span + dilation * (count - 1) for span, dilation, count in zip(spans, dilations, taps)]
    total = np.zeros((*patches.shape[:2], *lengths), patches.dtype)
    for tap in np.ndindex(*taps):
        starts = [at * dilation for at, dilation in zip(tap, dilations)]
        place = [slice(start, start + span, stride) for start, span, stride in zip(starts, spans, strides)]
        total[(..., *place)] += patches[(slice(None), slice(None), *tap)]
    return total
