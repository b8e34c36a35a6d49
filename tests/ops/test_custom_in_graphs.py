"""Users' operators among the rest of a model: in subgraphs and functions, as overrides, and on threads."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np
import onnx.parser
import pytest

import argand
from argand import NodeInfo, Subgraph, Tensor
from tests.support import assert_close, compiled, interpreted

X = np.float32([1, -2, 3])
T = TypeVar("T")

ops, overrides = argand.Domain("test"), argand.Domain("")


@ops.op
def Scale(x: Tensor[T], *, k: float = 2) -> Tensor[T]:
    return x * k


@ops.op
def NativeScale(x: Tensor[T], *, k: float = 2) -> Tensor[T]:
    return x * k


NativeScale.lower(lambda x, k: x * k)


@ops.op
def Untyped(x: Tensor, *, to: np.dtype) -> Tensor:
    return x.astype(to)


@ops.op
def Narrow(x: Tensor) -> Tensor[np.int8]:
    return np.int8(x)


@Narrow.overload
def _(x: Tensor) -> Tensor[np.int16]:
    return np.int16(x)


@ops.op(pure=False)
class Count:
    def __init__(self):
        self.turns = itertools.count()

    def __call__(self) -> Tensor[np.int64]:
        return next(self.turns)


@ops.op
def Weights(*xs: Tensor, node: NodeInfo) -> Tensor[np.int64]:
    return list(node.constants)


@ops.op
def Reverse(xs: list[Tensor[T]]) -> list[Tensor[T]]:
    xs.reverse()
    return xs


@ops.op
def IsEmpty(x: Tensor | None) -> Tensor[bool]:
    return x is None


@ops.op
def Apply(x: Tensor[T], *, body: Subgraph) -> Tensor[T]:
    scratch = x.copy()
    (result,) = body(scratch, 1)
    scratch[:] = 0
    return result


@ops.op
def OnlyDoubles(x: Tensor[np.float64]) -> Tensor[np.float64]:
    return x


@ops.op
def Fail(x: Tensor) -> Tensor:
    raise KeyError("missing")


@overrides.op
def Cast(x: Tensor[np.float32], *, to: type[np.int8]) -> Tensor[np.int8]:
    return np.clip(x, 0, 1).astype(to)


@overrides.op
def Cos(x: Tensor[np.float32]) -> Tensor[np.float32]:
    return x


@overrides.op
def HannWindow(size: Tensor[np.int32]) -> Tensor[np.float32]:
    return np.ones(size, np.float32)


def model_of(outputs, nodes, function=""):
    imports = 'opset_import: ["": 21, "test": 1]'
    function = function and f'<domain: "test", {imports}> {function}'
    return onnx.parser.parse_model(
        f"<ir_version: 10, {imports}> g (float[n] x) => ({outputs}) "
        f"<int64 three = {{3}}, int32 two = {{2}}, bool yes = {{1}}> {{ {nodes} }} {function}"
    )


def branching(output, nodes):
    branch = f"b () => ({output}) {{ {nodes} }}"
    return model_of("y", f"y = If (yes) <then_branch = {branch}, else_branch = {branch}>")


CASES = {
    "in a loop": (
        model_of(
            "y, turns",
            """y, turns = Loop (three, yes, x) <body = b (int64 i, bool go, float[n] v) => (go, w, turn) {
                u = test.Scale (v)  w = test.NativeScale (u)  turn = test.Count () }>""",
        ),
        [64 * X, np.arange(3)],
    ),
    "chosen by a branch's output": (branching("int16[n] o", "o = test.Narrow (x)"), [np.int16(X)]),
    "weights of the outer graph": (branching("o", "o = test.Weights (x, three)"), [np.int64([1])]),
    "attributes of a function": (
        model_of(
            "y",
            "h = test.F <a = 3.0> (x)  y = test.F (h)",
            "F <a> (i) => (o) { o = test.Scale <k: float = @a> (i) }",
        ),
        [6 * X],
    ),
    "chosen by a function's caller": (
        model_of("int8[n] y", "y = test.F (x)", "F (i) => (o) { o = test.Narrow (i) }"),
        [np.int8(X)],
    ),
    "a complex result that nothing declares": (
        model_of("y", "z = test.Untyped <to = 14> (x)  w = test.NativeScale (z)  y = Mul (z, w)"),
        [np.complex64(2 * X * X)],
    ),
    "a sequence changed in place": (
        model_of(
            "y, z",
            """n = Neg (x)  s = SequenceConstruct (x, n)  r = test.Reverse (s)
            y = ConcatFromSequence <axis = 0> (r)  z = ConcatFromSequence <axis = 0> (s)""",
        ),
        [np.hstack([-X, X]), np.hstack([X, -X])],
    ),
    "optionals": (
        model_of(
            "y, z",
            "a = Optional <type = float[3]> ()  b = Optional (x)  y = test.IsEmpty (a)  z = test.IsEmpty (b)",
        ),
        [np.array(True), np.array(False)],
    ),
    "a body that gives a view": (
        model_of("y", "y = test.Apply <body = b (v, float k) => (w) { w = Transpose (v) }> (x)"),
        [X],
    ),
    "a body given a number": (
        model_of("y", "y = test.Apply <body = b (v, float k) => (w) { w = Add (x, k) }> (x)"),
        [X + 1],
    ),
    "an override, for types known only at run": (
        model_of(
            "y, z",
            """a = test.Untyped <to = 1> (x)  b = test.Untyped <to = 11> (x)
            y = Cast <to = 3> (a)  z = Cast <to = 3> (b)""",
        ),
        [np.int8([1, 0, 1]), np.int8(X)],
    ),
    "an override passes on attributes that it lacks": (
        model_of("y", "y = Cast <to = 6, saturate = 0> (x)"),
        [np.int32(X)],
    ),
    "an override of a standard function, which ignores other overrides": (
        model_of("y, z", "y = HannWindow (two)  z = HannWindow (three)"),
        [np.float32([1, 1]), np.float32([0, 0.75, 0.75])],
    ),
    "an override of the model's function": (
        model_of("y", "y = test.OnlyDoubles (x)", "OnlyDoubles (i) => (o) { o = Neg (i) }"),
        [-X],
    ),
}


@pytest.fixture(params=[interpreted, partial(compiled, native=False)], ids=["interpreted", "compiled"])
def run(request):
    return partial(request.param, feeds={"x": X}, ops=[ops, overrides])


@pytest.mark.parametrize("case", CASES)
def test_results(run, case):
    model, expected = CASES[case]
    assert_close(run(model), expected)


def test_an_exception_in_a_subgraph_keeps_its_type(run):
    with pytest.raises(KeyError, match=r"In node that makes 'o' \(test::Fail\)"):
        run(branching("o", "o = test.Fail (x)"))


def test_one_session_serves_many_threads():
    model = model_of("y", "a = Neg (x)  b = test.Scale (a)  c = test.NativeScale (b)  y = Add (c, a)")
    session = argand.InferenceSession(model, ops=[ops])
    feeds = [np.arange(step % 5 + 1, dtype=np.float32) + step for step in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session.run(None, {"x": x})[0], feeds))
    assert_close(results, [-5 * x for x in feeds])
