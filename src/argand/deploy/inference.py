"""Each node of a graph, with what a release of ONNX Runtime works out of its values as it loads."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from argand.deploy.releases import Release
from argand.model import Graph, Node
from argand.model.definitions import constant_of, schema_of
from argand.model.inference import REFUSALS, infer_node
from argand.model.order import in_order
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.errors import InvalidGraph
from argand.types.specs import Spec, TensorSpec, contradicts, dtype_of, merged, shape_of, without_shape


@dataclass(frozen=True)
class Typed:
    """A node, with what is known of its values."""

    node: Node
    inputs: Sequence[Spec | None]
    outputs: Sequence[Spec | None]
    constants: Sequence[Array | None]
    """Of the inputs."""
    error: str = ""
    """Why ONNX's definition of the operator does not admit the node."""
    contradictions: Mapping[str, tuple[Spec, Spec]] = field(default_factory=dict)
    """For each output whose declaration cannot be true, that and the inferred type."""


def infer(graph: Graph, release: Release) -> tuple[Graph, list[Typed]]:
    """The graph in order and with the types that follow, and each of its nodes, subgraphs included."""
    inference = _Inference(release)
    return inference.graph(graph, (), ChainMap(), ChainMap()), inference.nodes


class _Inference:
    def __init__(self, release: Release) -> None:
        self.release = release
        self.nodes: list[Typed] = []

    def graph(
        self, graph: Graph, given: Sequence[Spec | None], outer: ChainMap[str, Any], known: ChainMap[str, Any]
    ) -> Graph:
        types = outer.new_child({name: TensorSpec(x.dtype, x.shape) for name, x in graph.constants.items()})
        constants = known.new_child({**graph.constants, **dict.fromkeys(graph.inputs)})
        for name, spec in zip(graph.inputs, [*given, *[None] * len(graph.inputs)]):
            types[name] = merged(graph.specs.get(name), spec) or types.maps[0].get(name)
        nodes = []
        for node in in_order(graph.nodes, types.__contains__):
            inputs, arrays = ([scope.get(name) for name in node.inputs] for scope in (types, constants))
            passed = _passed_in(node, inputs) if node.subgraphs else []
            node = node.with_subgraphs(partial(self.graph, given=passed, outer=types, known=constants))
            typed = self._typed(node, inputs, arrays, [graph.specs.get(name) for name in node.outputs])
            types.update({name: spec for name, spec in zip(node.outputs, typed.outputs) if name})
            constants.update({name: _constant_of(node) for name in node.outputs if name})
            self.nodes.append(typed)
            nodes.append(node)
        specs = {name: spec for name in (*types.maps[0], *graph.outputs) if (spec := types.get(name))}
        return replace(graph, nodes=tuple(nodes), specs=specs)

    def _typed(self, node: Node, inputs: list[Any], arrays: list[Any], declared: list[Spec | None]) -> Typed:
        outputs, error = self._by_table(node, inputs), ""
        if node.subgraphs:
            outputs = _passed_out(node)
        elif (array := _constant_of(node)) is not None:
            outputs = [TensorSpec(array.dtype, array.shape)] * len(node.outputs)
        elif _has_rule(node):
            try:
                outputs = [a or b for a, b in zip(_by_rule(node, inputs, arrays), outputs)]
            except REFUSALS as raised:
                error = re.sub(r"\[\w+\] |\s*==> Context.*", "", str(raised), flags=re.DOTALL).strip()
        listed = zip(node.outputs, declared, outputs)
        wrong = {name: (a, b) for name, a, b in listed if a and b and contradicts(a, b)}
        results = [merged(a, b) if name else None for name, a, b in zip(node.outputs, declared, outputs)]
        return Typed(node, inputs, results, arrays, error, wrong)

    def _by_table(self, node: Node, inputs: Sequence[Spec | None]) -> list[Spec | None]:
        """An output has the dtype of the first input with its type parameter."""
        if not (kernels := self.release.kernels(node)):
            return [None] * len(node.outputs)
        parameters = kernels.parameters(len(inputs), len(node.outputs))
        ports = reversed(list(zip(parameters, map(dtype_of, inputs))))
        bound = {key: dtype for key, dtype in ports if dtype is not None}
        return [TensorSpec(bound[key]) if key in bound else None for key in parameters[len(inputs) :]]


def depends_on(typed: Typed, names: Container[str]) -> bool:
    """Whether a node's shape rule reads the contents of any of these constants."""
    node = typed.node
    hidden = [None if name in names else array for name, array in zip(node.inputs, typed.constants)]
    if typed.error or node.subgraphs or not any(name in names for name in node.inputs) or not _has_rule(node):
        return False
    seen, blind = (_by_rule(node, typed.inputs, arrays) for arrays in (typed.constants, hidden))
    return seen != blind


def _has_rule(node: Node) -> bool:
    return bool(schema := schema_of(node)) and not schema.deprecated


def _by_rule(node: Node, inputs: Sequence[Any], arrays: Sequence[Any]) -> list[Spec | None]:
    if node.op_type == "GridSample" and node.version < 20 and len(shape_of(inputs[0]) or ()) > 4:
        raise ValueError("before opset 20 it samples only images")
    if node.op_type == "STFT" and len(shape := shape_of(inputs[0]) or ()) in (2, 3) and shape[2:] != (1,):
        # Every release takes a signal of rank 2, and a complex one that is one-sided. ONNX admits neither.
        inputs = [without_shape(inputs[0]), *inputs[1:]]
    return infer_node(node, dict(zip(node.inputs, inputs)), dict(zip(node.inputs, arrays)))


def _constant_of(node: Node) -> Array | None:
    try:
        return constant_of(node) if node.operator_name == "Constant" else None
    except InvalidGraph:
        return None


def _passed_in(node: Node, inputs: Sequence[Spec | None]) -> list[Spec | None]:
    """The types of a subgraph's inputs. Their shapes may change from turn to turn."""
    if node.operator_name == "Loop":
        return [TensorSpec(dtypes.INT64), TensorSpec(dtypes.BOOL), *map(without_shape, inputs[2:])]
    if node.operator_name == "Scan":
        return list(map(without_shape, inputs[node.version < 9 :]))
    return []


def _passed_out(node: Node) -> list[Spec | None]:
    """The types of a control node's outputs: those of its subgraphs, with a shape if all branches agree."""
    count = len(node.outputs)
    graphs = node.subgraphs.values()
    if node.operator_name not in ("If", "Loop", "Scan") or any(len(g.outputs) < count for g in graphs):
        return [None] * count
    results = zip(*([g.specs.get(name) for name in g.outputs[len(g.outputs) - count :]] for g in graphs))
    return [
        first if node.op_type == "If" and all(first == other for other in rest) else without_shape(first)
        for first, *rest in results
    ]
