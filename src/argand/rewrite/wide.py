"""Keeping 16-bit floats in float32 between nodes, as ONNX Runtime's CPU provider does.

Published files count on it: a layer norm that is spelt out in float16 squares values past 256.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from argand.model import Graph, Node
from argand.model.draft import Draft, Term
from argand.ops.framework.call import Call
from argand.ops.framework.kernel import Mismatch
from argand.rewrite.movers import MOVERS
from argand.rewrite.prune import prune
from argand.types import dtypes
from argand.types.dtypes import DType
from argand.types.specs import Spec, TensorSpec, dtype_of

_EXACT = frozenset({*MOVERS, "Concat", "Pad", "Where", "Shape", "Size", "Cast"})
"""They round nothing, so a table of weights that they read can stay narrow."""

_TYPED_BY_AN_INPUT = frozenset({"CastLike", "BitCast", "QuantizeLinear", "DequantizeLinear"})
"""For these, the 16 bits are part of what the model asks."""


def keep_wide(graph: Graph, narrow: Collection[DType] = dtypes.HALVES, wide: DType = dtypes.FLOAT32) -> Graph:
    """Values are rounded only where the model casts them, or they leave a graph or meet a user's operator."""
    if not any(dtype_of(spec) in narrow for scope in graph.scopes() for spec in scope.specs.values()):
        return graph
    return prune(_Widener(Draft(graph.names()), narrow, wide).graph(graph, {}))


@dataclass
class _Widener:
    draft: Draft
    narrow: Collection[DType]
    wide: DType

    def graph(self, graph: Graph, outer: Mapping[str, Spec]) -> Graph:
        """Each value keeps its name and dtype, as a cast of its wide twin that goes if nothing reads it."""
        draft, specs = self.draft, {**{x: outer[x] for x in graph.captures if x in outer}, **graph.specs}
        terms = {
            name: Term(draft, name, dtype_of(spec)) for name, spec in specs.items() if self._is_narrow(spec)
        }
        computed: dict[str, Term] = {}
        converted = functools.cache(lambda name: draft.cast(terms[name], self.wide))
        with draft.nested() as scope:
            for node in graph.nodes:
                draft.origin = node.name
                only_moves = node.operator_name in _EXACT and computed.keys().isdisjoint(node.inputs)
                if (
                    only_moves
                    or terms.keys().isdisjoint(node.inputs)
                    or not (found := self._call(node, specs))
                ):
                    scope.nodes.append(node.with_subgraphs(lambda inner: self.graph(inner, specs)))
                    continue
                call, widened = found
                inputs = [(computed.get(x) or converted(x)).name if x in terms else x for x in node.inputs]
                computed |= {name: draft.term(self.wide) for name in widened}
                outputs = [computed[name].name if name in widened else name for name in node.outputs]
                scope.nodes.append(replace(node, inputs=tuple(inputs), outputs=tuple(outputs), call=call))
                for name in widened:
                    draft.add(
                        "Cast", [computed[name]], [terms[name]], {"to": dtypes.to_onnx(terms[name].dtype)}
                    )
        return replace(graph, nodes=tuple(scope.nodes), specs={**scope.specs, **graph.specs})

    def _is_narrow(self, spec: Spec | None) -> bool:
        return isinstance(spec, TensorSpec) and spec.dtype in self.narrow

    def _call(self, node: Node, specs: Mapping[str, Spec]) -> tuple[Call, list[str]] | None:
        """The node's call on wide inputs, if it can take them, and the outputs that widen with them."""
        assert node.call
        types = [specs.get(name) for name in (*node.inputs, *node.outputs) if name]
        known = all(isinstance(spec, TensorSpec) and spec.dtype is not None for spec in types)
        if not known or not node.call.built_in or node.subgraphs or node.op_type in _TYPED_BY_AN_INPUT:
            return None
        call = Call(
            node.call.operator, node.attributes, replace(node.call.node, declared=(None,) * len(node.outputs))
        )
        inputs = {at: specs[name] for at, name in enumerate(node.inputs) if name}
        try:
            results = call.settle(
                {at: TensorSpec(self.wide) if self._is_narrow(x) else x for at, x in inputs.items()}
            )
        except Mismatch:
            return None
        changed = {
            x: dtype_of(y) for x, y in zip(node.outputs, results) if x and dtype_of(y) != dtype_of(specs[x])
        }
        fits = all(
            self._is_narrow(specs[name]) and dtype is not None and dtype == self.wide
            for name, dtype in changed.items()
        )
        return (call, list(changed)) if fits else None
