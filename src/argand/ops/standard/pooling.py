"""Pooling: a reduction of each window, or of all of space."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from argand import native as xp
from argand.native import require
from argand.ops.annotations import Float, NodeInfo, Real, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard.window import AutoPad, Ints, Window, window_over
from argand.program.builder import is_streamed, suspended, usually
from argand.types import dims, dtypes
from argand.types.dims import Dim

_TOO_SHORT = "the window is longer than the input"


@standard.formula
def MaxPool(
    x: Tensor[Real],
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: bool = False,
    strides: Ints = None,
    node: NodeInfo | None = None,
) -> tuple[Tensor[Real], Tensor[np.int64] | None]:
    window = _rounded(window_over(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad), ceil_mode)
    wide = xp.widen(x)
    patches = _patches(wide, window, dtypes.extremes(wide.dtype)[0])
    peaks = xp.reduce("maximum", patches, range(x.ndim, patches.ndim), keepdims=True)
    indices = _places(x, window, patches, peaks, storage_order) if node and node.wants(1) else None
    return xp.cast(xp.reshape(peaks, peaks.shape[: x.ndim]), x.dtype), indices


def _places(x: Data, window: Window, patches: Data, peaks: Data, column_major: bool) -> Data:
    """Where in the flattened input each window first reaches its peak."""
    area = dims.product(window.lengths)
    places = _patches(xp.reshape(xp.arange(area), window.lengths), window, area)
    found = xp.where(xp.equal(patches, peaks) | xp.isnan(patches), places, area)
    first = xp.reduce("minimum", found, range(x.ndim, patches.ndim))
    if column_major:
        rest, first = first, first * 0
        for length in reversed(window.lengths):
            rest, first = rest // length, first * length + rest % length
    return (xp.positions(first.shape, 0) * x.shape[1] + xp.positions(first.shape, 1)) * area + first


@standard.formula
def AveragePool(
    x: Tensor[Float],
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[Float]:
    given = window_over(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    counted = given.pads if count_include_pad else ((0, 0),) * given.rank
    return _averages(x, _rounded(given, ceil_mode), counted)


def padded_averages(x: Data, window: Window, ceil_mode: bool) -> Data:
    """Each window's sum over its full size, however much of it hangs over the pads."""
    window = _rounded(window, ceil_mode)
    return _averages(x, window, window.pads)


def _averages(x: Data, window: Window, counted: Sequence[tuple[Dim, Dim]]) -> Data:
    """`counted` is the padding that counts towards a divisor."""
    total = _sums(xp.widen(x), window)
    divisor: Data = 1
    for axis, (before, after) in enumerate(counted):
        uncounted = (window.pads[axis][0] - before, window.pads[axis][1] - after)
        if dims.same_shape(uncounted, (0, 0)):
            divisor = divisor * window.taps[axis]
            continue
        # The divisor is the same sum taken over ones, which is a table where the length is fixed.
        length, at = window.lengths[axis] + before + after, slice(axis, axis + 1)
        line = Window((length,), window.taps[at], window.strides[at], window.dilations[at], (uncounted,))
        with suspended() if isinstance(length, int) else nullcontext():
            taps = _sums(xp.full([length], 1, total.dtype), line)
        taps = xp.constant(taps) if isinstance(length, int) else taps
        divisor = divisor * xp.reshape(
            xp.maximum(taps, 1), [total.shape[2 + axis], *[1] * (x.ndim - 3 - axis)]
        )
    return xp.cast(total / divisor, x.dtype)


@standard.formula
def LpPool(
    x: Tensor[Float],
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints = None,
    p: float = 2,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[Float]:
    window = _rounded(window_over(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad), ceil_mode)
    return xp.cast(root(_sums(xp.power(abs(xp.widen(x)), p), window), p), x.dtype)


def root(x: Data, degree: float) -> Data:
    require(degree > 0, "'p' must be positive")
    return xp.sqrt(x) if degree == 2 else xp.power(x, 1 / degree)


def _rounded(window: Window, ceil_mode: bool) -> Window:
    """With `ceil_mode`, pad for one more window, unless that would start past the end of the input.

    ORT and ONNX's shape inference divide towards zero, so an input shorter than the window is rounded up too.
    """
    pads = []
    for length, (before, after), stride, span in zip(
        window.lengths, window.pads, window.strides, window.spans
    ):
        if is_streamed() and not ceil_mode:  # One formula must serve short signals and long.
            room = dims.minimum(after + stride - 1, span - 1)
            after = dims.maximum(after, dims.minimum(span - length - before, room))
        elif ceil_mode or (stride > 1 and not usually(length + before + after >= span, _TOO_SHORT)):
            overhang = (span - length - before - after) % stride if isinstance(length, int) else stride - 1
            after = dims.minimum(after + overhang, span - 1)
        pads.append((before, after))
    return replace(window, pads=tuple(pads))


def _patches(x: Data, window: Window, fill: Data = 0) -> Data:
    x = xp.pad(x, window.pads, fill)
    slacks = [length - span for length, span in zip(x.shape[-window.rank :], window.spans)]
    if all(usually(slack >= 0, _TOO_SHORT) for slack in slacks):
        return xp.windows(x, window.taps, window.strides, window.dilations)
    counts = [slack // stride + 1 for slack, stride in zip(slacks, window.strides)]
    require(all(count >= 0 for count in counts), _TOO_SHORT)
    return xp.full([*x.shape[: -window.rank], *counts, *window.taps], fill, x.dtype)


def _sums(x: Data, window: Window) -> Data:
    return xp.reduce("add", _patches(x, window), range(-window.rank, 0))


@standard.formula
def GlobalAveragePool(x: Tensor[Float]) -> Tensor[Float]:
    return xp.mean(x, _space(x), keepdims=True)


@standard.formula
def GlobalMaxPool(x: Tensor[Float]) -> Tensor[Float]:
    return xp.cast(xp.reduce("maximum", xp.widen(x), _space(x), keepdims=True), x.dtype)


@standard.formula
def GlobalLpPool(x: Tensor[Float], *, p: float = 2) -> Tensor[Float]:
    total = xp.reduce("add", xp.power(abs(xp.widen(x)), p), _space(x), keepdims=True)
    return xp.cast(root(total, p), x.dtype)


def _space(x: Data) -> range:
    require(x.ndim >= 2, "the input needs a batch axis and a channel axis")
    return range(2, x.ndim)


@standard.formula(since=9)
def MaxUnpool(
    x: Tensor[Float],
    indices: Tensor[np.int64],
    output_shape: Tensor[np.int64] | None = None,
    *,
    kernel_shape: list[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[Float]:
    window = window_over(x.shape[2:], kernel_shape, strides, pads=pads)
    space = [
        stride * (length - 1) + taps - before - after
        for length, taps, stride, (before, after) in zip(
            window.lengths, window.taps, window.strides, window.pads
        )
    ]
    shape = (*x.shape[:2], *space) if output_shape is None else xp.sizes(output_shape)
    require(len(shape) == x.ndim, "'output_shape' must have the input's rank")
    indices = xp.conform(indices, x.shape, "the indices differ from the input in shape")
    return xp.reshape(xp.scatter(xp.full([dims.product(shape)], 0, x.dtype), [indices], x), shape)
