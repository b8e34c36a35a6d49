"""A malformed graph is refused at load, by a message that names the node and the cause."""

import numpy as np
import pytest
from onnx import AttributeProto, helper, parser

import argand
from argand.types.errors import InvalidGraph
from tests.support import assert_close, interpreted

X = np.float32([1, -2])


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
        (model_of("y = Pack <bits = 9> (b)", "uint8[2] b"), r"\(Pack\)"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(InvalidGraph, match=message):
        argand.InferenceSession(model)


def test_a_reference_outside_a_function():
    model = model_of("y = Softmax (x)")
    model.graph.node[0].attribute.append(helper.make_attribute_ref("axis", AttributeProto.INT))
    with pytest.raises(InvalidGraph, match="attribute 'axis'"):
        argand.InferenceSession(model)


def test_nodes_may_come_in_any_order():
    assert_close(interpreted(model_of("y = Neg (z)  z = Abs (x)"), {"x": X}), [-abs(X)])


def test_nodes_of_one_form_keep_their_own_attributes():
    body = "a = LeakyRelu <alpha = 0.5> (x)  b = LeakyRelu <alpha = 0.5> (a)  y = LeakyRelu <alpha = 3.0> (b)"
    assert_close(interpreted(model_of(body), {"x": X}), [np.float32([1, -1.5])])
