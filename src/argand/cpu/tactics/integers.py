"""Products of 8-bit matrices, for CPUs that multiply several narrow integers in each 32-bit lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from argand import program as p
from argand.program.graph import Array, Value
from argand.program.products import IntegerConv
from argand.program.target import Target
from argand.types import dims
from argand.types.dtypes import DType


def integer_product(
    a: Value, b: Value, a_zero: Value, b_zero: Value, target: Target, product: Callable[[Value, Value], Value]
) -> Value:
    """See `IntegerMatMul`. `product` takes bytes, or int16 by int16, with whole lanes of depth."""
    centred = (
        None
        if b.constant is None or b_zero.constant is None
        else b.constant.astype(np.int16) - b_zero.constant
    )
    if centred is not None and _are_bytes(centred, target):
        b, b_zero = p.constant(centred, np.int8), p.constant(0, np.int8)
    elif target.narrowest_product > 1:
        a, b = (p.cast(x, np.int16) - p.cast(zero, np.int16) for x, zero in ((a, a_zero), (b, b_zero)))
        return product(*_whole_lanes(a, b, 2))
    (a, a_zero), (b, b_zero) = _recoded(a, a_zero, target.left_byte), _recoded(b, b_zero, np.dtype(np.int8))
    total = product(*_whole_lanes(a, b, 4)) - a_zero * _sums(b, -2)
    if b_zero.constant is not None and not b_zero.constant.any():
        return total
    return total - b_zero * (_sums(a, -1) - a_zero * a.shape[-1])


def suits_lanes(conv: IntegerConv, inputs: Sequence[Value], target: Target) -> bool:
    """Whether `integer_operands` can serve a convolution."""
    weights, zeros = inputs[1].constant, inputs[3].constant
    if weights is None or zeros is None or not weights.size or target.narrowest_product == 4:
        return False
    return conv.conv.groups == 1 or weights.shape[1] % 4 == 0


def integer_operands(inputs: Sequence[Value], target: Target) -> tuple[Value, ...]:
    """A convolution's input and weights in whole lanes, its padding, and what to add to its sums."""
    x, weights, x_zero, zeros = inputs
    centred = (p.contents(weights).T.astype(np.int16) - p.contents(zeros)).T
    bias, fill = p.full(weights.shape[:1], 0, np.int32), p.constant(0, np.int16)
    if _are_bytes(centred, target):
        (x, x_zero), centred = _recoded(x, x_zero, target.left_byte), centred.astype(np.int8)
        bias = -x_zero * p.constant(centred.sum(tuple(range(1, centred.ndim)), np.int32))
        fill = p.cast(x_zero, x.dtype)
    else:
        x = p.cast(x, np.int16) - p.cast(x_zero, np.int16)
    more = [(0, -centred.shape[1] % (4 // centred.itemsize)), *[(0, 0)] * (x.ndim - 2)]
    return p.pad(x, more), p.pad(p.constant(centred), more), fill, bias


def _are_bytes(weights: Array, target: Target) -> bool:
    """Whether weights suit the instructions for bytes. Without VNNI, only those of 7 bits do."""
    low, high = int(weights.min(initial=0)), int(weights.max(initial=0))
    return low >= -128 and high < 128 and target.multiplies_bytes(2 * 255 * max(-low, high))


def _recoded(x: Value, zero: Value, dtype: DType) -> tuple[Value, Value]:
    """The same quantities in the other kind of byte, and their zero in int32."""
    zero = p.cast(zero, np.int32)
    if x.dtype == dtype:
        return x, zero
    return p.cast(p.cast(x, np.uint8) ^ 128, dtype), zero + (128 if dtype == np.uint8 else -128)


def _sums(x: Value, axis: int) -> Value:
    if x.constant is not None:
        return p.constant(x.constant.sum(axis, np.int32, keepdims=True))
    return p.reduce("add", p.cast(x, np.int32), axis, keepdims=True)


def _whole_lanes(a: Value, b: Value, group: int) -> tuple[Value, Value]:
    depth = a.shape[-1]
    extra = dims.ceil_divide(depth, group) * group - depth
    return p.pad(a, [(0, extra)]), p.pad(b, [(0, extra), (0, 0)])
