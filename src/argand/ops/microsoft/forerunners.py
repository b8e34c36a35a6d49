"""What older exporters were taught to write, for want of a standard operator."""

from typing import Literal

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, Real, T, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import Data
from argand.ops.own import linalg
from argand.ops.standard import generators, indexing, movement, padding, selection, shapes, warping
from argand.ops.standard.convolution import ConvTranspose
from argand.ops.standard.helpers import require_all
from argand.ops.standard.interpolation import Tap, as_index, clamped, corners, linear_taps
from argand.ops.standard.products import product
from argand.ops.standard.window import AutoPad, Ints
from argand.types import dims, dtypes


@microsoft.formula
def GridSample(
    x: Tensor[Float],
    grid: Tensor[Float],
    *,
    align_corners: bool = False,
    mode: Literal["bilinear", "nearest", "bicubic"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor[Float]:
    return warping.GridSample(x, grid, align_corners=align_corners, mode=mode, padding_mode=padding_mode)


Trilu = microsoft.formula(movement.Trilu.definitions[0])


@microsoft.formula
def Inverse(x: Tensor[Float]) -> Tensor[Float]:
    return linalg.Inverse(x)[0]


@microsoft.formula
def ExpandDims(x: Tensor[T], axis: Tensor[np.int32]) -> Tensor[T]:
    return shapes.Unsqueeze(x, axis)


@microsoft.formula
def GatherND(x: Tensor[T], indices: Tensor[np.integer]) -> Tensor[T]:
    return indexing.GatherND(x, indices)


@microsoft.formula
def Pad(
    x: Tensor[T],
    pads: Tensor[np.int64],
    value: Tensor[T] | None = None,
    *,
    mode: Literal["constant", "reflect", "edge"] = "constant",
) -> Tensor[T]:
    return padding.Pad(x, pads, value, mode=mode)


@microsoft.formula
def Range(start: Tensor[Real], limit: Tensor[Real], delta: Tensor[Real] | None = None) -> Tensor[Real]:
    return generators.Range(start, limit, xp.constant(1, start.dtype) if delta is None else delta)


@microsoft.op
def Unique(x: Tensor[T]) -> tuple[Tensor[T], Tensor[np.int64], Tensor[np.int64]]:
    values, _, places, counts = selection.Unique(x, sorted=False)
    return values, places, counts


@microsoft.formula
def UnfoldTensor(x: Tensor[T], *, size: int, dim: int = -1, step: int = 1) -> Tensor[T]:
    axis = xp.axis_of(dim, x.ndim)
    return xp.moveaxis(xp.windows(xp.moveaxis(x, axis, -1), [size], [step]), -2, axis)


@microsoft.formula
def MatMulInteger16(a: Tensor[np.int16], b: Tensor[np.int16]) -> Tensor[np.int32]:
    return product(xp.cast(a, np.int32), xp.cast(b, np.int32))


@microsoft.formula
def ConvTransposeWithDynamicPads(
    x: Tensor[Float],
    w: Tensor[Float],
    pads: Tensor[np.int64] | None = None,
    bias: Tensor[Float] | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    strides: Ints = None,
) -> Tensor[Float]:
    window = {"auto_pad": auto_pad, "dilations": dilations, "kernel_shape": kernel_shape, "strides": strides}
    widths = None if pads is None else xp.integers(pads)
    return ConvTranspose(x, w, bias, group=group, output_padding=output_padding, pads=widths, **window)


@microsoft.formula
def CropAndResize(
    x: Tensor[Float],
    rois: Tensor[Float],
    batch_indices: Tensor[np.int32],
    crop_size: Tensor[np.int32],
    *,
    extrapolation_value: float = 0.0,
    mode: Literal["bilinear", "nearest"] = "bilinear",
) -> Tensor[Float]:
    """TensorFlow's. A region is top, left, bottom and right, as shares of the image."""
    xp.require(x.ndim == 4 and rois.ndim == 2, "the input needs four axes, and the regions two")
    images = xp.conform(batch_indices, [rois.shape[0]], "each region needs one batch index")
    require_all((images >= 0) & (images < x.shape[0]), "a batch index is out of range")
    rois = xp.conform(rois, [rois.shape[0], 4], "a region is four numbers")
    edges = xp.cast(rois, np.float64)[:, None, None, None]
    shape = (1, x.shape[1], *xp.sizes(xp.conform(crop_size, [2], "crop_size is a height and a width")))
    axes, inside = [], xp.constant(True)
    for axis in (2, 3):
        start, end, last = edges[..., axis - 2], edges[..., axis], x.shape[axis] - 1
        steps, gaps = xp.cast(xp.positions(shape, axis), edges.dtype), dims.maximum(shape[axis] - 1, 1)
        share = steps / gaps if shape[axis] > 1 else steps + 0.5
        # In float64, so that a region which reaches the image's edge stays inside it.
        at = xp.cast((start * (1 - share) + end * share) * last, dtypes.widened(x.dtype))
        nearest = Tap(as_index(xp.floor(at + 0.5)), xp.constant(1, at.dtype))
        axes.append([clamped(tap, last + 1) for tap in ([nearest] if mode == "nearest" else linear_taps(at))])
        inside = inside & (at >= 0) & (at <= last)
    y: Data = sum(corners(x, [images[:, None, None, None], xp.positions(shape, 1)], axes))
    return xp.cast(xp.where(inside, y, extrapolation_value), x.dtype)
