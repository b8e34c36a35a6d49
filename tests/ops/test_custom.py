"""Operators written in Python, in sessions: their types, attributes, versions and set-up."""

import enum
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import argand
from argand import NodeInfo, State, Subgraph, Tensor, TensorSpec
from argand.model import read_model, write_model
from argand.types.errors import InvalidGraph, Unsupported
from tests.support import assert_close, compiled, interpreted, make_model, one_node, value_info

X = np.array([1.5, -2, 4], np.float32)
T, U = TypeVar("T"), TypeVar("U")
Q = TypeVar("Q", np.int8, np.uint8)

ops = argand.Domain("test", version=3)


@ops.op
def Swap(a: Tensor[T], b: Tensor[U]) -> tuple[Tensor[U], Tensor[T]]:
    return b, a


@ops.op
def Quantize(
    x: Tensor[np.float32], zero: Tensor[Q] | None = None, *, to: type[Q], scale: float = 1
) -> Tensor[Q]:
    return (np.abs(x) / scale).astype(to) + (to(0) if zero is None else zero)


@ops.op
def Decode(x: Tensor[np.uint8]) -> Tensor[np.float32]:
    return x / np.float32(255)


@Decode.overload
def _(x: Tensor[np.uint8]) -> Tensor[np.int8]:
    return x.view(np.int8)


@ops.op
def Which(x: Tensor, *, mode: Literal["a"] = "a") -> Tensor[str]:
    return np.array("general")


@Which.overload
def _(x: Tensor[np.int64], *, mode: Literal["a"] = "a") -> Tensor[str]:
    return np.array("special")


@Which.overload
def _(x: Tensor, *, mode: Literal["b"]) -> Tensor[str]:
    return np.array("b")


@ops.op
def Totals(*xs: Tensor[T]) -> tuple[Tensor[T], ...]:
    return tuple(np.cumsum(xs, axis=0, dtype=xs[0].dtype))


@ops.op
def Backwards(*xs: Tensor) -> tuple[Tensor, ...]:
    return xs[::-1]


@ops.op(since=2)
def Version(x: Tensor) -> Tensor[np.int64]:
    return np.int64(2)


@ops.op(since=3)
def Version_3(x: Tensor) -> Tensor[np.int64]:
    return np.int64(3)


def node(name, inputs, outputs=1, declared=(), **details):
    model, feeds = one_node(name, inputs, outputs, domain="test", **details)
    for output, dtype in zip(model.graph.output, declared):
        output.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return model, feeds


BRAIN, WAVE, TEXT = X.astype(ml_dtypes.bfloat16), X * np.complex64(1j), np.array(["a", "é"], object)
BYTES = np.uint8([0, 255])
CASES = {
    "bfloat16 and complex": (node("Swap", [BRAIN, WAVE], 2), [WAVE, BRAIN]),
    "strings and float16": (node("Swap", [TEXT, np.float16(X)], 2), [np.float16(X), TEXT]),
    "fewer outputs": (node("Swap", [X, BYTES]), [BYTES]),
    "to int8": (node("Quantize", [X], to=TensorProto.INT8, scale=0.5), [np.int8([3, 4, 8])]),
    "to uint8, with a zero": (node("Quantize", [X, BYTES[:1] + 9], to=2), [np.uint8([10, 11, 13])]),
    "optional with an empty name": (node("Quantize", [X, None], to=2), [np.uint8([1, 2, 4])]),
    "declared float32": (node("Decode", [BYTES], declared=[np.float32]), [np.float32([0, 1])]),
    "declared int8": (node("Decode", [BYTES], declared=[np.int8]), [np.int8([0, -1])]),
    "general kernel": (node("Which", [X]), [np.array("general", object)]),
    "narrower kernel": (node("Which", [np.int64(1)]), [np.array("special", object)]),
    "kernel by attribute": (node("Which", [X], mode="b"), [np.array("b", object)]),
    "variadics of one type": (node("Totals", [X, X, X], 3), [X, 2 * X, 3 * X]),
    "mixed variadics": (node("Backwards", [X, TEXT, BRAIN], 3), [BRAIN, TEXT, X]),
    "version 2": (node("Version", [X], version=2), [np.array(2)]),
    "version 3": (node("Version", [X], version=3), [np.array(3)]),
}


@pytest.mark.parametrize("case", CASES)
def test_results(case):
    (model, feeds), expected = CASES[case]
    assert_close(interpreted(model, feeds, ops=[ops]), expected)
    assert_close(compiled(model, feeds, native=False, ops=[ops]), expected)


@pytest.mark.parametrize(
    ("case", "error", "message"),
    [
        (
            node("Decode", [BYTES]),
            InvalidGraph,
            r"\(test::Decode\): two kernels accept \(uint8\)\n"
            r"    \(uint8\) -> float32   test_custom.py:\d+\n"
            r"    \(uint8\) -> int8      test_custom.py:\d+\n"
            r"The model declares no type for output 'y0'. Add it to value_info.",
        ),
        (node("Decode", [X]), InvalidGraph, r"(\n    \(uint8\) -> .*input 'x' is float32.*){2}"),
        (node("Decode", [BYTES], declared=[bool]), InvalidGraph, "'y0' is declared bool, and it gives int8"),
        (node("Quantize", [X]), InvalidGraph, "attribute 'to' is missing"),
        (node("Quantize", [X], to=1), InvalidGraph, r"'to' is 1, and should be .* \(uint8\|int8\)"),
        (node("Quantize", [X, BYTES], to=3), InvalidGraph, "attribute 'to' is 3"),
        (node("Quantize", [X], to=2, scael=1.0), InvalidGraph, r"no attribute 'scael' \(it has: to, scale\)"),
        (node("Swap", [X]), InvalidGraph, "input 'b' is missing"),
        (node("Swap", [X, X], 3), InvalidGraph, "3 outputs, and the most is 2"),
        (node("Totals", [X, BRAIN]), InvalidGraph, r"is bfloat16\[3\], and should be float32"),
        (node("Version", [X], version=1), Unsupported, "does not exist at version 1"),
        (node("Version", [X], version=4), InvalidGraph, r"version 4 .* past Domain\('test', version=3\)"),
        (node("Swop", [X, X]), Unsupported, "unknown operator"),
    ],
)
def test_a_bad_node_fails_at_load(case, error, message):
    with pytest.raises(error, match=message):
        argand.InferenceSession(case[0], ops=[ops])


def test_there_is_no_global_registry():
    with pytest.raises(Unsupported, match="unknown operator"):
        argand.InferenceSession(node("Swap", [X, X])[0])


def test_attributes_of_every_kind():
    seen, local = {}, argand.Domain("test")

    @local.op
    def Everything(
        x: Tensor,
        *,
        i: int,
        flag: bool,
        f: float,
        s: str,
        raw: bytes,
        t: Tensor[np.uint8],
        sparse: Tensor,
        kind: TensorSpec,
        body: Subgraph,
        ints: list[int],
        floats: tuple[float, ...],
        strings: list[str],
        tensors: list[Tensor],
        either: int | list[int],
        absent: str | None = None,
        default: float = 0.25,
    ) -> Tensor:
        seen.update(locals())
        return body(x)[0]

    body = onnx.parser.parse_graph("body (float[3] v) => (float[3] w) { w = Add (v, x0) }")
    stored = numpy_helper.from_array(BYTES, "t")
    plain = {"i": 7, "f": 0.5, "s": "é", "raw": b"\xff", "ints": [1, 2], "strings": ["a"], "either": [4]}
    model, feeds = node(
        "Everything",
        [X],
        **plain,
        flag=1,
        t=stored,
        sparse=helper.make_sparse_tensor(stored, numpy_helper.from_array(np.int64([0, 2])), [3]),
        kind=helper.make_tensor_type_proto(TensorProto.INT8, [2]),
        body=body,
        floats=[1.5],
        tensors=[stored],
    )
    assert_close(compiled(model, feeds, native=False, ops=[local]), [X + X])
    expected = {**plain, "flag": True, "floats": (1.5,), "absent": None, "default": 0.25}
    assert {name: seen[name] for name in expected} == expected
    assert seen["kind"] == TensorSpec(np.dtype(np.int8), (2,))
    assert_close([seen["t"], seen["sparse"], *seen["tensors"]], [BYTES, np.uint8([0, 0, 255]), BYTES])
    assert not seen["t"].flags.writeable


class Mode(enum.Enum):
    FAST = "fast"
    EXACT = "exact"


@pytest.mark.parametrize(
    ("annotation", "given", "expected"),
    [
        (Mode, "exact", Mode.EXACT),
        (Literal[Mode.FAST], "fast", Mode.FAST),
        (np.dtype, TensorProto.FLOAT16, np.dtype(np.float16)),
        (tuple[int, int], [1, 2], (1, 2)),
        (list, ["a"], ["a"]),
        (Mode, "slow", "should be one of 'fast', 'exact'"),
        (tuple[int, int], [1, 2, 3], "should be a list of 2"),
        (Subgraph, 3, "should be a graph"),
    ],
)
def test_an_attribute_arrives_as_it_is_annotated(annotation, given, expected):
    seen, local = [], argand.Domain("test")

    @local.op
    class Op:
        def __call__(self, x: Tensor, *, lambda_: annotation) -> Tensor:
            seen.append(lambda_)
            return x

    case = node("Op", [X], **{"lambda": given, "__made_by": "a tool"})
    if isinstance(expected, str):
        with pytest.raises(InvalidGraph, match=expected):
            interpreted(*case, ops=[local])
        return
    interpreted(*case, ops=[local])
    argand.check_operator(Op, [X], {"lambda_": expected})
    assert {repr(value) for value in seen} == {repr(expected)}


def test_attributes_that_have_no_parameter():
    local = argand.Domain("test")

    @local.op
    def Names(x: Tensor, *, known: int = 1, **others: Any) -> Tensor[str]:
        return sorted(others)

    @local.op
    class Total:
        def __init__(self, **terms: float):
            self.total = sum(terms.values())

        def __call__(self, x: Tensor, *, known: int) -> Tensor[np.float32]:
            return self.total * known

    attributes = {"known": 2, "frame-size": 4, "gain.db": 0.5}
    names, total = (
        interpreted(*node(name, [X], **attributes), ops=[local])[0] for name in ("Names", "Total")
    )
    assert (names.tolist(), total) == (["frame-size", "gain.db"], np.float32(9))


def test_a_list_of_graphs():
    local = argand.Domain("test")

    @local.op
    def Switch(index: Tensor[np.int64], x: Tensor, *, cases: list[Subgraph]) -> Tensor:
        return cases[index]()[0]

    texts = [
        f"g () => (float[3] w) {{ k = Constant <value_float = {k}.0> () w = Mul (x1, k) }}" for k in range(12)
    ]
    model, feeds = node("Switch", [np.int64(10), X], cases=list(map(onnx.parser.parse_graph, texts)))
    rewritten = write_model(read_model(model))
    assert [attribute.type for attribute in rewritten.graph.node[0].attribute] == [onnx.AttributeProto.GRAPHS]
    for source in (model, rewritten):
        assert_close(compiled(source, feeds, native=False, ops=[local]), [10 * X])


def test_a_class_is_set_up_once_for_each_node_at_load():
    set_ups, local = [], argand.Domain("test")

    @local.op
    @dataclass
    class Weigh:
        node: NodeInfo
        power: int = 1
        unused: list[int] = field(default_factory=list)

        def __post_init__(self):
            set_ups.append(self.node.name)
            self.weights = self.node.constants[1] ** self.power

        def __call__(self, x: Tensor[T], weights: Tensor[T], *, shift: float = 0) -> Tensor[T]:
            return x * self.weights + shift

    nodes = [
        helper.make_node("Weigh", ["x", "w"], ["h"], "first", domain="test", power=2),
        helper.make_node("Weigh", ["h", "w"], ["y"], "second", domain="test", shift=1.0),
    ]
    model = make_model(nodes, {"x": X}, ["y"], {"w": X}, dynamic=True, domains={"test": 1})
    session = argand.InferenceSession(model, ops=[local])
    assert set_ups == ["first", "second"]
    for x in (X, X[:1]):
        assert_close(session.run(None, {"x": x}), [x * X**3 + 1])
    assert set_ups == ["first", "second"]


def test_an_override_takes_only_its_own_types():
    overrides = argand.Domain("ai.onnx")

    @overrides.op
    def Add(a: Tensor[np.float32], b: Tensor[np.float32]) -> Tensor[np.float32]:
        return a - b

    for run in (interpreted, lambda *case, **session: compiled(*case, native=False, **session)):
        assert_close(run(*one_node("Add", [X, 3 * X]), ops=[overrides]), [-2 * X])
        assert_close(run(*one_node("Add", [X, 3 * X], constant=[0, 1]), ops=[overrides]), [-2 * X])
        assert_close(run(*one_node("Add", [BYTES, BYTES]), ops=[overrides]), [BYTES + BYTES])


def test_an_override_with_a_wrong_signature_is_not_passed_over():
    overrides = argand.Domain("")

    @overrides.op
    def Cast(x: Tensor, *, too: int) -> Tensor: ...

    with pytest.raises(InvalidGraph, match="no attribute 'to'"):
        argand.InferenceSession(one_node("Cast", [X], to=1)[0], ops=[overrides])


def test_sequences_and_maps():
    local = argand.Domain("test")

    @local.op
    def Values(table: dict[str, Tensor[T]]) -> list[Tensor[T]]:
        return [table[key] for key in sorted(table)]

    model = make_model(
        [helper.make_node("Values", ["m"], ["y"], domain="test")], {}, ["y"], domains={"test": 1}
    )
    table = helper.make_map_type_proto(TensorProto.STRING, value_info("", X).type)
    model.graph.input.append(helper.make_value_info("m", table))
    assert_close(compiled(model, {"m": {"b": X, "a": -X}}, native=False, ops=[local]), [[-X, X]])


def test_state_belongs_to_a_stream():
    local = argand.Domain("test")

    @local.op
    def RunningSum(x: Tensor[T], *, state: State) -> Tensor[T]:
        state["total"] = state.get("total", 0) + x
        return state["total"]

    session = argand.InferenceSession(node("RunningSum", [X])[0], ops=[local])
    first, second = session.stream(), session.stream()
    assert_close([first(X), first(X), second(X), first(X)], [X, 2 * X, X, 3 * X])
    assert_close([session.run(None, {"x0": X})[0] for _ in range(2)], [X, X])
    with pytest.raises(TypeError, match="native code cannot reach"):
        RunningSum.lower(lambda x: x)
