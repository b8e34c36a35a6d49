"""The split against the NumPy kernels, which compute on whole complex arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from argand.interpret import Interpreter
from argand.model import bind, read_model
from argand.ops import Domain, Tensor
from argand.ops.catalogue import Catalogue
from argand.rewrite import optimise, split_complex
from argand.types.errors import Unsupported
from tests.complex_support import Sheet, cplx, paired, plain, plain_on_ort, real
from tests.support import assert_close, compiled, interpreted, value_info

A, B, CUBE = cplx(4, 6), cplx(4, 6, seed=1), cplx(2, 4, 6)
INDICES = np.int64([[2, 0, 3], [1, 3, 0]])
UNARY = [
    *("Neg", "Abs", "Sign", "Reciprocal", "Exp", "Log", "Sqrt", "Sigmoid", "Sin", "Cos", "Tan", "Sinh"),
    *("Cosh", "Tanh", "Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"),
]

CASES = [
    *((op, [A], {}) for op in [*UNARY, "Identity", "Shape", "Size", "Flatten", "Transpose", "Trilu"]),
    *((op, [A, cplx(2, 1, 1)], {}) for op in ("Add", "Sub", "Mul", "Div", "Pow")),
    *((op, [A, cplx(6), cplx(2, 1, 1)], {}) for op in ("Sum", "Mean")),
    *(("Cast", [A], {"to": to}) for to in (TensorProto.FLOAT, TensorProto.BOOL, TensorProto.COMPLEX128)),
    ("CastLike", [real(3), A], {}),
    ("Pow", [A, real(6)], {}),
    ("Equal", [A, np.where(real(4, 6) > 0, A, A.conj())], {}),
    ("Where", [real(6) > 0, A, cplx(2, 1, 1)], {}),
    ("MatMul", [CUBE, cplx(6, 3)], {}),
    ("Gemm", [A, B, cplx(4)], {"transB": 1, "alpha": 0.5, "beta": 2.0}),
    ("Einsum", [A, B, CUBE], {"equation": "ij,kj,bkl->bil"}),
    ("Conv", [CUBE, cplx(6, 2, 3), cplx(6)], {"group": 2, "pads": [1, 2]}),
    ("ConvTranspose", [CUBE, cplx(4, 3, 2), cplx(3)], {"strides": [2]}),
    *((op, [CUBE, [-1]], {"keepdims": 0}) for op in ("ReduceSum", "ReduceMean", "ReduceProd")),
    ("ReduceProd", [cplx(2, 3)], {}),
    ("CumSum", [A, -1], {"reverse": 1}),
    ("Reshape", [A, [3, -1]], {}),
    ("Unsqueeze", [A, [-1]], {}),
    ("Squeeze", [cplx(3, 1), [-1]], {}),
    ("Expand", [A, [2, 1, 1]], {}),
    ("Tile", [A, [1, 2]], {}),
    ("Slice", [A, [1], [5], [-1], [2]], {}),
    ("Split", [A], {"axis": -1, "num_outputs": 2, "outputs": 2}),
    ("Concat", [A, cplx(4, 2)], {"axis": -1}),
    ("Pad", [A, [0, 1, 2, 0], cplx()], {}),
    ("Pad", [A, [0, 1, 2, 0]], {"mode": "reflect"}),
    ("Gather", [A, INDICES], {"axis": -1}),
    ("GatherElements", [A, INDICES], {"axis": 1}),
    ("GatherND", [A, INDICES[:, :2]], {}),
    ("Compress", [A, real(6) > 0], {"axis": 1}),
    ("ScatterElements", [A, INDICES, cplx(2, 3)], {"axis": 1, "reduction": "add"}),
    ("ScatterND", [A, INDICES[:, :1], cplx(2, 6)], {}),
    ("DepthToSpace", [cplx(1, 4, 2, 3)], {"blocksize": 2}),
    ("SpaceToDepth", [cplx(1, 1, 4, 6)], {"blocksize": 2}),
    ("ReverseSequence", [A, [1, 2, 3, 4, 2, 1]], {}),
    ("Resize", [A, "", "", [8, 9]], {"mode": "linear"}),
    ("CenterCropPad", [A, [2, 8]], {}),
    ("Col2Im", [cplx(1, 4, 4), [3, 3], [2, 2]], {}),
    ("EyeLike", [A], {"k": 1}),
    ("ConstantOfShape", [np.int64([2, 3])], {"value": numpy_helper.from_array(np.complex64([1 - 2j]))}),
    ("own.Frames", [A], {"size": 3, "hop": 2}),
    ("own.OverlapAdd", [A, 1 + real(6) ** 2], {"hop": 2}),
]


def bound(model, *domains):
    return bind(read_model(model.SerializeToString()), Catalogue(domains)).graph


def operators(graph):
    return [node.op_type for node in graph.walk()]


def complex_nodes(graph):
    """The operators that still take or give a complex value."""
    names = {name for name, spec in graph.specs.items() if "complex" in str(spec)}
    return {node.op_type for node in graph.nodes if not names.isdisjoint(node.inputs + node.outputs)}


def check_split(sheet, tolerance=1e-5, opset=18):
    model = sheet.model(opset=opset)
    graph = split_complex(bound(model))
    assert complex_nodes(graph) <= {"Real", "Imag", "Complex", "Identity"}
    expected = interpreted(model, sheet.feeds)
    assert_close(Interpreter(graph).run([sheet.feeds[name] for name in graph.inputs]), expected, tolerance)
    return expected


def operand(sheet, z, form):
    """`z`, or one part of it, made in such a way that the pass can know the other part to be zero."""
    if form == "constant":
        return sheet.constant(z)
    if form == "whole":
        return sheet.feed(z)
    lifted = sheet.node("Cast", z.real.copy(), to=helper.np_dtype_to_tensor_dtype(z.dtype))
    return lifted if form == "real" else sheet.node("Mul", lifted, sheet.constant(z.dtype.type(1j)))


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_rules_agree_with_the_kernels_and_run_on_ort(op, inputs, attributes):
    sheet = Sheet().case(op, *inputs, **attributes)
    expected = check_split(sheet)
    assert_close(plain_on_ort(sheet.model(), sheet.feeds), list(map(paired, expected)))


# A product with i has a real part whose sign of zero the pass does not keep, and these have cuts there.
_CUT_ON_IMAGINARY_AXIS = ("Atan", "Asinh")


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
@settings(max_examples=12)
@given(data=st.data())
def test_rules_hold_whichever_parts_are_zero(op, inputs, attributes, data):
    forms = st.sampled_from(
        ["whole", "real", "constant"] + ["imaginary"] * (op not in _CUT_ON_IMAGINARY_AXIS)
    )
    dtype = data.draw(st.sampled_from([np.complex64, np.complex128]))
    sheet = Sheet()
    operands = [
        operand(sheet, x.astype(dtype), data.draw(forms)) if np.iscomplexobj(x) else x for x in inputs
    ]
    check_split(sheet.case(op, *operands, **attributes))


@settings(max_examples=40)
@given(data=st.data())
def test_random_expressions(data):
    sheet = Sheet()
    shapes, forms = (
        st.sampled_from([(), (3,), (2, 1), (2, 3)]),
        st.sampled_from(["whole", "real", "imaginary", "constant"]),
    )
    values = [
        operand(sheet, cplx(*data.draw(shapes), dtype=np.complex128, seed=seed), data.draw(forms))
        for seed in range(3)
    ]
    for op in data.draw(
        st.lists(st.sampled_from(["Add", "Sub", "Mul", "Neg", "Tanh", "Sign"]), min_size=1, max_size=6)
    ):
        operands = [
            data.draw(st.sampled_from(values)) for _ in range(2 if op in ("Add", "Sub", "Mul") else 1)
        ]
        values.append(sheet.node(op, *operands))
    check_split(sheet.case("Add", values[-1], values[0]), 1e-9)


@pytest.mark.parametrize("exponent", [0, 1, 2, 5, -1, -3, 0.5, -0.5, 0.3, 2 + 1j, 1j])
def test_constant_exponents(exponent):
    sheet = Sheet()
    base = np.append(A, np.complex64(0)) if exponent.real > 0 or exponent == 0 else A
    check_split(sheet.case("Pow", base, sheet.constant(np.complex64(exponent))))


@pytest.mark.parametrize("op", ["Sqrt", "Log", "Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"])
def test_the_sign_of_zero_chooses_the_side_of_a_cut(op):
    sides = [
        complex(*pair) for x in (-2, -0.5, 0.5, 2) for zero in (0.0, -0.0) for pair in ((x, zero), (zero, x))
    ]
    sheet = Sheet().case(op, np.complex64(sides))
    (expected,) = check_split(sheet)
    assert_close(plain_on_ort(sheet.model(), sheet.feeds), [paired(expected)])


def test_operators_of_later_opsets():
    z = np.complex64([1 + 2j, complex(1, np.nan), complex(-np.inf, 1)])
    sheet = Sheet().case("IsNaN", z).case("IsInf", z, detect_positive=0).case("CumProd", A, 1, exclusive=1)
    check_split(sheet, opset=26)


def test_large_arguments_give_finite_results():
    z = np.complex64([200 + 1j, -200 + 2j, -60 + 0j])
    sheet = Sheet().case("Tanh", z).case("Sigmoid", z).case("Sqrt", z * np.float32(1e36))
    graph = split_complex(bound(sheet.model()))
    wide = z.astype(np.complex128)
    expected = np.tanh(wide), 1 / (1 + np.exp(-wide)), np.sqrt(wide * 1e36)
    for actual, wanted in zip(Interpreter(graph).run(list(sheet.feeds.values())), expected):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize(
    ("op", "forms", "counted", "count"),
    [
        ("MatMul", ("whole", "whole"), "MatMul", 4),
        ("MatMul", ("real", "whole"), "MatMul", 2),
        ("MatMul", ("real", "imaginary"), "MatMul", 1),
        ("Conv", ("whole", "constant"), "Conv", 3),
        ("Conv", ("real", "constant"), "Conv", 2),
        ("Mul", ("whole", "real"), "Mul", 2),
        ("Add", ("whole", "real"), "Add", 1),
        ("Div", ("whole", "real"), "ComplexDiv", 0),
        ("Exp", ("imaginary",), "Exp", 0),
        ("Transpose", ("real",), "Transpose", 1),
    ],
)
def test_no_work_is_spent_on_a_zero_part(op, forms, counted, count):
    sheet = Sheet()
    sheet.case(op, *(operand(sheet, cplx(3, 3, 3), form) for form in forms))
    assert operators(optimise(bound(sheet.model()))).count(counted) == count


def test_the_transform_of_a_real_signal_is_a_real_transform():
    sheet = Sheet()
    z = operand(sheet, A, "real")
    sheet.case("own.FFT", *sheet.parts(z), [9], axes=[1], outputs=2)
    check_split(sheet)
    assert [op for op in operators(optimise(bound(sheet.model()))) if "FFT" in op] == ["RealFFT"]


def test_a_real_graph_is_left_alone():
    graph = bound(Sheet().case("Neg", real(3)).model())
    assert split_complex(graph) is graph


def subgraph(nodes, inputs, outputs):
    nodes = [helper.make_node(op, reads.split(), [made]) for op, reads, made in nodes]
    infos = [value_info(name, array) for name, array in inputs.items()]
    return helper.make_graph(nodes, "body", infos, [ValueInfoProto(name=name) for name in outputs])


def branches(sheet, taken):
    z, x = sheet.feed(A), operand(sheet, B, "real")
    then = subgraph([("Mul", f"{z} {z}", "square"), ("Abs", z, "size")], {}, ["square", "size"])
    otherwise = subgraph([("Identity", x, "same"), ("Abs", x, "other")], {}, ["same", "other"])
    return sheet.case("If", np.bool_(taken), outputs=2, then_branch=then, else_branch=otherwise)


def loop(sheet):
    steps = [("Mul", f"z {sheet.feed(A)}", "next"), ("Abs", "z", "size"), ("Identity", "on", "still")]
    body = subgraph(steps, {"i": np.int64(0), "on": np.bool_(1), "z": A}, ["still", "next", "size", "next"])
    return sheet.case("Loop", 3, sheet.constant(True), operand(sheet, B, "real"), outputs=3, body=body)


def scan(sheet):
    steps = [("Mul", "z item", "next"), ("Neg", "x", "minus"), ("Neg", "next", "opposite")]
    body = subgraph(steps, {"z": A[0], "item": A[0], "x": real(4)}, ["next", "opposite", "minus"])
    lists = {"scan_input_axes": [0, 1], "scan_input_directions": [1, 0], "scan_output_axes": [1, 0]}
    return sheet.case("Scan", A[0], B, real(4, 4), outputs=3, body=body, num_scan_inputs=2, **lists)


@pytest.mark.parametrize("make", [lambda s: branches(s, True), lambda s: branches(s, False), loop, scan])
def test_control_flow_carries_parts(make):
    sheet = make(Sheet())
    expected = check_split(sheet)
    assert_close(compiled(sheet.model(), sheet.feeds, native=False), expected)
    assert_close(plain_on_ort(sheet.model(), sheet.feeds), list(map(paired, expected)))


def test_a_node_with_no_rule_is_given_whole_values():
    sheet = Sheet()
    sequence = sheet.node("SequenceConstruct", sheet.node("Exp", A), sheet.constant(B))
    sheet.case("Neg", sheet.node("SequenceAt", sequence, 0))
    sheet.case("ScatterND", A, [[1]], B[:1], reduction="mul")
    assert_close(compiled(sheet.model(), sheet.feeds, native=False), interpreted(sheet.model(), sheet.feeds))
    with pytest.raises(Unsupported, match=r"SequenceConstruct.*no rule"):
        plain(sheet.model())


def test_a_users_operator_is_given_whole_values():
    ops = Domain("")

    @ops.op
    def Exp(z: Tensor[np.complex64]) -> Tensor[np.complex64]:
        return z.conj()

    sheet = Sheet()
    sheet.case("Neg", sheet.node("Exp", sheet.node("Mul", A, B)))
    assert_close(compiled(sheet.model(), sheet.feeds, native=False, ops=[ops]), [-(A * B).conj()])


def test_inputs_and_constants_may_be_outputs():
    sheet = Sheet()
    sheet.outputs += [sheet.feed(A), sheet.constant(B)]
    assert_close(compiled(sheet.model(), sheet.feeds, native=False), [A, B])
    assert_close(plain_on_ort(sheet.model(), sheet.feeds), [paired(A), paired(B)])


def test_the_standard_form_declares_a_last_axis_of_two():
    model = Sheet().case("Exp", A).model(dynamic=True)
    model.graph.output[0].CopyFrom(value_info(model.graph.output[0].name, A))
    graph = bound(plain(model))
    ports = [str(graph.specs[name]) for name in graph.inputs + graph.outputs]
    assert ports == ["float32[x0_0,x0_1,2]", "float32[4,6,2]"]
