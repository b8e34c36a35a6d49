"""Linear quantisation: from floats to narrow numbers, and back."""

from collections.abc import Sequence
from typing import Any, TypeVar

import ml_dtypes
import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, NodeInfo, Real, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.types import dims, dtypes
from argand.types.dims import Dim

Quantized = TypeVar("Quantized", bound=np.floating | np.integer)
Scale = TypeVar("Scale", bound=np.floating | np.integer)


def quantized(steps: Data, zero_point: Data, dtype: Any, saturate: bool = True) -> Data:
    """`steps + zero_point`, rounded and clamped to `dtype`. NaN becomes the lowest integer, as in ORT."""
    dtype = np.dtype(dtype)
    if dtypes.is_integer(dtype):
        steps = xp.rint(steps)
    if zero_point is not None:
        steps = steps + xp.cast(zero_point, steps.dtype)
    if dtypes.is_integer(dtype):
        span = ml_dtypes.iinfo(dtype)
        return xp.cast(xp.where(steps >= span.min, xp.minimum(steps, span.max), span.min), dtype)
    largest = float(ml_dtypes.finfo(dtype).max)
    return xp.cast(xp.clip(steps, -largest, largest) if saturate else steps, dtype)


def centred(x: Data, zero_point: Data) -> Data:
    """`x - zero_point`, in float32."""
    wide = xp.cast(x, np.float32)
    return wide if zero_point is None else wide - xp.cast(zero_point, np.float32)


def dequantized(x: Data, scale: Data, zero_point: Data) -> Data:
    """`(x - zero_point) * scale`, in float32."""
    return centred(x, zero_point) * xp.cast(scale, np.float32)


def spread(parameter: Data, shape: Sequence[Dim], axis: int, block_size: int = 0) -> Data:
    """A scale or zero point for a tensor, an axis or blocks along an axis, made to broadcast to `shape`."""
    if parameter is None:
        return None
    if parameter.size == 1:
        return xp.reshape(parameter, [])
    axis = xp.axis_of(axis, len(shape))
    before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]
    if not block_size:
        message = f"a scale or zero point needs one element, or one for each position of axis {axis}"
        return xp.reshape(xp.conform(parameter, [length], message), [length, *[1] * len(after)])
    xp.require(block_size > 0, "block_size is negative")
    blocks = dims.ceil_divide(length, block_size)
    message = f"a scale or zero point needs one element for each block of {block_size} along axis {axis}"
    parameter = xp.conform(parameter, [*before, blocks, *after], message)
    return xp.take(parameter, xp.arange(length) // block_size, axis)


@standard.formula(since=10)
def QuantizeLinear(
    x: Tensor[Real],
    scale: Tensor[Scale],
    zero_point: Tensor[Quantized] | None = None,
    *,
    node: NodeInfo,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: bool = True,
) -> Tensor[Quantized]:
    implied = np.dtype(np.uint8) if zero_point is None else zero_point.dtype
    dtype = dtypes.from_onnx(output_dtype) if output_dtype else implied
    xp.require(zero_point is None or dtype == implied, "output_dtype is not the zero point's dtype")
    halved = node.version >= 23 and scale.dtype in dtypes.HALVES
    working = dtypes.from_onnx(precision) if precision else scale.dtype if halved else dtypes.FLOAT32
    scale, zero_point = (spread(part, x.shape, axis, block_size) for part in (scale, zero_point))
    steps = xp.widen(xp.cast(x, working) / xp.cast(scale, working))
    return quantized(steps, zero_point, dtype, saturate)


@standard.formula(since=10)
def DequantizeLinear_10(
    x: Tensor[Quantized],
    scale: Tensor[Float],
    zero_point: Tensor[Quantized] | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
) -> Tensor[Float]:
    return DequantizeLinear(x, scale, zero_point, axis=axis, block_size=block_size)


@standard.formula(since=23)
def DequantizeLinear(
    x: Tensor[Quantized],
    scale: Tensor[np.floating],
    zero_point: Tensor[Quantized] | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor[Float]:
    dtype = dtypes.from_onnx(output_dtype) if output_dtype else scale.dtype
    scale, zero_point = (spread(part, x.shape, axis, block_size) for part in (scale, zero_point))
    return xp.cast(dequantized(x, scale, zero_point), dtype)


@standard.formula(since=11)
def DynamicQuantizeLinear(
    x: Tensor[np.float32],
) -> tuple[Tensor[np.uint8], Tensor[np.float32], Tensor[np.uint8]]:
    low, high = xp.minimum(xp.reduce("minimum", x), 0), xp.maximum(xp.reduce("maximum", x), 0)
    scale = xp.where(xp.equal(high, low), 1, (high - low) / 255)
    zero_point = quantized(-low / scale, None, np.uint8)
    return quantized(x / scale, zero_point, np.uint8), scale, zero_point
