"""Layers of 8 and 4 bits, at sizes where float32 could no longer hold their sums."""

import math

import numpy as np

from tests.fuzz.draft import F32, FLOATS, I32, least, need
from tests.fuzz.layers import BYTES, some_window
from tests.fuzz.numerics import signals
from tests.fuzz.numerics.draft import MICROSOFT
from tests.fuzz.numerics.layers import (
    affordable,
    filters_of,
    image_of,
    perhaps,
    rows_of,
    weights,
    wide_layer,
    window_of,
)
from tests.fuzz.steps import any_axis, broadcasting, replaced

U8, I8 = BYTES


def _byte_of(d, x):
    return x.dtype if x.dtype in BYTES and not x.error else d.pick(U8, U8, I8)


def _scale(d, about=0.05, shape=()):
    return d.operand(shape, F32, d.chance(0.9), lambda run, shape: about * d.numbers.uniform(0.5, 2, shape))


def _zero(d, dtype, shape=()):
    middle = 128 * (dtype == U8)
    return d.among([0, middle, middle, middle + 3, middle - 100], shape, dtype, d.chance(0.9))


def _coded(d, x, about=0.05):
    return x, _scale(d, about), _zero(d, x.dtype)


def _codes(d, shape, dtype):
    """Half of the signed ones have 7 bits, as quantisers give to processors on which ORT would saturate."""
    if dtype == I8 and d.chance(0.5):
        return d.among(range(-64, 64), shape, dtype, d.chance(0.85))
    return d.operand(shape, dtype, d.chance(0.85))


def _result(d, dtype, terms):
    """A scale and a zero point at which few results are clamped."""
    return _scale(d, 0.2 * terms ** d.pick(0.5, 1)), _zero(d, dtype)


def round_trip(d, x):
    need(x.dtype == F32)
    axis, dtype = any_axis(d, x), d.pick(U8, I8, *[np.dtype(np.int16), np.dtype(np.uint16)] * (d.opset >= 21))
    shape, options = (
        d.pick([], [x.shape[axis]]) if d.opset >= 13 else [],
        {"axis": axis} if d.opset >= 13 else {},
    )
    if d.opset >= 21 and isinstance(x.shape[axis], int) and d.chance(0.3):
        options["block_size"] = d.pick(2, 16, 32)
        shape = replaced(x.shape, axis, -(-x.shape[axis] // options["block_size"]))
    scale, zero = _scale(d, d.pick(0.02, 1), shape), d.operand(shape, dtype)
    codes = d.add("QuantizeLinear", x, scale, zero, **options)
    d.add("DequantizeLinear", codes, scale, zero, **options)


def dynamically(d, x):
    need(x.dtype == F32 and all(a.size for a in x.arrays))
    codes, scale, zero = d.add("DynamicQuantizeLinear", x, outputs=3)
    need(x.rank > 1)
    products = d.add("MatMulInteger", codes, _codes(d, [x.shape[-1], d.up_to(130)], I8), zero)
    d.add("Mul", d.add("Cast", products, to=1), scale)


def product(d, x):
    columns = d.up_to(d.budget**0.5)
    x = rows_of(d, x, _byte_of(d, x), columns)
    affordable(d, x, columns)
    depth, dtype = x.shape[-1], I8 if x.dtype == I8 else d.pick(U8, I8)
    b, each = _codes(d, [depth, columns], dtype), d.pick([], [columns])
    b_scale, b_zero = _scale(d, shape=each), _zero(d, dtype, each)
    match d.pick("MatMulInteger", "MatMulInteger", "QLinearMatMul", "MatMulIntegerToFloat", "QGemm"):
        case "MatMulInteger":
            d.add("MatMulInteger", x, b, perhaps(d, _zero, x.dtype), d.pick(None, b_zero))
        case "QLinearMatMul":
            d.add("QLinearMatMul", *_coded(d, x), b, b_scale, b_zero, *_result(d, x.dtype, depth))
        case "MatMulIntegerToFloat" as op:
            bias = perhaps(d, weights, [columns], F32)
            d.add(op, x, b, _scale(d), b_scale, _zero(d, x.dtype), b_zero, bias, domain=MICROSOFT)
        case "QGemm":
            need(x.rank == 2)
            bias, result = d.among(range(-999, 999), [columns], I32), _result(d, x.dtype, depth)
            d.add("QGemm", *_coded(d, x), b, b_scale, b_zero, bias, *result, domain=MICROSOFT)


def convolution(d, x):
    width = d.up_to(64)
    x = image_of(d, x, _byte_of(d, x), d.pick(None, d.up_to(256, 16)), width, taps=9)
    _convolve(d, x, *filters_of(d, x, width), window_of(d, x))


def wide_convolution(d, x):
    x, width, window = wide_layer(d, x, _byte_of(d, x))
    _convolve(d, x, 1, width, window)


def _convolve(d, x, groups, filters, window):
    shape = [groups * filters, x.shape[1] // groups, *window["kernel_shape"]]
    affordable(d, x, filters * math.prod(shape[2:]))
    w = _codes(d, shape, I8 if x.dtype == I8 else d.pick(U8, I8))
    if d.chance(0.5):
        zeros = perhaps(d, _zero, x.dtype), perhaps(d, _zero, w.dtype)
        d.add("ConvInteger", x, w, *zeros, group=groups, **window)
        return
    each, bias = d.pick([], shape[:1]), d.pick(None, d.among(range(-999, 999), shape[:1], I32))
    w_zero = d.constant(np.full(each, 128 * (w.dtype == U8)), w.dtype)
    result = _result(d, x.dtype, math.prod(shape[1:]))
    d.add(
        "QLinearConv", *_coded(d, x), w, _scale(d, shape=each), w_zero, *result, bias, group=groups, **window
    )


def on_codes(d, x):
    x = image_of(d, x, _byte_of(d, x))
    coded, result = _coded(d, x), (_scale(d), _zero(d, x.dtype))
    ops = "Add", "Mul", "Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool", "Concat"
    match d.pick(*ops):
        case "Add" | "Mul" as op:
            other = _coded(d, d.operand(broadcasting(d, x.shape), x.dtype))
            inputs, options = (*coded, *other, *result), {}
        case "Softmax" as op:
            result = d.constant(1 / 256, F32), d.constant(np.iinfo(x.dtype).min, x.dtype)
            inputs, options = (*coded, *result), {"axis": d.pick(1, -1), "opset": 13}
        case "AveragePool" as op:
            inputs, options = (*coded, *result), some_window(d, x, dilated=False)
        case "Concat" as op:
            inputs, options = (
                (*result, *coded, *_coded(d, d.operand(x.shape, x.dtype))),
                {"axis": any_axis(d, x)},
            )
        case op:
            inputs, options = (*coded, *result), {}
    d.add(f"QLinear{op}", *inputs, domain=MICROSOFT, **options)


def packed_product(d, x):
    columns, block, bits = d.up_to(d.budget**0.5), d.pick(16, 32, 32, 128), d.pick(4, 4, 4, 8)
    x = rows_of(d, x, x.dtype if x.dtype in FLOATS else F32, columns)
    depth, blocks = x.shape[-1], -(-x.shape[-1] // block)
    need(depth <= 1100 and x.dtype.itemsize <= 4 and least(x.shape[-1]))
    affordable(d, x, columns)
    codes = d.among(range(256), [columns, blocks, block * bits // 8], U8, constant=True)
    scales = d.signal([columns * blocks], x.dtype, [signals.noise], constant=True, gain=0.02)
    zeros = d.pick(None, d.among(range(256), [columns * -(-blocks * bits // 8)], U8, constant=True))
    d.add(
        "MatMulNBits",
        x,
        codes,
        scales,
        zeros,
        K=depth,
        N=columns,
        block_size=block,
        bits=bits,
        domain=MICROSOFT,
    )
