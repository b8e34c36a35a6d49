"""Operators that read an image at coordinates that come as data."""

from functools import reduce
from typing import Literal

import numpy as np

from argand import native as xp
from argand.native import Turn, require
from argand.ops.annotations import Float, NodeInfo, T, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard import interpolation
from argand.ops.standard.convolution import check_groups, per_channel, taps_of
from argand.ops.standard.helpers import require_all, zero_like
from argand.ops.standard.interpolation import Tap, as_index, clamped, corners, cubic_taps, linear_taps, zeroed
from argand.ops.standard.window import Ints, window_over
from argand.types import dims
from argand.types.dims import Dim


@standard.formula(since=16)
def GridSample(
    x: Tensor[T],
    grid: Tensor[Float],
    *,
    align_corners: bool = False,
    mode: Literal["linear", "nearest", "cubic", "bilinear", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor[T]:
    rank = x.ndim - 2
    require(rank >= 1 and grid.ndim == x.ndim, "the input and the grid need the same rank, of at least 3")
    message = f"the grid needs the input's batch, and {rank} coordinates for each point"
    grid = xp.conform(grid, (x.shape[0], *grid.shape[1:-1], rank), message)[:, None]
    grid = xp.widen(grid) if mode == "nearest" else xp.cast(grid, interpolation.weight_dtype(x.dtype))
    axes = []
    for axis, length in enumerate(x.shape[2:]):
        require(length >= 1, "the input has nothing to sample")
        shifted = grid[..., rank - 1 - axis] + 1
        at = shifted / 2 * (length - 1) if align_corners else (shifted * length - 1) / 2
        if mode == "nearest":
            taps = [Tap(as_index(xp.rint(at)), xp.constant(1, at.dtype))]
        else:
            taps = cubic_taps(at) if mode.endswith("cubic") else linear_taps(at)
        if padding_mode == "reflection":
            taps = [Tap(_reflected(place, length, align_corners), weight) for place, weight in taps]
        axes.append([(zeroed if padding_mode == "zeros" else clamped)(tap, length) for tap in taps])
    leading = [xp.positions(x.shape, 0), xp.positions(x.shape, 1)]
    if mode != "nearest":
        return interpolation.restored(sum(corners(x, leading, axes)), x.dtype)
    places, weights = zip(*(taps[0] for taps in axes))
    return xp.where(reduce(xp.minimum, weights) > 0, xp.gather(x, [*leading, *places]), zero_like(x))


def _reflected(place: Data, length: Dim, about_centres: bool) -> Data:
    """Fold positions into the axis, about the centres of its end elements or about their outer edges."""
    period = dims.maximum(2 * length - 2, 1) if about_centres else 2 * length
    place = place % period
    return xp.minimum(place, (period if about_centres else period - 1) - place)


@standard.formula(since=19)
def DeformConv(
    x: Tensor[Float],
    w: Tensor[Float],
    offset: Tensor[Float],
    bias: Tensor[Float] | None = None,
    mask: Tensor[Float] | None = None,
    *,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    offset_group: int = 1,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[Float]:
    window = window_over(x.shape[2:], taps_of(w, kernel_shape), strides, dilations, pads)
    check_groups(x, w, group)
    (batch, channels), filters, rank = x.shape[:2], w.shape[0], window.rank
    require(offset_group >= 1, "there must be at least one offset group")
    require(channels % offset_group == 0, f"the channels do not divide into {offset_group} offset groups")
    counts, taps = window.counts(), dims.product(window.taps)

    # Samples are laid out as [batch, offset group, channel in the group, *taps, *positions].
    shape = (batch, offset_group, 1, *window.taps, *counts)
    message = "the offsets need a vector for each offset group, tap and position of the result"
    offset = xp.widen(xp.conform(offset, (batch, offset_group * taps * rank, *counts), message))
    offset = xp.reshape(offset, [batch, offset_group * taps, rank, *counts])
    axes = []
    for axis, length in enumerate(window.lengths):
        regular = xp.positions(shape, 3 + axis) * window.dilations[axis] - window.pads[axis][0]
        regular = regular + xp.positions(shape, 3 + rank + axis) * window.strides[axis]
        at = xp.cast(regular, offset.dtype) + xp.reshape(offset[:, :, axis], shape)
        axes.append([zeroed(tap, length) for tap in linear_taps(at)])
    grouped = xp.reshape(x, [batch, offset_group, channels // offset_group, *window.lengths])
    leading = [xp.positions((*grouped.shape[:3], *shape[3:]), axis) for axis in range(3)]
    samples: Data = sum(corners(grouped, leading, axes))
    if mask is not None:
        message = "the mask needs an element for each offset group, tap and position of the result"
        samples = samples * xp.reshape(
            xp.widen(xp.conform(mask, (batch, offset_group * taps, *counts), message)), shape
        )

    depth = w.shape[1] * taps
    matrix = xp.reshape(xp.widen(w), [group, filters // group, depth])
    y = matrix @ xp.reshape(samples, [batch, group, depth, dims.product(counts)])
    y = xp.reshape(y, [batch, filters, *counts])
    return xp.cast(y if bias is None else y + per_channel(bias, y, "the bias"), x.dtype)


@standard.formula(since=10)
def RoiAlign(
    x: Tensor[Float],
    rois: Tensor[Float],
    batch_indices: Tensor[np.int64],
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] | None = None,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    node: NodeInfo | None = None,
) -> Tensor[Float]:
    """Mode `max` takes the largest weighted corner of any sample, as ORT and ONNX's own tests do."""
    bins = (output_height, output_width)
    require(x.ndim == 4 and rois.ndim == 2, "the input needs four axes, and the regions two")
    require(min(bins) >= 1 and sampling_ratio >= 0, "the output's size and 'sampling_ratio' must be positive")
    count, channels = rois.shape[0], x.shape[1]
    rois = xp.widen(xp.conform(rois, (count, 4), "a region is four numbers")) * spatial_scale
    images = xp.conform(batch_indices, [count], "each region needs one batch index")
    require_all((images >= 0) & (images < x.shape[0]), "a batch index is out of range")
    if dims.same(count, 0):
        return xp.full((0, channels, *bins), 0, x.dtype)
    default = "output_half_pixel" if node and node.version < 16 else "half_pixel"
    aligned = (coordinate_transformation_mode or default) == "half_pixel"

    def taps(start: Data, end: Data, cells: int, length: Dim) -> list[Tap]:
        """Along one axis of a region, as `[cells, samples]`."""
        start, end = (start - 0.5, end - 0.5) if aligned else (start, end)
        step = (end - start if aligned else xp.maximum(end - start, 1)) / cells
        samples = sampling_ratio or dims.maximum(xp.sizes(as_index(xp.ceil(step)))[0], 0)
        cell, sample = (xp.cast(xp.arange(size), step.dtype) for size in (cells, samples))
        at = start + cell[:, None] * step + (sample + 0.5) * step / samples
        near = (at >= -1) & (at <= length)
        found = linear_taps(xp.clip(at, 0, length - 1))
        return [clamped(Tap(place, xp.where(near, weight, 0)), length) for place, weight in found]

    def pool(region: Data) -> Turn:
        left, top, right, bottom = (rois[region, edge] for edge in range(4))
        rows = [
            Tap(*(part[:, None, :, None] for part in tap)) for tap in taps(top, bottom, bins[0], x.shape[2])
        ]
        columns = [Tap(*(part[:, None] for part in tap)) for tap in taps(left, right, bins[1], x.shape[3])]
        terms = corners(x, [images[region], xp.positions((channels, 1, 1, 1, 1), 0)], [rows, columns])
        samples: Data = reduce(xp.maximum, terms) if mode == "max" else sum(terms)
        number = dims.product(samples.shape[3:])
        if mode == "avg":
            return Turn([], [xp.reduce("add", samples, (3, 4)) / dims.maximum(number, 1)])
        return Turn([], [xp.where(xp.constant(number) > 0, xp.reduce("maximum", samples, (3, 4)), 0)])

    return xp.cast(xp.loop(count, [], pool)[0], x.dtype)
