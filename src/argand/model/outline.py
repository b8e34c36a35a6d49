"""A model's outline: all that a session tells of it and checks calls against, without weights or operators.

Nodes keep their wiring and their integer attributes, and a subgraph only the names that it captures.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from argand.model.graph import Graph, Model, Node
from argand.types import dtypes
from argand.types.specs import MapSpec, OptionalSpec, SequenceSpec, Spec, TensorSpec

_ABSENT = np.empty(0, np.void)
"""Stands for each constant. Nothing can be computed with it."""

_DESCRIPTION = (
    *("opsets", "metadata", "ir_version", "producer", "producer_version"),
    *("domain", "version", "description", "graph_description", "fingerprint"),
)


def outline_of(graph: Graph) -> Graph:
    nodes = tuple(_node(*_dumped_node(node)) for node in graph.nodes)
    return replace(graph, nodes=nodes, constants=dict.fromkeys(graph.constants, _ABSENT))


def dump_outline(model: Model) -> dict[str, Any]:
    """Of a bound model, in types that JSON holds."""
    graph = model.graph
    typed: dict[str, tuple[Any, list[str]]] = {}
    for name, spec in graph.specs.items():
        typed.setdefault(repr(dumped := _dumped_spec(spec)), (dumped, []))[1].append(name)
    nodes = list(map(_dumped_node, graph.nodes))
    return {name: getattr(model, name) for name in _DESCRIPTION} | {
        "graph": [graph.inputs, graph.outputs, nodes, list(graph.constants), list(typed.values()), graph.name]
    }


def load_outline(document: dict[str, Any]) -> Model:
    inputs, outputs, nodes, constants, typed, name = document["graph"]
    specs: dict[str, Any] = {}
    for dumped, names in typed:
        specs |= dict.fromkeys(names, _spec(dumped))
    nodes = tuple([_node(*node) for node in nodes])
    graph = Graph(tuple(inputs), tuple(outputs), nodes, dict.fromkeys(constants, _ABSENT), specs, name)
    return Model(graph, **{name: document[name] for name in _DESCRIPTION})


def _dumped_node(node: Node) -> list[Any]:
    attributes: dict[str, Any] = {
        name: value for name, value in node.attributes.items() if type(value) is int
    }
    attributes |= {name: graph.captures for name, graph in node.subgraphs.items()}
    return [node.op_type, node.inputs, node.outputs, attributes, node.domain, node.version, node.name]


def _node(op_type: str, inputs: Any, outputs: Any, attributes: dict[str, Any], *rest: Any) -> Node:
    attributes = {name: x if type(x) is int else Graph((), tuple(x), ()) for name, x in attributes.items()}
    return Node(op_type, tuple(inputs), tuple(outputs), attributes, *rest)


def _dumped_spec(spec: Spec | None) -> Any:
    match spec:
        case TensorSpec(dtype, shape):
            return ["tensor", _code(dtype), shape]
        case MapSpec(key, value):
            return ["map", _code(key), _dumped_spec(value)]
        case SequenceSpec(element):
            return ["sequence", _dumped_spec(element)]
        case OptionalSpec(element):
            return ["optional", _dumped_spec(element)]
    return None


def _code(dtype: dtypes.DType | None) -> int | None:
    return None if dtype is None else dtypes.to_onnx(dtype)


def _spec(dumped: Any) -> Spec | None:
    match dumped:
        case ["tensor", code, shape]:
            return TensorSpec(code and dtypes.from_onnx(code), None if shape is None else tuple(shape))
        case ["map", code, value]:
            return MapSpec(code and dtypes.from_onnx(code), _spec(value))
        case ["sequence", element]:
            return SequenceSpec(_spec(element))
        case ["optional", element]:
            return OptionalSpec(_spec(element))
    return None
