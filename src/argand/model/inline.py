"""Function calls: finding the body that a node stands for, and making a copy of it for that node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import onnx

from argand.model.definitions import defaults_of, schema_of
from argand.model.graph import Function, Graph, Model, Node, Reference
from argand.model.read import read_function
from argand.model.tensors import TensorReader
from argand.model.write import write_node, write_spec
from argand.ops.catalogue import Catalogue
from argand.ops.domains import own
from argand.types import interrupt, limits
from argand.types.errors import InvalidGraph
from argand.types.specs import Spec


class Inliner:
    """Replaces the calls of a model's own functions, but for those to `keep`. It knows no operators."""

    def __init__(self, model: Model, keep: Callable[[Node], object]) -> None:
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._keep, self._nodes, self.calls = keep, 0, 0
        _check_expansion(model.graph, self._callee)

    def function(self, node: Node) -> Function | None:
        return self._functions.get((node.domain, node.op_type, node.overload))

    def _callee(self, node: Node) -> Function | None:
        found = self.function(node)
        return None if found is None or self._keep(node) else found

    def flat(self, graph: Graph, depth: int = 0) -> Graph:
        # The count made beforehand sees neither ONNX's own bodies nor subgraphs passed to a function.
        self._nodes += len(graph.nodes)
        _check_extent(graph, self._nodes, depth)
        nodes: list[Node] = []
        inner: dict[str, Spec] = {}
        for node in graph.nodes:
            if function := self._callee(node):
                body = self.body(node, function, depth + 1)
                nodes += body.nodes
                inner.update(body.specs)
            else:
                nodes.append(node.with_subgraphs(lambda subgraph: self.flat(subgraph, depth + 1)))
        return replace(graph, nodes=tuple(nodes), specs={**inner, **graph.specs})

    def body(self, call: Node, function: Function, depth: int) -> Graph:
        """What stands in place of a node, by any function."""
        self.calls += 1
        return self.flat(instantiate(function, call, f"{call.op_type}#{self.calls}/"), depth)


def general_name(node: Node) -> str:
    """Its operator's. A function of `ai.argand` is named for one use of that, as in `FFT_float32_...`."""
    return node.op_type.partition("_")[0] if node.domain == own.name else node.op_type


def has_kernel(catalogue: Catalogue, node: Node) -> bool:
    return catalogue.find(node.domain, general_name(node), node.version) is not None


def _check_extent(graph: Graph, nodes: int, depth: int) -> None:
    if depth > limits.NESTING:
        raise InvalidGraph(
            f"{graph.name!r} is nested past the limit of {limits.NESTING} subgraphs and function calls. "
            "A function may not call itself"
        )
    if nodes > limits.NODES:
        raise InvalidGraph(f"with its functions inlined, the model is past the limit of {limits.NODES} nodes")


def _check_expansion(main: Graph, callee: Callable[[Node], Function | None]) -> None:
    """Refuse a model that inlining would take past a limit. Counting is instant, and inlining is not."""
    counts: dict[Graph, int] = {}

    def count(graph: Graph, depth: int) -> int:
        if graph not in counts:
            _check_extent(graph, 0, depth)
            inner = [subgraph for node in graph.nodes for subgraph in node.subgraphs.values()]
            inner += [function.body for function in map(callee, graph.nodes) if function]
            counts[graph] = len(graph.nodes) + sum(count(each, depth + 1) for each in inner)
            _check_extent(graph, counts[graph], depth)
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
        elif actual and formal not in body.defined:
            raise InvalidGraph(f"{call}: the function that it calls does not make {actual!r}")
        elif actual:
            names[formal] = actual
    given = {**function.attributes, **call.attributes}

    def as_called(node: Node) -> dict[str, Any]:
        values = {
            key: given.get(x.name) if isinstance(x, Reference) else x for key, x in node.attributes.items()
        }
        return {
            "attributes": {key: value for key, value in values.items() if value is not None},
            "name": f"{call.name or call.op_type}/{node.name or node.op_type}",
        }

    copy = body.renamed(lambda name: names.get(name, name and prefix + name), as_called)
    return replace(copy, nodes=(*copy.nodes, *repeated))
