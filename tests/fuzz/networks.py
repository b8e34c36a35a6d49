"""Random networks over a signal `[batch, channels, time]`, some with a layer that needs all of it."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

END = 2**62


class Network:
    """Each layer takes the current tensor, `self.x`, and leaves the next. Values stay near 1."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights, self.layers, self.outputs = [], [], [], []
        self.batch, self.channels = self.pick(1, 1, 2, "batch"), self.pick(1, 2, 3)
        self.x, self.inputs = "x", {"x": [self.batch, self.channels, "time"]}
        self.time = {"x": 2}
        self.slower = {}
        """For another signal, how many elements of `x` there are to each of its own."""
        self.strides = 1

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def constant(self, value, dtype=None):
        array = np.asarray(value, dtype)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        return self.constant(self.rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:])))

    def op(self, op_type, *inputs, outputs=1, domain="", **attributes):
        name = f"{self.layers[-1]}/{op_type}{len(self.nodes)}"
        names = [f"{name}:{at}" for at in range(outputs)]
        reads = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op_type, reads, names, name, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def cut(self, x, start, stop=END, step=1, axis=2):
        bounds = (each if isinstance(each, str) else [each] for each in (start, stop))
        return self.op("Slice", x, *bounds, [axis], [step])

    def size(self, x, axis=2):
        return self.op("Shape", x, start=axis, end=axis + 1)

    def positions(self, x):
        return self.op("Range", 0, self.op("Squeeze", self.size(x), [0]), 1)

    def floats(self, x):
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def stride(self):
        """So few that a period stays short."""
        stride = self.pick(1, 1, 2, 3) if self.strides < 6 else 1
        self.strides *= stride
        return stride

    def grow(self, layer):
        self.layers.append(layer.__name__)
        self.x = layer(self, self.x)

    def model(self):
        inputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in self.inputs.items()]
        outputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in (self.x, *self.outputs)]
        graph = helper.make_graph(self.nodes, "network", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", 19), helper.make_opsetid("ai.argand", 2)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)


# Layers that keep the length


def activation(n, x):
    """The logarithm is infinite on the zeros outside the signal."""
    if n.pick(True, False, False):
        return n.op("Mul", n.op("Log", n.op("Add", n.op("Mul", x, x), n.op("Abs", n.op("Sign", x)))), 0.5)
    return n.op(n.pick("Tanh", "Sigmoid", "Cos"), n.op("Add", x, n.weight(n.channels, 1)))


def same_convolution(n, x):
    taps, dilation = n.between(1, 4), n.between(1, 3)
    before = n.between(0, reach := (taps - 1) * dilation)
    weights = n.weight(n.channels, n.channels, taps), n.weight(n.channels)
    return n.op("Conv", x, *weights, dilations=[dilation], pads=[before, reach - before])


def shift(n, x):
    by = n.between(1, 4)
    if n.pick(True, False):
        return n.cut(n.op("Pad", x, [0, 0, by, 0, 0, 0]), 0, -by)
    return n.cut(n.op("Pad", x, [0, 0, 0, 0, 0, by], 0.5), by)


def emphasis(n, x):
    return n.op("Concat", n.cut(x, 0, 1), n.op("Sub", n.cut(x, 1), n.op("Mul", n.cut(x, 0, -1), 0.9)), axis=2)


def from_first(n, x):
    return n.op("Sub", x, n.op("Unsqueeze", n.op("Gather", x, 0, axis=2), [2]))


def recurrent(n, x, direction="forward"):
    kind, size = n.pick("GRU", "LSTM", "RNN"), n.channels
    sides, gates = 1 + (direction == "bidirectional"), {"GRU": 3, "LSTM": 4, "RNN": 1}[kind] * size
    inputs = [n.weight(sides, gates, size), n.weight(sides, gates, size), n.weight(sides, 2 * gates)]
    if sides == 1 and n.pick(True, False):
        n.inputs[start := f"start{len(n.nodes)}"] = [1, n.batch, size]
        whole = n.op("Cast", n.op("Expand", n.size(x), n.size(x, 0)), to=TensorProto.INT32)
        inputs += [n.pick("", "", whole), start]
    settings = {"linear_before_reset": n.pick(0, 1)} if kind == "GRU" else {}
    rows = n.op("Transpose", x, perm=[2, 0, 1])
    every, last = n.op(kind, rows, *inputs, outputs=2, hidden_size=size, direction=direction, **settings)
    n.outputs += [last] * n.pick(0, 0, 1)
    return n.op("Transpose", n.op("ReduceSum", every, [1], keepdims=0), perm=[1, 2, 0])


def smoother(n, x, backwards=0):
    value = helper.make_tensor_value_info
    ports = [value(f"{name}{len(n.nodes)}", TensorProto.FLOAT, None) for name in ("old", "row", "new", "out")]
    old, row, new, out = (port.name for port in ports)
    steps = [helper.make_node("Mean", [old, row], [new]), helper.make_node("Sin", [new], [out])]
    first = n.op("Expand", 0.5, n.op("Shape", x, end=2))
    axes = {"scan_input_axes": [2], "scan_output_axes": [2], "scan_input_directions": [backwards]}
    body = helper.make_graph(steps, "turn", ports[:2], ports[2:])
    return n.op("Scan", first, x, outputs=2, body=body, num_scan_inputs=1, **axes)[1]


def recursive_filter(n, x):
    state = [n.weight(1, 2)] * n.pick(0, 1)
    y, last = n.op("Filter", x, n.weight(1, 3), [[1, -0.5, 0.2]], *state, outputs=2, domain="ai.argand")
    n.outputs += [last] * n.pick(0, 0, 1)
    return y


def cumulative_norm(n, x):
    count = n.op("Add", n.floats(n.positions(x)), 1.0)
    return n.op("Sub", x, n.op("Div", n.op("CumSum", x, 2, exclusive=n.pick(0, 1)), count))


def position(n, x):
    if n.pick(True, False):
        return n.op("Add", x, n.op("Sin", n.floats(n.positions(x))))
    return n.op("Add", x, n.cut(n.weight(1, 1, 4000), 0, n.size(x)))


def fade_out(n, x):
    narrow = n.op("Cast", n.op("Cast", n.size(x), to=TensorProto.INT32), to=TensorProto.FLOAT)
    left = n.op("Sub", narrow, n.floats(n.positions(x)))
    return n.op("Mul", x, n.op("Div", n.op("Min", left, 3.0), 3.0))


def by_moment(n, x):
    """A layer over the channels, with time merged into the batch."""
    rows = n.op("Transpose", x, perm=n.pick([0, 2, 1], [2, 0, 1]))
    perm = helper.get_attribute_value(n.nodes[-1].attribute[0])
    y = n.op(
        "Gemm",
        n.op("Reshape", rows, [-1, n.channels]),
        n.weight(n.channels, n.channels),
        n.weight(n.channels),
    )
    y = n.op("Reshape", n.op("Softmax", y) if n.pick(0, 1) else y, n.op("Shape", rows))
    return n.op("Transpose", y, perm=np.argsort(perm).tolist())


def attention(n, x, back=None):
    back, ahead = n.between(0, 5) if back is None else back, n.pick(0, 0, 2)
    rows, places = n.op("Transpose", x, perm=[0, 2, 1]), n.positions(x)
    scores = n.op("MatMul", n.op("MatMul", rows, n.weight(n.channels, n.channels)), x)
    gaps = n.op("Sub", places, n.op("Unsqueeze", places, [1]))
    is_open = n.op("And", n.op("GreaterOrEqual", gaps, -back), n.op("LessOrEqual", gaps, ahead))
    if n.pick(True, False):
        scores = n.op("Where", is_open, scores, -np.inf)
    else:
        scores = n.op("Add", scores, n.op("Where", is_open, n.op("Mul", n.floats(gaps), 0.1), -1e9))
    return n.op("Transpose", n.op("MatMul", n.op("Softmax", scores), rows), perm=[0, 2, 1])


def conditioned(n, x):
    n.inputs[gain := f"gain{len(n.nodes)}"] = [n.batch, n.channels, 1]
    return n.op("Mul", x, n.op("Tanh", gain))


def residual(n, x):
    return n.op(n.pick("Add", "Mul"), x, n.op("Tanh", n.pick(*KEEPING)(n, x)))


KEEPING = [activation, same_convolution, same_convolution, shift, emphasis, from_first, recurrent, smoother]
KEEPING += [recursive_filter, cumulative_norm, position, fade_out, by_moment, attention, conditioned]


# Layers that change it


def convolution(n, x):
    taps, before, n.channels = n.between(1, 5), n.channels, n.between(1, 3)
    settings = {
        "strides": [n.stride()],
        "dilations": [n.between(1, 2)],
        "pads": [n.between(0, 5), n.between(0, 4)],
    }
    return n.op("Conv", x, n.weight(n.channels, before, taps), n.weight(n.channels), **settings)


def transposed_convolution(n, x):
    stride, taps = n.stride(), n.between(1, 6)
    pads = [n.between(0, taps // 2), n.between(0, (taps - 1) // 2)]
    settings = {
        "strides": [stride],
        "dilations": [n.pick(1, 1, 2)],
        "output_padding": [n.between(0, stride - 1)],
    }
    return n.op(
        "ConvTranspose",
        x,
        n.weight(n.channels, n.channels, taps),
        n.weight(n.channels),
        pads=pads,
        **settings,
    )


def image_convolution(n, x):
    """With the channels as a second axis, before time or after it."""
    order = n.pick([0, 1, 2, 3], [0, 1, 3, 2])
    own = (order[2] - 2, order[3] - 2)
    taps, strides = (3, n.between(1, 3)), (1, n.stride())
    pads = [(1, n.between(0, taps[1] - 1))[at] for at in own * 2]
    image = n.op("Transpose", n.op("Unsqueeze", x, [1]), perm=order)
    weights = n.weight(1, 1, *(taps[at] for at in own))
    y = n.op(n.pick("Conv", "ConvTranspose"), image, weights, strides=[strides[at] for at in own], pads=pads)
    return n.op("Squeeze", n.op("Transpose", y, perm=order), [1])


def pool(n, x):
    taps = n.between(2, 4)
    settings = {"kernel_shape": [taps], "strides": [n.stride()], "ceil_mode": n.pick(0, 1)}
    settings["pads"] = [n.between(0, taps - 1), n.between(0, taps - 1)]
    if n.pick(True, False):
        return n.op("MaxPool", x, **settings)
    return n.op("AveragePool", x, count_include_pad=n.pick(0, 1), **settings)


def pad(n, x):
    return n.op(
        "Pad", x, [0, 0, n.between(-1, 6), 0, 0, n.between(-1, 6)], mode=n.pick("constant", "reflect", "edge")
    )


def crop(n, x):
    return n.cut(x, n.between(0, 3), n.pick(END, -1, -3), n.stride())


def ends(n, x):
    return n.op("Concat", n.cut(x, 0, 1), x, n.op("Neg", n.cut(x, -1)), axis=2)


def resize(n, x):
    n.strides *= 2
    scale = n.pick(2, 3, 0.5, 1.5, 1 / 3) if n.strides < 12 else 2
    how = {"coordinate_transformation_mode": n.pick("half_pixel", "asymmetric")}
    mode = n.pick("nearest", "linear", "cubic")
    if scale in (2, 3) and n.pick(True, False):
        return n.op("Resize", x, "", "", n.op("Mul", n.op("Shape", x), [1, 1, scale]), mode=mode, **how)
    return n.op("Resize", x, "", [1.0, 1.0, scale], mode=mode, **how)


def shuffle(n, x):
    """Channels become time, or time channels."""
    rows, width = (
        n.op("Transpose", x, perm=[0, 2, 1]),
        n.pick(1, 2 * n.channels) if n.strides < 6 else n.channels,
    )
    n.strides, n.channels = n.strides * 2, width
    return n.op("Transpose", n.op("Reshape", rows, [0, -1, width]), perm=[0, 2, 1])


def frames(n, x):
    size, hop = n.between(1, 4), n.stride()
    starts = n.op("Range", 0, n.op("Sub", n.op("Squeeze", n.size(x), [0]), size - 1), hop)
    framed = n.op("Gather", x, n.op("Add", n.op("Unsqueeze", starts, [1]), np.arange(size)), axis=2)
    return n.op("MatMul", framed, n.weight(size))


def spectral(n, x):
    size, hop = n.pick((4, 2), (6, 2), (8, 3), (4, 4)) if n.strides < 6 else (3, 1)
    n.strides *= hop
    window, own = n.constant(n.rng.uniform(0.5, 1, size)), {"domain": "ai.argand"}
    trim = n.pick(0, size // 2)
    padded = n.op("Pad", x, [0, 0, trim, 0, 0, trim], mode=n.pick("reflect", "constant"))
    framed = n.op("Mul", n.op("Frames", padded, size=size, hop=hop, **own), window)
    parts = n.op("RealFFT", framed, outputs=2, axes=[-1], onesided=1, **own)
    framed = n.op("HermitianFFT", n.op("Tanh", parts[0]), parts[1], [size], axes=[-1], inverse=1, **own)
    return n.op("OverlapAdd", framed, window, *[n.size(x)] * n.pick(0, 1), hop=hop, trim=trim, **own)


def fold(n, x):
    hop, size, n.channels = n.stride(), n.channels, 1
    length = n.op("Add", n.op("Mul", n.size(x), hop), size - hop)
    image = n.op("Col2Im", x, n.op("Concat", [1], length, axis=0), [1, size], strides=[1, hop])
    return n.op("Squeeze", image, [2])


def hourglass(n, x):
    """Down and up again, cut to the shorter of that and the way round."""
    n.strides *= 2
    down = n.op("Conv", x, n.weight(2, n.channels, 3), strides=[2], pads=[1, 1])
    up = n.op(
        "ConvTranspose", n.op("Tanh", down), n.weight(2, n.channels, 4), strides=[2], pads=[1, n.pick(1, 2)]
    )
    length = n.op("Min", n.size(x), n.size(up))
    return n.op("Add", n.cut(x, 0, length), n.cut(up, 0, length))


def side_output(n, x):
    n.outputs.append(n.op(n.pick("ReduceMean", "ReduceMax"), x, [2]) if n.pick(0, 1) else n.op("Neg", x))
    return n.op("Tanh", x)


CHANGING = [
    convolution,
    convolution,
    transposed_convolution,
    image_convolution,
    pool,
    pad,
    crop,
    ends,
    resize,
]
CHANGING += [shuffle, frames, spectral, fold, hourglass, residual, residual, side_output]


def second_signal(n, x):
    """It must come first, where the length is still that of `x`."""
    every = n.slower["other"] = n.pick(1, 2, 4)
    n.inputs["other"], n.time["other"], n.strides = [n.batch, n.channels, "slow"], 2, every
    pooled = n.op("AveragePool", x, kernel_shape=[every], strides=[every])
    return n.op("Add", pooled, same_convolution(n, "other"))


# Layers that need the whole signal


def backward(n, x):
    return (
        recurrent(n, x, n.pick("reverse", "bidirectional")) if n.pick(0, 1) else smoother(n, x, backwards=1)
    )


def global_norm(n, x):
    if n.pick(True, False):
        return n.op("InstanceNormalization", x, n.weight(n.channels), n.weight(n.channels))
    return n.op("Sub", x, n.op(n.pick("ReduceMean", "ReduceMax"), x, [2]))


def full_attention(n, x):
    if n.pick(*[False] * 7, True):
        return attention(n, x, back=10**9)
    scores = n.op("MatMul", n.op("Transpose", x, perm=[0, 2, 1]), x)
    return n.op("MatMul", x, n.op("Softmax", scores, axis=1) if n.pick(0, 1) else scores)


def over_time(n, x):
    return n.pick(
        lambda: n.op("Softmax", x),
        lambda: n.op("CumSum", x, 2, reverse=1),
        lambda: n.cut(x, -1, -END, -1),
        lambda: n.op("Concat", x, x, axis=2),
        lambda: n.op("Pad", x, [0, 0, 2, 0, 0, 0], mode="wrap"),
        lambda: n.op("Sub", x, n.cut(x, -1)),
        lambda: n.op("TopK", x, n.size(x), outputs=2)[0],
        lambda: n.op("ReduceSum", n.op("DFT", n.op("Unsqueeze", x, [3]), axis=2), [3], keepdims=0),
    )()


def by_length(n, x):
    length = n.size(x)
    return n.pick(
        lambda: n.op("Div", x, n.floats(length)),
        lambda: n.op("Mul", x, n.op("Div", n.floats(n.positions(x)), n.floats(length))),
        lambda: n.cut(x, n.op("Div", length, 2)),
        lambda: n.op("Conv", x, n.weight(n.channels, n.channels, 7), strides=[7], auto_pad="SAME_UPPER"),
        lambda: n.op(
            "Resize", x, "", [1.0, 1.0, 2.0], mode="linear", coordinate_transformation_mode="align_corners"
        ),
        lambda: n.op("Gather", x, n.op("Div", n.positions(x), 2), axis=2),
    )()


WHOLE = [backward, global_norm, full_attention, over_time, over_time, by_length, by_length]


def random_network(seed, most_layers=3):
    """One in five has a layer that needs the whole signal, whose name it also gives."""
    n = Network(seed)
    layers = [n.pick(*KEEPING, *CHANGING) for _ in range(n.between(1, most_layers))]
    whole = n.pick(*WHOLE) if seed % 5 == 4 else None
    layers.insert(n.between(0, len(layers)), whole)
    for layer in filter(None, [n.pick(*[None] * 7, second_signal), *layers]):
        n.grow(layer)
    return n, whole and whole.__name__
