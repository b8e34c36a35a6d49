"""Weights of 2 to 16 bits that are decoded inside the product, and convolutions of integers."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import argand
from argand.llvm.targets import host_target
from argand.program.steering import Steering
from argand.types.errors import InvalidArgument
from tests.numerics.support import noise
from tests.support import assert_close, compiled, interpreted, make_model, on_numpy, on_ort, one_node

every_width = pytest.mark.parametrize("isa", ["avx512", "avx2", "sse4"])


def random_bytes(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8).view(dtype)


@pytest.fixture
def run(monkeypatch):
    def outputs_and_kernels(model, feeds, isa="avx512", **force):
        monkeypatch.setenv("ARGAND_ISA", isa)
        monkeypatch.setenv("ARGAND_GUARD_PAGES", "end")
        session = argand.InferenceSession(model)
        with Steering(force, verify=True):
            outputs = session.run(None, feeds)
        assert not on_numpy(session)
        return outputs, session.explain()

    return outputs_and_kernels


@every_width
@pytest.mark.parametrize(
    ("rows", "depth", "bits", "block", "level", "has_zeros"),
    [
        ((1,), 128, 4, 32, 0, False),
        ((2, 7), 100, 4, 16, 0, True),
        ((1,), 96, 4, 32, 4, True),
        ((13,), 200, 4, 64, 4, False),
        ((3,), 64, 8, 32, 0, True),
        ((3,), 64, 8, 32, 4, True),
        ((2,), 64, 2, 32, 0, False),
    ],
)
def test_fields_of_a_few_bits(run, isa, rows, depth, bits, block, level, has_zeros):
    columns, blocks = 75, -(-depth // block)
    weights = [random_bytes(columns, blocks, block * bits // 8), noise(columns, blocks)]
    weights += [random_bytes(columns, -(-blocks * bits // 8))] * has_zeros
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    model, feeds = one_node(
        "MatMulNBits",
        [noise(*rows, depth), *weights],
        constant=range(1, 1 + len(weights)),
        domain="com.microsoft",
        dynamic=has_zeros,
        **sizes,
    )
    actual, kernels = run(model, feeds, isa)
    assert "narrowcontraction" in kernels
    assert_close(actual, interpreted(model, feeds), 2e-6)
    assert_close(run(model, feeds, isa, narrow_weights=False)[0], actual, 2e-6)
    assert_close(actual, on_ort(model, feeds))


@every_width
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_weights_that_fit_in_16_bits_give_the_same_bits(run, isa, dtype):
    weights = noise(70, 90).astype(dtype).astype(np.float32)
    model, feeds = one_node("MatMul", [noise(9, 70), weights], constant=[1])
    np.testing.assert_array_equal(*(run(model, feeds, isa, halved_weights=x)[0] for x in (True, False)))


@every_width
@pytest.mark.parametrize(
    ("shape", "filters", "groups", "left", "right", "zero"),
    [
        ((2, 8, 9, 7), 20, 1, np.uint8, np.int8, 0),
        ((1, 3, 9, 7), 17, 1, np.int8, np.uint8, 128),
        ((1, 40, 12), 18, 2, np.uint8, np.uint8, 7),
        ((1, 6, 5, 5), 6, 6, np.uint8, np.int8, 0),
    ],
)
def test_integer_convolutions_are_exact(run, isa, shape, filters, groups, left, right, zero):
    rank = len(shape) - 2
    x, w = (
        random_bytes(*shape, dtype=left),
        random_bytes(filters, shape[1] // groups, *[3] * rank, dtype=right),
    )
    window = {"group": groups, "pads": [1, 2] * rank, "strides": [2, 1][:rank]}
    model, feeds = one_node("ConvInteger", [x, w, left(99), right(zero)], constant=[1, 3], **window)
    assert_close(run(model, feeds, isa)[0], interpreted(model, feeds))


@pytest.mark.parametrize(
    ("op", "x", "w", "scale", "attributes", "kernel"),
    [
        ("Conv", (1, 8, 6, 6), (20, 8, 3, 3), {"axis": 0}, {"pads": [1] * 4}, "Integer"),
        ("Gemm", (5, 24), (20, 24), {"axis": 0}, {"transB": 1}, "Integer"),
        ("MatMul", (2, 5, 24), (24, 20), {"axis": 1}, {}, "Integer"),
        ("MatMul", (5, 20), (20, 20), {"axis": 0}, {}, ""),
    ],
)
def test_layers_between_dequantisers(run, op, x, w, scale, attributes, kernel):
    constants = {"w": random_bytes(*w, dtype=np.int8), "ws": noise(20), "b": noise(20), "xs": np.float32(0.3)}
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "xs", "xz"], ["xf"]),
        helper.make_node("DequantizeLinear", ["w", "ws"], ["wf"], **scale),
        helper.make_node(op, ["xf", "wf", "b"][: 2 + (op != "MatMul")], ["y"], **attributes),
    ]
    feeds = {"x": random_bytes(*x)}
    model = make_model(nodes, feeds, ["y"], {**constants, "xz": np.uint8(100)})
    actual, kernels = run(model, feeds)
    assert_close(actual, interpreted(model, feeds), 1e-6)
    assert ("Integer" in kernels) == bool(kernel)


@pytest.mark.parametrize(
    ("channels", "axis", "biases", "message"),
    [(5, 0, 4, "'y/ConvInteger'.*channels"), (3, 6, 4, "axis 6 is out of range"), (3, 0, 1, "'y/Reshape'")],
)
def test_a_malformed_layer_between_dequantisers_is_refused(channels, axis, biases, message):
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "xs"], ["xf"]),
        helper.make_node("DequantizeLinear", ["w", "ws"], ["wf"], axis=axis),
        helper.make_node("Conv", ["xf", "wf", "b"], ["y"]),
    ]
    feeds = {"x": random_bytes(1, channels, 8)}
    constants = {"w": random_bytes(4, 3, 3), "ws": noise(4), "b": noise(biases), "xs": np.float32(0.3)}
    with pytest.raises(InvalidArgument, match=message):
        compiled(make_model(nodes, feeds, ["y"], constants), feeds)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize(
    ("scales", "layout"),
    [
        ((3, 20), {"axis": 0, "block_size": 16}),
        ((1, 20), {"axis": -2, "block_size": 1 << 40}),
        ((20,), {}),
        ((), {}),
        ((1, 1, 1), {"block_size": -2}),
    ],
)
def test_weights_behind_a_dequantiser_stay_narrow(run, dtype, scales, layout):
    steps, zeros = (random_bytes(*shape, 1)[..., 0].astype(dtype) for shape in ((40, 20), scales))
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "scales", "zeros"], ["wf"], **layout),
        helper.make_node("MatMul", ["x", "wf"], ["y"]),
    ]
    feeds = {"x": noise(2, 3, 40)}
    model = make_model(nodes, feeds, ["y"], {"w": steps, "scales": noise(*scales, 1)[..., 0], "zeros": zeros})
    actual, kernels = run(model, feeds)
    assert_close(actual, interpreted(model, feeds), 1e-6)
    assert "narrowcontraction" in kernels


@pytest.mark.parametrize("largest", [64, 65])
def test_bytes_go_in_pairs_without_vnni_only_where_none_can_saturate(run, largest):
    a, b = np.full((3, 40), 255, np.uint8), np.tile(np.int8([largest, -largest]), (40, 9))
    model, feeds = one_node("MatMulInteger", [a, b], constant=[1])
    actual, kernels = run(model, feeds, "avx2")
    assert_close(actual, interpreted(model, feeds))
    assert f"x [{10 if largest == 64 else 20}]" in kernels


@pytest.mark.parametrize(
    ("op", "shapes", "constant"),
    [
        ("MatMul", [(2, 9, 70), (70, 50)], [1]),
        ("MatMul", [(2, 19, 32), (2, 32, 21)], []),
        ("Conv", [(1, 16, 9, 9), (20, 16, 3, 3)], [1]),
    ],
)
def test_products_round_to_bfloat16_only_on_request(op, shapes, constant):
    operands, options = [noise(*shape) for shape in shapes], argand.SessionOptions()
    options.add_session_config_entry("argand.bfloat16_products", "1")
    model, feeds = one_node(op, operands, constant=constant)
    assert_close(compiled(model, feeds), on_ort(model, feeds), 1e-6)
    if host_target().has("avx512bf16"):
        operands = [x.astype(ml_dtypes.bfloat16).astype(np.float32) for x in operands]
    assert_close(compiled(model, feeds, sess_options=options), on_ort(*one_node(op, operands)), 1e-6)
