"""One model that reaches every generator, for systems on which each run of a test is costly."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import onnx.parser
from onnx import numpy_helper

from argand.cpu.kernels import GENERATORS

_TEXT = """<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "ai.argand": 2]>
all (float[96, 256] x, float[1, 32, 24, 24] image, float[1, 1024] row, uint8[8, 64] bytes,
     float[1, 20, 4] boxes, float[1, 1, 20] scores, int64[3, 1] at, float[3, 256] rows,
     float[2, n, 1] signal)
=> (product, turned, sums, soft, running, best, where, found, kept, scattered, convolved, narrow, whole,
    spectrum, filtered, bent, halves) {
    product = MatMul(x, square)
    turned = Transpose(x)
    sums = ReduceSum(x, last)
    soft = Softmax(x)
    running = CumSum(x, one)
    best, where = TopK(x, three)
    positive = Relu(scores)
    found = NonZero(positive)
    kept = NonMaxSuppression(boxes, scores, three, half)
    scattered = ScatterND<reduction = "add">(x, at, rows)
    convolved = Conv<pads = [1, 1, 1, 1]>(image, filters, bias)
    narrow = com.microsoft.MatMulNBits<K = 1024, N = 256, bits = 4, block_size = 32>(row, nibbles, scales)
    whole = MatMulInteger(bytes, integers)
    spectrum = DFT<onesided = 1>(signal)
    filtered, delays = ai.argand.Filter(rows, b, a)
    bent = Asinh(rows)
    halves = Cast<to = 10>(rows)
}"""

_rng = np.random.default_rng(0)


def _normal(*shape):
    return _rng.standard_normal(shape, np.float32)


_CONSTANTS = {
    "square": _normal(256, 256),
    "filters": _normal(32, 32, 3, 3),
    "bias": _normal(32),
    "nibbles": _rng.integers(0, 256, (256, 32, 16), np.uint8),
    "scales": _normal(256, 32),
    "integers": _rng.integers(-128, 128, (64, 48), np.int8),
    **{"b": np.float32([[0.2, 0.4, 0.2]]), "a": np.float32([[1, -0.4, 0.2]]), "half": np.float32([0.5])},
    **{"last": np.int64([1]), "one": np.int64(1), "three": np.int64([3])},
}

MODEL = onnx.parser.parse_model(_TEXT)
MODEL.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in _CONSTANTS.items())

FEEDS = {
    **{"x": _normal(96, 256), "image": _normal(1, 32, 24, 24), "row": _normal(1, 1024)},
    **{"boxes": _normal(1, 20, 4), "scores": _normal(1, 1, 20), "rows": _normal(3, 256)},
    **{"bytes": _rng.integers(0, 256, (8, 64), np.uint8), "at": np.int64([[5], [0], [5]])},
    "signal": _normal(2, 90, 1),
}


@contextmanager
def every_generator():
    """Fails unless each is called within the block."""
    spies = {kind: mock.Mock(wraps=generator) for kind, generator in GENERATORS.items()}
    with mock.patch.dict(GENERATORS, spies):
        yield
    missed = [kind.__name__ for kind, spy in spies.items() if not spy.called]
    assert not missed, missed
