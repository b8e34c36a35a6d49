"""Products of 8-bit matrices, for CPUs that multiply several narrow integers in each 32-bit lane."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from argand import program as p
from argand.program.graph import Value
from argand.program.target import Target
from argand.types import dims


def integer_product(
    a: Value, b: Value, a_zero: Value, b_zero: Value, target: Target, product: Callable[[Value, Value], Value]
) -> Value:
    """See `IntegerMatMul`. `product` takes uint8 by int8, or int16 by int16, with whole lanes of depth."""
    if target.narrowest_product > 1:
        # The older instruction for bytes saturates at 16 bits, and so is not exact.
        a, b = (p.cast(x, np.int16) - p.cast(zero, np.int16) for x, zero in ((a, a_zero), (b, b_zero)))
        return product(*_whole_lanes(a, b, 2))
    (a, a_zero), (b, b_zero) = _recoded(a, a_zero, np.uint8), _recoded(b, b_zero, np.int8)
    total = product(*_whole_lanes(a, b, 4)) - a_zero * _sums(b, -2)
    if b_zero.constant is not None and not b_zero.constant.any():
        return total
    return total - b_zero * (_sums(a, -1) - a_zero * a.shape[-1])


def _recoded(x: Value, zero: Value, dtype: type) -> tuple[Value, Value]:
    """The same quantities in the other kind of byte, and their zero in int32."""
    zero = p.cast(zero, np.int32)
    if x.dtype == dtype:
        return x, zero
    return p.cast(p.cast(x, np.uint8) ^ 128, dtype), zero + (128 if dtype is np.uint8 else -128)


def _sums(x: Value, axis: int) -> Value:
    if x.constant is not None:
        return p.constant(x.constant.sum(axis, np.int32, keepdims=True))
    return p.reduce("add", p.cast(x, np.int32), axis, keepdims=True)


def _whole_lanes(a: Value, b: Value, group: int) -> tuple[Value, Value]:
    depth = a.shape[-1]
    extra = dims.ceil_divide(depth, group) * group - depth
    return p.pad(a, [(0, extra)]), p.pad(b, [(0, extra), (0, 0)])
