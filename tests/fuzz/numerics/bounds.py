"""For each operator, the truth of its results, given that of its inputs.

A bound is the worst that the direct formula can do in float32, with its sums in any order, but no more than
Argand promises for long ones. So it is zero where every term is, and keeps the sign that all terms share.
"""

import itertools
import math
from functools import partial

import numpy as np
from scipy import ndimage, special

from tests.fuzz.draft import BOOL, F32, F64, FLOATS, need
from tests.fuzz.numerics.truth import Truth, distance

RULES = {}


def bounds(ops, **options):
    def register(rule):
        RULES.update(dict.fromkeys(ops.split(), partial(rule, **options)))
        return rule

    return register


def truths_of(f, xs):
    """`f` is a node's `Formula`, and `xs` has `None` for an input that is left out."""
    xs = [x and (x.forgiven or x) for x in xs] if f.op in _FORGIVING else xs
    given = [x for x in xs if x]
    with np.errstate(all="ignore"):
        if not any(x.value.dtype == F64 for x in given) and f.op not in _FROM_INTEGERS:
            return exact(f, xs)
        return RULES[f.op](f, xs)


_FROM_INTEGERS = {"Cast", "CastLike", "ConvInteger", "MatMulInteger"}
_FORGIVING = {
    *("Add", "Sub", "Mul", "Sum", "Cast", "CastLike", "Identity", "Dropout"),
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *(f"{kind}Normalization" for kind in ("Batch", "Instance", "Group", "Layer", "SkipLayer")),
}


def _values(xs):
    return [x and x.value for x in xs]


def _floats(xs, function):
    """The arrays of `xs`, with `function` of each float in its place."""
    return [x and np.asarray(function(x) if x.value.dtype == F64 else x.value) for x in xs]


def _rounded(f, y, ulps, scale=None):
    """`y` after so many roundings more. What is too small to be normal may be flushed."""
    scale = np.nan_to_num(np.abs(y.value) if scale is None else scale, posinf=0)
    return Truth(y.value, y.error + ulps * f.unit * scale + f.tiny * (scale > 0))


def _loosened(x, share):
    return Truth(x.value, x.error + share * np.nan_to_num(np.abs(x.value), posinf=0))


def _largest(array, axis=None):
    return np.max(array, axis, initial=0, keepdims=axis is not None)


def _need_finite(xs):
    need(all(np.isfinite(x.value).all() for x in xs if x))


@bounds("ArgMax ArgMin TopK Hardmax NonZero Unique Equal Mod IsNaN IsInf OneHot Range NonMaxSuppression")
def exact(f, xs):
    need(all(x.is_exact for x in xs if x))
    return list(map(Truth, f(_values(xs))))


@bounds("Shape Size EyeLike")
def unmoved(f, xs):
    return list(map(Truth, f(_values(xs))))


def _corners(f, xs, signs=None, **changes):
    """The results, each with the furthest that it moves when the inputs go to their edges."""
    ys, inexact = f(_values(xs), **changes), [place for place, x in enumerate(xs) if x and not x.is_exact]
    errors = [0.0] * len(ys)
    for corner in (signs or itertools.product((-1, 1), repeat=len(inexact))) if inexact else ():
        arrays = _values(xs)
        for place, sign in zip(inexact, itertools.cycle(corner)):
            arrays[place] = xs[place].moved(sign)
        errors = [np.maximum(e, distance(y, z)) for e, y, z in zip(errors, ys, f(arrays, **changes))]
    return list(map(Truth, ys, errors))


@bounds("Identity Transpose Reshape Flatten Squeeze Unsqueeze Slice Tile Expand Concat Split Pad Trilu")
@bounds("Gather GatherElements GatherND Compress SpaceToDepth DepthToSpace ReverseSequence CenterCropPad")
@bounds("Dropout MaxUnpool TensorScatter ReduceMax ReduceMin GlobalMaxPool")
@bounds("Min Max Relu Neg Abs Floor Ceil Round Sign ThresholdedRelu")
def monotonic(f, xs):
    """These do not round, and all their inputs push a result the same way."""
    need(all(x.is_exact or x.value.dtype == F64 for x in xs if x))
    return _corners(f, xs, [(-1,), (1,)])


@bounds("MaxPool")
def with_indices(f, xs):
    return (exact if len(f.node.output) > 1 else monotonic)(f, xs)


@bounds("Where Clip Less Greater LessOrEqual GreaterOrEqual")
def selecting(f, xs):
    return _corners(f, xs)


@bounds("Add Sub Mul Div Reciprocal Sqrt PRelu LeakyRelu Shrink")
def arithmetic(f, xs):
    """One rounding, or none where exact inputs give a result that float32 holds."""
    (y,) = _corners(f, xs)
    held = (y.error == 0) & (y.value.astype(F32) == y.value) & (np.abs(y.value) > f.tiny)
    y = _rounded(f, y, 1, np.where(held, 0, np.abs(y.value)))
    return [_but_for_poles(y, xs[-1]) if f.op in ("Div", "Reciprocal") else y]


def _but_for_poles(y, divisor):
    """Zero itself is left out too, since its sign is not judged."""
    return Truth(y.value, np.where(np.abs(divisor.value) <= 2 * divisor.error, np.inf, y.error))


@bounds("Cast CastLike")
def cast(f, xs):
    x, to = xs[0], f.dtypes[0]
    need(x.is_exact or (to in FLOATS if x.value.dtype != F64 else to != BOOL))
    if to not in FLOATS:
        return _corners(f, xs)
    # A wide integer may reach a half by way of float32.
    source = _loosened(
        Truth(x.value.astype(F64), x.error), 2.0**-24 * (x.value.dtype != F64 and to.itemsize < 4)
    )
    y, *edges = (np.asarray(a).astype(to).astype(F64) for a in (source.value, *map(source.moved, (-1, 1))))
    flushed = np.where(np.abs(y) < f.tiny, np.abs(y), 0)
    return [Truth(y, np.maximum(*(distance(y, edge) for edge in edges)) + flushed)]


@bounds("Exp Log Tanh Sigmoid Erf Sinh Cosh Asin Acos Atan Asinh Acosh Atanh Elu Selu Softplus Softsign")
def elementary(f, xs):
    return [_rounded(f, *_corners(f, xs), 6)]


@bounds("Sin Cos Tan")
def periodic(f, xs):
    (x,), (y,) = xs, elementary(f, xs)
    need(_largest(x.error) < 0.1)
    return [_but_for_poles(y, Truth(np.cos(x.value), x.error)) if f.op == "Tan" else y]


@bounds("Pow")
def power(f, xs):
    need(xs[1].is_exact)
    (y,) = elementary(f, xs)
    return [_but_for_poles(y, Truth(np.where(xs[1].value < 0, xs[0].value, np.inf), xs[0].error))]


@bounds("Celu Mish Swish QuickGelu HardSigmoid HardSwish")
def composed(f, xs):
    """Their first roundings are as if the input had been a little off.

    Where the input multiplies a gate, the gate may be too small to be normal while the product is not.
    """
    _need_finite(xs)
    (y,) = elementary(f, [_loosened(xs[0], 4 * f.unit)])
    flushed = np.abs(y.value) < f.tiny * xs[0].ceiling
    return [Truth(y.value, y.error + flushed * np.abs(y.value))]


@bounds("Gelu BiasGelu FastGelu")
def gelu(f, xs):
    """Its definition adds 1 to nearly -1, so the negative tail is only as good as the input is small."""
    _need_finite(xs)
    (y,) = f(_values(xs))
    error, ceiling = (sum(part) for part in zip(*((x.error, x.ceiling) for x in xs if x)))
    return [_rounded(f, Truth(y, 1.2 * error), 6, ceiling)]


def _summed(f, xs, terms, whole=True, floor=None, **plain):
    """The truth of a sum of products. `plain` are the attributes under which no term is negated.

    Where `whole`, integers that stay small are added exactly.
    """
    _need_finite(xs)
    (y,), exact_inputs = f(_values(xs)), all(x.is_exact for x in xs if x)
    (total,) = f(_floats(xs, lambda x: x.ceiling), **plain)
    carried = 0.0 if exact_inputs else np.abs(total - f(_floats(xs, lambda x: np.abs(x.value)), **plain)[0])
    if whole and exact_inputs and _largest(total) < 2**22 and all((x.value % 1 == 0).all() for x in xs if x):
        return Truth(y)
    return Truth(y, carried + f.share(terms) * total + (floor or (terms + 1) * f.tiny) * (total > 0))


def _reduced(f, xs):
    """How many terms make each result, if each makes only one."""
    return xs[0].value.size // max(f(_values(xs))[0].size, 1)


@bounds("ReduceSum ReduceL1 ReduceSumSquare", whole=True)
@bounds("ReduceMean GlobalAveragePool", whole=False)
def reduction(f, xs, whole):
    return [_summed(f, xs, _reduced(f, xs), whole)]


@bounds("ReduceL2 GlobalLpPool LpPool")
def length(f, xs):
    terms = math.prod(f.attributes["kernel_shape"]) if f.op == "LpPool" else _reduced(f, xs)
    order = f.attributes.get("p", 2)
    need(_largest(xs[0].ceiling) ** order * terms < 1e37)
    y = _summed(f, [Truth(xs[0].value), *xs[1:]], terms + 40, False, ((terms + 1) * f.tiny) ** (1 / order))
    carried = 0.0 if xs[0].is_exact else f([xs[0].error + 0 * xs[0].value, *_values(xs[1:])])[0]
    return [Truth(y.value, y.error + carried)]


@bounds("ReduceLogSum")
def log_sum(f, xs):
    need((xs[0].moved(-1) >= 0).all())
    return _logarithm_of_a_sum(f, xs, 0)


@bounds("ReduceLogSumExp")
def log_sum_exp(f, xs):
    return _logarithm_of_a_sum(f, xs, 4 * math.log(_reduced(f, xs) + 1))


def _logarithm_of_a_sum(f, xs, ulps):
    _need_finite(xs)
    (y,) = elementary(f, xs)
    return [Truth(y.value, y.error + f.share(_reduced(f, xs)) + ulps * f.unit)]


@bounds("ReduceProd CumProd")
def product_of_all(f, xs):
    (y,) = exact(f, xs)
    return [_rounded(f, y, _reduced(f, xs) if f.op == "ReduceProd" else max(y.value.shape))]


@bounds("CumSum")
def running_sum(f, xs):
    return [_summed(f, xs, xs[0].value.shape[xs[1].value.item()])]


@bounds("Sum Mean")
def across_inputs(f, xs):
    return [_summed(f, xs, len(xs), whole=f.op == "Sum")]


@bounds("AveragePool")
def window_mean(f, xs):
    return [_summed(f, xs, math.prod(f.attributes["kernel_shape"]), whole=False)]


@bounds("Col2Im")
def overlap_add(f, xs):
    return [_summed(f, xs, xs[2].value.prod())]


@bounds("ScatterElements ScatterND")
def scatter(f, xs):
    if f.attributes.get("reduction") == b"add":
        return [_summed(f, xs, xs[1].value.size)]
    return monotonic(f, xs)


@bounds("MatMul Gemm FusedMatMul FusedGemm Einsum")
def product(f, xs):
    a, b = (x.value for x in xs[:2])
    terms = a.shape[-1] if f.op == "MatMul" else max(a.size, b.size) if f.op == "Einsum" else max(a.shape)
    plain = {name: abs(f.attributes[name]) for name in ("alpha", "beta") if name in f.attributes}
    return [_activated(f, xs, terms, all(factor % 1 == 0 for factor in plain.values()), **plain)]


def _activated(f, xs, terms, whole=True, **plain):
    """No activation that is fused is steeper than 1."""
    if "activation" not in f.attributes:
        return _summed(f, xs, terms, whole, **plain)
    return _rounded(f, _summed(f, xs, terms, False, activation=None, **plain), 6)


@bounds("Conv FusedConv ConvTranspose")
def convolution(f, xs):
    w = xs[1].value
    terms = w.size // w.shape[1] if f.op == "ConvTranspose" else w[0].size
    y = _activated(f, xs, terms)
    if not _may_be_tiled(f, w):
        return [y]
    # Winograd's form gives each result a share of its whole tile's terms.
    gaps = f.attributes.get("dilations", [1] * (w.ndim - 2))
    outside = 15 if w.ndim == 3 else 3
    reach = [1, 1, *(2 * (taps + outside) * gap + 1 for taps, gap in zip(w.shape[2:], gaps))]
    loudest = ndimage.maximum_filter(xs[0].ceiling, reach)
    tiled = Truth(y.value, y.error + f.long_sum / 2 * f([loudest, np.abs(w)], activation=None)[0])
    is_biased = len(xs) > 2 and xs[2] and xs[2].value.all()
    return [tiled if is_biased else Truth(y.value, y.error, forgiven=tiled)]


def _may_be_tiled(f, w):
    """The promise: only for a centred filter with fractions of both signs, and on request for none."""
    rank, filters = w.ndim - 2, w.reshape(len(w), -1)
    gaps, pads = f.attributes.get("dilations", [1] * rank), f.attributes.get("pads", [0] * 2 * rank)
    centred = [2 * pad for pad in pads] == [(taps - 1) * gap for taps, gap in zip(w.shape[2:], gaps)] * 2
    return (
        f.op != "ConvTranspose"
        and not f.draft.deterministic
        and (centred or b"SAME" in f.attributes.get("auto_pad", b""))
        and set(f.attributes.get("strides", [1])) == {1}
        and ((filters.min(1) < 0) == (filters.max(1) > 0)).all()
        and (w * 256 % 1).any()
    )


@bounds("ConvInteger", op="Conv")
@bounds("MatMulInteger", op="MatMul")
def integer_product(f, xs, op):
    """In float64, which is exact, and owes nothing to the kernel for integers."""
    need(all(x.is_exact for x in xs if x))
    a, b, a_zero, b_zero = (0 if x is None else x.value.astype(F64) for x in [*xs, None, None][:4])
    if op == "Conv":
        b_zero = np.reshape(b_zero, [-1] + [1] * (b.ndim - 1))
    return [Truth(f([a - a_zero, b - b_zero], op)[0].astype(np.int64).astype(np.int32))]


@bounds("MatMulNBits")
def packed_product(f, xs):
    """The weights are what it makes of an identity matrix."""
    x, depth = xs[0], f.attributes["K"]
    _need_finite(xs)
    weights = np.abs(f([np.eye(depth), *_values(xs[1:])])[0])
    total = x.ceiling @ weights
    carried = (x.error + 0 * x.value) @ weights
    return [Truth(f(_values(xs))[0], carried + f.share(depth) * total + depth * f.tiny * (total > 0))]


@bounds("MatMulIntegerToFloat DynamicQuantizeMatMul")
def scaled_integer_product(f, xs):
    (y,) = exact(f, xs)
    return [_rounded(f, y, 4, np.abs(y.value) + (xs[-1].ceiling if xs[-1] else 0))]


@bounds("DequantizeLinear GatherBlockQuantized")
def dequantised(f, xs):
    return [_rounded(f, *_corners(f, xs), 1)]


@bounds("QuantizeLinear", scale=1, share=2.0**-22)
@bounds("QLinearConv QLinearMatMul", scale=6, share=2.0**-20)
@bounds("QGemm", scale=7, share=2.0**-20)
@bounds("QLinearAdd QLinearMul", scale=6, share=1e-4)
@bounds("QLinearSigmoid QLinearLeakyRelu QLinearSoftmax", scale=3, share=1e-5)
@bounds("QLinearAveragePool QLinearGlobalAveragePool", scale=3, share=1e-4)
@bounds("QLinearConcat", scale=0, share=2.0**-20)
def quantised(f, xs, scale, share):
    """Exact, but for results within `share` of a tie. It is larger where terms may cancel."""
    _need_finite(xs)
    need(f.op == "QuantizeLinear" or all(x.is_exact for x in xs if x))
    return _corners(f, [_loosened(x, share) if place == scale else x for place, x in enumerate(xs)])


@bounds("DynamicQuantizeLinear")
def dynamically_quantised(f, xs):
    _need_finite(xs)
    codes, scale, zero = _values(exact(f, xs))
    x = xs[0].value

    def near_a_tie(steps):
        return 1.0 * (np.abs(steps % 1 - 0.5) < 1e-4)

    shifted = near_a_tie(x.min(initial=0) / scale)
    need(_largest(np.abs(x)) > 1e-30 or not x.any())
    return [Truth(codes, near_a_tie(x / scale) + shifted), _rounded(f, Truth(scale), 2), Truth(zero, shifted)]


@bounds("Softmax LogSoftmax")
def softmax(f, xs):
    (x,), axis = xs, f.attributes["axis"]
    axes = (axis,) if f.draft.opset >= 13 else tuple(range(axis % x.value.ndim, x.value.ndim))
    if not x.value.size:
        return [Truth(x.value)]
    shifted = x.value - x.value.max(axes, keepdims=True)
    need(not np.isnan(shifted).any())
    logs = shifted - special.logsumexp(shifted, axes, keepdims=True)
    own = x.error + f.unit * (4 - np.nan_to_num(shifted, neginf=0))
    need(_largest(x.error) < 1)
    terms = math.prod(x.value.shape[each] for each in axes)
    drift = own + np.abs(special.logsumexp(logs + own, axes, keepdims=True)) + f.share(terms)
    if f.op == "LogSoftmax":
        return [_rounded(f, Truth(logs, np.where(np.isinf(logs), 0, drift)), 2)]
    return [Truth(np.exp(logs), np.exp(logs + drift) - np.exp(logs) + f.tiny * np.isfinite(logs))]


def _normalised(f, x, axes, epsilon, centred=True):
    _need_finite([x])
    if not x.value.size:
        return Truth(x.value)
    mean = partial(np.mean, axis=tuple(axes), keepdims=True)
    share = f.share(x.value.size // mean(x.value).size)
    value, error = x.value, x.error + f.unit * np.abs(x.value)
    if centred:
        value, error = value - mean(value), error + mean(error) + share * mean(x.ceiling)
    spread, slack = np.sqrt(mean(value**2) + epsilon), np.sqrt(mean(error**2))
    least = np.sqrt(np.maximum(np.sqrt(mean(value**2)) - slack, 0) ** 2 + epsilon)
    y = value / spread
    return _rounded(f, Truth(y, error / least + np.abs(y) * (spread / least - 1 + share)), 4)


def _affine(f, y, gain, bias):
    need(gain.is_exact and (not bias or bias.is_exact))
    bias, scaled = bias.value if bias else 0, y.value * gain.value
    return _rounded(f, Truth(scaled + bias, y.error * gain.ceiling), 2, np.abs(scaled) + np.abs(bias))


@bounds("LayerNormalization", centred=True)
@bounds("RMSNormalization", centred=False)
def layer_norm(f, xs, centred):
    x, gain, bias = [*xs, None][:3]
    axes = range(f.attributes["axis"] % x.value.ndim, x.value.ndim)
    return [_affine(f, _normalised(f, x, axes, f.attributes["epsilon"], centred), gain, bias)]


@bounds("SkipLayerNormalization", centred=True)
@bounds("SkipSimplifiedLayerNormalization", centred=False)
def skip_norm(f, xs, centred):
    terms = [x for x in (*xs[:2], xs[-1]) if x]
    total = Truth(sum(x.value for x in terms), sum(x.error + f.unit * x.ceiling for x in terms))
    y = _normalised(f, total, [-1], f.attributes["epsilon"], centred)
    return [_affine(f, y, xs[2], xs[3] if centred else None)]


def _reshaped(x, *shape):
    return Truth(x.value.reshape(shape), np.broadcast_to(x.error, x.value.shape).reshape(shape))


def _by_channel(xs):
    return (_reshaped(x, -1, *[1] * (xs[0].value.ndim - 2)) for x in xs[1:])


@bounds("InstanceNormalization GroupNormalization")
def group_norm(f, xs):
    shape = xs[0].value.shape
    groups = f.attributes.get("num_groups", shape[1])
    need(f.op == "InstanceNormalization" or f.draft.opset >= 21)  # Before, there was a gain for each group.
    rows = _reshaped(xs[0], shape[0], groups, math.prod(shape[1:]) // groups)
    y = _normalised(f, rows, [2], f.attributes["epsilon"])
    return [_affine(f, _reshaped(y, *shape), *_by_channel(xs))]


@bounds("BatchNormalization")
def batch_norm(f, xs):
    _need_finite(xs)
    x, (gain, bias, mean, variance) = xs[0], _by_channel(xs)
    spread = np.sqrt(variance.value + f.attributes.get("epsilon", float(np.float32(1e-5))))
    y = Truth((x.value - mean.value) / spread, x.error / spread)
    return [_affine(f, _rounded(f, y, 4, (x.ceiling + mean.ceiling) / spread), gain, bias)]


@bounds("LpNormalization LRN")
def by_its_neighbours(f, xs):
    _need_finite(xs)
    (y,), x = exact(f, xs), xs[0].value
    need((np.abs(x[x != 0]) > 1e-15).all())
    return [_rounded(f, y, 8 + f.share(x.shape[f.attributes.get("axis", 1)]) / f.unit)]


@bounds("RoiAlign DeformConv MeanVarianceNormalization EmbedLayerNormalization")
def by_the_largest(f, xs):
    """For operators that are only given noise, whose results are all of one size."""
    return [
        _rounded(f, y, 64, _largest(np.abs(y.value))) if y.value.dtype == F64 else y for y in exact(f, xs)
    ]


@bounds("RotaryEmbedding")
def rotation(f, xs):
    _need_finite(xs)
    x = xs[0]
    error = _largest(2 * x.error + 4 * f.unit * x.ceiling + f.tiny * (x.ceiling > 0), -1)
    return [Truth(f(_values(xs))[0], error + 0 * x.value)]


@bounds("Resize Upsample GridSample")
def interpolation(f, xs):
    """A position is known to a few ulps of the axis's length, so each neighbour may leak in by that share."""
    if f.attributes.get("mode", b"nearest") == b"nearest":
        return monotonic(f, xs)
    _need_finite(xs)
    x, (y,) = xs[0], f(_values(xs))
    is_grid, is_cubic = f.op == "GridSample", b"cubic" in f.attributes["mode"]
    shrink = (
        max(n / max(m, 1) for n, m in zip(x.value.shape, y.shape)) if f.attributes.get("antialias") else 1
    )
    reach = [1, 1, *[2 * math.ceil((1 + is_cubic) * max(shrink, 1)) + 1] * (x.value.ndim - 2)]
    positions = 2.0**-23 * (8 + 4 * sum(x.value.shape[2:]))
    nearby = ndimage.maximum_filter(x.error + positions * x.ceiling + f.tiny * (x.ceiling > 0), reach)
    plain = {"padding_mode": "border"} if is_grid and f.attributes["padding_mode"] == b"zeros" else {}
    plain["mode"] = f.attributes["mode"].replace(b"cubic", b"linear")
    return [Truth(y, (1 + 2 * is_cubic) * np.abs(f([nearby, *_values(xs[1:])], **plain)[0]))]


@bounds("DFT STFT")
def fourier(f, xs):
    """Each bin may err by a share of its own transform's root sum of squares. A silent one stays silent."""
    _need_finite(xs)
    x, (y,) = xs[0], f(_values(xs))
    noise = np.square(8 * f.unit * x.ceiling + f.tiny * (x.ceiling > 0)).sum(-1, keepdims=True)
    error = (x.error + 0 * x.value).sum(-1, keepdims=True)
    if f.op == "DFT":
        axis = xs[2].value.item() if len(xs) > 2 else f.attributes["axis"]
        points = xs[1].value.item() if len(xs) > 1 and xs[1] else x.value.shape[axis]
        gain = (1 + f.attributes["onesided"]) / max(y.shape[axis], 1) if f.attributes["inverse"] else 1
        noise, error = (part.sum(axis, keepdims=True) for part in (noise, error))
    else:
        points, gain, window = xs[3].value.item(), 1, xs[2].ceiling if xs[2] else np.ones(xs[3].value)
        frames = partial(np.lib.stride_tricks.sliding_window_view, window_shape=points, axis=1)
        noise, error = (frames(part)[:, :: xs[1].value.item()] for part in (noise, error))
        noise, error = (noise @ window**2)[..., None], (error @ window)[..., None]
    # A tone gathers in one bin, whose rounding then reaches the bins that share its butterflies.
    peak = _largest(_largest(np.abs(y), -1), axis if f.op == "DFT" else 2)
    error = gain * (error + math.log2(points + 2) / 2 * np.sqrt(noise)) + 4 * f.unit * peak
    return [Truth(y, error + 0 * y)]


@bounds("Attention MultiHeadAttention GroupQueryAttention")
def attention(f, xs):
    """Each weight errs by a share that the largest score sets, and the weights are then put on `|v|`."""
    if f.op == "Attention" and f.node.domain:  # It makes its own queries, keys and values.
        return by_the_largest(f, xs)
    (q, k, v), pasts = xs[:3], _PASTS[f.op]
    _need_finite(xs[:3])
    keys, values = ([x for x in (own, *xs[past : past + 1]) if x] for own, past in zip((k, v), pasts))
    heads = f.attributes.get("q_num_heads") or f.attributes.get("num_heads", 1)
    depth = q.value.shape[-1] // heads

    def longest(tensors, part):
        rows = (np.reshape(part(x) + 0 * x.value, (-1, depth)) for x in tensors)
        return max(_largest(np.linalg.norm(each, axis=-1)) for each in rows)

    size, error = (
        [longest(side, part) for side in ([q], keys)] for part in (lambda x: x.ceiling, lambda x: x.error)
    )
    scores = size[0] * size[1] * f.share(depth + 8) + size[0] * error[1] + size[1] * error[0]
    drift = np.expm1(2 * scores * f.attributes.get("scale", depth**-0.5)) + 2 * f.share(
        sum(x.value.size for x in keys) // depth + 16
    )
    need(drift < 0.01 or f.unit > 2.0**-23)
    arrays = _values(xs)
    y, *presents = f(arrays)
    for place, x in zip((2, pasts[1]), values):
        arrays[place] = x.error + drift * x.ceiling
    floor = 1e-30 * max(_largest(x.ceiling) for x in values)
    need(not presents or (k.is_exact and v.is_exact))
    return [Truth(y, f(arrays)[0] + floor), *map(Truth, presents)]


_PASTS = {"Attention": (4, 5), "MultiHeadAttention": (6, 7), "GroupQueryAttention": (3, 4)}


@bounds("LSTM GRU RNN")
def recurrence(f, xs):
    """The errors of a sequence's gates are a share of its loudest step. A contracting state forgets them."""
    _need_finite(xs)
    x, w, r, bias, _, *states = [*xs, None, None, None][:7]
    ys, steps = f(_values(xs)), len(x.value)
    weights = np.abs(w.value).reshape(-1, w.value.shape[-1]).T
    drive = _largest(_largest(x.ceiling @ weights, 0), 2) + (2 * _largest(bias.ceiling) if bias else 0)
    drive = drive + sum(_largest(_largest(state.ceiling, 0), 2) for state in states if state)
    carried = _largest(_largest((x.error + 0 * x.value) @ weights, 0), 2)
    feedback = _largest(np.abs(r.value).sum(-1))
    need(feedback < 1 or steps < 8)
    memory = min(steps, 30) * max(feedback, 1) ** steps
    error = memory * (carried + f.share(len(weights) + r.value.shape[-1] + 16) * drive + f.tiny * (drive > 0))
    return [Truth(y, error + 0 * y) for y in ys]
