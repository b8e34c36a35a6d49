"""Weights of a few bits, with a scale for each block of them."""

from typing import Literal

import numpy as np

from argand import native as xp
from argand.native import Value
from argand.ops.annotations import Float, Integer, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import Data
from argand.ops.standard.products import product
from argand.ops.standard.quantization import Quantized, dequantized, quantized, spread
from argand.program.few_bits import narrow_matmul
from argand.types import dims, dtypes
from argand.types.dims import Dim

# The 16 values of bitsandbytes' two formats: FP4, and the quantiles of a normal distribution.
_FP4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
_NF4 = [
    *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
]
_CODEBOOKS = np.array([[*_FP4, *-_FP4], _NF4], np.float32)


def _unpacked(packed: Data, bits: int, count: Dim) -> Data:
    """The first `count` fields along the last axis. Each byte holds its first in its lowest bits."""
    fields = xp.right_shift(packed[..., None], xp.constant(range(0, 8, bits), np.uint8)) & ((1 << bits) - 1)
    return xp.narrow(xp.reshape(fields, [*packed.shape[:-1], packed.shape[-1] * (8 // bits)]), -1, 0, count)


@microsoft.formula
def MatMulNBits(
    a: Tensor[Float],
    b: Tensor[np.uint8],
    scales: Tensor[Float],
    zero_points: Tensor[np.uint8 | np.floating] | None = None,
    groups: Tensor[np.int32] | None = None,
    bias: Tensor[Float] | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: Literal[2, 4, 8] = 4,
    weight_prepacked: Literal[0] = 0,
) -> Tensor[Float]:
    """At an `accuracy_level` of 4, each block of `a` is rounded to 8 bits, as in ORT."""
    xp.require(min(K, N, block_size) >= 1, "K, N and block_size must be positive")
    xp.require(a.ndim >= 1, "a matrix product takes no scalars")
    outer, blocks = a.shape[:-1], dims.ceil_divide(K, block_size)
    x = xp.reshape(
        xp.widen(xp.conform(a, [*outer, K], "the input's last axis is not K")), [dims.product(outer), K]
    )
    codes: Data = xp.reshape(b, [N, -1])
    scales = xp.cast(xp.reshape(scales, [N, blocks]), np.float32)
    zeros = xp.full([N, blocks], 1 << (bits - 1), np.uint8)
    if zero_points is not None:
        zeros = xp.reshape(zero_points, [N, -1])
        zeros = _unpacked(zeros, bits, blocks) if dtypes.is_integer(zeros.dtype) else zeros
    if groups is not None:
        factors = (xp.take(part, groups[:K], 1) for part in (scales, zeros))
        y = product(x, xp.transpose(dequantized(_unpacked(codes, bits, K), *factors), [1, 0]))
    else:
        x = xp.reshape(xp.pad(x, [(0, blocks * block_size - K)]), [x.shape[0], blocks, block_size])
        is_plain = zeros.dtype == np.uint8 and x.dtype == np.float32
        x, *x_scales = _in_bytes(x) if accuracy_level == 4 and bits > 2 and is_plain else [x]
        if isinstance(x, Value) and is_plain and block_size * bits % 8 == 0:
            codes = xp.reshape(xp.narrow(codes, 1, 0, blocks * block_size * bits // 8), [N, blocks, -1])
            y = narrow_matmul(bits, x, codes, scales, zeros, *x_scales)
        else:
            steps = xp.reshape(_unpacked(codes, bits, blocks * block_size), [N, blocks, block_size])
            weights = xp.reshape(dequantized(steps, scales[..., None], zeros[..., None]), [N, -1])
            x = dequantized(x, x_scales[0][..., None], None) if x_scales else x
            y = product(xp.reshape(x, [x.shape[0], blocks * block_size]), xp.transpose(weights, [1, 0]))
    y = xp.reshape(y, [*outer, N])
    return xp.cast(y if bias is None else y + xp.widen(bias), a.dtype)


def _in_bytes(x: Data) -> tuple[Data, Data]:
    """Blocks as int8, and the scale of each."""
    scales = xp.reduce("maximum", abs(x), -1) / 127
    return quantized(x / xp.where(scales > 0, scales, 1)[..., None], None, np.int8), scales


@microsoft.formula
def MatMulBnb4(
    a: Tensor[Float],
    b: Tensor[np.uint8],
    absmax: Tensor[Float],
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: Literal[0, 1],
    training_mode: bool = False,
    transB: bool = True,
) -> Tensor[Float]:
    codes = xp.reshape(xp.flip(_unpacked(xp.reshape(b, [-1, 1]), 4, 2), 1), [-1])  # The high half is first.
    values = xp.take(xp.constant(_CODEBOOKS[quant_type]), xp.narrow(codes, 0, 0, N * K), 0)
    weights = xp.reshape(values * spread(xp.widen(absmax), [N * K], 0, block_size), [N, K])
    return xp.cast(product(a, xp.transpose(weights, [1, 0]) if transB else weights), a.dtype)


@microsoft.formula
def GatherBlockQuantized(
    data: Tensor[Quantized],
    indices: Tensor[Integer],
    scales: Tensor[Float],
    zero_points: Tensor[Quantized] | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor[Float]:
    """As in ORT, an index that is out of range gives zeros."""
    packed = data.dtype == np.uint8
    along, blocked = xp.axis_of(gather_axis, data.ndim), xp.axis_of(quantize_axis, data.ndim)
    length = data.shape[along]
    inside = (indices >= -length) & (indices < length)

    def rows(table: Data) -> Data:
        if table.dtype not in dtypes.NATIVE:
            table = xp.cast(table, np.int8 if dtypes.is_integer(table.dtype) else np.float32)
        lone = dims.same(table.shape[along], 1)
        places = xp.where(inside, indices, 0) * (0 if lone else 1)
        if along == blocked and not dims.same(table.shape[along], length):
            places = places % length // (block_size or length)
        return xp.take(table, places, along)

    steps, factors = rows(data), rows(scales)
    zeros: Data = None if zero_points is None else rows(zero_points)
    if packed:
        steps = _unpacked(steps, bits, steps.shape[-1] * (8 // bits))
        middle = xp.constant(1 << (bits - 1), np.uint8)
        zeros = middle if zeros is None else _unpacked(zeros, bits, factors.shape[-1])
    if along != blocked:
        axis = blocked + (indices.ndim - 1) * (blocked > along)
        blocks = xp.arange(steps.shape[axis]) // (block_size or steps.shape[axis])
        factors = xp.take(factors, blocks, axis)
        zeros = zeros if zero_points is None else xp.take(zeros, blocks, axis)
    inside = xp.reshape(inside, [*indices.shape, *[1] * (data.ndim - along - 1)])
    return xp.cast(xp.where(inside, dequantized(steps, factors, zeros), 0), scales.dtype)
