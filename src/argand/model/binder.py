"""Making a model ready to run: functions inlined, each node given its operator, dtypes worked out."""

from __future__ import annotations

import difflib
import functools
import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from argand.model.definitions import constant_of
from argand.model.gradient import gradient_function
from argand.model.graph import Function, Graph, Model, Node
from argand.model.inline import Inliner, general_name, has_kernel, standard_function
from argand.model.leniency import mended, warn_of_faults, warn_of_later_opsets
from argand.model.order import in_order
from argand.ops.annotations import NodeInfo
from argand.ops.catalogue import Catalogue
from argand.ops.framework.call import Call
from argand.ops.framework.kernel import BrokenContract, Mismatch, OtherTypes
from argand.ops.framework.operator import Operator
from argand.types.arrays import Array
from argand.types.errors import InvalidGraph, Unsupported
from argand.types.specs import Spec, TensorSpec, dtype_of

_PLAIN = frozenset({int, float, str, tuple})


def bind(model: Model, catalogue: Catalogue, warn: Callable[[str], None] = warnings.warn) -> Model:
    """The model with no function calls and no Constant nodes, and with every node's `call` set."""
    warn_of_later_opsets(model.opsets, warn)
    binder = _Binder(model, catalogue, warn)
    return replace(model, graph=binder.graph(binder.inliner.flat(model.graph), _Types(), 0))


class _Types(dict[str, Spec | None]):
    """What is known of the types of a graph's own names. Indexing also reaches the graphs around it."""

    def __init__(self, outer: _Types | None = None) -> None:
        self._outer = outer
        self.weights: dict[str, Any] = {}
        """The constants that no feed can replace."""

    def __missing__(self, name: str) -> Spec | None:
        return None if self._outer is None else self._outer[name]

    def reaches(self, name: str) -> bool:
        return name in self or (self._outer is not None and self._outer.reaches(name))

    def weight(self, name: str) -> Any:
        return self.weights.get(name) if name in self or self._outer is None else self._outer.weight(name)


@dataclass
class _Scope:
    """A graph while it is being bound."""

    declared: dict[str, Spec]
    types: _Types
    inputs: frozenset[str]
    constants: dict[str, Any] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)

    def weights(self, names: tuple[str, ...]) -> dict[int, Any]:
        """By position, the arrays of those names that no feed can replace."""
        return {at: array for at, name in enumerate(names) if (array := self.types.weight(name)) is not None}

    def add_constant(self, name: str, array: Array) -> None:
        array.flags.writeable = False
        self.constants[name] = array
        if name not in self.inputs:
            self.types.weights[name] = array
        self.types[name] = TensorSpec(array.dtype, array.shape)


class _Binder:
    def __init__(self, model: Model, catalogue: Catalogue, warn: Callable[[str], None]) -> None:
        self.catalogue, self._warn = catalogue, warn
        self.inliner = Inliner(model, keep=functools.partial(has_kernel, catalogue))
        self._built_in = Catalogue()
        self._find = functools.cache(Catalogue.find)
        self._settled: dict[Hashable, list[Spec | None]] = {}

    def _general(self, node: Node) -> Node:
        """For a call of a function that was kept for its operator's kernel, a node of that operator."""
        return replace(node, op_type=general_name(node)) if self.inliner.function(node) else node

    def graph(self, graph: Graph, outer: _Types, depth: int) -> Graph:
        scope = _Scope(dict(graph.specs), _Types(outer), frozenset(graph.inputs))
        if len(scope.inputs) < len(graph.inputs):
            raise InvalidGraph(f"graph {graph.name!r} has two inputs of one name. Rename one")
        for name, array in graph.constants.items():
            scope.add_constant(name, array)
        scope.types.update({name: graph.specs.get(name, scope.types.get(name)) for name in graph.inputs})
        self._nodes(graph, scope, depth)
        for name in graph.outputs:
            if not name or not scope.types.reaches(name):
                raise InvalidGraph(f"output {name!r} of graph {graph.name!r} is made by no node")
        known = {name: spec for name in (*scope.types, *graph.outputs) if (spec := scope.types[name])}
        return replace(graph, nodes=tuple(scope.nodes), constants=scope.constants, specs=known)

    def _nodes(self, graph: Graph, scope: _Scope, depth: int) -> None:
        for node in map(self._general, in_order(mended(graph.nodes), scope.types.reaches)):
            if taken := [name for name in node.outputs if name and name in scope.types]:
                raise InvalidGraph(f"{node} makes {taken[0]!r}, which is already defined. Rename one")
            if operator := self._find(self.catalogue, node.domain, node.op_type, node.version):
                self._operator(node, operator, scope, depth)
            elif (node.domain, node.op_type) == ("", "Constant"):
                array = constant_of(node)
                scope.add_constant(node.outputs[0], array)
            else:
                self._inline(node, self._function(node, scope), scope, depth)

    def _inline(self, node: Node, function: Function, scope: _Scope, depth: int) -> None:
        body = self.inliner.body(node, function, depth + 1)
        for name, spec in body.specs.items():
            scope.declared.setdefault(name, spec)
        for name, array in body.constants.items():
            scope.add_constant(name, array)
        outer = self.catalogue
        if not self.inliner.function(node):
            self.catalogue = self._built_in  # A user's Mul must not change what a standard operator means.
        self._nodes(body, scope, depth + 1)
        self.catalogue = outer

    def _overridden(self, node: Node, scope: _Scope) -> Function | None:
        """The function that would define a node if there were no user's operator of its name."""
        if self._built_in.find(node.domain, node.op_type, node.version):
            return None
        return self.inliner.function(node) or standard_function(
            node, [scope.types[name] for name in node.inputs]
        )

    def _function(self, node: Node, scope: _Scope) -> Function:
        if function := standard_function(node, [scope.types[name] for name in node.inputs]):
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
        attributes = {**node.attributes, **bound} if bound else node.attributes
        declared = tuple(map(scope.declared.get, node.outputs))
        weights = {} if operator.domain.built_in else scope.weights(node.inputs)
        wanted = tuple(map(bool, node.outputs))
        info = NodeInfo(node.name, node.version, wanted, declared, node.inputs, node.outputs, weights)
        inputs = {at: scope.types[name] for at, name in enumerate(node.inputs) if name}
        try:
            call, outputs = self._call(operator, attributes, info, inputs)
        except (Mismatch, BrokenContract) as error:
            if isinstance(error, OtherTypes) and (function := self._overridden(node, scope)):
                self._inline(node, function, scope, depth)
                return
            raise InvalidGraph(f"{node}: {error}") from None
        except Exception as error:
            error.add_note(
                f"In the set-up of {node}. Its inputs are ({', '.join(map(str, inputs.values()))})."
            )
            raise
        if bound and operator.domain.built_in:
            _check_outputs(node, bound)
        warn_of_faults(node, inputs, self._warn)
        scope.nodes.append((replace(node, attributes=attributes) if bound else node).with_call(call))
        for position, (name, implied) in enumerate(zip(node.outputs, outputs)):
            if name:
                scope.types[name] = _merge(
                    declared[position], implied or _passed_on(node, bound, position, scope)
                )

    def _call(
        self,
        operator: Operator,
        attributes: Mapping[str, Any],
        info: NodeInfo,
        inputs: dict[int, Spec | None],
    ) -> tuple[Call, list[Spec | None]]:
        """Most nodes are of a form that came earlier, and a built-in operator judges each form alike."""
        if not operator.domain.built_in or not _PLAIN.issuperset(map(type, attributes.values())):
            return self.catalogue.call(operator, attributes, info, inputs)
        types = [
            each.dtype if type(each) is TensorSpec else each for each in (*inputs.values(), *info.declared)
        ]
        form = operator, info.version, info.wanted, repr(attributes), *inputs, *types
        if form not in self._settled:
            call, self._settled[form] = self.catalogue.call(operator, attributes, info, inputs)
        else:
            call = Call(operator, attributes, info)
        return call, self._settled[form]


def _check_outputs(node: Node, subgraphs: dict[str, Graph]) -> None:
    """A built-in operator passes on all that its subgraphs give, but for a loop's condition."""
    needed = len(node.outputs) + (node.op_type == "Loop")
    for name, graph in subgraphs.items():
        if len(graph.outputs) != needed:
            raise InvalidGraph(
                f"{node}: its {name} has {len(graph.outputs)} outputs, and should have {needed}"
            )


def _passed_on(node: Node, subgraphs: dict[str, Graph], position: int, scope: _Scope) -> Spec | None:
    """The type of an output that a standard operator takes from its input or from a subgraph."""
    if node.domain or not node.inputs:
        return None
    if node.op_type == "Identity":
        return scope.types[node.inputs[0]]
    for graph in subgraphs.values():
        place = position + len(graph.outputs) - len(node.outputs)
        if node.op_type in ("If", "Loop", "Scan"):
            dtype = dtype_of(graph.specs.get(graph.outputs[place]))
            return None if dtype is None else TensorSpec(dtype)
    return None


def _merge(declared: Spec | None, implied: Spec | None) -> Spec | None:
    """A declaration, with the dtype that the operator implies, and that shape if it has none."""
    if isinstance(declared, TensorSpec) and isinstance(implied, TensorSpec) and implied.dtype is not None:
        return TensorSpec(implied.dtype, implied.shape if declared.shape is None else declared.shape)
    return declared or implied
