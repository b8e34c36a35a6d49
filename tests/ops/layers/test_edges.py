"""What ORT cannot vouch for: other layouts and dtypes, empty and extreme inputs, and refusals."""

from functools import partial

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import argand
from tests.ops.layers import recipes
from tests.ops.layers.cases import Case, Draw, check, refuses
from tests.support import assert_close, compiled, interpreted, on_ort, one_node

DRAW = Draw(0)
noise = DRAW.noise
ENGINES = pytest.mark.parametrize(
    "engine", [interpreted, partial(compiled, native=False)], ids=["NumPy", "native"]
)


def complex_noise(*shape):
    return noise(*shape) + 1j * noise(*shape)


def on_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


BEYOND_ORT = {
    "einsum sorts capitals first": Case("Einsum", [noise(2, 3), noise(3, 4)], {"equation": "Ba,aA"}),
    "einsum broadcasts": Case("Einsum", [noise(2, 1, 3), noise(1, 4, 3)], {"equation": "...i,...i"}),
    "einsum of int8": Case("Einsum", [DRAW.integers((3, 3), -5, 5, np.int8)] * 2, {"equation": "ij,jk"}),
    "matmul of int64": Case("MatMul", [DRAW.integers((3, 3), 0, 1 << 30)] * 2),
    "gemm of int32": Case("Gemm", [DRAW.integers((3, 3), -9, 9, np.int32)] * 3, {"alpha": 2.0}),
    "conv pads a dilated kernel": Case(
        "Conv", [noise(1, 2, 9), noise(3, 2, 3)], {"auto_pad": "SAME_LOWER", "dilations": [2], "strides": [2]}
    ),
    "attention in a window": Case(
        "Attention", [noise(1, 2, 5, 4)] * 3, {"left_window_size": 1, "right_window_size": 2}, opset=25
    ),
    "attention on a partly filled cache": Case(
        "Attention",
        [noise(2, 4, 3, 4), noise(2, 2, 6, 4), noise(2, 2, 6, 4), None, None, None, np.array([2, 5])],
        {"is_causal": 1},
        opset=24,
    ),
    "columns to a line": Case(
        "Col2Im", [noise(1, 6, 4), np.array([7]), np.array([3])], {"pads": [2, 1], "strides": [2]}, [1, 2]
    ),
    "grouped products": Case(
        "GroupedMatMul", [noise(5, 3), noise(4, 3, 6), DRAW.integers((5, 2), 0, 2), noise(4, 6)], opset=29
    ),
    "resize of three axes": Case(
        "Resize", [noise(3, 4, 5), None, np.float32([1.5, 0.5, 2])], {"mode": "cubic"}, [2]
    ),
}


@ENGINES
@pytest.mark.parametrize("name", BEYOND_ORT)
def test_agrees_with_onnx_reference(name, engine):
    case = BEYOND_ORT[name]
    check(case, engine(*case.model()), on_reference(*case.model()), 1e-5)


EXTREME = {
    "product with no depth": Case("MatMul", [noise(2, 0), noise(0, 3)]),
    "convolution of no images": Case("Conv", [noise(0, 2, 5), noise(3, 2, 3)]),
    "pooling of no images": Case("MaxPool", [noise(0, 2, 5)], {"kernel_shape": [2]}),
    "pooling of int8": Case(
        "MaxPool", [DRAW.integers((1, 2, 5), -128, -100, np.int8)], {"kernel_shape": [3], "pads": [1, 1]}
    ),
    "softmax of nothing": Case("Softmax", [noise(2, 0)]),
    "softmax with a mask": Case("Softmax", [np.float32([[-np.inf, 1e30, 1e30], [0, -np.inf, -1]])]),
    "log-softmax with ties": Case("LogSoftmax", [np.float32([[5, 5, 5], [-1e4, 0, 0]])]),
    "log-softmax of infinity": Case("LogSoftmax", [np.float32([[np.inf, 1, 2], [-np.inf, 1, 2]])]),
    "no regions": Case("RoiAlign", [noise(1, 2, 4, 4), noise(0, 4), np.zeros(0, np.int64)], opset=16),
    "region of no area": Case(
        "RoiAlign", [noise(1, 2, 4, 4), np.ones((1, 4), np.float32), np.array([0])], opset=16
    ),
    "resize of uint8": Case(
        "Resize",
        [DRAW.integers((1, 1, 5, 5), 0, 255, np.uint8), None, np.float32([1, 1, 2, 2])],
        {"mode": "linear"},
        [2],
    ),
    "transpose of a long kernel": Case(
        "ConvTranspose", [noise(2, 5, 3), noise(5, 1, 64)], {"strides": [16]}, [1]
    ),
}


@ENGINES
@pytest.mark.parametrize("name", EXTREME)
def test_extreme_inputs_agree_with_ort(name, engine):
    case = EXTREME[name]
    check(case, engine(*case.model()), on_ort(*case.model()), 1e-5)


@ENGINES
@pytest.mark.parametrize("recipe", [recipes.rnn, recipes.gru, recipes.exotic_lstm])
def test_batch_first_layout_only_moves_axes(recipe, engine):
    case = recipe(Draw(3))
    expected = [np.moveaxis(y, -2, 0) for y in on_ort(*case.model())]
    case.inputs = [
        x.swapaxes(0, 1) if at in (0, 5, 6) and x is not None else x for at, x in enumerate(case.inputs)
    ]
    case.attributes["layout"], case.opset = 1, 14
    check(case, engine(*case.model()), expected, 1e-5)


@ENGINES
def test_an_empty_sequence_keeps_the_state(engine):
    state = noise(1, 2, 3)
    case = Case("GRU", [noise(0, 2, 4), noise(1, 9, 4), noise(1, 9, 3), None, None, state], outputs=2)
    assert_close(engine(*case.model()), [noise(0, 1, 2, 3), state])


@ENGINES
def test_a_fully_masked_query_gives_zeros(engine):
    mask = np.array([[False, False], [True, False]])
    q, v = noise(1, 1, 2, 4), noise(1, 1, 2, 4)
    (y,) = engine(*Case("Attention", [q, q, v, mask], opset=23).model())
    assert_close(y[0, 0], np.stack([np.zeros(4, np.float32), v[0, 0, 0]]))


@ENGINES
def test_wild_coordinates_read_nothing(engine):
    grid = np.float32([[[[1e30, 0], [0, -1e12], [np.inf, 0], [np.nan, 0]]]])
    (y,) = engine(*Case("GridSample", [noise(1, 1, 3, 3), grid], {"mode": "nearest"}).model())
    assert_close(y, np.zeros((1, 1, 1, 4), np.float32))


def test_nearest_resize_takes_strings():
    case = Case("Resize", [np.array(["a", "b"], object), None, np.float32([1.5])], {"nearest_mode": "floor"})
    assert interpreted(*case.model())[0].tolist() == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("op", "left", "right", "attributes"),
    [
        ("MatMul", (2, 3), (3, 4), {}),
        ("Gemm", (2, 3), (4, 3), {"transB": 1, "alpha": 0.5}),
        ("Einsum", (2, 3), (3, 3), {"equation": "ij,jj->i"}),
        ("Conv", (1, 2, 7), (3, 2, 3), {"pads": [1, 0]}),
        ("ConvTranspose", (1, 2, 7), (2, 3, 3), {"strides": [2]}),
    ],
)
def test_complex_products_are_four_real_ones(op, left, right, attributes):
    def real(a, b):
        return on_ort(*Case(op, [a, b], attributes).model())[0]

    a, b = complex_noise(*left), complex_noise(*right)
    expected = (
        real(a.real, b.real) - real(a.imag, b.imag) + 1j * (real(a.real, b.imag) + real(a.imag, b.real))
    )
    assert_close(interpreted(*Case(op, [a, b], attributes).model()), [expected])


IMAGE, FILTERS = noise(1, 2, 5, 5), noise(4, 2, 3, 3)
LAYER = [noise(3, 2, 4), noise(1, 5, 4), noise(1, 5, 5)]
REFUSALS = [
    (Case("MatMul", [noise(2, 3), noise(4, 2)]), "differ in length"),
    (Case("Gemm", [noise(2, 3), noise(3, 2), noise(3)]), "C does not broadcast"),
    (Case("Det", [noise(2, 3)]), "square"),
    (Case("GroupedMatMul", [noise(1, 3), noise(2, 3, 3), np.array([[-1]])], opset=29), "out of range"),
    (Case("Einsum", [noise(2, 3)], {"equation": "i,j"}), "2 terms for 1 inputs"),
    (Case("Einsum", [noise(2, 3)], {"equation": "ii"}), "differ in size"),
    (Case("Einsum", [noise(2, 3)], {"equation": "ij->k"}), "no input has"),
    (Case("Einsum", [noise(2, 3)], {"equation": "i$"}), "should be letters"),
    (Case("Conv", [IMAGE, FILTERS], {"group": 2}), "channels"),
    (Case("Conv", [IMAGE, FILTERS], {"strides": [0, 1]}), "'strides' is"),
    (Case("Conv", [IMAGE, FILTERS], {"pads": [1, 1]}), "'pads' has 2 elements"),
    (Case("Conv", [IMAGE, FILTERS], {"dilations": [3, 3]}), "longer than the input"),
    (Case("Conv", [IMAGE, FILTERS], {"kernel_shape": [2, 2]}), "kernel_shape"),
    (Case("Conv", [IMAGE, FILTERS, noise(3)]), "one element for each channel"),
    (Case("ConvTranspose", [IMAGE, noise(2, 1, 1, 1)], {"pads": [3] * 4}), "leave nothing"),
    (Case("MaxPool", [IMAGE], {"kernel_shape": [2]}), "1 spatial axes"),
    (Case("MaxUnpool", [noise(1, 1, 1), np.array([[[9]]])], {"kernel_shape": [2]}), "out of"),
    (Case("Softmax", [IMAGE], {"axis": 4}), "axis 4 is out of range"),
    (Case("GroupNormalization", [IMAGE, noise(2), noise(2)], {"num_groups": 3}), "3 groups"),
    (Case("LayerNormalization", [IMAGE, noise(4)]), "scale does not broadcast"),
    (Case("RNN", LAYER, {"hidden_size": 4}), "W does not suit"),
    (Case("RNN", LAYER, {"activations": ["Swish"]}), "not an activation"),
    (Case("RNN", [*LAYER, None, np.int32([1, 4])]), "longer than X"),
    (Case("Attention", [noise(1, 2, 4)] * 3, opset=23), "number of heads"),
    (Case("Attention", [noise(1, 3, 2, 4), *[noise(1, 2, 2, 4)] * 2], opset=23), "not a multiple"),
    (Case("Resize", [IMAGE]), "either 'scales' or 'sizes'"),
    (Case("Resize", [IMAGE, None, np.float32([1, 1, 0, 2])]), "positive"),
    (Case("Resize", [IMAGE, None, None, np.array([2, 2])]), "one element for each axis"),
    (Case("Resize", [noise(0), None, None, np.array([2])]), "empty axis"),
    (Case("GridSample", [IMAGE, noise(1, 2, 2, 3)]), "2 coordinates"),
    (Case("RoiAlign", [IMAGE, noise(1, 4), np.array([1])]), "batch index"),
    (Case("NonMaxSuppression", [noise(1, 3, 4), noise(1, 1, 2)]), "the boxes must be"),
]


@pytest.mark.parametrize(("case", "reason"), REFUSALS, ids=[f"{case.op}: {why}" for case, why in REFUSALS])
def test_refusal_names_the_node_and_the_cause(case, reason):
    refuses(case, reason)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("MaxPool", {"strides": [1]}),
        ("MaxPool", {"strides": [3], "dilations": [2], "kernel_shape": [4]}),
        ("AveragePool", {"strides": [2], "pads": [1, 0], "count_include_pad": 1}),
        ("AveragePool", {"strides": [3], "ceil_mode": 1}),
        ("LpPool", {"strides": [2]}),
    ],
)
def test_pooling_an_input_shorter_than_the_window_agrees_with_ort(op, attributes):
    attributes = {"kernel_shape": [7], **attributes}
    model, _ = one_node(op, [noise(1, 2, 9)], 1 + (op == "MaxPool"), dynamic=True, **attributes)
    session, stride = argand.InferenceSession(model), attributes["strides"][0]
    shortest = 8 - 2 * stride - sum(attributes.get("pads", ()))
    for length in range(11, shortest - 1, -1):
        feeds = {"x0": noise(1, 2, length)}
        assert_close(interpreted(model, feeds), on_ort(model, feeds))
        assert_close(session.run(None, feeds), on_ort(model, feeds))
    with pytest.raises(ValueError, match="longer than the input"):
        session.run(None, {"x0": noise(1, 2, shortest - 1)})


def test_an_average_of_no_windows_is_compiled_at_a_fixed_length():
    model, feeds = one_node("AveragePool", [noise(1, 2, 4)], kernel_shape=[7], strides=[2], pads=[1, 0])
    assert_close(argand.InferenceSession(model).run(None, feeds), on_ort(model, feeds))
