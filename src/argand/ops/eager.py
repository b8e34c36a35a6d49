"""The functions of `argand.program` on NumPy arrays, so that one formula can be both kernel and lowering."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import (
    arange,
    broadcast_shapes,
    broadcast_to,
    ceil,
    concatenate,
    equal,
    exp,
    expand_dims,
    expm1,
    flatnonzero,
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
    squeeze,
    stack,
    take,
    tanh,
    transpose,
    where,
)
from numpy.lib.stride_tricks import sliding_window_view

from argand.program import Turn, axes_of, axis_of, require
from argand.program.elementwise import COMPARISONS, numpy_function
from argand.program.movement import window_counts
from argand.program.reductions import Axes, Combiner
from argand.types import dtypes
from argand.types.arrays import Array

__all__ = [
    "apply",
    "arange",
    "argreduce",
    "argsort",
    "attention",
    "axes_of",
    "axis_of",
    "broadcast_shapes",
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
    "flatnonzero",
    "flip",
    "floor",
    "full",
    "gather",
    "integer_matmul",
    "integers",
    "isnan",
    "log",
    "log1p",
    "loop",
    "matmul",
    "maximum",
    "mean",
    "minimum",
    "moveaxis",
    "narrow",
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
    "scan",
    "scatter",
    "sigmoid",
    "sizes",
    "softmax",
    "sqrt",
    "squeeze",
    "stack",
    "take",
    "tanh",
    "transpose",
    "where",
    "widen",
    "windows",
]

Widths: TypeAlias = Sequence[tuple[int, int]]

_RUN = 384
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

    return 1 / (1 + np.exp(-x)) if dtypes.is_complex(x.dtype) else cast(special.expit(widen(x)), x.dtype)


def gather(x: Array, indices: Sequence[Array]) -> Array:
    return x[tuple(indices)]


def pad(x: Array, widths: Widths, fill: Any = 0) -> Array:
    widths = [(0, 0)] * (x.ndim - len(widths)) + list(widths)
    shape = [size + before + after for size, (before, after) in zip(x.shape, widths)]
    for axis, (before, after) in enumerate(widths):
        x = narrow(x, axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    if list(x.shape) == shape:
        return x
    padded = np.full(shape, fill, x.dtype)
    padded[tuple(slice(max(a, 0), max(a, 0) + size) for size, (a, _) in zip(x.shape, widths))] = x
    return padded


def reduce(function: Combiner, x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    start = {} if function in ("add", "multiply") else {"initial": extremes(x.dtype)[function == "minimum"]}
    wide = widen(x)
    dtype = _summed_in(wide) if function == "add" else wide.dtype
    total = getattr(np, function).reduce(wide, axes_of(axes, x.ndim), dtype, keepdims=keepdims, **start)
    return cast(total, x.dtype)


def _summed_in(x: Array) -> dtypes.DType:
    """NumPy sums a strided axis one element after another, and float32 would drift."""
    return np.result_type(x, np.float64) if x.dtype.kind in "fc" else x.dtype


def mean(x: Array, axes: Axes = None, keepdims: bool = False) -> Array:
    places = axes_of(axes, x.ndim)
    total = widen(x).sum(places, np.result_type(widen(x), np.float64), keepdims=keepdims)
    return cast(total / math.prod(x.shape[axis] for axis in places), x.dtype)


def matmul(a: Array, b: Array) -> Array:
    """A deep product is taken in runs, which are added up in float64."""
    if a.dtype not in (np.float32, np.complex64) or min(a.ndim, b.ndim) == 0 or a.shape[-1] <= _RUN:
        return np.matmul(a, b)
    columns = (slice(None),) * (b.ndim > 1)
    require(a.shape[-1] == b.shape[-1 - len(columns)], "the operands do not multiply")
    runs = (slice(start, start + _RUN) for start in range(0, a.shape[-1], _RUN))
    return cast(
        np.asarray(sum((a[..., run] @ b[..., run, *columns]).astype(_summed_in(a)) for run in runs)), a.dtype
    )


def argreduce(function: str, x: Array, axis: int, keepdims: bool = False) -> Array:
    return cast((np.argmax if function == "maximum" else np.argmin)(x, axis, keepdims=keepdims), np.int64)


def apply(function: str, *operands: Array) -> Array:
    dtype = operands[0].dtype
    if function in ("divide", "mod", "fmod") and dtypes.is_integer(dtype) and np.broadcast(*operands).size:
        require(bool(operands[1].all()), "an integer is divided by zero")
    result = numpy_function(function)(*map(widen, operands))
    return cast(result, dtypes.BOOL if function in COMPARISONS else dtype)


def narrow(x: Array, axis: int, start: int, count: int, step: int = 1) -> Array:
    axis = axis_of(axis, x.ndim)
    low, high = sorted((start, start + step * (count - 1)))
    require(count == 0 or (count > 0 and low >= 0 and high < x.shape[axis]), "a slice leaves its axis")
    before = (slice(None),) * axis
    return x[(*before, slice(start, None, step))][(*before, slice(count))]


def scan(function: Combiner, x: Array, axis: int) -> Array:
    wide = widen(x)
    dtype = _summed_in(wide) if function == "add" else wide.dtype
    return cast(getattr(np, function).accumulate(wide, axis, dtype), x.dtype)


def argsort(x: Array, axis: int, descending: bool = False, count: int | None = None) -> Array:
    length = x.shape[axis]
    require(count is None or 0 <= count <= length, f"{count} elements are asked of an axis of {length}")
    # Sorting backwards and reading backwards keeps equal elements in their order.
    order = np.argsort(widen(np.flip(x, axis) if descending else x), axis, kind="stable")
    order = length - 1 - np.flip(order, axis) if descending else order
    return order if count is None else narrow(order, axis, 0, count)


def integers(x: Array) -> tuple[int, ...]:
    return sizes(x)


def softmax(x: Array, axis: int, zero_if_masked: bool = False) -> Array:
    peak = reduce("maximum", widen(x), axis, keepdims=True)
    weights = np.exp(widen(x) - peak)
    weights /= reduce("add", weights, axis, keepdims=True)
    return cast(np.where(peak == -np.inf, 0, weights) if zero_if_masked else weights, x.dtype)


def normalize(x: Array, axes: Any, epsilon: float, centered: bool = True) -> Array:
    y = widen(x) - mean(widen(x), axes, keepdims=True) if centered else widen(x)
    return cast(y / np.sqrt(mean(y * y, axes, keepdims=True) + epsilon), x.dtype)


def attention(
    q: Array, k: Array, v: Array, scale: float, bias: Array | None = None, zero_if_masked: bool = False
) -> Array:
    scores = matmul(q, np.moveaxis(k, -1, -2)) * scale
    if bias is not None:
        scores = scores + np.broadcast_to(bias, scores.shape)
    return matmul(softmax(scores, -1, zero_if_masked), v)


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


def scatter(x: Array, indices: Sequence[Array], updates: Array, function: Combiner | None = None) -> Array:
    y, places = x.copy(), tuple(np.broadcast_to(index, updates.shape) for index in indices)
    if function:
        getattr(np, function).at(y, places, updates)
    else:
        y[places] = updates[()]
    return y


def windows(
    x: Array, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int] | None = None
) -> Array:
    dilations = dilations or [1] * len(sizes)
    window_counts(x.shape[x.ndim - len(sizes) :], sizes, strides, dilations)
    spans = [dilation * (size - 1) + 1 for size, dilation in zip(sizes, dilations)]
    every: Any = sliding_window_view(x, tuple(spans), tuple(range(-len(sizes), 0)))
    return every[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]


def extremes(dtype: dtypes.DType) -> tuple[float, float]:
    """The lowest and the highest value of a dtype."""
    if dtype == dtypes.BOOL:
        return False, True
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
        part[...] = matmul(matrix, columns).reshape(part.shape)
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
    total: Any = np.zeros((*patches.shape[:2], *lengths), patches.dtype)
    for tap in np.ndindex(*taps):
        starts = [at * dilation for at, dilation in zip(tap, dilations)]
        place = [slice(start, start + span, stride) for start, span, stride in zip(starts, spans, strides)]
        total[(..., *place)] += patches[(slice(None), slice(None), *tap)]
    return total
