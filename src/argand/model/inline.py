"""Function calls: finding the body that a node stands for, and making a copy of it for that node."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import onnx

from argand.model.definitions import defaults_of, schema_of
from argand.model.graph import Function, Graph, Node, Reference
from argand.model.read import read_function
from argand.model.tensors import TensorReader
from argand.model.write import write_node, write_spec
from argand.types import interrupt, limits
from argand.types.errors import InvalidGraph
from argand.types.specs import Spec


def check_extent(graph: Graph, nodes: int, depth: int) -> None:
    if depth > limits.NESTING:
        raise InvalidGraph(
            f"{graph.name!r} is nested past the limit of {limits.NESTING} subgraphs and function calls. "
            "A function may not call itself"
        )
    if nodes > limits.NODES:
        raise InvalidGraph(f"with its functions inlined, the model is past the limit of {limits.NODES} nodes")


def check_expansion(main: Graph, callee: Callable[[Node], Function | None]) -> None:
    """Refuse a model that inlining would take past a limit. Counting is instant, and inlining is not."""
    counts: dict[Graph, int] = {}

    def count(graph: Graph, depth: int) -> int:
        if graph not in counts:
            check_extent(graph, 0, depth)
            inner = [subgraph for node in graph.nodes for subgraph in node.subgraphs.values()]
            inner += [function.body for function in map(callee, graph.nodes) if function]
            counts[graph] = len(graph.nodes) + sum(count(each, depth + 1) for each in inner)
            check_extent(graph, counts[graph], depth)
        return counts[graph]

    count(main, 0)


def standard_function(node: Node, inputs: Sequence[Spec | None]) -> Function | None:
    """The body by which ONNX itself defines a node's operator, if it has one."""
    if not (schema := schema_of(node)):
        return None
    tailored = schema.has_context_dependent_function
    versions = (
        schema.context_dependent_function_opset_versions if tailored else schema.function_opset_versions
    )
    if not versions:
        return None
    version = max((version for version in versions if version <= node.version), default=min(versions))
    if tailored:
        types = [(write_spec(spec) or onnx.TypeProto()).SerializeToString() for spec in inputs]
        call = write_node(node).SerializeToString()
        try:
            body = schema.get_context_dependent_function_with_opset_version(version, call, types)
        except Exception as error:  # Whatever ONNX's C++ throws.
            interrupt.pass_on(error)
            raise InvalidGraph(f"{node}: {error}") from None
    else:
        body = schema.get_function_with_opset_version(version)
    if not body:
        raise InvalidGraph(f"{node}: its attributes or input types do not suit ONNX's definition of it")
    # A body in another domain may use standard operators without importing them.
    opsets = {"": onnx.defs.onnx_opset_version(), node.domain: version}
    function = read_function(onnx.FunctionProto.FromString(body), opsets, TensorReader(None))
    return replace(function, attributes=defaults_of(schema))


def instantiate(function: Function, call: Node, prefix: str) -> Graph:
    """A function's body as `call` uses it. Its own names gain `prefix`, and it makes the call's outputs."""
    body = function.body
    if any(call.inputs[len(body.inputs) :]) or any(call.outputs[len(body.outputs) :]):
        raise InvalidGraph(f"{call} has more inputs or outputs than the function that it calls")
    names = dict.fromkeys(body.inputs, "") | dict(zip(body.inputs, call.inputs))
    repeated = []
    for formal, actual in zip(body.outputs, call.outputs):
        if actual and formal in names:
            repeated.append(Node("Identity", (names[formal],), (actual,), version=function.opsets.get("", 1)))
        elif actual:
            names[formal] = actual
    copy = _copy(
        body,
        lambda name: names.get(name, name and prefix + name),
        {**function.attributes, **call.attributes},
        call.name or call.op_type,
    )
    return replace(copy, nodes=(*copy.nodes, *repeated))


def _copy(graph: Graph, rename: Callable[[str], str], attributes: Mapping[str, Any], path: str) -> Graph:
    def attribute(value: Any) -> Any:
        if isinstance(value, Graph):
            return _copy(value, rename, attributes, path)
        return attributes.get(value.name) if isinstance(value, Reference) else value

    def node(old: Node) -> Node:
        given = {name: new for name, value in old.attributes.items() if (new := attribute(value)) is not None}
        inputs, outputs = tuple(map(rename, old.inputs)), tuple(map(rename, old.outputs))
        return replace(
            old, inputs=inputs, outputs=outputs, attributes=given, name=f"{path}/{old.name or old.op_type}"
        )

    return Graph(
        tuple(map(rename, graph.inputs)),
        tuple(map(rename, graph.outputs)),
        tuple(map(node, graph.nodes)),
        {rename(name): array for name, array in graph.constants.items()},
        {rename(name): spec for name, spec in graph.specs.items()},
        graph.name,
    )
