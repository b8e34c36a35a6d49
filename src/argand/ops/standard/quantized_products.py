"""Matrix products of quantised tensors."""

from typing import TypeVar

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import standard
from argand.ops.formula import Data
from argand.ops.standard.quantization import Quantized, centred, quantized
from argand.types import dtypes

Left = TypeVar("Left", np.int8, np.uint8)
Right = TypeVar("Right", np.int8, np.uint8)
AnyLeft = TypeVar("AnyLeft", bound=np.floating | np.integer)
AnyRight = TypeVar("AnyRight", bound=np.floating | np.integer)


def _along(parameter: Data, matrix: Data, kept: int) -> Data:
    """A scale or zero point for a whole matrix, for each row (`kept` is -2) or for each column (-1)."""
    if parameter is None:
        return xp.constant(0, matrix.dtype)
    if parameter.size == 1:
        return xp.reshape(parameter, [])
    message = f"a scale or zero point needs one element, or one for each {'column' if kept == -1 else 'row'}"
    xp.require(2 <= matrix.ndim >= parameter.ndim, message)
    sizes = [1, matrix.shape[-1]] if kept == -1 else [matrix.shape[-2], 1]
    if parameter.ndim == 1:
        return xp.reshape(xp.conform(parameter, [matrix.shape[kept]], message), sizes if kept == -2 else [-1])
    return xp.conform(parameter, [*parameter.shape[:-2], *sizes], message)


@standard.formula(since=10)
def MatMulInteger(
    a: Tensor[Left],
    b: Tensor[Right],
    a_zero_point: Tensor[Left] | None = None,
    b_zero_point: Tensor[Right] | None = None,
) -> Tensor[np.int32]:
    return xp.integer_matmul(a, b, _along(a_zero_point, a, -2), _along(b_zero_point, b, -1))


def product_scale(a: Data, a_scale: Data, b: Data, b_scale: Data) -> Data:
    """What one step of the product of two quantised matrices is worth, in float32."""
    return xp.cast(_along(a_scale, a, -2), np.float32) * xp.cast(_along(b_scale, b, -1), np.float32)


def product_steps(a: Data, a_zero_point: Data, b: Data, b_zero_point: Data) -> Data:
    """`(a - a_zero_point) @ (b - b_zero_point)`, in float32."""
    if dtypes.is_integer(a.dtype) and dtypes.is_integer(b.dtype):
        return xp.cast(MatMulInteger(a, b, a_zero_point, b_zero_point), np.float32)
    return centred(a, _along(a_zero_point, a, -2)) @ centred(b, _along(b_zero_point, b, -1))


@standard.formula(since=10)
def QLinearMatMul(
    a: Tensor[AnyLeft],
    a_scale: Tensor[Float],
    a_zero_point: Tensor[AnyLeft],
    b: Tensor[AnyRight],
    b_scale: Tensor[Float],
    b_zero_point: Tensor[AnyRight],
    y_scale: Tensor[Float],
    y_zero_point: Tensor[Quantized],
) -> Tensor[Quantized]:
    ratio = product_scale(a, a_scale, b, b_scale) / xp.widen(xp.reshape(y_scale, []))
    steps = product_steps(a, a_zero_point, b, b_zero_point) * ratio
    return quantized(steps, xp.reshape(y_zero_point, []), y_zero_point.dtype)
