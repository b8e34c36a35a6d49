"""From a model with complex values and `ai.argand` nodes to one that any runtime can load."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from argand.lift.bodies import has_body, points_of, write_body
from argand.model import Function, Graph, Model, Node, bind
from argand.model.draft import OPSETS, Draft, distinctly_named
from argand.ops import Domain
from argand.ops.catalogue import Catalogue
from argand.ops.domains import own
from argand.rewrite.complex import split_complex
from argand.rewrite.prune import prune
from argand.types import dtypes
from argand.types.errors import Unsupported
from argand.types.specs import Spec, dtype_of, without_shape

_FIRST_IR_WITH_FUNCTIONS = 8


def standard_form(model: Model, ops: Iterable[Domain] = (), shapes: Mapping[str, Any] | None = None) -> Model:
    """The model as plain ONNX, given the domains of any custom operators. It must be at opset 18.

    A complex input or output becomes a real one with a last axis of 2, and each `ai.argand` node calls a
    model-local function. `shapes` is as for `split_complex`.
    """
    if model.opsets.get("", OPSETS[""]) != OPSETS[""]:
        raise Unsupported(f"the standard form is at opset {OPSETS['']}, and the model at {model.opsets['']}")
    functions: dict[str, Function] = {}
    graph = prune(bind(model, Catalogue(ops)).graph)
    points = {
        node.outputs[0]: points_of(node, graph, shapes.get(node.inputs[0]))
        for node in graph.walk()
        if shapes and node.domain == own.name
    }
    graph = split_complex(graph, portable=True, shapes=shapes)
    opsets = {"": OPSETS[""], **{node.domain: node.version for node in graph.walk() if node.domain}}
    if used := [node.call.operator for node in graph.walk() if node.call and node.domain == own.name]:
        # The oldest that will do, so that earlier releases of Argand still run their own kernels.
        opsets[own.name] = max(operator.since for operator in used)
    graph = _with_calls(graph, ChainMap(), functions, points)
    return replace(
        model,
        graph=graph,
        opsets=opsets,
        functions=tuple(functions.values()),
        ir_version=max(model.ir_version, _FIRST_IR_WITH_FUNCTIONS) if functions else model.ir_version,
    )


def _with_calls(
    graph: Graph,
    outer: ChainMap[str, Spec],
    functions: dict[str, Function],
    points: Mapping[str, Sequence[int]],
) -> Graph:
    """`points` has the lengths of Fourier nodes, by their first outputs."""
    specs = outer.new_child(dict(graph.specs))
    nodes = []
    for node in graph.nodes:
        if node.domain == own.name and has_body(node):
            node = _call(node, specs, functions, points.get(node.outputs[0], ()))
        nodes.append(node.with_subgraphs(lambda subgraph: _with_calls(subgraph, specs, functions, points)))
    return replace(graph, nodes=distinctly_named(nodes))


def _call(
    node: Node, specs: Mapping[str, Spec], functions: dict[str, Function], points: Sequence[int]
) -> Node:
    """A bound `ai.argand` node as a call of one of `functions`, made for its dtypes and attributes.

    The body reads every input and returns none as it is, for ORT refuses functions that do otherwise.
    Each has a name of its own, for ORT 1.18 to 1.26 ignore overloads and run the wrong one.
    """
    assert node.call
    reads, makes = (tuple(filter(None, names)) for names in (node.inputs, node.outputs))
    if makes != node.outputs[: len(makes)]:
        raise Unsupported(f"{node}: an output before the last is left out. Name it")
    types = (str(without_shape(specs.get(name))) for name in reads)
    settings = (f"{name}_{_spelt(value)}" for name, value in sorted(node.attributes.items()))
    points = () if dtype_of(specs.get(reads[0])) == dtypes.FLOAT64 else points
    name = "_".join([node.op_type, *types, f"to_{len(makes)}", *settings, *(f"of_{n}" for n in points)])
    if name not in functions:
        d, formals = Draft(), node.call.operator.kernels[0].inputs
        d.origin = None
        inputs = [
            d.term(dtype_of(specs.get(x)), each.name) if x else None for x, each in zip(node.inputs, formals)
        ]
        outputs = write_body(d, node, inputs, points)
        body = prune(d.scope.graph((x.name for x in inputs if x), (x.name for x in outputs), node.op_type))
        functions[name] = Function(name, own.name, body, {"": OPSETS[""]}, dict.fromkeys(node.attributes))
    return replace(node, op_type=name, inputs=reads, outputs=makes, overload="")


def _spelt(attribute: object) -> str:
    """An attribute's value as part of an identifier."""
    items = attribute if isinstance(attribute, tuple | list) else [attribute]
    return "_".join(map(str, items)).replace("-", "m")
