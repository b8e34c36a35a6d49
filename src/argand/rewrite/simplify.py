"""A model as it is saved after optimising: ordinary ONNX, in the shape that ORT's basic level gives it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from argand.model import Graph, Node
from argand.model.annotate import renamed
from argand.model.draft import Draft, Term, identity
from argand.model.inference import inferred_shapes
from argand.program.builder import SMALL
from argand.program.patterns import Rule
from argand.rewrite.fold import fold_constants
from argand.rewrite.fusions import FUSIONS, IDLE, TypedNodes
from argand.rewrite.prune import prune
from argand.types.arrays import Array
from argand.types.specs import TensorSpec, dtype_of, shape_of

_MOST_ROUNDS = 16
"""Each fold may show more shapes, and each shape more to fold. ORT stops after about as many."""

_KEPT = frozenset({"DequantizeLinear", "com.microsoft::DequantizeLinear"})
"""Folding these would give a quantised model its float weights back."""


def simplify(graph: Graph) -> Graph:
    """A bound graph with its constants folded, and no node that is dead, idle, repeated or easily fused."""
    graph = _folded(graph)
    if any(node.call and not node.call.built_in and not node.domain for node in graph.walk()):
        return graph  # A user's Conv may mean anything.
    for rules in (IDLE, IDLE + FUSIONS):
        for _ in range(_MOST_ROUNDS):
            before, graph = graph, _folded(_Round(graph, rules).graph)
            if _wiring(graph) == _wiring(before):
                break
    return graph


def _folded(graph: Graph) -> Graph:
    return prune(fold_constants(prune(graph), _KEPT))


def _wiring(graph: Graph) -> list[Any]:
    return [(node.op_type, node.inputs, node.outputs) for node in graph.walk()]


class _Round:
    """One pass of some rules over a graph and its subgraphs."""

    def __init__(self, graph: Graph, rules: Sequence[Rule]) -> None:
        self._rules, self._draft = rules, Draft(graph.names())
        made = tuple(name for node in graph.nodes for name in node.outputs if name)
        self._shapes = inferred_shapes(replace(graph, outputs=made))
        self.graph = self._scope(graph, {}, {})

    def _scope(self, graph: Graph, constants: Mapping[str, Array], specs: Mapping[str, TensorSpec]) -> Graph:
        """`constants` and `specs` are those of the graphs around it."""
        constants = {name: x for name, x in constants.items() if name not in graph.defined}
        constants |= {name: x for name, x in graph.constants.items() if name not in graph.inputs}
        # Inference has covered the outermost graph only.
        inferred = {} if specs else self._shapes
        specs = dict(specs) | {
            name: TensorSpec(dtype_of(spec := graph.specs.get(name)), inferred.get(name, shape_of(spec)))
            for name in graph.defined
        }
        read = {*graph.outputs, *(name for node in graph.nodes for name in node.reads)}
        nodes = (
            _trimmed(node, read).with_subgraphs(lambda inner: self._scope(inner, constants, specs))
            for node in graph.nodes
        )
        graph = _without_repeats(replace(graph, nodes=tuple(nodes)))
        rewritten = TypedNodes(graph, constants, specs).rewritten(*self._rules)
        return _without_identities(self._with(graph, rewritten))

    def _with(self, graph: Graph, nodes: Sequence[Node]) -> Graph:
        """The graph with `nodes`. The new ones are bound, and what they add gets a name of its own."""
        old, constants, kept = set(graph.nodes), dict(graph.constants), []
        replaced = {node.outputs[0] for node in old.difference(nodes)}
        labels = {"", *(node.name for node in old)}
        names: dict[str, str] = {}
        for node in nodes:
            if node in old:
                kept.append(node)
                continue
            (output,) = node.outputs
            names[output] = output if output in replaced else self._draft.fresh(output)
            if node.op_type == "Constant":
                constants[names[output]] = node.attributes["value"]
                continue
            inputs = [
                Term(self._draft, names.get(name, name), None) if name else None for name in node.inputs
            ]
            outputs = [Term(self._draft, names[output], None)]
            self._draft.add(node.op_type, inputs, outputs, node.attributes, version=node.version)
            label = node.name if node.name in labels else self._draft.fresh(node.name)
            kept.append(replace(self._draft.scope.nodes.pop(), name=label))
        return prune(replace(graph, nodes=tuple(kept), constants=constants))


def _trimmed(node: Node, read: set[str]) -> Node:
    """A convolution less a bias that is left out, and a Dropout less a mask that nothing reads."""
    inputs = node.inputs
    while node.operator_name in ("Conv", "ConvTranspose", "Dropout") and not inputs[-1]:
        inputs = inputs[:-1]
    is_unread = node.operator_name == "Dropout" and read.isdisjoint(node.outputs[1:])
    return replace(node, inputs=inputs, outputs=node.outputs[:1] if is_unread else node.outputs)


def _without_repeats(graph: Graph) -> Graph:
    """Of nodes that compute the same, the first serves. Small constants count by their values."""
    meanings: dict[str, Any] = {
        name: identity(x)
        for name, x in graph.constants.items()
        if x.size <= SMALL and name not in graph.inputs
    }
    first: dict[Any, Node] = {}
    twins: dict[str, str] = {}
    for node in graph.nodes:
        assert node.call
        if not node.call.operator.pure or node.subgraphs or node.operator_name in _KEPT:
            continue
        reads = tuple(meanings.get(name, twins.get(name, name)) for name in node.inputs)
        attributes = frozenset((name, identity(value)) for name, value in node.attributes.items())
        twin = first.setdefault((node.operator_name, reads, attributes, tuple(map(bool, node.outputs))), node)
        if twin is not node and not any(name in graph.outputs for name in node.outputs):
            twins |= zip(node.outputs, twin.outputs)
    return _merged(graph, twins)


def _without_identities(graph: Graph) -> Graph:
    """One stays between an output and what no node here makes, or what is an output too."""
    made, names = {name for node in graph.nodes for name in node.outputs}, {}
    twins: dict[str, str] = {}
    for node in graph.nodes:
        if node.operator_name == "Identity":
            source, (copy,) = twins.get(node.inputs[0], node.inputs[0]), node.outputs
            if copy not in graph.outputs:
                twins[copy] = source
            elif source in made and source not in graph.outputs and source not in names:
                twins[copy], names[source] = source, copy
    return _merged(graph, twins, names)


def _merged(graph: Graph, twins: Mapping[str, str], names: Mapping[str, str] = {}) -> Graph:
    """The graph less the nodes that make the keys of `twins`, whose values are read instead. Then `names`."""
    inner = [scope for scope in graph.scopes() if scope is not graph]
    involved = {*twins, *twins.values()} - {""}
    # A subgraph that has a value of such a name, or returns one, would be changed by renaming.
    if not involved or any(not involved.isdisjoint((*scope.defined, *scope.outputs)) for scope in inner):
        return graph
    nodes = tuple(node for node in graph.nodes if not any(name and name in twins for name in node.outputs))
    specs = {
        name: spec
        for name, spec in graph.specs.items()
        if name in graph.outputs or not (name in twins or name in names)
    }
    final = {old: names.get(new, new) for old, new in twins.items() if old} | dict(names)
    return renamed(replace(graph, nodes=nodes, specs=specs), final)
