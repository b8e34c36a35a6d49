"""How to draw a valid node of each layer, within what ORT supports."""

import math

import numpy as np

from tests.ops.layers.cases import Case


def matmul(draw):
    rows, depth, columns, batch = draw.size(1, 9), draw.number(1, 20), draw.number(1, 20), draw.size(2, 3)
    a = draw.pick((depth,), (rows, depth), (batch, rows, depth), (batch, 1, rows, depth))
    b = draw.pick((depth,), (depth, columns), (batch, depth, columns))
    return Case("MatMul", [draw.noise(*a), draw.noise(*b)], constant=[1] * (len(b) < 3))


def gemm(draw):
    rows, depth, columns = draw.size(2, 9), draw.number(1, 20), draw.number(1, 20)
    flip_a, flip_b = draw.numbers(2, 0, 1)
    a, b = draw.noise(rows, depth), draw.noise(depth, columns)
    c = draw.maybe(draw.noise(*draw.pick((), (columns,), (rows, 1), (rows, columns))))
    attributes = {
        "transA": flip_a,
        "transB": flip_b,
        "alpha": draw.maybe(0.5),
        "beta": draw.pick(0.0, 1.0, -2.0),
    }
    return Case("Gemm", [a.T if flip_a else a, b.T if flip_b else b, c], attributes, [1])


EQUATIONS = [
    *("ij,jk", "bij, bjk -> bik", "bhid,bhjd->bhij", "bqc,bchw->bqhw", "i,j->ij", "i,i", "ij,ij->ij", "ij->"),
    *("ii", "ii->i", "iji->j", "...ii->...i", "...ij,...jk", "i...j,j->...i", "ij,jk,kl->il"),
    *("ij,jk,ki->", "ab,cd,bc->da", "abc,ad->d", ",i->i", "ij->ji", "bn,anm,bm->ba"),
]


def einsum(draw):
    equation = EQUATIONS[draw.seed % len(EQUATIONS)]
    terms = equation.replace(" ", "").replace("...", "YZ").split("->")[0].split(",")
    sizes = {label: draw.size(2, 5) for label in sorted(set("".join(terms)))}
    return Case("Einsum", [draw.noise(*map(sizes.get, term)) for term in terms], {"equation": equation})


def _window(draw, rank, dilated=True):
    taps, padding = draw.numbers(rank, 1, 4), draw.pick(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    attributes = {"kernel_shape": taps, "auto_pad": padding}
    if padding and "SAME" in padding:
        # ORT neither dilates here nor keeps the padding from going negative.
        return {**attributes, "strides": [draw.number(1, count) for count in taps]}
    return {
        **attributes,
        "strides": draw.maybe(draw.numbers(rank, 1, 3)),
        "dilations": draw.maybe(draw.numbers(rank, 1, 2)) if dilated else None,
        "pads": None if padding else [draw.number(0, count - 1) for count in taps * 2],
    }


def _convolution(draw, op):
    rank, group, (channels, filters) = draw.pick(1, 2, 2, 3), draw.pick(1, 1, 3), draw.numbers(2, 1, 5)
    attributes = {**_window(draw, rank), "group": group}
    x = draw.noise(draw.size(1, 2), group * channels, *draw.sizes(rank, 7, 11))
    planes = (group * filters, channels) if op == "Conv" else (group * channels, filters)
    w = draw.noise(*planes, *attributes["kernel_shape"])
    return Case(op, [x, w, draw.maybe(draw.noise(group * filters))], attributes, [1, 2])


def conv(draw):
    return _convolution(draw, "Conv")


def conv_transpose(draw):
    case = _convolution(draw, "ConvTranspose")
    strides = case.attributes["strides"] or [1] * (case.inputs[0].ndim - 2)
    case.attributes["output_padding"] = draw.maybe([draw.number(0, stride - 1) for stride in strides])
    return case


def conv_transpose_to_shape(draw):
    taps, strides, lengths = draw.numbers(2, 3, 5), draw.numbers(2, 1, 3), draw.numbers(2, 3, 6)
    shape = [s * (n - 1) + k + draw.number(-3, s - 1) for n, k, s in zip(lengths, taps, strides)]
    attributes = {
        "strides": strides,
        "output_shape": shape,
        "auto_pad": draw.pick(None, "SAME_UPPER", "SAME_LOWER"),
    }
    return Case(
        "ConvTranspose", [draw.noise(draw.size(1, 2), 2, *lengths), draw.noise(2, 3, *taps)], attributes, [1]
    )


def _counts(lengths, attributes):
    rank = len(lengths)
    pads = attributes["pads"]
    geometry = zip(
        lengths, pads[:rank], pads[rank:], *map(attributes.get, ("kernel_shape", "strides", "dilations"))
    )
    return [(n + before + after - d * (k - 1) - 1) // s + 1 for n, before, after, k, s, d in geometry]


def _explicit_window(draw, rank):
    taps, strides, dilations = (draw.numbers(rank, 1, most) for most in (3, 2, 2))
    return {
        "kernel_shape": taps,
        "strides": strides,
        "dilations": dilations,
        "pads": draw.numbers(2 * rank, 0, 2),
    }


def col2im(draw):
    # With other than two axes, ORT and ONNX's reference disagree on some windows.
    attributes, image = _explicit_window(draw, 2), draw.numbers(2, 5, 8)
    counts, block = _counts(image, attributes), attributes.pop("kernel_shape")
    columns = draw.noise(draw.size(1, 2), 2 * math.prod(block), math.prod(counts))
    return Case("Col2Im", [columns, np.array(image), np.array(block)], attributes, [1, 2])


def deform_conv(draw):
    attributes = {**_explicit_window(draw, 2), "group": draw.pick(1, 2), "offset_group": draw.pick(1, 2, 4)}
    batch, space = draw.size(1, 2), draw.sizes(2, 5, 8)
    points, counts = (
        attributes["offset_group"] * math.prod(attributes["kernel_shape"]),
        _counts(space, attributes),
    )
    x, w = draw.noise(batch, 4, *space), draw.noise(6, 4 // attributes["group"], *attributes["kernel_shape"])
    offset, mask = draw.uniform((batch, 2 * points, *counts), -3, 3), draw.noise(batch, points, *counts)
    return Case("DeformConv", [x, w, offset, draw.maybe(draw.noise(6)), draw.maybe(mask)], attributes, [1, 3])


def _pool(draw, op, **attributes):
    rank = draw.pick(1, 2, 2, 3)
    attributes |= {**_window(draw, rank), "ceil_mode": draw.number(0, 1)}
    return Case(op, [draw.noise(draw.size(1, 2), draw.number(1, 9), *draw.sizes(rank, 7, 12))], attributes)


def max_pool(draw):
    return _pool(draw, "MaxPool")


def max_pool_with_indices(draw):
    case = _pool(draw, "MaxPool", storage_order=draw.number(0, 1))
    case.inputs, case.outputs = [np.rint(case.inputs[0] * 3)], 2  # Ties must go to the first.
    return case


def average_pool(draw):
    return _pool(draw, "AveragePool", count_include_pad=draw.number(0, 1))


def lp_pool(draw):
    return _pool(draw, "LpPool", p=draw.number(1, 3))


def global_pool(draw):
    op = ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")[draw.seed % 3]
    return Case(op, [draw.noise(*draw.sizes(draw.number(3, 5), 1, 6))], opset=21)


def max_unpool(draw):
    x = draw.noise(draw.size(1, 2), 2, *draw.sizes(2, 2, 4))
    indices = np.arange(x.size).reshape(x.shape) * 4 + draw.integers(x.shape, 0, 3)
    return Case("MaxUnpool", [x, indices], {"kernel_shape": [2, 2], "strides": [2, 2]})


def softmax(draw):
    op, rank = ("Softmax", "LogSoftmax", "Hardmax")[draw.seed % 3], draw.number(2, 4)
    x = draw.uniform(draw.sizes(rank, 1, 7), -20, 20)
    return Case(op, [x], {"axis": draw.maybe(draw.number(-rank, rank - 1))}, opset=draw.pick(11, 13))


def batch_normalization(draw):
    opset, training = draw.pick((7, 0), (9, 0), (15, 0), (15, 1))
    x = draw.noise(draw.size(2, 3), draw.number(1, 9), *draw.sizes(draw.number(0, 2), 2, 5))
    spatial = draw.number(0, 1) if opset == 7 and x.ndim == 2 else None
    vectors = [draw.uniform(x.shape[1], 0.5, 2) for _ in range(4)]
    attributes = {"epsilon": draw.maybe(0.1), "training_mode": training or None, "spatial": spatial}
    return Case("BatchNormalization", [x, *vectors], attributes, range(1, 5), 1 + 2 * training, opset)


def _normalized(draw):
    inner = draw.numbers(draw.number(1, 2), 2, 19)
    x = draw.uniform([*draw.sizes(draw.number(0, 2), 1, 4), *inner], 1, 3)
    return x, inner, {"axis": -len(inner), "epsilon": draw.maybe(0.1)}


def layer_normalization(draw):
    x, inner, attributes = _normalized(draw)
    inputs = [x, draw.noise(*inner), draw.maybe(draw.noise(*inner))]
    return Case("LayerNormalization", inputs, attributes, [1, 2], draw.pick(1, 3))


def rms_normalization(draw):
    x, inner, attributes = _normalized(draw)
    return Case("RMSNormalization", [x, draw.noise(*inner)], attributes, [1], opset=23)


def instance_normalization(draw):
    x = draw.noise(draw.size(1, 2), 6, *draw.sizes(draw.number(1, 3), 3, 6))
    return Case("InstanceNormalization", [x, draw.noise(6), draw.noise(6)], {}, [1, 2])


def group_normalization(draw):
    case = instance_normalization(draw)
    return Case("GroupNormalization", case.inputs, {"num_groups": draw.pick(1, 2, 6)}, [1, 2])


def lp_normalization(draw):
    x = np.rint(draw.noise(*draw.sizes(3, 1, 4)))
    return Case("LpNormalization", [x], {"axis": draw.number(-3, 2), "p": draw.number(1, 2)}, opset=21)


def mean_variance_normalization(draw):
    return Case(
        "MeanVarianceNormalization",
        [draw.noise(*draw.sizes(4, 3, 5))],
        {"axes": draw.pick(None, [2, 3], [1])},
    )


def lrn(draw):
    attributes = {"size": draw.pick(1, 3, 5), "alpha": 0.5, "beta": draw.maybe(0.5), "bias": draw.maybe(2.0)}
    return Case("LRN", [draw.noise(draw.size(1, 2), draw.number(3, 7), *draw.sizes(2, 2, 4))], attributes)


def _recurrent(draw, op, exotic):
    gates, states = {"RNN": (1, 1), "GRU": (3, 1), "LSTM": (4, 2)}[op]
    direction = draw.pick("forward", "reverse", "bidirectional")
    count, hidden, width = 1 + (direction == "bidirectional"), draw.number(1, 9), draw.number(1, 5)
    steps, batch = draw.size(1, 5), draw.size(1, 3)
    attributes = {"direction": direction, "hidden_size": hidden}
    if op == "GRU":
        attributes["linear_before_reset"] = draw.number(0, 1)
    inputs = [
        draw.noise(steps, batch, width),
        *(draw.noise(count, gates * hidden, n) for n in (width, hidden)),
    ]
    inputs.append(draw.maybe(draw.noise(count, 2 * gates * hidden)))
    inputs.append(draw.maybe(draw.integers(batch, 0, steps, np.int32)) if exotic else None)
    inputs += [draw.maybe(draw.noise(count, batch, hidden)) for _ in range(states)]
    if exotic:
        names = ["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", "HardSigmoid", "ScaledTanh", "Affine"]
        each = {"RNN": 1, "GRU": 2, "LSTM": 3}[op]
        chosen = [draw.pick(*names, "LeakyRelu", "Elu", "ThresholdedRelu") for _ in range(each * count)]
        attributes |= {"clip": draw.maybe(0.7), "activations": draw.maybe(chosen)}
        attributes |= {"activation_alpha": [0.3] * len(chosen), "activation_beta": [0.6] * len(chosen)}
    if exotic and op == "LSTM":
        inputs.append(draw.maybe(draw.noise(count, 3 * hidden)))
        attributes["input_forget"] = draw.number(0, 1)
    return Case(op, inputs, attributes, [1, 2, 3, 7], 1 + states, draw.pick(7, 14))


def rnn(draw):
    return _recurrent(draw, "RNN", exotic=True)


def gru(draw):
    return _recurrent(draw, "GRU", exotic=False)


def lstm(draw):
    return _recurrent(draw, "LSTM", exotic=False)


def exotic_gru(draw):
    return _recurrent(draw, "GRU", exotic=True)


def exotic_lstm(draw):
    return _recurrent(draw, "LSTM", exotic=True)


def attention(draw):
    batch, length, past, shared = (
        draw.size(2, 3),
        draw.size(2, 6),
        draw.maybe(draw.size(1, 4)),
        draw.number(1, 2),
    )
    heads, width, keys = shared * draw.number(1, 3), draw.pick(4, 8), length + (past or 0)
    attributes = {
        "is_causal": draw.number(0, 1),
        "scale": draw.maybe(0.7),
        "softcap": draw.pick(None, None, 0.5),
    }
    inputs = [draw.noise(batch, count, length, width) for count in (heads, shared, shared)]
    if draw.number(0, 1):
        inputs = [x.swapaxes(1, 2).reshape(batch, length, -1) for x in inputs]
        attributes |= {"q_num_heads": heads, "kv_num_heads": shared}
    bias = draw.noise(*draw.pick((), (batch, 1), (batch, heads)), length, keys)
    inputs.append(draw.pick(None, bias, (bias > 0) | (np.arange(keys) == 0)))
    inputs += [draw.noise(batch, shared, past, width) for _ in range(2)] if past else []
    return Case("Attention", inputs, attributes, outputs=3 if past else 1, opset=draw.pick(23, 24))


def rotary_embedding(draw):
    batch, length, part = draw.size(1, 3), draw.size(1, 5), draw.maybe(4)
    x = draw.noise(*draw.pick((batch, 3, length, 8), (batch, length, 24)))
    places = draw.maybe(draw.integers((batch, length), 0, 9))
    caches = [draw.noise(*((batch, length) if places is None else (10,)), (part or 8) // 2) for _ in range(2)]
    attributes = {"interleaved": draw.number(0, 1), "rotary_embedding_dim": part, "num_heads": 3}
    return Case("RotaryEmbedding", [x, *caches, places], attributes, opset=23)


def _resize(draw, mode, **attributes):
    x = draw.noise(draw.size(1, 2), draw.number(1, 3), *draw.sizes(2, 4, 12))
    attributes |= {"mode": mode}
    attributes["coordinate_transformation_mode"] = draw.pick(
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"
    )
    if draw.number(0, 1):
        scales = np.float32([1, 1, *(draw.pick(2, 2, 3, 0.5, 0.6, 1.5, 1.7) for _ in range(2))])
        return Case("Resize", [x, None, scales], attributes, draw.pick([2], [2], []))
    attributes |= {
        "axes": [2, 3],
        "keep_aspect_ratio_policy": draw.pick(None, None, "not_larger", "not_smaller"),
    }
    return Case("Resize", [x, None, None, np.array(draw.numbers(2, 3, 17))], attributes, draw.pick([3], []))


def resize_nearest(draw):
    return _resize(draw, "nearest", nearest_mode=draw.pick(None, "round_prefer_ceil", "floor", "ceil"))


def resize_linear(draw):
    return _resize(draw, "linear")


def resize_cubic(draw):
    return _resize(draw, "cubic", cubic_coeff_a=draw.maybe(-0.5), exclude_outside=draw.number(0, 1))


def resize_antialiased(draw):
    case = _resize(draw, draw.pick("linear", "cubic"), antialias=1, exclude_outside=draw.number(0, 1))
    # ORT then leaves an axis alone if its rounded length stays the same, though its scale is not 1.
    case.attributes["keep_aspect_ratio_policy"] = None
    return case


def crop_and_resize(draw):
    x = draw.noise(draw.size(1, 2), 2, *draw.sizes(2, 4, 7))
    roi = np.concatenate([draw.uniform(2, -0.2, 0.4), draw.uniform(2, 0.6, 1.2)])
    attributes = {"mode": draw.pick("nearest", "linear", "cubic"), "axes": [2, 3], "extrapolation_value": 7.0}
    attributes["coordinate_transformation_mode"] = "tf_crop_and_resize"
    sizes = np.array([draw.pick(1, 3, 11) for _ in range(2)])
    return Case("Resize", [x, roi, None, sizes], attributes, draw.pick([1, 3], [3]))


def old_resize(draw):
    op, opset = (("Upsample", 7), ("Upsample", 9), ("Resize", 10), ("Resize", 11))[draw.seed % 4]
    x = draw.noise(draw.size(1, 2), 2, *draw.sizes(2, 4, 9))
    scales = np.float32([1, 1, *(draw.pick(1, 2, 3, 1.7, *[0.5, 0.6] * (op == "Resize")) for _ in range(2))])
    attributes = {"mode": draw.pick("nearest", "linear")}
    if opset == 7:
        return Case(op, [x], {**attributes, "scales": scales.tolist()}, opset=opset)
    if opset == 11:
        attributes["coordinate_transformation_mode"] = draw.maybe("tf_half_pixel_for_nn")
        return Case(op, [x, np.float32([]), scales], attributes, [1, 2], opset=opset)
    return Case(op, [x, scales], attributes, [1], opset=opset)


def grid_sample(draw):
    mode, batch = draw.pick("linear", "nearest", "cubic"), draw.size(1, 2)
    rank = 2 if mode == "cubic" else draw.number(2, 3)
    x, grid = (
        draw.noise(batch, 3, *draw.sizes(rank, 2, 6)),
        draw.uniform((batch, *draw.sizes(rank, 2, 5), rank), -2, 2),
    )
    attributes = {"mode": mode, "padding_mode": draw.pick("zeros", "border", "reflection")}
    return Case("GridSample", [x, grid], {**attributes, "align_corners": draw.number(0, 1)})


def _boxes(draw, *shape):
    corner = draw.uniform((*shape, 2), -2, 10)
    return np.concatenate([corner, corner + draw.uniform((*shape, 2), 0.2, 9)], axis=-1)


def roi_align(draw):
    count, opset = draw.size(1, 4), draw.pick(10, 16)
    attributes = {"mode": draw.pick("avg", "avg", "max"), "sampling_ratio": draw.number(0, 2)}
    attributes |= {"output_height": draw.number(1, 3), "output_width": 2, "spatial_scale": draw.maybe(0.5)}
    attributes["coordinate_transformation_mode"] = draw.maybe("output_half_pixel") if opset == 16 else None
    inputs = [draw.noise(2, 3, *draw.sizes(2, 6, 12)), _boxes(draw, count), draw.integers(count, 0, 1)]
    return Case("RoiAlign", inputs, attributes, opset=opset)


def max_roi_pool(draw):
    rois = np.concatenate([draw.integers((5, 1), 0, 1, draw.dtype), _boxes(draw, 5)], axis=1)
    attributes = {"pooled_shape": draw.numbers(2, 1, 4), "spatial_scale": draw.maybe(0.5)}
    return Case("MaxRoiPool", [draw.noise(2, 3, 9, 11), rois], attributes, opset=21)


def non_max_suppression(draw):
    batch, count = draw.size(1, 2), draw.size(1, 40)
    limits = [np.array([draw.pick(0, 3, 1 << 62)]), draw.uniform(1, 0, 0.6), draw.maybe(draw.noise(1))]
    inputs = [_boxes(draw, batch, count), np.rint(draw.noise(batch, 3, count) * 9), *limits]
    return Case("NonMaxSuppression", inputs, {"center_point_box": draw.number(0, 1)}, [2, 3, 4])
