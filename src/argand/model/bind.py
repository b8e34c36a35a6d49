"""Making a model ready to run: functions inlined, each node given its operator, dtypes worked out."""

from __future__ import annotations

import difflib
from collections import ChainMap
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from argand.model.gradient import gradient_function
from argand.model.graph import Function, Graph, Model, Node
from argand.model.inline import instantiate, standard_function
from argand.model.leniency import warn_of_faults
from argand.model.order import in_order
from argand.ops.annotations import NodeInfo
from argand.ops.catalogue import Catalogue
from argand.ops.kernel import BrokenContract, Mismatch
from argand.ops.operator import Operator
from argand.types import dtypes, limits
from argand.types.errors import InvalidGraph, Unsupported
from argand.types.specs import Spec, TensorSpec, dtype_of

_CONSTANT_DTYPES: dict[str, Any] = {"value": None, "sparse_value": None} | {
    f"value_{kind}{plural}": dtype
    for kind, dtype in (("int", np.int64), ("float", np.float32), ("string", dtypes.STRING))
    for plural in ("", "s")
}


def bind(model: Model, catalogue: Catalogue) -> Model:
    """The model with no function calls and no Constant nodes, and with every node's `call` set."""
    return replace(model, graph=_Binder(model, catalogue).graph(model.graph, ChainMap(), 0))


@dataclass
class _Scope:
    """A graph while it is being bound."""

    declared: dict[str, Spec]
    types: ChainMap[str, Spec | None]
    """Every name in reach, with what is known of its type."""
    inputs: tuple[str, ...]
    constants: dict[str, Any] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)

    def weights(self, names: tuple[str, ...]) -> dict[int, Any]:
        """By position, the arrays of those names that no feed can replace."""
        fixed = (name in self.constants and name not in self.inputs for name in names)
        return {at: self.constants[names[at]] for at, is_fixed in enumerate(fixed) if is_fixed}

    def add_constant(self, name: str, array: np.ndarray[Any, Any]) -> None:
        array.flags.writeable = False
        self.constants[name] = array
        self.types[name] = TensorSpec(array.dtype, array.shape)


class _Binder:
    def __init__(self, model: Model, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self.count = 0

    def graph(self, graph: Graph, outer: ChainMap[str, Spec | None], depth: int) -> Graph:
        scope = _Scope(dict(graph.specs), outer.new_child(), graph.inputs)
        for name, array in graph.constants.items():
            scope.add_constant(name, array)
        scope.types.update(
            {name: graph.specs.get(name, scope.types.maps[0].get(name)) for name in graph.inputs}
        )
        self._nodes(graph, scope, depth)
        for name in graph.outputs:
            if name not in scope.types:
                raise InvalidGraph(f"output {name!r} of graph {graph.name!r} is made by no node")
        known = {name: spec for name in (*scope.types.maps[0], *graph.outputs) if (spec := scope.types[name])}
        return replace(graph, nodes=tuple(scope.nodes), constants=scope.constants, specs=known)

    def _nodes(self, graph: Graph, scope: _Scope, depth: int) -> None:
        if depth > limits.NESTING:
            raise InvalidGraph(
                f"{graph.name!r} is nested past the limit of {limits.NESTING} subgraphs and function calls. "
                "A function may not call itself"
            )
        for node in in_order(graph.nodes, scope.types):
            self.count += 1
            if self.count > limits.NODES:
                raise InvalidGraph(
                    f"the model has more than {limits.NODES} nodes once its functions are inlined"
                )
            if taken := [name for name in node.outputs if name in scope.types.maps[0]]:
                raise InvalidGraph(f"{node} makes {taken[0]!r}, which is already defined. Rename one")
            if operator := self.catalogue.find(node.domain, node.op_type, node.version):
                self._operator(node, operator, scope, depth)
            elif (node.domain, node.op_type) == ("", "Constant"):
                scope.add_constant(*_constant(node))
            else:
                body = instantiate(self._function(node, scope), node, f"{node.op_type}#{self.count}/")
                scope.declared = {**body.specs, **scope.declared} if body.specs else scope.declared
                for name, array in body.constants.items():
                    scope.add_constant(name, array)
                self._nodes(body, scope, depth + 1)

    def _function(self, node: Node, scope: _Scope) -> Function:
        local = self.functions.get((node.domain, node.op_type, node.overload))
        if function := local or standard_function(node, [scope.types.get(name) for name in node.inputs]):
            return function
        if node.operator_name == "ai.onnx.preview.training::Gradient":
            return gradient_function(node, scope.nodes, scope.constants)
        names = self.catalogue.names(node.domain)
        if not node.version:
            raise InvalidGraph(f"{node}: the model imports no version of domain {node.domain or 'ai.onnx'!r}")
        if node.op_type in names:
            raise Unsupported(f"{node}: the operator does not exist at version {node.version} of its domain")
        if node.domain == "com.microsoft.nchwc":
            raise Unsupported(
                f"{node}: ONNX Runtime saved this model in a memory layout for one kind of processor. "
                "Use the original, or save it again with graph_optimization_level set to ORT_ENABLE_EXTENDED"
            )
        close = difflib.get_close_matches(node.op_type, names, 1, 0.8)
        raise Unsupported(
            f"{node}: unknown operator. {f'Is it {close[0]}? If not, define' if close else 'Define'} it "
            f"with argand.Domain({node.domain!r}) and pass that in `ops`, or register its library"
        )

    def _operator(self, node: Node, operator: Operator, scope: _Scope, depth: int) -> None:
        bound = {name: self.graph(graph, scope.types, depth + 1) for name, graph in node.subgraphs.items()}
        attributes = {**node.attributes, **bound}
        declared = tuple(scope.declared.get(name) for name in node.outputs)
        weights = {} if operator.domain.built_in else scope.weights(node.inputs)
        wanted = tuple(map(bool, node.outputs))
        info = NodeInfo(node.name, node.version, wanted, declared, node.inputs, node.outputs, weights)
        inputs = {at: scope.types[name] for at, name in enumerate(node.inputs) if name}
        try:
            call, outputs = self.catalogue.call(operator, attributes, info, inputs)
        except (Mismatch, BrokenContract) as error:
            raise InvalidGraph(f"{node}: {error}") from None
        except Exception as error:
            error.add_note(
                f"In the set-up of {node}. Its inputs are ({', '.join(map(str, inputs.values()))})."
            )
            raise
        warn_of_faults(node, inputs)
        scope.nodes.append(replace(node, attributes=attributes, call=call))
        for position, (name, implied) in enumerate(zip(node.outputs, outputs)):
            if name:
                scope.types[name] = _merge(
                    declared[position], implied or _passed_on(node, bound, position, scope)
                )


def _passed_on(node: Node, subgraphs: dict[str, Graph], position: int, scope: _Scope) -> Spec | None:
    """The type of an output that a standard operator takes from its input or from a subgraph."""
    if node.domain or not node.inputs:
        return None
    if node.op_type == "Identity":
        return scope.types.get(node.inputs[0])
    for graph in subgraphs.values():
        place = position + len(graph.outputs) - len(node.outputs)
        if node.op_type in ("If", "Loop", "Scan") and 0 <= place < len(graph.outputs):
            dtype = dtype_of(graph.specs.get(graph.outputs[place]))
            return None if dtype is None else TensorSpec(dtype)
    return None


def _merge(declared: Spec | None, implied: Spec | None) -> Spec | None:
    """A declaration, with the dtype that the operator implies, and that shape if it has none."""
    if isinstance(declared, TensorSpec) and isinstance(implied, TensorSpec) and implied.dtype is not None:
        return TensorSpec(implied.dtype, implied.shape if declared.shape is None else declared.shape)
    return declared or implied


def _constant(node: Node) -> tuple[str, np.ndarray[Any, Any]]:
    try:
        ((form, value),), (name,) = node.attributes.items(), node.outputs
        if _CONSTANT_DTYPES[form] is None and not isinstance(value, np.ndarray):
            raise TypeError
        return name, np.asarray(value, _CONSTANT_DTYPES[form])
    except (ValueError, KeyError, TypeError):
        raise InvalidGraph(f"{node} needs one output and one of: {', '.join(_CONSTANT_DTYPES)}") from None
