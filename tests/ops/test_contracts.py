"""What a user's operator is held to, and what it may count on: inference, results, errors and arrays."""

import math
import traceback
from typing import TypeVar

import numpy as np
import pytest
from onnx import helper

import argand
from argand import Tensor, TensorSpec
from argand.types.errors import InvalidGraph, RuntimeException
from tests.support import assert_close, make_model, one_node

X = np.array([[1.5, -2, 4, 0, 7, 3]], np.float32)
Float = TypeVar("Float", np.float32, np.float64)
Level = argand.GraphOptimizationLevel


@pytest.fixture(params=[Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL], ids=["interpreted", "compiled"])
def options(request):
    options = argand.SessionOptions()
    options.graph_optimization_level = request.param
    return options


def operator_of(body, result=Tensor[np.float32], rule=None):
    def Op(x: Tensor) -> result:
        return body(x)

    operator = argand.Domain("test").op(Op)
    if rule:
        operator.infer(rule)
    return operator


def session_of(operator, options=None, outputs=1, **details):
    model, _ = one_node("Op", [X], outputs, domain="test", **details)
    model.graph.node[0].name = "front/op"
    return argand.InferenceSession(model, options, ops=[operator.domain])


def between(operator, before, after, options=None):
    nodes = [
        helper.make_node(before, ["x"], ["a"]),
        helper.make_node("Op", ["a"], ["b"], domain="test"),
        helper.make_node(after, ["b"], ["y"]),
    ]
    model = make_model(nodes, {"x": X}, ["y", "a"], dynamic=True, domains={"test": 1})
    return argand.InferenceSession(model, options, ops=[operator.domain])


def even_only(x):
    if x.shape[-1] % 2:
        raise ValueError("the width must be even")
    return TensorSpec(np.float64, x.shape)


@pytest.mark.parametrize(
    ("rule", "fixed", "dynamic"),
    [
        (lambda x: TensorSpec(np.float64, (*x.shape, 2)), [1, 6, 2], ["x0_0", "x0_1", 2]),
        (lambda x: TensorSpec("float64", [2 * x.shape[1] + 1]), [13], ["2*x0_1 + 1"]),
        (lambda x: TensorSpec(np.float64, (None, x.ndim)), [None, 2], [None, 2]),
        (even_only, [1, 6], []),
    ],
)
def test_inference_gives_types_at_load(rule, fixed, dynamic):
    operator = operator_of(None, Tensor, rule)
    for is_dynamic, shape in ((False, fixed), (True, dynamic)):
        (output,) = session_of(operator, dynamic=is_dynamic).get_outputs()
        assert (output.type, output.shape or []) == ("tensor(double)", shape)


def test_inference_gives_the_dtype_where_not_even_the_rank_is_declared():
    def rule(x):
        batch, _, _ = x.shape
        return TensorSpec(np.int8, [batch])

    assert between(operator_of(None, Tensor, rule), "Neg", "Abs").get_outputs()[0].type == "tensor(int8)"


def test_inference_may_refuse_an_input(options):
    operator = operator_of(np.float64, Tensor, even_only)
    session = session_of(operator, options, dynamic=True)
    assert_close(session.run(None, {"x0": X}), [np.float64(X)])
    with pytest.raises(ValueError, match="the width must be even"):
        session.run(None, {"x0": X[:, :3]})
    with pytest.raises(ValueError, match=r"the width must be even\nIn the set-up of node .*test::Op"):
        argand.InferenceSession(one_node("Op", [X[:, :3]], domain="test")[0], ops=[operator.domain])


def test_sizes_that_depend_on_data(options):
    operator = operator_of(lambda x: x[x > 0], rule=lambda x: TensorSpec(shape=[None]))
    session = between(operator, "Neg", "Sqrt", options)
    for x in (X, -X, X * 0):
        assert_close(session.run(["y"], {"x": x}), [np.sqrt(-x[x < 0])])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda x: TensorSpec(np.int8), "gives int8 for output 'y0', which must be float32"),
        (lambda x: x.shape, "gives 1, and should give a TensorSpec"),
        (lambda x: TensorSpec(shape=[x.shape[1] / 2]), r"the shape \[3.0\]. A size is a whole number"),
        (lambda x: (), "gives 0 outputs"),
    ],
)
def test_a_wrong_inference_fails_at_load(rule, message):
    with pytest.raises(InvalidGraph, match=f"front/op.*{message}"):
        session_of(operator_of(None, rule=rule))


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (operator_of(np.float64), "'y0' it returned float64, and should return float32"),
        (operator_of(np.int8, Tensor[Float]), r"returned int8, and should return float32\|float64"),
        (operator_of(np.int8, Tensor, lambda x: x), "returned int8, and should return float32"),
        (operator_of(np.ravel, rule=lambda x: x), r"float32\[6\], and its inference says float32\[1,6\]"),
        (operator_of(lambda x: None), "returned None"),
        (operator_of(lambda x: (x, x)), "a tuple, and its signature says one output"),
        (operator_of(lambda x: x, tuple[Tensor, Tensor]), "its signature says a tuple"),
        (operator_of(lambda x: (x, x), tuple[Tensor, ...]), "2 outputs, and the node has 1"),
        (operator_of(lambda x: x.astype(object), Tensor[str]), "holds a float, where only strings may be"),
        (operator_of(lambda x: [x, np.int8(x)], list[Tensor[np.float32]]), r"returned sequence\(int8\)"),
        (operator_of(lambda x: 1.5, Tensor[np.int8]), "returned float64, and should return int8"),
        (operator_of(lambda x: {1: x, "a": x}, dict[int, Tensor]), r"returned map\(string"),
        (operator_of(lambda x: {(1, 2): x}, dict), "neither a string nor an integer"),
    ],
)
def test_a_wrong_result_fails_at_run(options, operator, message):
    session = session_of(operator, options)
    with pytest.raises(RuntimeException, match=rf"node 'front/op' \(test::Op\): .*{message}"):
        session.run(None, {"x0": X})


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (1.5, np.array(1.5, np.float32)),
        ([[1, 2]], np.int8([[1, 2]])),
        ([], np.array([], object)),
        (["a\0"], np.array(["a\0"], object)),
        (X.astype(">f4"), X),
    ],
)
def test_plain_python_results_take_the_promised_dtype(options, result, expected):
    operator = operator_of(lambda x: result, Tensor[expected.dtype])
    assert_close(session_of(operator, options).run(None, {"x0": X}), [expected])


@pytest.mark.parametrize("constant", [(), (0,)])
def test_an_exception_keeps_its_type_and_traceback_and_gains_the_node(options, constant):
    class Overheated(Exception): ...

    def overheat(x):
        raise Overheated("too hot")

    session = session_of(operator_of(overheat), options, constant=constant)
    with pytest.raises(Overheated) as caught:
        session.run(None, {} if constant else {"x0": X})
    assert traceback.extract_tb(caught.tb)[-1].name == "overheat"
    assert caught.value.__notes__ == ["In node 'front/op' (test::Op). Its inputs are (float32[1,6])."]


def test_inputs_are_read_only(options):
    session = session_of(operator_of(lambda x: np.negative(x, out=x)), options)
    with pytest.raises(ValueError, match="read-only"):
        session.run(None, {"x0": X.copy()})


@pytest.mark.parametrize("before", ["Identity", "Transpose", "Neg"])
def test_a_kept_input_never_changes(options, before):
    kept = []
    session = between(operator_of(lambda x: kept.append((x, x.copy())) or x), before, "Neg", options)
    feed = X.copy()
    for _ in range(3):
        for result in session.run(None, {"x": np.broadcast_to(feed, feed.shape)}):
            result[...] = math.nan
        feed += 1
    assert len(kept) == 3
    assert_close(*map(list, zip(*kept)))


def test_results_never_alias_what_a_kernel_keeps(options):
    buffer, local = np.zeros_like(X), argand.Domain("test")

    @local.op
    def Double(x: Tensor[np.float32]) -> Tensor[np.float32]:
        return np.multiply(x, 2, out=buffer)

    nodes = [helper.make_node("Double", [a], [b], domain="test") for a, b in ("xy", "yz")]
    model = make_model(nodes, {"x": X}, ["y", "z"], domains={"test": 1})
    results = argand.InferenceSession(model, options, ops=[local]).run(None, {"x": X})
    assert_close(results, [2 * X, 4 * X])
    assert all(result.flags.writeable and not np.shares_memory(result, buffer) for result in results)
