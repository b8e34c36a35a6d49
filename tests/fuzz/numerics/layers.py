"""Layers of floats, at sizes that reach the fast paths. Each follows `x` if it can, or else a new tensor."""

import math

import numpy as np

from tests.fuzz.draft import BOOL, F32, F64, FLOATS, I32, I64, least, need
from tests.fuzz.layers import some_groups, some_window
from tests.fuzz.numerics import signals
from tests.fuzz.numerics.draft import MICROSOFT
from tests.fuzz.numerics.steps import source
from tests.fuzz.steps import any_axis, broadcasting

_PRODUCTS_PER_ELEMENT = 250
"""So many multiplications cost the reference about as much as one element does."""

_FILTERS = (*[signals.noise] * 6, signals.positive, signals.constant, signals.with_silence, signals.whole)


def float_of(x):
    return x.dtype if x.dtype in FLOATS else F32


def weights(d, shape, dtype, terms=1):
    """Most are dense and of both signs, as learnt ones are. Others are boxes, masks and small integers."""
    kind = d.pick(*_FILTERS)
    gain = 1 if kind is signals.whole else max(terms, 1) ** -0.5
    return d.signal(shape, dtype, [kind], constant=d.chance(0.85), gain=gain)


def perhaps(d, make, *arguments):
    return make(d, *arguments) if d.chance(0.5) else None


def _is_fixed(*sizes):
    return all(isinstance(size, int) and size for size in sizes)


def most(size):
    return max(size) if isinstance(size, tuple) else size


def affordable(d, x, products_per_element):
    need(max(a.size for a in x.arrays) * products_per_element <= 4 * _PRODUCTS_PER_ELEMENT * d.most_elements)


def rows_of(d, x, dtype, width=1, kinds=signals.ANY):
    """A tensor whose last size is fixed, for a layer that makes `width` results of each row."""
    if d.nodes and x.dtype == dtype and x.rank > 1 and _is_fixed(x.shape[-1]):
        return x
    depth, stack = d.up_to(min(4 * d.budget**0.5, d.most_elements // width)), d.pick([], [], [1], [d.size(3)])
    each = max(depth, width, depth * width / _PRODUCTS_PER_ELEMENT) * max(map(most, [1, *stack]))
    return source(d, [*stack, d.filling(each), depth], dtype, kinds)


def image_of(d, x, dtype, channels=None, width=1, taps=1, rank=None):
    """A tensor with channels and space, for a layer that has so many filters and taps."""
    fits = x.dtype == dtype and 3 <= x.rank <= 5 and rank in (None, x.rank - 2) and _is_fixed(x.shape[1])
    if d.nodes and fits and all(map(least, x.shape[2:])):
        return x
    rank, channels = rank or d.pick(1, 1, 2, 2, 2, 3), channels or d.up_to(80)
    batch = d.pick(1, 1, 1, 2, d.size(3))
    each = max(most(batch), 1) * max(channels, width, channels * width * taps / _PRODUCTS_PER_ELEMENT)
    return source(d, [batch, channels, *(d.filling(each, 1, rank) for _ in range(rank))], dtype)


def dense(d, x):
    dtype, columns = x.dtype if x.dtype in (*FLOATS, I32, I64) else F32, d.up_to(2 * d.budget**0.5)
    x = rows_of(d, x, dtype, columns)
    depth = x.shape[-1]
    affordable(d, x, columns * (1 if dtype in FLOATS else 20))
    make = (
        (lambda shape: weights(d, shape, dtype, depth))
        if dtype in FLOATS
        else lambda shape: d.operand(shape, dtype)
    )
    match (
        d.pick("MatMul", "MatMul", "MatMul", "Gemm", "FusedMatMul", "Einsum") if dtype in FLOATS else "MatMul"
    ):
        case "MatMul":
            y = d.add("MatMul", x, make([depth, columns]))
            d.chance(0.5) and d.add("Add", y, make([columns]))
        case "Gemm":
            x, turned = x if x.rank == 2 else d.add("Flatten", x, axis=x.rank - 1), d.between(0, 1)
            b, c = make([depth, columns][:: 1 - 2 * turned]), make(broadcasting(d, [x.shape[0], columns]))
            options = {"transB": turned, "alpha": d.pick(1.0, 0.3, -2.0), "beta": d.pick(1.0, 0.0, -0.7)}
            if dtype == F32 and d.chance(0.2):
                d.add("FusedGemm", x, b, c, activation=d.pick("Relu", "Tanh"), domain=MICROSOFT, **options)
            else:
                d.add("Gemm", x, b, c, **options)
        case "FusedMatMul":
            d.add(
                "FusedMatMul", x, make([columns, depth]), transB=1, alpha=d.pick(1.0, 0.125), domain=MICROSOFT
            )
        case "Einsum":
            d.add("Einsum", x, make([columns, depth]), equation=d.pick("...k,nk->...n", "...mk,nk->...nm"))


def deep_product(d, x):
    """Few results, each of very many terms, as in a covariance."""
    dtype, rows, columns = float_of(x), d.up_to(40), d.up_to(40)
    depth = d.filling(max(rows, columns))
    a = source(d, [rows, depth], dtype)
    match d.pick("itself", "other", "other", "vector", "Gemm"):
        case "itself":
            d.add("MatMul", a, d.add("Transpose", a))
        case "other":
            d.add("MatMul", a, d.operand([depth, columns], dtype))
        case "vector":
            d.add("MatMul", a, d.operand([depth], dtype))
        case "Gemm":
            d.add("Gemm", a, d.operand([columns, depth], dtype), d.operand([columns], dtype), transB=1)


def audio_window(d):
    taps, gap = d.pick(1, 3, 5, 7, 7, 9, 11, 16, 31, 64), d.pick(1, 1, 1, 2, 3, 5)
    reach = (taps - 1) * gap
    pads = d.pick([reach, 0], [reach // 2, reach - reach // 2], [reach // 2, reach - reach // 2], [0, 0])
    return {"kernel_shape": [taps], "dilations": [gap], "pads": pads, "strides": [d.pick(1, 1, 1, 2, 4)]}


def window_of(d, x):
    return audio_window(d) if x.rank == 3 and d.chance(0.6) else some_window(d, x)


def filters_of(d, x, width):
    """The number of groups, and of filters in each."""
    return (1, width) if d.chance(0.6) else some_groups(d, x.shape[1])


def convolution(d, x):
    width = d.up_to(96)
    x = image_of(d, x, float_of(x), width=width, taps=9)
    _convolve(d, x, *filters_of(d, x, width), window_of(d, x))


def wide_layer(d, x, dtype):
    """An image, a number of filters and a window that suit Winograd's form."""
    rank, width, gap = d.pick(1, 2, 2), d.up_to(72, 16), d.pick(1, 1, 1, 2, 3)
    taps = d.pick(7, 7, 9, 11, 15) if rank == 1 else d.pick(3, 3, 3, 3, 5)
    x = image_of(d, x, dtype, d.up_to(72, 16), width, taps**rank // 2, rank)
    centred = [taps // 2 * gap] * 2 * rank
    causal = [2 * centred[0], *centred[1:rank], 0, *centred[1:rank]]
    pads = d.pick(centred, centred, centred, causal, [0] * 2 * rank)
    return x, width, {"kernel_shape": [taps] * rank, "dilations": [gap] * rank, "pads": pads}


def wide_convolution(d, x):
    x, width, window = wide_layer(d, x, F32)
    _convolve(d, x, 1, width, window)


def _convolve(d, x, groups, filters, window):
    shape = [groups * filters, x.shape[1] // groups, *window["kernel_shape"]]
    affordable(d, x, filters * math.prod(shape[2:]))
    w, bias = weights(d, shape, x.dtype, math.prod(shape[1:])), weights(d, shape[:1], x.dtype)
    bias = bias if d.chance(0.65) else None
    if x.dtype == F32 and d.chance(0.1):
        d.add("FusedConv", x, w, bias, group=groups, activation="Relu", domain=MICROSOFT, **window)
    else:
        d.add("Conv", x, w, bias, group=groups, **window)


def transposed_convolution(d, x):
    width = d.up_to(48)
    x = image_of(d, x, float_of(x), d.pick(None, d.up_to(64, 16)), width * 4, taps=4)
    (groups, filters), window = filters_of(d, x, width), some_window(d, x)
    if x.rank < 5 and d.chance(0.5):
        stride = d.pick(1, 2, 2, 4, 8) if x.rank == 3 else d.pick(1, 2)
        taps, rank = stride * d.pick(1, 2, 2, 3, 7 if x.rank == 3 else 3), x.rank - 2
        window = {"kernel_shape": [taps] * rank, "strides": [stride] * rank}
        window["pads"] = [d.pick(0, (taps - stride) // 2)] * 2 * rank
    affordable(d, x, filters * math.prod(window["kernel_shape"]))
    w = weights(d, [x.shape[1], filters, *window["kernel_shape"]], x.dtype, x.shape[1])
    extra = [d.pick(0, d.between(0, stride - 1)) for stride in window.get("strides", [1, 1])]
    bias = perhaps(d, weights, [groups * filters], x.dtype)
    d.add("ConvTranspose", x, w, bias, group=groups, output_padding=extra, **window)


def overlap_add(d, x):
    frame, count = d.up_to(400, 2), d.up_to(d.budget // 400 + 4)
    hop = d.pick(frame // 2, max(frame // 4, 1), d.between(1, frame))
    frames = source(d, [d.size(3, fewest=1), frame, count], float_of(x))
    d.add("Col2Im", frames, d.constant([(count - 1) * hop + frame]), d.constant([frame]), strides=[hop])


def pooling(d, x):
    x = image_of(d, x, float_of(x))
    window = window_of(d, x)
    affordable(d, x, 20 * math.prod(window["kernel_shape"]))
    match d.pick("MaxPool", "AveragePool", "AveragePool", "LpPool", "global", "global"):
        case "MaxPool":
            d.add("MaxPool", x, ceil_mode=d.between(0, 1), outputs=d.pick(1, 1, 1, 2), **window)
        case "AveragePool":
            d.add("AveragePool", x, ceil_mode=d.between(0, 1), count_include_pad=d.between(0, 1), **window)
        case "LpPool":
            d.add("LpPool", x, p=d.between(1, 3), ceil_mode=d.between(0, 1), **window)
        case "global":
            d.add(d.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"), x)


def resizing(d, x):
    x = image_of(d, x, float_of(x), width=8, rank=d.pick(1, 2, 2))
    mode = d.pick("nearest", "linear", "linear", "cubic" if x.rank == 4 else "nearest")
    scales = d.constant([1, 1, *(d.pick(1, 2, 2, 3, 0.5, 1.5, 0.75, 0.25) for _ in x.shape[2:])], F32)
    if d.opset < 11:
        need(mode != "cubic" and (d.opset == 10 or min(scales.arrays[0]) >= 1))
        d.add("Resize" if d.opset == 10 else "Upsample", x, scales, mode=mode)
        return
    placing = d.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    options = {"mode": mode, "coordinate_transformation_mode": placing}
    if mode == "nearest":
        options["nearest_mode"] = d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    else:
        options |= {
            "antialias": int(d.chance(0.2)),
            "exclude_outside": int(mode == "cubic" and d.chance(0.3)),
        }
    nothing = d.constant([], F32) if d.opset < 13 else None
    if _is_fixed(x.shape[0]) and d.chance(0.4):
        sizes = [*x.shape[:2], *(d.up_to(2 * least(n), max(least(n) // 3, 1)) for n in x.shape[2:])]
        d.add("Resize", x, nothing, nothing, d.constant(sizes), **options)
    else:
        d.add("Resize", x, nothing, scales, **options)


def sampling(d, x):
    """The grid is in 64ths, so that no rounding decides which sample is nearest."""
    x = image_of(d, x, float_of(x), rank=2)
    side = (d.budget / x.shape[1]) ** 0.5
    grid = d.among(np.arange(-80, 81) / 64, [x.shape[0], d.up_to(side), d.up_to(side), 2], x.dtype)
    mode = d.pick("nearest", *(("linear", "cubic") if d.opset >= 20 else ("bilinear", "bicubic")))
    padding = d.pick("zeros", "border", "reflection")
    d.add("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=d.between(0, 1))


def _long_rows(d, x):
    if d.nodes and x.dtype in FLOATS and x.rank:
        return x
    if d.chance(0.6):
        return rows_of(d, x, float_of(x))
    count = d.pick(1, 2, 3, 17)
    return source(d, d.random.sample([count, d.filling(count)], 2), float_of(x))


def softmax(d, x):
    x = _long_rows(d, x)
    d.add(d.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=d.pick(-1, -1, any_axis(d, x)))


def layer_norm(d, x):
    x = _long_rows(d, x)
    need(x.dtype != F64)  # The statistics are float32 by definition.
    axis, epsilon = d.pick(-1, -1, any_axis(d, x)), d.pick(1e-5, 1e-5, 1e-6, 1e-3)
    gain, bias = weights(d, x.shape[axis:], x.dtype), perhaps(d, weights, x.shape[axis:], x.dtype)
    match d.pick("Layer", "Layer", "RMS", "Skip", "Lp", "spelt out", "spelt out"):
        case "Layer":
            d.add("LayerNormalization", x, gain, bias, axis=axis, epsilon=epsilon)
        case "RMS":
            d.add("RMSNormalization", x, gain, axis=axis, epsilon=epsilon)
        case "Skip":
            need(axis == -1 and x.rank in (2, 3))
            op, rest = d.pick(("SkipLayerNormalization", [bias]), ("SkipSimplifiedLayerNormalization", []))
            rest.append(perhaps(d, weights, x.shape[-1:], x.dtype))
            d.add(op, x, d.operand(x.shape, x.dtype), gain, *rest, epsilon=epsilon, domain=MICROSOFT)
        case "Lp":
            d.add("LpNormalization", x, axis=axis, p=d.between(1, 2))
        case "spelt out":
            axes = d.constant(range(axis % x.rank, x.rank))
            x = d.add("Sub", x, d.add("ReduceMean", x, axes)) if d.chance(0.7) else x
            squares = d.add("Pow", x, d.constant(2, x.dtype)) if d.chance(0.5) else d.add("Mul", x, x)
            variance = d.add("Add", d.add("ReduceMean", squares, axes), d.constant(epsilon, x.dtype))
            d.add("Mul", d.add("Div", x, d.add("Sqrt", variance)), gain)


def channel_norm(d, x):
    if d.chance(0.4):
        convolution(d, x)
        x = d.tensors[-1]
    x = image_of(d, x, float_of(x))
    need(x.dtype != F64)
    gain, bias, mean = (weights(d, x.shape[1:2], x.dtype) for _ in range(3))
    match d.pick("Instance", "Instance", "Group", "Batch", "LRN"):
        case "Instance":
            d.add("InstanceNormalization", x, gain, bias, epsilon=1e-5)
        case "Group":
            d.add("GroupNormalization", x, gain, bias, num_groups=some_groups(d, x.shape[1])[0], epsilon=1e-5)
        case "Batch":
            variance = d.signal(x.shape[1:2], x.dtype, [signals.positive], constant=True)
            d.add("BatchNormalization", x, gain, bias, mean, variance)
        case "LRN":
            need(x.rank == 4)
            d.add("LRN", x, size=d.pick(1, 3, 5), alpha=d.pick(1e-4, 0.1), beta=d.pick(0.75, 0.5))


def long_channel(d, x):
    """What sums over the whole of a long signal."""
    channels, dtype = d.pick(1, 1, 2, 16), F32 if x.dtype == F64 else float_of(x)
    x = source(d, [1, channels, d.filling(channels, 1)], dtype)
    match d.pick("GlobalAveragePool", "InstanceNormalization", "Softmax"):
        case "InstanceNormalization" as op:
            d.add(op, x, *(weights(d, [channels], dtype) for _ in range(2)), epsilon=1e-5)
        case "Softmax":
            d.add("Softmax", x, axis=2)
        case op:
            d.add(op, x)


def _attention_mask(d, shape, dtype):
    """Each query keeps its first key, since a row that is all masked has no agreed result."""

    def values(run, shape):
        kept = np.tri(*shape[-2:]) * np.ones(shape) if d.chance(0.5) else signals.mask(d.numbers, shape)
        kept[..., :1] = 1
        return kept if dtype == BOOL else np.where(kept, 0, d.pick(-np.inf, -1e4))

    return d.operand(shape, dtype, values=values)


def attention(d, x):
    dtype, depth = float_of(x), d.pick(8, 16, 24, 32, 64)
    batch, kinds, repeats = d.pick(1, 1, 2), d.pick(1, 2, 3), d.pick(1, 1, 2)
    op = d.pick(
        "spelt out",
        "spelt out",
        "MultiHeadAttention",
        "GroupQueryAttention",
        *["Attention"] * 5 * (d.opset >= 23),
    )
    kinds, heads = (kinds if "Query" in op or op == "Attention" else kinds * repeats), kinds * repeats
    queries = d.filling(batch * heads * 0.6, 1, power=2)
    keys = queries if d.chance(0.6) or "Query" in op else d.filling(batch * heads * 0.6, 1, power=2)
    packed = op != "spelt out" and (op != "Attention" or d.chance(0.4))

    def part(count, length, data=signals.MODERATE, packed=packed):
        shape = [batch, length, count * depth] if packed else [batch, count, length, depth]
        return source(d, shape, dtype, data)

    q, k, v = part(heads, queries), part(kinds, keys), part(kinds, keys, signals.ANY)
    causal = d.between(0, 1)
    if op == "spelt out":
        scores = d.add("MatMul", q, d.add("Transpose", k, perm=[0, 1, 3, 2]))
        scores = d.add(d.pick("Mul", "Div"), scores, d.constant(d.pick(0.25, depth**-0.5), dtype))
        if causal:
            scores = d.add("Add", scores, _attention_mask(d, [d.pick(1, batch), 1, queries, keys], dtype))
        d.add("MatMul", d.add("Softmax", scores, axis=3), v)
    elif op == "Attention":
        options = {"q_num_heads": heads, "kv_num_heads": kinds} if packed else {}
        options |= {"is_causal": causal, "softcap": d.pick(0.0, 0.0, 20.0)}
        if d.chance(0.25):
            length = d.size(33, fewest=1)
            pasts = [part(kinds, length, packed=False) for _ in range(2)]
            d.add(op, q, k, v, None, *pasts, outputs=3, **options)
        else:
            d.add(op, q, k, v, perhaps(d, _attention_mask, [queries, keys], d.pick(BOOL, dtype)), **options)
    elif op == "MultiHeadAttention":
        need(dtype != F64)
        kept = perhaps(d, _kept_keys, [batch, keys])
        d.add(
            op,
            q,
            k,
            v,
            None,
            kept,
            num_heads=heads,
            unidirectional=int(causal and keys == queries),
            domain=MICROSOFT,
        )
    else:
        need(dtype != F64)
        lengths = [n for (n,) in d.in_each_run([keys])]
        last, total = (
            d.fed([np.full(batch, n - 1, I32) for n in lengths]),
            d.fed(list(map(np.int32, lengths))),
        )
        options = {"num_heads": heads, "kv_num_heads": kinds, "local_window_size": d.pick(-1, -1, 5, 40)}
        d.add(op, q, k, v, None, None, last, total, outputs=3, domain=MICROSOFT, **options)


def _kept_keys(d, shape):
    return d.operand(
        shape,
        I32,
        False,
        lambda run, shape: np.arange(shape[1]) <= d.numbers.integers(shape[1], size=(shape[0], 1)),
    )


def rotation(d, x):
    dtype, heads, half, batch = float_of(x), d.up_to(4), d.pick(4, 8, 12, 32), d.pick(1, 2)
    length = d.filling(batch * heads * 2 * half, 1)
    x = source(d, [batch, heads, length, 2 * half], dtype)
    angles = np.outer(np.arange(most(length) + 3), 1e-4 ** (np.arange(half) / half))
    tables = [d.constant(function(angles), dtype) for function in (np.cos, np.sin)]
    places, interleaved = d.indices([batch, length], len(angles), negative=False), d.between(0, 1)
    if d.opset >= 23:
        d.add("RotaryEmbedding", x, *tables, places, interleaved=interleaved)
    else:
        d.add("RotaryEmbedding", x, places, *tables, interleaved=interleaved, domain=MICROSOFT)


def recurrent(d, x):
    (op, gates), hidden = d.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1)), d.up_to(min(d.budget**0.5 / 3, 200))
    dtype = d.pick(F32, float_of(x))
    if not (d.nodes and x.rank == 3 and x.dtype == dtype and _is_fixed(x.shape[2]) and least(x.shape[0])):
        batch, depth = d.pick(1, 1, d.size(17, fewest=1)), d.up_to(130)
        steps = d.filling(max(most(batch) * max(depth, gates * hidden), d.budget / 300), 1)
        x = source(d, [steps, batch, depth], dtype, (*signals.MODERATE, signals.loud_and_quiet))
    need(most(x.shape[0]) < 400)
    direction = d.pick("forward", "forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    w = weights(d, [ways, gates * hidden, x.shape[2]], dtype, x.shape[2])
    r = d.among(np.linspace(-0.95, 0.95, 39) / hidden, [ways, gates * hidden, hidden], dtype, d.chance(0.85))
    bias = perhaps(d, weights, [ways, 2 * gates * hidden], dtype, 4)
    lengths = d.among(range(1, least(x.shape[0]) + 1), x.shape[1:2], I32) if d.chance(0.2) else None
    states = [perhaps(d, weights, [ways, x.shape[1], hidden], dtype, 4) for _ in range(1 + (op == "LSTM"))]
    options = {"linear_before_reset": d.between(0, 1)} if op == "GRU" else {}
    options |= {"hidden_size": hidden, "direction": direction, "clip": d.pick(None, None, None, 2.0)}
    d.add(op, x, w, r, bias, lengths, *states, outputs=1 + len(states), **options)


def _points(d, longest):
    """A power of two, a length with small factors, a prime for Bluestein's form, or any."""
    favourites = (
        8,
        64,
        256,
        512,
        1024,
        4096,
        65536,
        20,
        60,
        400,
        960,
        1000,
        6000,
        44100,
        17,
        97,
        257,
        1009,
        10007,
    )
    return d.pick(*(n for n in favourites if n <= longest)) if d.chance(0.7) else d.up_to(longest)


def fourier(d, x):
    need(d.opset >= 17)
    dtype, parts, inverse = F64 if x.dtype == F64 else F32, d.between(1, 2), int(d.chance(0.4))
    if d.chance(0.25):
        count = d.pick(1, 2, 5)
        shape = [count, d.filling(2 * count, 1)]
    else:
        points = _points(d, d.budget // 4)
        shape = [d.pick(1, d.filling(2 * points), d.filling(2 * points)), points]
    axis = d.pick(1, 1, 0)
    x = source(d, [*shape[:: 2 * axis - 1], parts], dtype)
    length = d.constant(_points(d, 2 * most(shape[1]) + 8)) if d.chance(0.2) else None
    onesided = int(parts == 1 + inverse and d.chance(0.7))
    y = d.add("DFT", x, length, d.constant(axis), inverse=inverse, onesided=onesided)
    _after_a_transform(d, y)


def short_time_fourier(d, x):
    need(d.opset >= 17)
    dtype, points = F64 if x.dtype == F64 else F32, _points(d, min(d.budget // 20, 2048))
    hop, batch = (
        d.pick(max(points // 4, 1), max(points // 2, 1), d.between(1 + points // 8, points + 1)),
        d.pick(1, 1, 2),
    )
    x = source(d, [batch, d.filling(batch * (points / hop + 1), points), 1], dtype)
    window = d.constant(np.hanning(points + 1)[:-1], dtype) if d.chance(0.8) else None
    _after_a_transform(
        d, d.add("STFT", x, d.constant(hop), window, d.constant(points), onesided=int(d.chance(0.8)))
    )


def _after_a_transform(d, y):
    if d.chance(0.4):
        d.add(d.pick("ReduceSumSquare", "ReduceL2"), y, d.constant([-1]), keepdims=0)
