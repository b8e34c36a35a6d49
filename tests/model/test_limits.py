"""Each limit is tried at its value and just past it, under caps on memory and time."""

import re
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import argand
from argand.model import bind, read_model
from argand.ops.catalogue import Catalogue
from argand.rewrite import optimise
from argand.types import limits
from argand.types.errors import ArgandError
from tests.fuzz.capped import capped
from tests.support import compiled, interpreted, make_model

X = {"x": np.float32([1, 2])}
RUNS = {"interpreter": interpreted, "compiler": lambda model, feeds: compiled(model, feeds, native=False)}
on_both_engines = pytest.mark.parametrize("engine", RUNS)


def attempt(engine, build, *arguments):
    """The first output of the model that `build` makes, or the message of its refusal."""
    try:
        return RUNS[engine](build(*arguments), X)[0].tolist()
    except ArgandError as error:
        return str(error)


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), [output], **attributes)


def calling(bodies):
    """A model that calls function 0. Each body lists the functions that it calls in turn; `None` is Neg."""
    model = make_model([node("F0", "x", "y", domain="local")], X, ["y"], domains={"local": 1})
    for number, callees in enumerate(bodies):
        steps = [("Neg", "") if callee is None else (f"F{callee}", "local") for callee in callees]
        nodes = [node(op, f"v{at}", f"v{at + 1}", domain=domain) for at, (op, domain) in enumerate(steps)]
        made = helper.make_function(
            "local", f"F{number}", ["v0"], [f"v{len(nodes)}"], nodes, model.opset_import
        )
        model.functions.append(made)
    return model


def one_node_too_many():
    return calling([[1] * 1000, [None] * (limits.NODES // 1000 - 1)])


def doubling():
    return calling([*([level + 1] * 2 for level in range(60)), [None]])


def flat():
    """Repeated fields add up when messages are joined."""
    one = onnx.GraphProto(node=[node("Neg", "x", "y")]).SerializeToString()
    model = make_model([], X, ["y"])
    model.graph.MergeFromString(one * (limits.NODES + 1))
    return model.SerializeToString()


@pytest.mark.parametrize("build", [one_node_too_many, doubling, flat])
def test_nodes(build):
    assert f"past the limit of {limits.NODES} nodes" in capped(attempt, "compiler", build, seconds=5)


def nested_calls(depth):
    return calling([*([level + 1] for level in range(depth - 1)), [None]])


def nested_branches(depth):
    """Built from the outside in, because protobuf cannot copy so deep a message."""
    model = make_model(
        [node("ReduceMax", "x", "top"), node("Cast", "top", "c", to=TensorProto.BOOL)], X, ["y0"]
    )
    graph = model.graph
    for level in range(depth):
        other = helper.make_graph([], "else", [], [onnx.ValueInfoProto(name="x")])
        graph.node.append(node("If", "c", f"y{level}", else_branch=other))
        graph = graph.node[-1].attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name=f"y{level + 1}")
    graph.node.append(node("Neg", "x", f"y{depth}"))
    return model


@on_both_engines
@pytest.mark.parametrize("build", [nested_calls, nested_branches])
def test_nesting(engine, build):
    assert capped(attempt, engine, build, limits.NESTING) == [-1, -2]
    for depth in (limits.NESTING + 1, 2000):
        assert f"nested past the limit of {limits.NESTING}" in capped(attempt, engine, build, depth)


def test_a_file_nested_deeper_than_protobuf_reads():
    with pytest.raises(ValueError, match="nested past protobuf's limit"):
        argand.InferenceSession(nested_branches(40).SerializeToString())


@pytest.mark.parametrize("bodies", [[[0]], [[1], [0]], [[None, 1, 1], [0, 0]]])
def test_recursion(bodies):
    assert "may not call itself" in capped(attempt, "compiler", calling, bodies, seconds=5)


def through(op, numbers, last="Size"):
    nodes = [node(op, "x numbers", "grown"), node(last, "grown", "y")]
    return make_model(nodes, X, ["y"], {"numbers": np.array(numbers)})


def stored(shape):
    model = make_model([node("Size", "w", "y")], X, ["y"])
    model.graph.initializer.add(name="w", data_type=TensorProto.UINT8, dims=shape, raw_data=b"1")
    return model


def sparse(size):
    model = make_model([node("Size", "w", "y")], X, ["y"])
    values, indices = (
        helper.make_tensor("w", kind, [1], [1]) for kind in (TensorProto.UINT8, TensorProto.INT64)
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [size]))
    return model


@on_both_engines
def test_rank(engine):
    refusal = f"rank {limits.RANK + 1} is past the limit"
    assert capped(attempt, engine, stored, [1] * limits.RANK) == 1
    assert refusal in capped(attempt, engine, stored, [1] * (limits.RANK + 1))
    assert capped(attempt, engine, through, "Reshape", [2] + [1] * (limits.RANK - 1)) == 2
    assert refusal in capped(attempt, engine, through, "Reshape", [2] + [1] * limits.RANK)


@on_both_engines
def test_tensor_bytes(engine):
    rows, refusal = limits.TENSOR_BYTES // X["x"].nbytes, f"past the limit of {limits.TENSOR_BYTES} bytes"
    assert capped(attempt, engine, through, "Expand", [rows, 1]) == 2 * rows
    assert refusal in capped(attempt, engine, through, "Expand", [rows + 1, 1], "ReduceSum")
    assert refusal in capped(attempt, engine, stored, [limits.TENSOR_BYTES + 1])
    assert refusal in capped(attempt, engine, sparse, limits.TENSOR_BYTES + 1)


def sized_by_data(factors):
    """`x` repeated `factors` times along new axes, as the run alone can know."""
    nodes = [
        node("ReduceMin", "x", "least"),
        node("Cast", "least", "one", to=TensorProto.INT64),
        node("Mul", "one factors", "shape"),
        node("Expand", "x shape", "y"),
    ]
    return make_model(nodes, X, ["y"], {"factors": np.array([*factors, 1])})


@on_both_engines
@pytest.mark.parametrize(
    "factors", [[2**32, 2**32], [2**61], [2**62, 4], [2**63 - 1], [2**31] * 3, [-(2**63)]]
)
def test_sizes_do_not_overflow(engine, factors):
    assert re.search(r"\(Expand\)|not enough memory", capped(attempt, engine, sized_by_data, factors))


@on_both_engines
@pytest.mark.parametrize(
    ("build", "arguments"),
    [(through, ("Tile", [2**35], "Neg")), (sized_by_data, ([2**35],)), (sparse, (2**38,))],
)
def test_impossible_memory_is_an_error(engine, build, arguments):
    assert re.search("allocate|not enough memory", capped(attempt, engine, build, *arguments))


def left_unfolded(nodes, constants):
    """The operators that remain once a model is loaded, and the bytes of its constants."""
    model = make_model(
        nodes, {}, [each.output[0] for each in nodes if each.output[0].startswith("y")], constants
    )
    graph = optimise(bind(read_model(model), Catalogue()).graph)
    return [each.op_type for each in graph.nodes], sum(array.nbytes for array in graph.constants.values())


def tiles(count, size):
    nodes = [node("Tile", "pair times", f"y{at}") for at in range(count)]
    return nodes, {"pair": np.uint8([1, 2]), "times": [size // 2]}


def test_size_of_a_folded_constant():
    largest = limits.FOLDED_BYTES + 10  # It may grow by the limit, from the size of its inputs.
    assert capped(left_unfolded, *tiles(1, largest)) == ([], largest)
    assert capped(left_unfolded, *tiles(1, largest + 2)) == (["Tile"], 10)


@pytest.mark.slow
def test_size_of_all_folded_constants():
    most = limits.FOLDED_TOTAL // limits.FOLDED_BYTES + 1
    left, size = capped(left_unfolded, *tiles(100, limits.FOLDED_BYTES))
    assert (len(left), size) == (100 - most, most * limits.FOLDED_BYTES + 10)


def peak_growth(function, *arguments):
    tracemalloc.start()
    return function(*arguments)[0], tracemalloc.get_traced_memory()[1]


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        tiles(1, 2**30),
        ([node("Range", "a b c", "y")], {"a": 0.0, "b": 1.0, "c": 1e-8}),
        ([node("Add", "a b", "y")], {"a": np.ones((2**14, 1), np.float32), "b": np.ones(2**14, np.float32)}),
        ([node("ConstantOfShape", "a", "zeros"), node("ReduceSum", "zeros", "y")], {"a": [2**37]}),
    ],
)
def test_loading_does_not_compute_what_it_will_not_keep(nodes, constants):
    left, peak = capped(peak_growth, left_unfolded, nodes, constants)
    assert left == [each.op_type for each in nodes]
    assert peak < limits.FOLDED_BYTES


def test_folding_lets_go_of_what_it_has_used():
    chain = [node("Neg", f"v{at}", f"v{at + 1}") for at in range(20)]
    nodes = [node("Tile", "pair times", "v0"), *chain, node("Slice", "v20 zero step", "y")]
    constants = {"pair": np.float32([1, 2]), "times": [2**21], "zero": [0], "step": [1]}
    left, peak = capped(peak_growth, left_unfolded, nodes, constants)
    assert (left, peak < 4 * 2**24) == ([], True)
