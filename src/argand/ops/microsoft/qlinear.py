"""The operators of ORT's static quantiser. Each dequantises, does what its namesake does, and quantises."""

import operator
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import numpy as np

from argand import native as xp
from argand.ops.annotations import Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import Data
from argand.ops.standard import quantization, quantized_convolution
from argand.ops.standard.activations import LeakyRelu
from argand.ops.standard.helpers import scalar
from argand.ops.standard.pooling import AveragePool, GlobalAveragePool, MaxPool, padded_averages
from argand.ops.standard.softmax import Softmax, Softmax_1
from argand.ops.standard.window import AutoPad, Ints, window_over

Byte = TypeVar("Byte", np.int8, np.uint8)
Step: TypeAlias = Tensor[np.float32]

microsoft.formula(quantization.QuantizeLinear.definitions[0])
microsoft.formula(quantization.DequantizeLinear_10.definitions[0])
microsoft.formula(quantized_convolution.QLinearConv.definitions[0])


def _real(x: Data, scale: Data, zero_point: Data) -> Data:
    zero = None if zero_point is None else scalar(zero_point, "zero_point")
    return quantization.dequantized(x, scalar(scale, "scale"), zero)


def _stored(y: Data, scale: Data, zero_point: Data, like: Data) -> Data:
    zero = None if zero_point is None else scalar(zero_point, "zero_point")
    return quantization.quantized(y / scalar(scale, "scale"), zero, like.dtype)


def _channels_first(function: Callable[[Data], Data], x: Data, channels_last: bool) -> Data:
    return xp.moveaxis(function(xp.moveaxis(x, -1, 1)), 1, -1) if channels_last else function(x)


def _binary(name: str, function: Callable[[Data, Data], Data]) -> None:
    @microsoft.formula(name=name)
    def kernel(
        a: Tensor[Byte],
        a_scale: Step,
        a_zero: Tensor[Byte] | None,
        b: Tensor[Byte],
        b_scale: Step,
        b_zero: Tensor[Byte] | None,
        y_scale: Step,
        y_zero: Tensor[Byte] | None = None,
    ) -> Tensor[Byte]:
        return _stored(function(_real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), y_scale, y_zero, a)


_binary("QLinearAdd", operator.add)
_binary("QLinearMul", operator.mul)


@microsoft.formula
def QLinearSigmoid(
    x: Tensor[Byte],
    x_scale: Step,
    x_zero: Tensor[Byte] | None,
    y_scale: Step,
    y_zero: Tensor[Byte] | None = None,
) -> Tensor[Byte]:
    return _stored(xp.sigmoid(_real(x, x_scale, x_zero)), y_scale, y_zero, x)


@microsoft.formula
def QLinearLeakyRelu(
    x: Tensor[Byte],
    x_scale: Step,
    x_zero: Tensor[Byte] | None,
    y_scale: Step,
    y_zero: Tensor[Byte] | None = None,
    *,
    alpha: float = 0.01,
) -> Tensor[Byte]:
    return _stored(LeakyRelu(_real(x, x_scale, x_zero), alpha=alpha), y_scale, y_zero, x)


@microsoft.formula
def QLinearSoftmax(
    x: Tensor[Byte],
    x_scale: Step,
    x_zero: Tensor[Byte] | None,
    y_scale: Step,
    y_zero: Tensor[Byte],
    *,
    opset: int,
    axis: int = -1,
) -> Tensor[Byte]:
    y = (Softmax if opset >= 13 else Softmax_1)(_real(x, x_scale, x_zero), axis=axis)
    return _stored(y, y_scale, y_zero, x)


@microsoft.formula
def QLinearGlobalAveragePool(
    x: Tensor[Byte],
    x_scale: Step,
    x_zero: Tensor[Byte],
    y_scale: Step,
    y_zero: Tensor[Byte],
    *,
    channels_last: bool = False,
) -> Tensor[Byte]:
    y = _channels_first(GlobalAveragePool, _real(x, x_scale, x_zero), channels_last)
    return _stored(y, y_scale, y_zero, x)


@microsoft.formula
def QLinearAveragePool(
    x: Tensor[Byte],
    x_scale: Step,
    x_zero: Tensor[Byte] | None,
    y_scale: Step,
    y_zero: Tensor[Byte] | None = None,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    channels_last: bool = False,
    count_include_pad: bool = False,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[Byte]:
    """Unlike AveragePool, with `count_include_pad` it counts what `ceil_mode` adds to the pads."""

    def pool(x: Data) -> Data:
        if count_include_pad:
            return padded_averages(
                x, window_over(x.shape[2:], kernel_shape, strides, None, pads, auto_pad), ceil_mode
            )
        return AveragePool(
            x, kernel_shape=kernel_shape, auto_pad=auto_pad, ceil_mode=ceil_mode, pads=pads, strides=strides
        )

    return _stored(_channels_first(pool, _real(x, x_scale, x_zero), channels_last), y_scale, y_zero, x)


@microsoft.formula
def NhwcMaxPool(
    x: Tensor[Byte],
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: bool = False,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[Byte]:
    window = {"kernel_shape": kernel_shape, "auto_pad": auto_pad, "pads": pads, "strides": strides}
    y, _ = MaxPool(xp.moveaxis(x, -1, 1), ceil_mode=ceil_mode, dilations=dilations, **window)
    return xp.moveaxis(y, 1, -1)


@microsoft.formula
def QLinearConcat(y_scale: Step, y_zero: Tensor[Byte], *inputs: Tensor, axis: int) -> Tensor[Byte]:
    """Each input is followed by its scale and its zero point."""
    xp.require(len(inputs) > 0 and len(inputs) % 3 == 0, "each input needs a scale and a zero point")
    parts = (_real(*inputs[at : at + 3]) for at in range(0, len(inputs), 3))
    return xp.concatenate([_stored(part, y_scale, y_zero, y_zero) for part in parts], axis)


@microsoft.formula
def QLinearWhere(
    condition: Tensor[np.bool_],
    a: Tensor[Byte],
    a_scale: Step,
    a_zero: Tensor[Byte],
    b: Tensor[Byte],
    b_scale: Step,
    b_zero: Tensor[Byte],
    y_scale: Step,
    y_zero: Tensor[Byte],
) -> Tensor[Byte]:
    y = xp.where(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero))
    return _stored(y, y_scale, y_zero, a)
