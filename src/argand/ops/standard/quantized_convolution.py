"""Convolutions of 8-bit tensors."""

import numpy as np

from argand import native as xp
from argand.ops.annotations import Tensor
from argand.ops.domains import standard
from argand.ops.standard.convolution import check_groups, per_channel, taps_of
from argand.ops.standard.helpers import scalar
from argand.ops.standard.quantization import Quantized, quantized, spread
from argand.ops.standard.quantized_products import Left, Right
from argand.ops.standard.window import AutoPad, Ints, window_over
from argand.program.products import Conv, integer_conv


@standard.formula(since=10)
def ConvInteger(
    x: Tensor[Left],
    w: Tensor[Right],
    x_zero_point: Tensor[Left] | None = None,
    w_zero_point: Tensor[Right] | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[np.int32]:
    window = window_over(x.shape[2:], taps_of(w, kernel_shape), strides, dilations, pads, auto_pad)
    check_groups(x, w, group)
    x_zero = xp.constant(0, x.dtype) if x_zero_point is None else scalar(x_zero_point, "x_zero_point")
    w_zero = xp.constant(0, w.dtype) if w_zero_point is None else spread(w_zero_point, w.shape, 0)
    geometry = tuple(window.strides), tuple(window.dilations), tuple(window.pads), group
    if isinstance(x, xp.Value):
        return integer_conv(
            Conv(*geometry), x, w, x_zero, xp.broadcast_to(xp.reshape(w_zero, [-1]), w.shape[:1])
        )
    sums = xp.conv(xp.cast(x, np.float64) - x_zero, xp.cast(w, np.float64) - w_zero, *geometry)
    return xp.cast(xp.cast(sums, np.int64), np.int32)


@standard.formula(since=10)
def QLinearConv(
    x: Tensor[Left],
    x_scale: Tensor[np.float32],
    x_zero_point: Tensor[Left],
    w: Tensor[Right],
    w_scale: Tensor[np.float32],
    w_zero_point: Tensor[Right],
    y_scale: Tensor[np.float32],
    y_zero_point: Tensor[Quantized],
    bias: Tensor[np.int32] | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    channels_last: bool = False,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[Quantized]:
    """`channels_last` is for com.microsoft's operator of this name."""
    geometry = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    x = xp.moveaxis(x, -1, 1) if channels_last else x
    sums = ConvInteger(x, w, x_zero_point, w_zero_point, group=group, kernel_shape=kernel_shape, **geometry)
    if bias is not None:
        sums = sums + per_channel(bias, sums, "the bias")
    ratio = scalar(x_scale, "x_scale") * spread(w_scale, sums.shape, 1) / scalar(y_scale, "y_scale")
    y = quantized(xp.cast(sums, np.float32) * ratio, scalar(y_zero_point, "y_zero_point"), y_zero_point.dtype)
    return xp.moveaxis(y, 1, -1) if channels_last else y
