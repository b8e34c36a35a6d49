"""Quantisation, against ONNX Runtime, and against ONNX's reference for the packed formats."""

import sys

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from tests.ops.oracle import case, check, floats, integers, on_both_engines, scales
from tests.support import assert_close, interpreted, one_node

u8, i8, f32 = np.uint8, np.int8, np.float32
EDGES = f32([0.5, 1.5, 2.5, -0.5, 1e9, -1e9, np.inf, -np.inf, np.nan])


def small(*shape):
    """Seven bits, since ORT's products can saturate with eight."""
    return integers(*shape, dtype=i8, low=-64, high=64)


def convolution(channels, **options):
    weights = small(4, channels // options.get("group", 1), 3, 3)
    inputs = (
        integers(2, channels, 6, 5),
        f32(0.02),
        u8(120),
        weights,
        scales(4),
        i8([0] * 4),
        f32(0.5),
        u8(128),
    )
    return case("QLinearConv", *inputs, np.int32([5, -500, 0, 900]), constant=range(1, 9), steps=1, **options)


CASES = [
    case("QuantizeLinear", EDGES, f32(1), u8(3)),
    case("QuantizeLinear", EDGES, f32([1]), i8([-3]), opset=10),
    case("QuantizeLinear", floats(3, 4), scales(3), axis=-2, output_dtype=5),
    case("QuantizeLinear", floats(2, 5), scales(2, 3), integers(2, 3), block_size=2),
    case("QuantizeLinear", floats(9, dtype=np.float16), np.float16(0.03), i8(1), opset=19),
    case("DequantizeLinear", integers(2, 3, 4), scales(3), integers(3), opset=13, dynamic=True),
    case("DequantizeLinear", integers(4, dtype=np.int32), scales(), opset=10),
    case(
        "DequantizeLinear", small(5, 2), scales(2, 2).astype(np.float16), axis=0, block_size=3, tolerance=1e-3
    ),
    *(
        case("DynamicQuantizeLinear", x, outputs=3, dynamic=True)
        for x in (floats(5, 33), abs(floats(9)), -abs(floats(9)), np.zeros(4, f32))
    ),
    case(
        "MatMulInteger", integers(2, 5, 70), small(70, 19), u8(131), small(19), constant=[1, 3], dynamic=True
    ),
    case("MatMulInteger", integers(2, 3, 9), integers(2, 9, 4), None, u8(7)),
    case("MatMulInteger", small(9), small(9, 4)),
    case(
        "QLinearMatMul",
        integers(3, 9),
        f32(0.02),
        u8(99),
        small(9, 4),
        scales(4),
        small(4),
        f32(0.1),
        u8(128),
        steps=1,
    ),
    case("ConvInteger", integers(1, 3, 9), integers(2, 3, 2), u8(9), u8(100), pads=[2, 1], dilations=[2]),
    case("ConvInteger", integers(1, 64, 4, 4), integers(4, 32, 3, 3), u8(9), group=2, auto_pad="SAME_LOWER"),
    convolution(4, group=4, strides=[2, 2]),
    convolution(32, pads=[1, 0, 1, 2], dynamic=True),
]


@on_both_engines
@pytest.mark.parametrize("listed", CASES)
def test_agrees_with_ort(engine, listed):
    check(engine, listed)


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_packed_formats(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    model, feeds = one_node(
        "DequantizePacked", [integers(4 * size)], opset=29, format=name, shape=[2, 2 * elements]
    )
    with np.errstate(all="ignore"):
        assert_close(interpreted(model, feeds), ReferenceEvaluator(model).run(None, feeds), 1e-6)


@pytest.mark.parametrize(
    ("op", "module", "options"),
    [("ImageDecoder", "PIL.Image", {}), ("DequantizePacked", "gguf", {"format": "gguf:q4_0", "shape": [32]})],
)
def test_a_missing_package_is_named(monkeypatch, op, module, options):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(NotImplementedError, match=r"pip install 'argand\["):
        interpreted(*one_node(op, [integers(18)], opset=29, **options))


def test_a_scale_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="one for each position of axis 1"):
        interpreted(*one_node("QuantizeLinear", [floats(2, 3), scales(2)]))
