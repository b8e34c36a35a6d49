"""A malformed graph is refused at load, by a message that names the node and the cause."""

import numpy as np
import pytest
from onnx import AttributeProto, helper, parser

import argand
from argand.types.errors import InvalidGraph
from tests.support import assert_close, interpreted

X = np.float32([1, -2])
BRANCHES = """y = If (c) <then_branch = t () => (float[2] a) { a = Neg (x) },
    else_branch = e () => (float[2] b, float[2] b) { b = Abs (x) }>"""


def model_of(body, inputs="float[2] x", functions=""):
    opsets = '<ir_version: 10, opset_import: ["": 29, "local": 1]>'
    return parser.parse_model(f"{opsets} g ({inputs}) => (float[2] y) {{ {body} }} {functions}")


def function(text):
    return f'<domain: "local", opset_import: ["": 29]> {text}'


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (model_of("y = Neg (z)"), "reads 'z', which is no input"),
        (model_of("y = Neg (x)  y = Abs (x)"), "'y' is made twice"),
        (model_of("x = Neg (x)  y = Abs (x)"), "'x', which is already defined"),
        (model_of("y = Neg (z)  z = Abs (y)"), "cycle"),
        (model_of("z = Neg (x)"), "output 'y' .* is made by no node"),
        (model_of("y = Neg (x)", "float[2] x, float[2] x"), "two inputs of one name"),
        (model_of("y = Softmax <axis = 0, axis = 1> (x)"), "two attributes of one name"),
        (model_of("a = Softmax <axis = 0> (x)  y = Softmax <axis = 0.0> (a)"), "'y'.* attribute 'axis'"),
        (model_of("a = Add (x, x)  y = Add (a, n)", "float[2] x, int64 n"), "'y'.* is int64"),
        (model_of("y = Constant <value_int = 1.5> ()"), "needs one output and one of"),
        (model_of("y = Constant <value_floats = 1.5> ()"), "needs one output and one of"),
        (
            model_of("y = local.F (x)", functions=function("F (a) => (b) { c = Neg (a) }")),
            "does not make 'y'",
        ),
        (model_of(BRANCHES, "bool c, float[2] x"), "its else_branch has 2 outputs, and should have 1"),
        (model_of("y = OneHot (x, n, x)", "float[2] x, complex64 n"), "'depth' is complex64"),
        (model_of("y = Pack <bits = 9> (b)", "uint8[2] b"), r"\(Pack\)"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(InvalidGraph, match=message):
        argand.InferenceSession(model)


@pytest.mark.parametrize(
    "attribute",
    [
        helper.make_attribute_ref("axis", AttributeProto.INT),
        AttributeProto(name="axis", type=AttributeProto.TYPE_PROTO),
        AttributeProto(name="axis", i=1),
    ],
)
def test_an_attribute_with_no_value(attribute):
    model = model_of("y = Softmax (x)")
    model.graph.node[0].attribute.append(attribute)
    with pytest.raises(InvalidGraph, match="attribute 'axis'"):
        argand.InferenceSession(model)


def test_nodes_may_come_in_any_order():
    assert_close(interpreted(model_of("y = Neg (z)  z = Abs (x)"), {"x": X}), [-abs(X)])


def test_nodes_of_one_form_keep_their_own_attributes():
    body = "a = LeakyRelu <alpha = 0.5> (x)  b = LeakyRelu <alpha = 0.5> (a)  y = LeakyRelu <alpha = 3.0> (b)"
    assert_close(interpreted(model_of(body), {"x": X}), [np.float32([1, -1.5])])


def test_a_wrong_dtype_is_told_the_right_ones():
    model = model_of("y = Softmax (x)", "complex64[2] x")
    with pytest.raises(InvalidGraph, match=r"is complex64\[2\], and should be \S*float32\|"):
        argand.InferenceSession(model)
