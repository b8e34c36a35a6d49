"""The com.microsoft operators give what ONNX Runtime gives."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import argand
from tests.ops.oracle import assert_same, case, check, floats, integers, on_both_engines, run, scales, strings
from tests.support import interpreted, on_ort, one_node

u8, i8, i32, f32 = np.uint8, np.int8, np.int32, np.float32


def quantised(*shape, dtype=u8):
    """A tensor, its scale and its zero point. Seven bits, since ORT's products can saturate with eight."""
    low = 0 if dtype == u8 else -64
    return integers(*shape, dtype=dtype, low=low, high=low + 128), scales(), dtype(low + 61)


def embedding(*rest, segments=True, **options):
    ids, kinds = integers(2, 5, dtype=i32, low=0, high=11), integers(2, 5, dtype=i32, low=0, high=2)
    tables = floats(11, 8), floats(7, 8), floats(2, 8) if segments else None
    inputs = ids, kinds if segments else None, *tables, floats(8), floats(8), *rest
    return case("EmbedLayerNormalization", *inputs, **options)


def attention(*rest, width=24, **options):
    return case(
        "Attention", floats(2, 5, 8), floats(8, width) / 3, floats(width), *rest, num_heads=2, **options
    )


def multi_head(*rest, keys=5, **options):
    inputs = floats(2, 5, 8), floats(2, keys, 8), floats(2, keys, 8), *rest
    return case("MultiHeadAttention", *inputs, num_heads=2, **options)


def linear(rule, readers, heads, *rest, key_heads=None, **options):
    inputs = floats(2, 5, 4 * readers), floats(2, 5, 4 * (key_heads or heads)), floats(2, 5, 3 * heads), *rest
    options |= {"update_rule": rule, "q_num_heads": readers, "kv_num_heads": heads}
    return case("LinearAttention", *inputs, outputs=2, **options)


def grouped(length, stored, ends, *rest, packed=False, keys=None, outputs=3, **options):
    batch, keys = len(ends), length if keys is None else keys
    new = (
        [floats(batch, length, 128), None, None]
        if packed
        else [floats(batch, length, 64), floats(batch, keys, 32), floats(batch, keys, 32)]
    )
    past = [floats(batch, 2, stored, 16) if stored else None for _ in "kv"]
    inputs = *new, *past, i32(ends) - 1, i32(max(ends)), *rest
    return case("GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, outputs=outputs, **options)


def few_bits(bits, *rest, depth=48):
    blocks = -(-depth // 16)
    inputs = floats(2, 3, depth), integers(5, blocks, 2 * bits), scales(5, blocks), *rest
    constant = [at for at, array in enumerate(inputs) if at and array is not None]
    return case("MatMulNBits", *inputs, K=depth, N=5, bits=bits, block_size=16, constant=constant)


MASK = i32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
ANGLES = floats(9, 8), floats(9, 8)
RESULT = f32(0.07), u8(100)
ROWS = np.array([[0, 5], [-1, 2]])
NIBBLES = integers(6, 32, dtype=i8, low=-8, high=8).astype(ml_dtypes.int4)
CASES = [
    case("Gelu", floats(3, 7)),
    case("BiasGelu", floats(3, 7), floats(7)),
    case("FastGelu", floats(3, 7), floats(7)),
    case("QuickGelu", floats(3, 7)),
    case("FusedMatMul", floats(2, 4, 3), floats(2, 5, 4), transA=1, transB=1, alpha=0.5),
    case("FusedMatMul", floats(3, 2, 4), floats(5, 2, 4), transBatchA=1, transBatchB=1, transB=1),
    case("TransposeMatMul", floats(3, 4), floats(5, 4), transB=1),
    case("FusedGemm", floats(3, 4), floats(4, 5), floats(5), activation="LeakyRelu", activation_alpha=0.2),
    case("FusedGemm", floats(3, 4), floats(5, 4), transB=1, activation="Tanh"),
    case(
        "FusedConv", floats(1, 2, 5, 5), floats(3, 2, 3, 3), activation="Clip", activation_params=[0.0, 2.0]
    ),
    case("FusedConv", floats(1, 2, 5), floats(3, 2, 3), floats(3), floats(1, 3, 3), activation="Relu"),
    case(
        "FusedConv", floats(1, 2, 5), floats(3, 2, 3), activation="HardSigmoid", activation_params=[0.1, 0.4]
    ),
    case("SkipLayerNormalization", floats(2, 3, 8), floats(3, 8), floats(8), floats(8), floats(8), outputs=4),
    case("SkipSimplifiedLayerNormalization", floats(2, 3, 8), floats(2, 3, 8), floats(8), outputs=4),
    case("SimplifiedLayerNormalization", floats(2, 3, 8), floats(8), outputs=2, domain="", opset=13),
    case("LayerNormalization", floats(2, 3, 8), floats(8), floats(8), domain="", opset=11),
    case("ImageScaler", floats(1, 2, 3, 3), bias=[1.0, 2.0], scale=0.5, domain="", opset=8),
    case("Crop", floats(1, 2, 5, 6), border=[1, 2, 2, 1], domain="", opset=8),
    case("Affine", floats(4), alpha=2.0, beta=1.0, domain="", opset=8),
    case("Scale", floats(4), scale=2.0, domain="", opset=8),
    case("ScaledTanh", floats(4), alpha=2.0, beta=0.5, domain="", opset=8),
    case("ParametricSoftplus", floats(4), alpha=2.0, beta=0.5, domain="", opset=8),
    embedding(MASK, outputs=3),
    embedding(None, i32([[4, 3, 2, 1, 0]]), segments=False, outputs=2),
    attention(),
    attention(MASK),
    attention(i32([3, 5]), dynamic=True),
    attention(i32([4, 5, 1, 2])),
    attention(None, floats(2, 2, 2, 3, 4), unidirectional=1, outputs=2),
    attention(None, None, floats(1, 2, 5, 5)),
    attention(width=28, qkv_hidden_sizes=[8, 8, 12], scale=0.3),
    case(
        "QAttention",
        integers(2, 5, 8),
        quantised(8, 24, dtype=i8)[0],
        floats(24),
        f32(0.01),
        scales(24) / 9,
        MASK,
        u8(120),
        num_heads=2,
        tolerance=1e-4,
    ),
    multi_head(floats(24), MASK),
    multi_head(keys=7, unidirectional=1),
    multi_head(keys=3, unidirectional=1),
    multi_head(None, MASK, unidirectional=1, mask_filter_value=-2.0),
    multi_head(None, MASK[:, ::-1], unidirectional=1),
    multi_head(None, integers(2, 5, 5, dtype=i32, low=0, high=2), mask_filter_value=-3.0),
    multi_head(None, i32([3, 5, 0, 5, 10, 0, 3, 8])),
    multi_head(None, MASK, floats(1, 2, 5, 5), mask_filter_value=-3.0),
    attention(MASK[:, ::-1], unidirectional=1),
    attention(i32([[1], [0]]), mask_filter_value=-3.0),
    multi_head(None, i32([2, 7]), floats(2, 1, 5, 7), keys=7),
    multi_head(None, None, None, floats(2, 2, 3, 4), floats(2, 2, 3, 4), unidirectional=1, outputs=3),
    case(
        "MultiHeadAttention", floats(2, 1, 8), floats(2, 2, 6, 4), floats(2, 2, 6, 4), floats(24), num_heads=2
    ),
    case("RotaryEmbedding", floats(2, 3, 16), np.array([2]), floats(9, 4), floats(9, 4)),
    case(
        "RotaryEmbedding",
        floats(2, 2, 2, 8),
        ROWS % 9,
        floats(9, 2),
        floats(9, 2),
        interleaved=1,
        num_heads=2,
        rotary_embedding_dim=4,
    ),
    grouped(4, 0, [4, 4]),
    grouped(1, 5, [6, 3], floats(9, 8), floats(9, 8), do_rotary=1, packed=True),
    grouped(3, 4, [7], local_window_size=2, softcap=1.5),
    grouped(1, 8, [5], floats(9, 8), floats(9, 8), np.array([[7]]), do_rotary=1, rotary_interleaved=1),
    grouped(2, 3, [5], None, None, None, floats(1, 4, 2, 5), floats(4)),
    grouped(3, 0, [3], smooth_softmax=1, scale=0.1),
    grouped(3, 4, [7], *ANGLES, np.array([[4, 5, 5]]), do_rotary=1),
    grouped(3, 0, [3, 3], *ANGLES, np.array([[2, 7, 7], [1, 1, 1]]), do_rotary=1),
    grouped(1, 5, [6, 3], *ANGLES, np.array([[8], [1]]), do_rotary=1, dynamic=True),
    grouped(4, 0, [4, 2], *ANGLES, do_rotary=1),
    grouped(3, 0, [3], causal=0),
    grouped(1, 4, [4], *ANGLES, do_rotary=1, keys=0),
    grouped(2, 6, [5], *ANGLES, do_rotary=1, keys=0, local_window_size=2),
    grouped(3, 3, [3], keys=0),
    grouped(2, 3, [5], q_norm_epsilon=0.1, k_norm_epsilon=0.2),
    grouped(2, 3, [5], qk_output=1, outputs=4),
    grouped(2, 3, [5], None, None, None, floats(1, 4, 2, 5), qk_output=1, softcap=1.5, outputs=4),
    grouped(2, 8, [5], qk_output=2, outputs=4),
    *(
        case("MRotaryEmbedding", x, integers(3, 2, 3, dtype=np.int64, low=0, high=9), *ANGLES, **options)
        for x, options in [
            (floats(2, 3, 32), {"mrope_section": [4, 3, 1], "num_heads": 2}),
            (floats(2, 2, 3, 16), {"mrope_section": [5, 2, 1], "mrope_layout": 1, "scale": 0.5}),
            (
                floats(2, 3, 40),
                {
                    "mrope_section": [2, 3, 3],
                    "mrope_layout": 1,
                    "interleaved": 1,
                    "num_heads": 2,
                    "rotary_embedding_dim": 16,
                },
            ),
        ]
    ),
    case("CausalConvWithState", floats(2, 3, 5), floats(3, 1, 4), outputs=2),
    case(
        "CausalConvWithState",
        floats(2, 3, 1),
        floats(3, 1, 3),
        floats(3),
        floats(2, 3, 4),
        dilation=2,
        activation="silu",
        outputs=2,
    ),
    case(
        "CausalConvWithState",
        floats(1, 5, 2, 3),
        floats(6, 1, 3),
        None,
        floats(1, 2, 2, 3),
        channels_last=1,
        outputs=2,
    ),
    linear("linear", 2, 2, dynamic=True),
    linear("gated", 4, 2, floats(2, 2, 4, 3), -scales(2, 5, 8)),
    linear("delta", 2, 4, None, None, scales(2, 5, 1), scale=0.3),
    linear("gated_delta", 2, 4, floats(2, 4, 4, 3), -scales(2, 5, 4), scales(2, 5, 4), key_heads=2),
    case("LinearAttentionGate", floats(2, 3, 4), floats(4), floats(4), floats(2, 3, 4), outputs=2),
    case("GatedRMSNorm", floats(2, 3, 8), floats(4), floats(2, 3, 8)),
    case("GatedRMSNorm", floats(3, 4), floats(4), floats(3, 4), activation="sigmoid", epsilon=0.1),
    case("GatedAdd", floats(3, 4), floats(3, 4), floats(3, 1)),
    case("EngramGate", floats(2, 3, 2, 4), floats(2, 3, 2, 4), floats(2, 3, 4), *floats(3, 2, 4), outputs=2),
    case("BranchwiseRMSNorm", floats(2, 3, 4), floats(4)),
    case("BranchwiseRMSNorm", floats(2, 12), floats(12), num_branches=3),
    case("ScaledSiLU", floats(5), alpha=0.5),
    case("ScaledSiLU", floats(5), f32(3)),
    case("HyperConnectionPreMix", floats(2, 3, 4), floats(2, 3), reduction_scale=0.5),
    case("HyperConnectionPreMix", floats(2, 12), floats(2, 12), num_branches=3),
    case("HyperConnectionPostMix", floats(2, 3, 4), floats(2, 4), floats(2, 3, 4)),
    case(
        "HyperConnectionPostMix", floats(2, 12), floats(2, 4), floats(2, 3), floats(2, 3, 3), num_branches=3
    ),
    case("DynamicSlice", floats(4, 5), i32([1]), i32([-1]), i32([1]), domain="", opset=9),
    case("MemcpyToHost", floats(3), domain=""),
    case("MemcpyFromHost", floats(3), domain=""),
    case(
        "MatMulIntegerToFloat",
        integers(2, 3, 8),
        quantised(8, 5, dtype=i8)[0],
        scales(),
        scales(5),
        u8(3),
        i8([1, 2, 3, 4, 5]),
        floats(5),
    ),
    case("DynamicQuantizeMatMul", floats(2, 3, 8), *quantised(8, 5, dtype=i8), floats(5)),
    case("QGemm", *quantised(3, 8), *quantised(5, 8), i32([9, 90, -900, 0, 1]), *RESULT, transB=1, steps=1),
    case("QGemm", *quantised(8, 3), *quantised(8, 5, dtype=i8), transA=1, alpha=0.5),
    case("QGemm", *quantised(3, 8), *quantised(8, 5), None, f32(0.1)),
    *(
        case(
            "FusedGemm",
            floats(3, 4),
            floats(4, 5),
            activation=name,
            activation_alpha=0.7,
            activation_gamma=1.2,
        )
        for name in ("Celu", "Relu", "Selu")
    ),
    case("Tokenizer", strings("", ""), separators=[" "], mark=1, mincharnum=1, pad_value="#", native=False),
    case("QLinearAdd", *quantised(3, 8), *quantised(8), *RESULT, steps=1),
    case("QLinearMul", *quantised(3, 8, dtype=i8), *quantised(3, 1, dtype=i8), f32(0.02), steps=1),
    case("QLinearSigmoid", *quantised(3, 8), f32(1 / 256), u8(0), steps=1),
    case("QLinearLeakyRelu", *quantised(3, 8), *RESULT, alpha=0.3, steps=1),
    case("QLinearGlobalAveragePool", *quantised(2, 4, 4, 3), f32(0.005), u8(99), channels_last=1, steps=1),
    case("QLinearAveragePool", *quantised(1, 2, 5, 5), *RESULT, kernel_shape=[2, 2], pads=[1] * 4, steps=1),
    *(
        case(
            "QLinearAveragePool",
            *quantised(1, 6, 6, 6),
            f32(0.02),
            kernel_shape=[3, 4],
            strides=[2, 3],
            pads=[0, 1, 0, 1],
            ceil_mode=1,
            count_include_pad=counted,
            channels_last=last,
            steps=1,
        )
        for counted in (0, 1)
        for last in (0, 1)
    ),
    case("QLinearSigmoid", *quantised(3, 8), f32(1 / 256), None, steps=1),
    case("QLinearLeakyRelu", *quantised(3, 8, dtype=i8), f32(0.03), None, steps=1),
    case("QLinearConcat", *RESULT, *quantised(2, 3), *quantised(2, 1), axis=1, steps=1),
    case("QLinearWhere", floats(3, 4) > 0, *quantised(3, 4), *quantised(3, 4), *RESULT, steps=1),
    case("QLinearConv", *quantised(1, 5, 5, 2), *quantised(3, 2, 3, 3), *RESULT, channels_last=1, steps=1),
    case("NhwcMaxPool", integers(1, 5, 5, 2), kernel_shape=[2, 2], strides=[2, 2]),
    case("QuantizeLinear", floats(3, 4), scales() / 99, np.uint16(30000)),
    case("DequantizeLinear", integers(3, 4, dtype=np.int16), scales(3), np.int16([1, 2, 3]), axis=0),
    few_bits(4),
    few_bits(4, integers(5, 2), None, floats(5), depth=40),
    few_bits(4, floats(5, 3)),
    few_bits(4, None, integers(48, dtype=i32, low=0, high=3)),
    few_bits(8, integers(5, 3)),
    few_bits(2),
    *(
        case("MatMulBnb4", floats(3, 16), integers(40), scales(5), K=16, N=5, block_size=16, quant_type=kind)
        for kind in (0, 1)
    ),
    case("GatherBlockQuantized", integers(6, 16), ROWS, scales(6, 2), integers(6, 1), block_size=16),
    case("GatherBlockQuantized", integers(6, 32), ROWS, scales(6, 2), block_size=16, bits=8),
    case(
        "GatherBlockQuantized", NIBBLES, ROWS, scales(6, 2), NIBBLES[:, :2], block_size=16, constant=[0, 2, 3]
    ),
    case(
        "GatherBlockQuantized", NIBBLES, ROWS * 5, scales(6, 2), block_size=16, gather_axis=1, constant=[0, 2]
    ),
    case("CDist", floats(3, 4), floats(5, 4), metric="euclidean"),
    case("MurmurHash3", strings("", "a", "four", "héllo world"), seed=7, native=False),
    case("MurmurHash3", i32([0, -5, 77]), positive=0, native=False),
    case(
        "Tokenizer",
        strings("ab c,de", ""),
        separators=[" ", ","],
        mark=1,
        mincharnum=2,
        pad_value="#",
        native=False,
    ),
    case(
        "Tokenizer", strings("añb", "c"), separators=[""], mark=0, mincharnum=1, pad_value="#", native=False
    ),
    case(
        "Tokenizer",
        strings(["a1 b_c"], ["é d"]),
        tokenexp=r"\w+",
        mark=0,
        mincharnum=1,
        pad_value="",
        native=False,
    ),
]


@on_both_engines
@pytest.mark.parametrize("listed", CASES)
def test_agrees_with_ort(engine, listed):
    check(engine, listed, domain="com.microsoft")


@on_both_engines
def test_quantised_lstm_is_within_orts_rounding(engine):
    (w, w_scale, w_zero), (r, r_scale, r_zero) = quantised(2, 6, 16, dtype=i8), quantised(2, 4, 16, dtype=i8)
    parameters = [np.full(2, part) for part in (w_scale / 4, w_zero, r_scale / 4, r_zero)]
    inputs = floats(5, 2, 6), w, r, floats(2, 32), None, None, None, None, *parameters
    listed = case(
        "DynamicQuantizeLSTM", *inputs, hidden_size=4, direction="bidirectional", outputs=3, tolerance=0.02
    )
    check(engine, *listed.values, domain="com.microsoft")


def test_quantised_embedding_agrees_with_ort():
    tables = [quantised(*shape) for shape in ((11, 8), (7, 8), (2, 8), (8,), (8,))]
    data, steps, zeros = zip(*tables)
    listed = case("QEmbedLayerNormalization", MASK * 7, MASK, *data, MASK, *steps, *zeros, outputs=2)
    for engine in ("interpreted", "compiled"):
        check(engine, *listed.values, domain="com.microsoft")


@on_both_engines
@pytest.mark.parametrize("opset", [11, 13])
def test_quantised_softmax_follows_its_opset(engine, opset):
    inputs = *quantised(2, 3, 4), f32(1 / 256), u8(0)
    model, feeds = one_node("QLinearSoftmax", inputs, domain="com.microsoft", axis=1, constant=[1, 2, 3, 4])
    model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
    assert_same(run(engine, model, feeds), on_ort(model, feeds), steps=1)


def test_a_length_past_the_cache_is_refused():
    inputs = [floats(1, 1, 16), floats(1, 1, 8), floats(1, 1, 8), floats(1, 1, 2, 8), floats(1, 1, 2, 8)]
    model, feeds = one_node(
        "GroupQueryAttention",
        [*inputs, i32([9]), i32(3)],
        3,
        domain="com.microsoft",
        num_heads=2,
        kv_num_heads=1,
    )
    with pytest.raises(ValueError, match="seqlens_k does not suit the cache"):
        interpreted(model, feeds)


def test_a_machine_specific_layout_says_how_to_save_again():
    model, _ = one_node("ReorderInput", [floats(1, 8, 2, 2)], domain="com.microsoft.nchwc")
    with pytest.raises(NotImplementedError, match=r"save it again with .* ORT_ENABLE_EXTENDED"):
        argand.InferenceSession(model)


@on_both_engines
@pytest.mark.parametrize(
    "listed",
    [
        case("GridSample", floats(2, 3, 4, 5), floats(2, 3, 2, 2)),
        case("GridSample", floats(1, 2, 4, 5), floats(1, 3, 2, 2), mode="nearest", padding_mode="border"),
        case("Trilu", floats(2, 3, 4), np.int64(1)),
        case("Trilu", floats(3, 4), upper=0),
        case("ExpandDims", floats(3, 4), i32(-2), constant=[1]),
        case("GatherND", floats(3, 4, 2), i32([[2, 1], [0, 3]])),
        case("Pad", floats(3, 4), np.array([[1, 0, 0, 2]]), f32([7])),
        case("Pad", floats(3, 4), np.array([1, 0, 0, 2]), mode="reflect"),
        case("Range", i32(2), i32(7)),
        case("Range", f32([2]), f32([-1]), f32([-0.5])),
        case("Unique", f32([2, 1, 1, 3, 2]), outputs=3, native=False),
        case("UnfoldTensor", floats(2, 9, 3), dim=1, size=4, step=2),
        case("MatMulInteger16", integers(3, 9, dtype=np.int16), integers(9, 2, dtype=np.int16)),
        case(
            "ConvTransposeWithDynamicPads",
            floats(1, 2, 3, 3),
            floats(2, 3, 3, 3),
            np.array([1, 0, 0, 2]),
            floats(3),
            strides=[2, 2],
        ),
        *(
            case(
                "CropAndResize",
                floats(2, 3, 6, 7),
                f32([[0.1, 0.2, 0.9, 0.7], [1.2, -0.1, 0.33, 1]]),
                i32([1, 0]),
                i32(size),
                mode=mode,
                extrapolation_value=5.0,
            )
            for mode, size in [("bilinear", [3, 4]), ("bilinear", [1, 2]), ("nearest", [4, 3])]
        ),
        case("Inverse", floats(2, 3, 3) + 4 * np.eye(3, dtype=f32)),
    ],
)
def test_forerunners_of_standard_operators(engine, listed):
    check(engine, listed, domain="com.microsoft")


def gqa(engine, *inputs, **attributes):
    attributes |= {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}
    model, feeds = one_node("GroupQueryAttention", inputs, 3, domain="com.microsoft", **attributes)
    return on_ort(model, feeds) if engine == "ort" else run(engine, model, feeds)


@on_both_engines
def test_a_padded_chunk_gives_what_its_real_tokens_do(engine):
    """ORT takes `query_seqlens` only on a GPU."""
    new, past = [floats(1, 4, width) for width in (32, 16, 16)], floats(2, 1, 1, 9, 16)
    rest = *past, i32([8]), i32(9), *ANGLES
    y, *cache = gqa(engine, *new, *rest, *[None] * 7, i32([2]))
    assert_same([y[:, :2], *cache], gqa("ort", *(x[:, :2] for x in new), *rest))


@on_both_engines
def test_queries_and_keys_are_normalised_each_with_its_own_epsilon(engine):
    """ORT takes the weights only on a GPU."""
    q, k, v, weights = floats(1, 3, 32), floats(1, 3, 16), floats(1, 3, 16), floats(2, 16)

    def normalised(x, weight, epsilon):
        heads = x.reshape(1, 3, -1, 16)
        return (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * weight).reshape(x.shape)

    rest = v, None, None, i32([2]), i32(3), *ANGLES
    actual = gqa(engine, q, k, *rest, *[None] * 5, *weights, qk_norm_epsilon=0.5, k_norm_epsilon=2.0)
    assert_same(actual, gqa("ort", normalised(q, weights[0], 0.5), normalised(k, weights[1], 2.0), *rest))


@on_both_engines
def test_groups_in_their_natural_order_change_nothing(engine):
    inputs = floats(3, 48), integers(5, 3, 8), scales(5, 3), integers(5, 2)
    options = {"domain": "com.microsoft", "K": 48, "N": 5, "block_size": 16}
    listed = one_node("MatMulNBits", [*inputs, np.repeat(i32([0, 1, 2]), 16)], **options)
    assert_same(run(engine, *listed), on_ort(*one_node("MatMulNBits", inputs, **options)))
