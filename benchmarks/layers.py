"""Single layers of every operator family, at the sizes that published models give them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from argand.types.arrays import Array
from benchmarks.models import Feeds


class Sheet:
    """A model being written: `s.Relu(s.x(8, 8))`. Arrays are constants, and strings name values."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.opsets = {"": 23, "com.microsoft": 1, "ai.onnx.ml": 3}
        self.feeds: Feeds = {}
        self.nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def w(self, *shape: int) -> Array:
        """Weights that keep the scale of what they multiply."""
        return self.rng.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)

    def between(self, low: int, high: int, *shape: int, dtype: Any = np.int64) -> Array:
        return self.rng.integers(low, high, shape, dtype)

    def bytes(self, *shape: int) -> Array:
        return self.between(0, 256, *shape, dtype=np.uint8)

    def fed(self, array: Any) -> str:
        self.feeds[name := f"x{len(self.feeds)}"] = np.asarray(array)
        return name

    def x(self, *shape: int) -> str:
        return self.fed(self.rng.standard_normal(shape, np.float32))

    def __getattr__(self, op: str) -> Callable[..., Any]:
        return partial(self._node, op)

    def _node(self, op: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        names = [f"y{len(self.nodes)}_{place}" for place in range(outputs)]
        self.nodes.append(helper.make_node(op, list(map(self._name, inputs)), names, **attributes))
        return names if outputs > 1 else names[0]

    def _name(self, operand: Any) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.asarray(np.float32(operand) if type(operand) is float else operand)
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def model(self, outputs: str | list[str]) -> bytes:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.feeds.items()
        ]
        results = [onnx.ValueInfoProto(name=x) for x in ([outputs] if isinstance(outputs, str) else outputs)]
        graph = helper.make_graph(self.nodes, "layer", inputs, results, self._constants)
        imports = [helper.make_opsetid(*opset) for opset in self.opsets.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=11).SerializeToString()


def _conv(s: Sheet, shape: list[int], filters: int, taps: int, stride: int = 1, **more: Any) -> str:
    """With a bias and a ReLU, and padded to keep its size."""
    rank, width, gap = len(shape) - 2, shape[1] // more.get("group", 1), more.get("dilations", [1])[0]
    window = {"strides": [stride] * rank, "pads": [taps // 2 * gap] * 2 * rank}
    return s.Relu(s.Conv(s.x(*shape), s.w(filters, width, *[taps] * rank), s.w(filters), **window, **more))


def _upsampling(s: Sheet, shape: list[int], filters: int, taps: int, stride: int) -> str:
    rank = len(shape) - 2
    window = {"strides": [stride] * rank, "pads": [(taps - stride) // 2] * 2 * rank}
    return s.ConvTranspose(s.x(*shape), s.w(shape[1], filters, *[taps] * rank), s.w(filters), **window)


def _integer_conv(s: Sheet, shape: list[int], filters: int, taps: int, group: int = 1) -> str:
    weights = s.between(-63, 64, filters, shape[1] // group, taps, taps, dtype=np.int8)
    given = s.fed(s.bytes(*shape)), 2.0**-5, np.uint8(128), weights, 2.0**-9, np.int8(0), 2.0**-3
    bias = s.between(-999, 999, filters, dtype=np.int32)
    return s.QLinearConv(*given, np.uint8(128), bias, pads=[taps // 2] * 4, group=group)


def _between_pairs(s: Sheet, layer: Callable[[str, str], str], x: Array, weights: list[int]) -> str:
    """A float layer whose operands and result are quantised, as quantisers write it."""
    steps = s.DequantizeLinear(s.between(-63, 64, *weights, dtype=np.int8), 2.0**-9, np.int8(0))
    y = layer(s.DequantizeLinear(s.fed(x), 2.0**-5, np.uint8(128)), steps)
    return s.QuantizeLinear(y, 2.0**-3, np.uint8(128))


def _few_bits(s: Sheet, rows: int, depth: int, columns: int, **more: Any) -> str:
    packed, scales = s.bytes(columns, depth // 32, 16), abs(s.w(columns, depth // 32))
    sizes = {"K": depth, "N": columns, "block_size": 32}
    return s.MatMulNBits(s.x(rows, depth), packed, scales, domain="com.microsoft", **sizes, **more)


def _attention(s: Sheet, heads: int, length: int, **more: Any) -> str:
    return s.Attention(*(s.x(1, heads, length, 64) for _ in "qkv"), **more)


def _decoding(s: Sheet, token: int, capacity: int) -> list[str]:
    new = s.x(1, 1, 16 * 64), s.x(1, 1, 4 * 64), s.x(1, 1, 4 * 64)
    filled = (np.arange(capacity) < token)[:, None]
    cache = [s.fed(s.rng.standard_normal((1, 4, capacity, 64), np.float32) * filled) for _ in "kv"]
    lengths = s.fed(np.int32([token])), s.fed(np.int32(token + 1))
    heads = {"num_heads": 16, "kv_num_heads": 4}
    return s.GroupQueryAttention(*new, *cache, *lengths, outputs=3, domain="com.microsoft", **heads)


def _recurrent(s: Sheet, op: str, gates: int, batch: int, hidden: int, ways: int = 1, **more: Any) -> str:
    weights = [s.w(ways * gates * hidden, hidden).reshape(ways, -1, hidden) for _ in range(2)]
    direction = "bidirectional" if ways == 2 else "forward"
    return getattr(s, op)(s.x(100, batch, hidden), *weights, hidden_size=hidden, direction=direction, **more)


def _suppression(s: Sheet, count: int, classes: int) -> str:
    corners = s.rng.uniform(0, 600, (1, count, 2))
    boxes = np.concatenate([corners, corners + s.rng.uniform(10, 120, corners.shape)], 2, dtype=np.float32)
    scores = s.fed(s.rng.random((1, classes, count), np.float32))
    return s.NonMaxSuppression(s.fed(boxes), scores, [200], 0.5, 0.25)


def _regions(s: Sheet) -> str:
    s.opsets[""] = 21  # ORT has no later RoiAlign.
    corners = s.rng.uniform(0, 30, (100, 2))
    boxes = np.concatenate([corners, corners + s.rng.uniform(2, 19, (100, 2))], 1, dtype=np.float32)
    size = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    return s.RoiAlign(s.x(1, 256, 50, 50), s.fed(boxes), s.fed(np.zeros(100, np.int64)), **size)


def _forest(s: Sheet, trees: int, depth: int, rows: int) -> str:
    size = 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * size), size)
    leaf = node >= size // 2
    return s.TreeEnsembleRegressor(
        s.x(rows, 30),
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=tree,
        nodes_nodeids=node,
        nodes_featureids=s.between(0, 30, len(node)),
        nodes_values=s.w(len(node)),
        nodes_modes=np.where(leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_truenodeids=np.where(leaf, 0, 2 * node + 1),
        nodes_falsenodeids=np.where(leaf, 0, 2 * node + 2),
        target_treeids=tree[leaf],
        target_nodeids=node[leaf],
        target_ids=0 * node[leaf],
        target_weights=s.w(leaf.sum()),
    )


def _growing(s: Sheet) -> str:
    """A loop that appends to its value, as greedy decoding does."""
    body = onnx.parser.parse_graph("""
        body (int64 turn, bool going, float[?, 256] rows) => (bool still, float[?, 256] more) {
            first = Constant <value_ints = [-1]> ()
            end = Constant <value_ints = [9999]> ()
            last = Slice (rows, first, end)
            next = Tanh (last)
            more = Concat <axis = 0> (rows, next)
            still = Identity (going)
        }""")
    return s.Loop(s.fed(np.int64(100)), np.True_, s.x(1, 256), body=body)


def fourier_basis(length: int) -> Array:
    """`[2 * bins, 1, length]`: the real and then the imaginary filters of an STFT with Hann's window."""
    waves = np.fft.rfft(np.eye(length)).T * np.hanning(length + 1)[:-1]
    return np.concatenate([waves.real, waves.imag], dtype=np.float32)[:, None]


_IMAGE, _TOKENS = (1, 64, 112, 112), (1, 384, 768)
_POOL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}

LAYERS: dict[str, Callable[[Sheet], str | list[str]]] = {
    "MatMul 128 x 768 x 3072": lambda s: s.MatMul(s.x(128, 768), s.w(3072, 768).T),
    "MatMul 512 x 8192 x 1024": lambda s: s.MatMul(s.x(512, 8192), s.w(1024, 8192).T),
    "MatMul 1 x 2048 x 4096": lambda s: s.MatMul(s.x(1, 2048), s.w(4096, 2048).T),
    "MatMul 512 x 512 x 512, both fed": lambda s: s.MatMul(s.x(512, 512), s.x(512, 512)),
    "MatMul 96 of 49 x 32 x 49": lambda s: s.MatMul(s.x(96, 49, 32), s.x(96, 32, 49)),
    "MatMul 256 x 512 x 512, float64": lambda s: s.MatMul(
        s.fed(np.float64(s.w(256, 512))), np.float64(s.w(512, 512))
    ),
    "Gemm 32 x 1024 x 1000": lambda s: s.Gemm(s.x(32, 1024), s.w(1000, 1024), s.w(1000), transB=1),
    "Gemm 256 x 4096 x 256, left transposed": lambda s: s.Gemm(s.x(4096, 256), s.x(4096, 256), transA=1),
    "Gemm 8 queries, corpus of 10000": lambda s: s.Gemm(s.x(8, 384), s.x(10_000, 384), transB=1),
    "Einsum bhqd,bhkd": lambda s: s.Einsum(
        s.x(2, 8, 196, 64), s.x(2, 8, 196, 64), equation="bhqd,bhkd->bhqk"
    ),
    "Conv 7x7/2, 3 to 64, 224": lambda s: _conv(s, [1, 3, 224, 224], 64, 7, 2),
    "Conv 3x3, 64 to 64, 56": lambda s: _conv(s, [1, 64, 56, 56], 64, 3),
    "Conv 3x3, 512 to 512, 7": lambda s: _conv(s, [1, 512, 7, 7], 512, 3),
    "Conv 3x3/2, 64 to 128, 160": lambda s: _conv(s, [1, 64, 160, 160], 128, 3, 2),
    "Conv 3x3, 64 to 3, 128": lambda s: _conv(s, [1, 64, 128, 128], 3, 3),
    "Conv 1x1, 256 to 64, 56": lambda s: _conv(s, [1, 256, 56, 56], 64, 1),
    "Conv 3x3, 32 groups, 28": lambda s: _conv(s, [1, 256, 28, 28], 256, 3, group=32),
    "Conv 3x3 depthwise, 144, 56": lambda s: _conv(s, [1, 144, 56, 56], 144, 3, group=144),
    "Conv 7x7 depthwise, 192, 28": lambda s: _conv(s, [1, 192, 28, 28], 192, 7, group=192),
    "Conv 3x3x3, 16 to 32, 24": lambda s: _conv(s, [1, 16, 24, 24, 24], 32, 3),
    "Conv 7 dilated, 64 to 64, 8000": lambda s: _conv(s, [1, 64, 8000], 64, 7, dilations=[3]),
    "Conv 10/5, 1 to 512, 48000": lambda s: s.Conv(s.x(1, 1, 48_000), s.w(512, 1, 10), strides=[5]),
    "Conv 31 depthwise, 256, 500": lambda s: _conv(s, [1, 256, 500], 256, 31, group=256),
    "Conv 4096 taps, 160000": lambda s: s.Conv(s.x(1, 1, 160_000), s.w(1, 1, 4096)),
    "Conv as an STFT of 1024": lambda s: s.Conv(s.x(1, 1, 160_000), fourier_basis(1024), strides=[256]),
    "ConvTranspose as an inverse STFT": lambda s: s.ConvTranspose(
        s.x(1, 1026, 600), fourier_basis(1024), strides=[256]
    ),
    "ConvTranspose 16/8, 256 to 128, 200": lambda s: _upsampling(s, [1, 256, 200], 128, 16, 8),
    "ConvTranspose 4x4/2, 128 to 64, 32": lambda s: _upsampling(s, [1, 128, 32, 32], 64, 4, 2),
    "ConvTranspose 4x4/2 depthwise, 64, 64": lambda s: s.ConvTranspose(
        s.x(1, 64, 64, 64), s.w(64, 1, 4, 4), strides=[2, 2], pads=[1] * 4, group=64
    ),
    "QLinearConv 3x3, 32 to 32, 56": lambda s: _integer_conv(s, [1, 32, 56, 56], 32, 3),
    "QLinearConv 1x1, 96 to 192, 28": lambda s: _integer_conv(s, [1, 96, 28, 28], 192, 1),
    "QLinearConv 3x3 depthwise, 144, 56": lambda s: _integer_conv(s, [1, 144, 56, 56], 144, 3, 144),
    "Conv 3x3 between quantisers, 64, 56": lambda s: _between_pairs(
        s, partial(s.Conv, pads=[1] * 4), s.bytes(1, 64, 56, 56), [64, 64, 3, 3]
    ),
    "MatMul between quantisers, 128 x 768 x 768": lambda s: _between_pairs(
        s, s.MatMul, s.bytes(128, 768), [768, 768]
    ),
    "MatMulInteger 128 x 768 x 768": lambda s: s.MatMulInteger(
        s.fed(s.bytes(128, 768)), s.between(-63, 64, 768, 768, dtype=np.int8)
    ),
    "MatMulNBits 1 x 2048 x 4096": lambda s: _few_bits(s, 1, 2048, 4096),
    "MatMulNBits 1 x 2048 x 4096, level 4": lambda s: _few_bits(s, 1, 2048, 4096, accuracy_level=4),
    "MatMulNBits 128 x 2048 x 2048": lambda s: _few_bits(s, 128, 2048, 2048),
    "DynamicQuantizeLinear": lambda s: s.DynamicQuantizeLinear(s.x(*_TOKENS), outputs=3)[1],
    "QuantizeLinear": lambda s: s.QuantizeLinear(s.x(*_IMAGE), 2.0**-5, np.uint8(128)),
    "Attention 6 heads, 1500": lambda s: _attention(s, 6, 1500),
    "Attention 12 heads, 1024, causal": lambda s: _attention(s, 12, 1024, is_causal=1),
    "GroupQueryAttention, token 10 of 4096": lambda s: _decoding(s, 10, 4096),
    "GroupQueryAttention, token 2000 of 2048": lambda s: _decoding(s, 2000, 2048),
    "LSTM 256, 100 steps": lambda s: _recurrent(s, "LSTM", 4, 1, 256),
    "LSTM 128, two ways, batch 16": lambda s: _recurrent(s, "LSTM", 4, 16, 128, 2),
    "GRU 256, batch 4": lambda s: _recurrent(s, "GRU", 3, 4, 256, linear_before_reset=1),
    "Softmax 12 x 384 x 384": lambda s: s.Softmax(s.x(12, 384, 384)),
    "Softmax 12 x 197 x 197": lambda s: s.Softmax(s.x(12, 197, 197)),
    "Softmax over 21 channels": lambda s: s.Softmax(s.x(1, 21, 128, 128), axis=1),
    "LogSoftmax 8 x 50257": lambda s: s.LogSoftmax(s.x(8, 50_257)),
    "LayerNormalization": lambda s: s.LayerNormalization(s.x(*_TOKENS), s.w(768), s.w(768)),
    "RMSNormalization": lambda s: s.RMSNormalization(s.x(*_TOKENS), s.w(768)),
    "InstanceNormalization": lambda s: s.InstanceNormalization(s.x(*_IMAGE), s.w(64), s.w(64)),
    "GroupNormalization": lambda s: s.GroupNormalization(s.x(*_IMAGE), s.w(64), s.w(64), num_groups=8),
    "BatchNormalization": lambda s: s.BatchNormalization(s.x(*_IMAGE), *(abs(s.w(64)) for _ in range(4))),
    "LRN": lambda s: s.LRN(s.x(1, 96, 55, 55), size=5),
    "MaxPool 3x3/2": lambda s: s.MaxPool(s.x(*_IMAGE), **_POOL),
    "AveragePool 3x3/2": lambda s: s.AveragePool(s.x(*_IMAGE), **_POOL),
    "GlobalAveragePool 2048 x 7 x 7": lambda s: s.GlobalAveragePool(s.x(1, 2048, 7, 7)),
    "Resize nearest, twice": lambda s: s.Resize(s.x(1, 128, 40, 40), None, np.float32([1, 1, 2, 2])),
    "Resize linear, twice": lambda s: s.Resize(
        s.x(1, 64, 64, 64), None, np.float32([1, 1, 2, 2]), mode="linear"
    ),
    "Resize cubic, to 224": lambda s: s.Resize(
        s.x(1, 3, 480, 640), None, None, [1, 3, 224, 224], mode="cubic"
    ),
    "GridSample": lambda s: s.GridSample(s.x(1, 32, 64, 64), s.Tanh(s.x(1, 64, 64, 2))),
    "RoiAlign 100 regions": _regions,
    "NonMaxSuppression 8000 boxes, 4 classes": lambda s: _suppression(s, 8000, 4),
    "Add, broadcast": lambda s: s.Add(s.x(*_TOKENS), s.x(768)),
    "Gelu": lambda s: s.Gelu(s.x(*_TOKENS)),
    "Sigmoid": lambda s: s.Sigmoid(s.x(*_TOKENS)),
    "Tanh": lambda s: s.Tanh(s.x(*_TOKENS)),
    "Sin": lambda s: s.Sin(s.x(*_TOKENS)),
    "Atan": lambda s: s.Atan(s.x(*_TOKENS)),
    "Mod of floats": lambda s: s.Mod(s.x(*_TOKENS), 0.3, fmod=1),
    "And": lambda s: s.And(s.fed(s.bytes(*_IMAGE) > 9), s.fed(s.bytes(*_IMAGE) > 99)),
    "Pow 0.3": lambda s: s.Pow(s.Abs(s.x(*_TOKENS)), 0.3),
    "Where": lambda s: s.Where(s.fed(s.bytes(*_TOKENS) > 127), s.x(*_TOKENS), 0.0),
    "Cast to float16": lambda s: s.Cast(s.x(*_TOKENS), to=TensorProto.FLOAT16),
    "ReduceMean, last axis": lambda s: s.ReduceMean(s.x(*_TOKENS), [2]),
    "ReduceSum, first axis": lambda s: s.ReduceSum(s.x(2048, 512), [0]),
    "ReduceMax over channels": lambda s: s.ReduceMax(s.x(*_IMAGE), [1]),
    "ArgMax 8 x 50257": lambda s: s.ArgMax(s.x(8, 50_257), axis=1),
    "TopK 50 of 50257": lambda s: s.TopK(s.x(8, 50_257), [50], outputs=2),
    "TopK all of 4096": lambda s: s.TopK(s.x(16, 4096), [4096], outputs=2),
    "CumSum 64 x 8000": lambda s: s.CumSum(s.x(64, 8000), np.int64(1)),
    "Transpose to channels last": lambda s: s.Transpose(s.x(*_IMAGE), perm=[0, 2, 3, 1]),
    "Transpose heads": lambda s: s.Transpose(s.x(1, 384, 12, 64), perm=[0, 2, 1, 3]),
    "Transpose a photograph": lambda s: s.Transpose(s.fed(s.bytes(480, 640, 3)), perm=[2, 0, 1]),
    "DepthToSpace": lambda s: s.DepthToSpace(s.x(*_IMAGE), blocksize=2, mode="CRD"),
    "Concat channels": lambda s: s.Concat(s.x(*_IMAGE), s.x(*_IMAGE), axis=1),
    "Slice with steps": lambda s: s.Slice(s.x(*_IMAGE), [0, 0], [112, 112], [2, 3], [2, 2]),
    "Pad by reflection": lambda s: s.Pad(s.x(*_IMAGE), [0, 0, 3, 3] * 2, mode="reflect"),
    "Tile": lambda s: s.Tile(s.x(1, 384, 64), [4, 1, 3]),
    "Trilu": lambda s: s.Trilu(s.x(1024, 1024)),
    "Gather rows": lambda s: s.Gather(s.w(30_000, 384), s.fed(s.between(0, 30_000, 512))),
    "GatherElements": lambda s: s.GatherElements(s.x(256, 1024), s.fed(s.between(0, 1024, 256, 512)), axis=1),
    "ScatterElements, adding": lambda s: s.ScatterElements(
        s.x(2000, 64), s.fed(s.between(0, 2000, 8000, 1).repeat(64, 1)), s.x(8000, 64), reduction="add"
    ),
    "ScatterND rows": lambda s: s.ScatterND(
        s.x(4096, 128), s.fed(s.rng.permutation(4096)[:512, None]), s.x(512, 128)
    ),
    "NonZero": lambda s: s.NonZero(s.fed(s.bytes(512, 512) > 200)),
    "OneHot": lambda s: s.OneHot(s.fed(s.between(0, 1000, 256)), np.int64(1000), np.float32([0, 1])),
    "Unique": lambda s: s.Unique(s.fed(s.between(0, 5000, 50_000))),
    "STFT 400, step 160": lambda s: s.STFT(s.x(1, 160_000, 1), np.int64(160), np.float32(np.hanning(400))),
    "Loop that appends 100 rows": _growing,
    "100 trees of depth 7, 5000 rows": lambda s: _forest(s, 100, 7, 5000),
    "100 trees of depth 7, 1 row": lambda s: _forest(s, 100, 7, 1),
}
