"""Operators that few models have. Each makes its own modest inputs, or takes `x` as it is."""

import ml_dtypes
import numpy as np

from tests.fuzz.draft import BOOL, F32, I32, I64, least, need
from tests.fuzz.numerics import signals
from tests.fuzz.numerics.draft import MICROSOFT
from tests.fuzz.numerics.layers import float_of, perhaps, weights
from tests.fuzz.numerics.quantised import I8, U8
from tests.fuzz.numerics.truth import exactly
from tests.fuzz.steps import any_axis, replaced


def _noise(d, shape, dtype=F32, gain=1.0, constant=False):
    return d.signal(shape, dtype, [signals.noise], constant, gain)


def like(d, x):
    if d.chance(0.5):
        d.add("CastLike", x, d.constant(0, d.pick(F32, np.float16, np.float64)))
    else:
        d.add("EyeLike", x, k=d.between(-2, 2))


def unpooling(d, x):
    x = d.operand([d.size(3, fewest=1), d.up_to(20), 2 * d.up_to(12), 2 * d.up_to(12)], float_of(x), False)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    d.add("MaxUnpool", *d.add("MaxPool", x, outputs=2, **window), **window)


def pixel_shuffle(d, x):
    block = d.pick(2, 3)
    x = d.operand([d.size(2), d.up_to(9) * block**2, d.size(17), d.size(17)], x.dtype, constant=False)
    y = d.add("DepthToSpace", x, blocksize=block, mode=d.pick("DCR", "CRD"))
    d.add("SpaceToDepth", y, blocksize=block)


def cache_update(d, x):
    x = x if x.rank > 2 else d.operand([d.size(3), d.size(65, 1), d.up_to(40)], x.dtype, constant=False)
    count, mode = d.between(1, least(x.shape[-2])), d.pick("linear", "circular")
    starts = d.among(range(least(x.shape[-2]) - count * (mode == "linear") + 1), x.shape[:1], I64)
    d.add("TensorScatter", x, d.operand(replaced(x.shape, -2, count), x.dtype), starts, mode=mode)


def narrow_codes(d, x):
    """Python has no arrays of these for ORT, so they stay inside the graph."""
    need(x.dtype == F32 and d.opset >= 21)
    narrow = d.pick(ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)
    codes = d.constant(
        d.numbers.integers(0, 8, [n if isinstance(n, int) else 1 for n in x.shape[-2:]]), narrow
    )
    axis = any_axis(d, codes)
    scale = _noise(d, d.pick([], [codes.shape[axis]]), constant=None)
    d.add("Mul", x, d.add("DequantizeLinear", codes, scale, axis=axis))


def boxes(d, x):
    """Corners in quarters, so that no rounding decides an overlap or a sample's cell."""
    count = d.size(65, fewest=1)
    corners = d.operand(
        [1, count, 4], F32, False, lambda run, shape: np.sort(d.numbers.integers(0, 64, shape)) / 4
    )
    if d.chance(0.5):
        limits = d.constant([d.between(1, 20)]), d.constant([0.4321], F32), d.constant([0], F32)
        d.add("NonMaxSuppression", corners, _noise(d, [1, d.between(1, 3), count]), *limits)
        return
    image, regions = _noise(d, [2, d.up_to(20), 17, 18]), d.add("Reshape", corners, d.constant([-1, 4]))
    options = {
        "output_height": d.pick(1, 2, 4),
        "output_width": d.pick(1, 2, 4),
        "sampling_ratio": d.between(0, 2),
    }
    d.add("RoiAlign", image, regions, d.among([0, 1], [count], I64), **options)


def deformed_convolution(d, x):
    channels, filters, batch, height, width = (
        d.up_to(20),
        d.up_to(20),
        d.size(2, 1),
        d.size(9, 1),
        d.size(9, 1),
    )
    x, w = _noise(d, [batch, channels, height, width]), _noise(d, [filters, channels, 3, 3], constant=True)
    offsets, mask = (_noise(d, [batch, count, height, width]) for count in (18, 9))
    d.add("DeformConv", x, w, offsets, perhaps(d, _noise, [filters]), d.pick(None, mask), pads=[1] * 4)


def standardised(d, x):
    d.add("MeanVarianceNormalization", _noise(d, [d.size(3, 2), d.up_to(20), d.size(17, 4), d.size(17, 4)]))


def embedding(d, x):
    batch, length, width = d.size(3, 1), d.size(33, 1), d.up_to(130, 8)
    ids, kinds = (d.among(range(count), [batch, length], I32, False) for count in (50, 2))
    tables = (
        _noise(d, shape, constant=True) for shape in ([50, width], [33, width], [2, width], [width], [width])
    )
    d.add("EmbedLayerNormalization", ids, kinds, *tables, outputs=2, epsilon=1e-5, domain=MICROSOFT)


def packed_embedding(d, x):
    rows, block, blocks = d.up_to(50), d.pick(16, 32), d.between(1, 3)
    table = d.among(range(256), [rows, block * blocks // 2], U8, constant=True)
    ids, scales = d.indices([d.size(33, 1)], rows, negative=False), _noise(d, [rows, blocks], constant=True)
    d.add("GatherBlockQuantized", table, ids, scales, block_size=block, bits=4, domain=MICROSOFT)


def projected_attention(d, x):
    heads, batch, length = d.up_to(4), d.size(3, 1), d.size(65, 1)
    width = heads * d.pick(8, 16, 20)
    w, bias = _noise(d, [width, 3 * width], F32, width**-0.5, True), _noise(d, [3 * width], constant=True)
    lengths = d.pick(None, d.among(range(1, least(length) + 1), [batch], I32))
    options = {"num_heads": heads, "unidirectional": d.between(0, 1), "domain": MICROSOFT}
    d.add("Attention", _noise(d, [batch, length, width]), w, bias, lengths, **options)


def decoding(d, x):
    """One token of grouped attention, after a cache."""
    kinds, repeats, depth, past = d.up_to(3), d.up_to(3), d.pick(16, 32, 64), d.size(130, 1)
    q, k, v = (_noise(d, [1, 1, count * depth]) for count in (kinds * repeats, kinds, kinds))
    caches = [_noise(d, [1, kinds, past, depth]) for _ in range(2)]
    lengths = [n for (n,) in d.in_each_run([past])]
    last, total = d.fed([np.full(1, n, I32) for n in lengths]), d.fed([np.int32(n + 1) for n in lengths])
    options = {"num_heads": kinds * repeats, "kv_num_heads": kinds, "local_window_size": d.pick(-1, 5)}
    d.add("GroupQueryAttention", q, k, v, *caches, last, total, outputs=3, domain=MICROSOFT, **options)


def self_quantising_product(d, x):
    """The data span 255 whole steps, so that no rounding decides a code."""
    depth, columns, step = d.up_to(300, 2), d.up_to(65), d.pick(1, 0.125)

    def values(run, shape):
        codes = d.numbers.integers(0, 256, shape)
        codes.flat[:2] = 0, 255
        return step * (codes - d.between(0, 255))

    x, b = (
        d.operand([d.size(33, 1), depth], F32, False, values),
        d.among(range(-64, 64), [depth, columns], I8),
    )
    scale, bias = _noise(d, d.pick([], [columns]), constant=True), perhaps(d, weights, [columns], F32)
    d.add("DynamicQuantizeMatMul", x, b, scale, None, bias, domain=MICROSOFT)


def counted_loop(d, x):
    """A Loop of integers that wrap: `state * factor + x`, so many times."""
    need(d.opset >= 11)
    x = d.operand(x.shape, d.pick(I32, I64), constant=False)
    count, factor = d.among(range(6), [], I64), d.constant(d.pick(3, -7, 1_103_515_245), x.dtype)
    with d.subgraph() as finish:
        turn, proceed, state = (
            d.named(arrays) for arrays in ([np.array(0)] * d.runs, [np.array(True)] * d.runs, x.arrays)
        )
        body = finish([turn, proceed, state], [proceed, d.add("Add", d.add("Mul", state, factor), x)])

    def unrolled(run):
        y = x.arrays[run]
        for _ in range(count.arrays[run]):
            y = np.asarray(np.add(np.multiply(y, factor.arrays[run]), x.arrays[run]))
        return [exactly(y)]

    d.add("Loop", count, d.constant(True, BOOL), x, body=body, inherited=unrolled)


STEPS = (
    *(like, unpooling, cache_update, narrow_codes, boxes, deformed_convolution, standardised, embedding),
    *(packed_embedding, projected_attention, decoding, self_quantising_product, counted_loop),
    pixel_shuffle,
)
