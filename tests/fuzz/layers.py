"""The ways in which a draft can grow by the layers of a network. Each adds nodes after a tensor `x`."""

import numpy as np

from tests.fuzz.draft import F32, F64, FLOATS, I32, I64, least, need
from tests.fuzz.steps import any_axis, broadcasting, cast, floating, numeric, some_axes

BYTES = np.dtype(np.uint8), np.dtype(np.int8)


def _weights(d, shape, dtype, constant=None):
    """Small ones keep long sums exact. They are finite, since infinity times padding has no agreed value."""
    return d.among([-1, 0, 1, 2], shape, dtype, d.chance(0.75) if constant is None else constant)


def _fixed(d, most):
    return d.size(most, fewest=1, fixed=True)


def as_bytes(d, x):
    return x if x.dtype in BYTES else cast(d, cast(d, x, I32), d.pick(*BYTES))


def product(d, x):
    need(x.rank)
    x = x if x.dtype in (*FLOATS, I32, I64) else cast(d, x, F32)
    stack = broadcasting(d, x.shape[:-2]) if d.chance(0.4) else []
    match d.pick("right", "right", "right", "left", "vector", "itself", "Gemm"):
        case "right":
            d.add("MatMul", x, _weights(d, [*stack, x.shape[-1], d.size()], x.dtype))
        case "left":
            d.add("MatMul", _weights(d, [*stack, d.size(), x.shape[-min(x.rank, 2)]], x.dtype), x)
        case "vector":
            d.add("MatMul", x, _weights(d, x.shape[-1:], x.dtype))
        case "itself":
            need(x.rank > 1)
            turned = d.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
            d.add("MatMul", *d.random.sample([x, turned], 2))
        case "Gemm":
            x = x if x.rank == 2 else d.add("Flatten", x, axis=any_axis(d, x))
            turn_a, turn_b, columns = d.between(0, 1), d.between(0, 1), d.size()
            b = _weights(d, [x.shape[1 - turn_a], columns][:: 1 - 2 * turn_b], x.dtype)
            c = d.pick(None, d.operand(broadcasting(d, [x.shape[turn_a], columns]), x.dtype))
            d.add(
                "Gemm", x, b, c, transA=turn_a, transB=turn_b, alpha=d.pick(1.0, 2.0), beta=d.pick(1.0, -1.0)
            )


def einsum(d, x):
    need(x.rank and x.dtype in (F32, F64))
    sizes = dict(zip("abcdefg", [*x.shape, d.size(17)]))
    left, right = "".join(sizes)[:-1], "".join(d.random.sample(list(sizes), d.between(1, min(len(sizes), 3))))
    kept = [letter for letter in dict.fromkeys(left + right) if d.chance(0.7)]
    equation = f"{left},{right}->{''.join(d.random.sample(kept, len(kept)))}"
    d.add("Einsum", x, _weights(d, [sizes[letter] for letter in right], x.dtype), equation=equation)


def quantized(d, x):
    need(x.dtype == F32 and x.is_finite)
    axis = any_axis(d, x)
    shape = d.pick([], [x.shape[axis]])
    scale, zero = d.among([0.25, 0.5, 2], shape, F32), d.operand(shape, d.pick(*BYTES))
    d.add("DequantizeLinear", d.add("QuantizeLinear", x, scale, zero, axis=axis), scale, zero, axis=axis)


def integer_product(d, x):
    need(x.rank > 1)
    x, dtype, columns = as_bytes(d, x), d.pick(*BYTES), d.size(65)
    stack = broadcasting(d, x.shape[:-2]) if d.chance(0.3) else []
    b = d.operand([*stack, x.shape[-1], columns], dtype)
    b_zero = d.pick(None, d.operand([] if stack else d.pick([], [columns]), dtype))
    d.add("MatMulInteger", x, b, d.pick(None, d.operand([], x.dtype)), b_zero)


def _image(d, x, dtype=None):
    """`x` if it has a fixed number of channels and some space, or else a new input that has."""
    if not (3 <= x.rank <= 5 and isinstance(x.shape[1], int) and all(map(least, x.shape[1:]))):
        rank = d.pick(1, 2, 2, 2, 3)
        space = [d.size((33, 12, 5)[rank - 1], fewest=1) for _ in range(rank)]
        x = d.operand([d.size(2), _fixed(d, 33), *space], x.dtype, constant=False)
        d.tensors.append(x)
    return floating(d, x) if dtype is None else x


def some_window(d, x, dilated=True):
    rank = x.rank - 2
    if rank == 2 and d.chance(0.25):
        return {"kernel_shape": [3, 3], "pads": [d.pick(0, 1, 1) for _ in range(4)]}
    taps = [d.pick(1, 2, 3, 3, 4, 5) if rank < 3 else d.between(1, 2) for _ in range(rank)]
    window = {"kernel_shape": taps, "strides": [d.pick(1, 1, 2, 3) for _ in taps]}
    if d.chance(0.15):
        return window | {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    dilations = {"dilations": [d.pick(1, 1, 1, 2) for _ in taps]} if dilated else {}
    return window | dilations | {"pads": [d.between(0, size - 1) for size in taps * 2]}


def some_groups(d, channels):
    groups = d.pick(1, 1, 1, channels, d.pick(*(n for n in range(1, channels + 1) if channels % n == 0)))
    return groups, d.pick(1, 1, 2) if groups > 4 else _fixed(d, 33 // groups)


def convolution(d, x):
    x = _image(d, x)
    (groups, filters), window = some_groups(d, x.shape[1]), some_window(d, x)
    winograd = window["kernel_shape"] == [3, 3] and x.dtype == F32 and groups == 1
    need(not winograd or x.is_finite)  # There a NaN spreads over its tile.
    weights = _weights(d, [groups * filters, x.shape[1] // groups, *window["kernel_shape"]], x.dtype)
    bias = d.pick(None, d.operand([groups * filters], x.dtype))
    d.add("Conv", x, weights, bias, group=groups, rounds=16 * winograd, **window)


def transposed_convolution(d, x):
    x = _image(d, x)
    need(x.is_finite)  # Its phases are convolutions, which may be Winograd's, and whose filters are padded.
    (groups, filters), window = some_groups(d, x.shape[1]), some_window(d, x)
    weights = _weights(d, [x.shape[1], filters, *window["kernel_shape"]], x.dtype)
    extra = [d.between(0, stride - 1) for stride in window.get("strides", [1, 1])]
    bias = d.pick(None, d.operand([groups * filters], x.dtype))
    rounds = 16 * (x.rank == 4 and x.dtype == F32 and min(window["kernel_shape"]) > 1)
    d.add("ConvTranspose", x, weights, bias, group=groups, output_padding=extra, rounds=rounds, **window)


def integer_convolution(d, x):
    x, dtype = as_bytes(d, _image(d, x, x.dtype)), d.pick(*BYTES)
    (groups, filters), window = some_groups(d, x.shape[1]), some_window(d, x)
    weights = d.operand([groups * filters, x.shape[1] // groups, *window["kernel_shape"]], dtype)
    zeros = (d.pick(None, d.operand([], each)) for each in (x.dtype, dtype))
    d.add("ConvInteger", x, weights, *zeros, group=groups, **window)


def pooling(d, x):
    x = _image(d, x)
    match d.pick("max", "mean", "global", "resize"):
        case "max":
            d.add("MaxPool", x, ceil_mode=d.between(0, 1), outputs=d.pick(1, 1, 1, 2), **some_window(d, x))
        case "mean":
            flags = {flag: d.between(0, 1) for flag in ("ceil_mode", "count_include_pad")}
            d.add("AveragePool", x, rounds=4, **flags, **some_window(d, x, dilated=False))
        case "global":
            d.add(d.pick("GlobalMaxPool", "GlobalAveragePool"), x, rounds=4)
        case "resize":
            scales, mode = [1, 1, *(d.pick(1, 2, 0.5) for _ in x.shape[2:])], d.pick("nearest", "linear")
            need(mode == "nearest" or x.is_finite)
            d.add("Resize", x, None, d.constant(scales, F32), mode=mode, rounds=4 * (mode == "linear"))


def rows(d, x):
    x = floating(d, x)
    axis = d.pick(-1, any_axis(d, x))
    match d.pick("Softmax", "Softmax", "LogSoftmax", "LayerNormalization", "spelt out"):
        case "LayerNormalization":
            need(x.dtype != F64)  # Its statistics are float32 by definition.
            scale, bias = (_weights(d, x.shape[axis:], x.dtype) for _ in range(2))
            d.add("LayerNormalization", x, scale, d.pick(None, bias), axis=axis, epsilon=0.25, rounds=8)
        case "spelt out":
            axes = d.constant(d.pick([-1], some_axes(d, x)))
            x = d.add("Sub", x, d.add("ReduceMean", x, axes, rounds=2)) if d.chance(0.7) else x
            variance = d.add("ReduceMean", d.add("Mul", x, x), axes, rounds=2)
            d.add(
                "Div", x, d.add("Sqrt", d.add("Add", variance, d.constant(0.5, x.dtype)), rounds=1), rounds=4
            )
        case op:
            d.add(op, x, axis=axis, rounds=8)


def channel_norm(d, x):
    if d.chance(0.6):
        convolution(d, x)
        x = d.tensors[-1]
    x = _image(d, x)
    need(x.dtype != F64)
    scale, bias, mean = (_weights(d, x.shape[1:2], x.dtype) for _ in range(3))
    match d.pick("InstanceNormalization", "GroupNormalization", "BatchNormalization"):
        case "BatchNormalization":
            d.add(
                "BatchNormalization", x, scale, bias, mean, d.among([1, 3], x.shape[1:2], x.dtype), rounds=4
            )
        case op:
            groups = {"num_groups": some_groups(d, x.shape[1])[0]} if op == "GroupNormalization" else {}
            d.add(op, x, scale, bias, epsilon=0.25, rounds=8, **groups)


def recurrent(d, x):
    x = cast(d, numeric(d, x), F32)
    if x.rank != 3 or not isinstance(x.shape[2], int):
        x = d.operand([d.size(7, fewest=1), d.size(5), _fixed(d, 17)], F32, constant=False)
    (op, gates), hidden = d.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1)), _fixed(d, 17)
    direction = d.pick("forward", "forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    # Weights this small keep the recurrence from magnifying its errors.
    w, r, b = (
        d.among([-0.125, 0, 0.125], [ways, *shape], F32, d.chance(0.8))
        for shape in ([gates * hidden, x.shape[2]], [gates * hidden, hidden], [2 * gates * hidden])
    )
    lengths = d.among(range(1, least(x.shape[0]) + 1) or [0], x.shape[1:2], I32) if d.chance(0.15) else None
    states = [d.pick(None, _weights(d, [ways, x.shape[1], hidden], F32)) for _ in range(1 + (op == "LSTM"))]
    options = {"linear_before_reset": d.between(0, 1)} if op == "GRU" else {}
    options |= {"hidden_size": hidden, "direction": direction}
    d.add(op, x, w, r, d.pick(None, b), lengths, *states, outputs=1 + len(states), rounds=8, **options)


def fourier(d, x):
    need(1 <= x.rank <= 3 and x.is_finite and d.chance(0.3))  # Transforms are slow to compile.
    x = x if x.dtype == F64 else cast(d, x, F32)
    pairs = x if x.rank > 1 and x.shape[-1] == 2 else d.add("Unsqueeze", x, d.constant([-1]))
    axis, inverse = d.between(0, pairs.rank - 2), d.between(0, 1)
    onesided = int(pairs.shape[-1] == 1 and not inverse and d.chance(0.5))
    d.add("DFT", pairs, None, d.constant(axis), inverse=inverse, onesided=onesided, rounds=16)
