"""Convolutions of any rank, and their transposes."""

import numpy as np

from argand import native as xp
from argand.native import require
from argand.ops.annotations import Inexact, T, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard.window import AutoPad, Ints, Window, per_axis, split_padding, window_over
from argand.types import dims
from argand.types.arrays import overlap_add
from argand.types.dims import Dim


@standard.formula
def Conv(
    x: Tensor[Inexact],
    w: Tensor[Inexact],
    bias: Tensor[Inexact] | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[Inexact]:
    window = window_over(x.shape[2:], taps_of(w, kernel_shape), strides, dilations, pads, auto_pad)
    check_groups(x, w, group)
    y = xp.conv(xp.widen(x), xp.widen(w), window.strides, window.dilations, window.pads, group)
    return xp.cast(y if bias is None else y + per_channel(bias, y, "the bias"), x.dtype)


def taps_of(w: Data, kernel_shape: Ints) -> dims.Shape:
    """The spatial shape of the weights, which the attribute may repeat."""
    if kernel_shape:
        message = f"'kernel_shape' is {list(kernel_shape)}, which is not the weights' spatial shape"
        w = xp.conform(w, (*w.shape[:2], *kernel_shape), message)
    return w.shape[2:]


def check_groups(x: Data, w: Data, group: int) -> None:
    require(group >= 1, "there must be at least one group")
    require(w.shape[0] % group == 0, f"the filters do not divide into {group} groups")
    require(x.shape[1] == w.shape[1] * group, "the input's channels are not the weights' times 'group'")


def per_channel(vector: Data, x: Data, name: str) -> Data:
    """A vector with an element for each channel of `x`, in its dtype, and shaped to broadcast against it."""
    vector = xp.conform(vector, [x.shape[1]], f"{name} needs one element for each channel")
    return xp.reshape(xp.cast(vector, x.dtype), [x.shape[1], *[1] * (x.ndim - 2)])


@standard.formula
def ConvTranspose(
    x: Tensor[Inexact],
    w: Tensor[Inexact],
    bias: Tensor[Inexact] | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[Inexact]:
    taps = taps_of(w, kernel_shape)
    window = window_over(x.shape[2:], taps, strides, dilations, None if auto_pad == "VALID" else pads)
    require(group >= 1, "there must be at least one group")
    require(w.shape[0] % group == 0, f"the channels do not divide into {group} groups")
    require(x.shape[1] == w.shape[0], "the input's channels are not the weights' first axis")
    filters = w.shape[1] * group
    bias = xp.full([filters], 0, x.dtype) if bias is None else bias
    bias = xp.conform(bias, [filters], "the bias needs one element for each filter")
    crops = _crops(window, auto_pad, output_padding, output_shape)
    wide, w, bias = map(xp.widen, (x, w, bias))
    return xp.cast(xp.conv_transpose(wide, w, bias, window.strides, window.dilations, crops, group), x.dtype)


def _crops(
    window: Window, auto_pad: AutoPad, output_padding: Ints, output_shape: Ints
) -> list[tuple[Dim, Dim]]:
    """What is cut from each end of a transposed convolution's full result. A negative cut extends it."""
    extras = per_axis("output_padding", output_padding, window.rank, 0)
    if output_shape and len(output_shape) == window.rank + 2:
        output_shape = output_shape[2:]
    wanted = output_shape and per_axis("output_shape", output_shape, window.rank, 1)
    crops = []
    for axis, (length, stride, span) in enumerate(zip(window.lengths, window.strides, window.spans)):
        require(length >= 1, "the input is empty")
        whole = stride * (length - 1) + span + extras[axis]
        before, after = window.pads[axis]
        if wanted:
            before, _ = split_padding(dims.maximum(whole - wanted[axis], 0), auto_pad)
            after = whole - wanted[axis] - before
        elif auto_pad.startswith("SAME"):
            before, after = split_padding(dims.maximum(whole - length * stride, 0), auto_pad)
        require(whole - before - after >= 1, "the pads leave nothing of the result")
        crops.append((before, after - extras[axis]))
    return crops


@standard.formula(since=18)
def Col2Im(
    columns: Tensor[T],
    image_shape: Tensor[np.int64],
    block_shape: Tensor[np.int64],
    *,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[T]:
    window = window_over(xp.sizes(image_shape), xp.sizes(block_shape), strides, dilations, pads)
    counts, block = window.counts(), dims.product(window.taps)
    require(columns.ndim == 3, "the input needs three axes")
    shape = (columns.shape[0], columns.shape[1] // block, *window.taps, *counts)
    message = "the input needs a block for each channel, by a column for each place of the block"
    columns = xp.conform(columns, (shape[0], shape[1] * block, dims.product(counts)), message)
    total = _overlap_add(xp.reshape(xp.widen(columns), shape), window)
    widths = [
        (-before, before + length - size)
        for (before, _), length, size in zip(window.pads, window.lengths, total.shape[2:])
    ]
    return xp.cast(xp.pad(total, widths), columns.dtype)


def _overlap_add(patches: Data, window: Window) -> Data:
    """The sum of `[batch, channels, *taps, *positions]`, each in its place in the padded image."""
    if isinstance(patches, np.ndarray):
        return overlap_add(patches, window.strides, window.dilations)
    at = [xp.positions(patches.shape, axis) for axis in range(patches.ndim)]
    places = [
        tap * dilation + position * stride
        for tap, position, dilation, stride in zip(
            at[2:], at[2 + window.rank :], window.dilations, window.strides
        )
    ]
    padded = [before + length + after for length, (before, after) in zip(window.lengths, window.pads)]
    zeros = xp.full([*patches.shape[:2], *padded], 0, patches.dtype)
    return xp.scatter(zeros, [*at[:2], *places], patches, "add")
