"""The pass itself: walking a graph and its subgraphs, and joining parts where a node has no rule."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from argand.model import Graph
from argand.model.draft import Draft, Term
from argand.ops.domains import own
from argand.ops.own.pair import Pair
from argand.rewrite.complex.control import flattened, split_control
from argand.rewrite.complex.rules import RULES, constant_parts, part_dtype, real_transform
from argand.rewrite.complex.site import NoRule, Operand, SplitSite, dense
from argand.rewrite.prune import prune
from argand.types import dtypes
from argand.types.arrays import as_pairs
from argand.types.errors import Unsupported
from argand.types.specs import dtype_of, is_complex, shape_of

Values: TypeAlias = ChainMap[str, Any]
"""For each name of the old graph, its term or pair in the new one."""

_FIRST_WITH_BROADCASTING = 7
"""Before this version, elementwise operators had attributes that said how to line up their operands."""


def split_complex(graph: Graph, portable: bool = False, shapes: Mapping[str, Any] | None = None) -> Graph:
    """A bound graph that computes on real tensors only, as far as there are rules for its operators.

    Its complex inputs and outputs stay complex, and so do those of a node that has no rule. With `portable`,
    the former become real with a last axis of 2, and the latter is an error unless its operator is a user's.

    `shapes` spares the broadcasting of one part to the other's shape. It must be sure, as a file's own
    annotations are not: values whose entries are equal have one shape for every input.
    """
    if not any(is_complex(spec) for inner in graph.scopes() for spec in inner.specs.values()):
        return graph
    return prune(_Splitter(Draft(graph.names()), portable, shapes or {}).whole_graph(graph, ChainMap()))


def _distinct(graph: Graph) -> list[str]:
    """Its outputs, each once."""
    return list(dict.fromkeys(graph.outputs))


def _is_complex(dtype: dtypes.DType | None) -> bool:
    return dtype is not None and dtypes.is_complex(dtype)


@dataclass(frozen=True, eq=False)
class _Whole(Pair):
    """The parts of a value that also exists as a complex tensor, and so need not be joined."""

    whole: Any = None


class _Splitter:
    def __init__(self, draft: Draft, portable: bool, shapes: Mapping[str, Any]) -> None:
        self.draft, self.portable, self.shapes = draft, portable, shapes

    def whole_graph(self, graph: Graph, outer: Values) -> Graph:
        """The graph with the inputs and outputs that it had."""
        with self.draft.nested() as scope:
            values = self._enter(graph, outer)
            values.update({name: self._input(graph, name) for name in graph.inputs})
            self._nodes(graph, values)
            made = {name: self._output(graph, name, values[name]) for name in _distinct(graph)}
        return scope.graph(graph.inputs, (made[name] for name in graph.outputs), graph.name)

    def _enter(self, graph: Graph, outer: Values) -> Values:
        scope, values = self.draft.scope, outer.new_child()
        scope.specs.update(graph.specs)
        scope.constants.update(graph.constants)
        for name, array in graph.constants.items():
            values[name] = whole = Term(self.draft, name, array.dtype, array)
            if dtypes.is_complex(array.dtype):
                parts = constant_parts(self.draft, array)
                values[name] = _Whole(parts.real, parts.imag, whole)
        return values

    def _input(self, graph: Graph, name: str) -> Term | Pair:
        term = Term(self.draft, name, dtype_of(graph.specs.get(name)))
        if not (self.portable and _is_complex(term.dtype)):
            return self._separated(term)
        if name in graph.constants:
            self.draft.scope.constants[name] = as_pairs(graph.constants[name])
        return Pair(*self.draft.deinterleave(self._interleaved(graph, name, part_dtype(term.dtype))))

    def _interleaved(self, graph: Graph, name: str, dtype: dtypes.DType) -> Term:
        shape = shape_of(graph.specs.get(name))
        return self.draft.term(dtype, name, None if shape is None else (*shape, 2))

    def _output(self, graph: Graph, name: str, value: Term | Pair) -> str:
        """Make sure that a value exists as one tensor, and give its name."""
        d = self.draft
        d.origin = ""
        if name in graph.inputs:
            return name
        if name not in graph.defined:
            return self._joined(value).name
        if isinstance(value, Pair) and self.portable:
            d.scope.constants.pop(name, None)
            pairs = d.interleave(*dense(value).parts)
            d.add("Identity", [pairs], [self._interleaved(graph, name, pairs.dtype)])
        elif (result := self._joined(value, name)).name != name:
            d.add("Identity", [result], [Term(d, name, result.dtype)])
        return name

    def _separated(self, term: Term) -> Term | Pair:
        if not _is_complex(term.dtype):
            return term
        dtype = part_dtype(term.dtype)
        real, imag = (self.draft.op(part, term, dtype=dtype, domain=own.name) for part in ("Real", "Imag"))
        return _Whole(real, imag, term)

    def _joined(self, value: Term | Pair, name: str = "") -> Term:
        """The value as one tensor, which gets `name` if it has to be made."""
        if isinstance(value, Term):
            return value
        if isinstance(value, _Whole):
            return value.whole
        d, parts = self.draft, value.parts if value.real else dense(value).parts
        dtype = np.result_type(parts[0].dtype, np.complex64)
        whole = Term(d, name, dtype) if name else d.term(dtype)
        d.add("Complex", parts, [whole], domain=own.name)
        return whole

    def _nodes(self, graph: Graph, values: Values) -> None:
        for node in graph.nodes:
            self.draft.origin = node.name or node.op_type
            inputs = [values[name] if name else None for name in node.inputs]
            shapes = {self.shapes.get(name) for name in node.inputs}
            types = [dtype_of(graph.specs.get(name)) for name in node.outputs]
            site = SplitSite(self.draft, node, inputs, types, alike=len(shapes) == 1 and None not in shapes)
            results = None
            with suppress(NoRule):
                results = self._by_rule(site, values)
            made = zip(node.outputs, self._unchanged(site, values) if results is None else results)
            values.update({name: result for name, result in made if name})

    def _by_rule(self, site: SplitSite, values: Values) -> Sequence[Operand]:
        node = site.node
        assert node.call, "the model must be bound"
        if not node.call.built_in or (not node.domain and node.version < _FIRST_WITH_BROADCASTING):
            raise NoRule
        if node.operator_name in ("If", "Loop", "Scan"):
            return split_control(site, lambda graph, given: self._parted_graph(graph, given, values))
        rule = RULES.get(node.domain, {}).get(node.op_type)
        if rule is None or not (_touches_complex(site) or rule is real_transform):
            raise NoRule
        results = rule(site)
        return results if isinstance(results, Sequence) else [results]

    def _unchanged(self, site: SplitSite, values: Values) -> list[Term | Pair]:
        node = site.node
        if self.portable and _touches_complex(site) and node.call and node.call.built_in:
            raise Unsupported(
                f"{node} takes or gives a complex tensor, which other runtimes refuse, and there is no rule "
                "that splits this use of it. Say it in terms of the real and the imaginary part"
            )
        inputs = tuple(self._joined(value).name if value else "" for value in site.inputs)
        whole = node.with_subgraphs(lambda graph: self.whole_graph(graph, values))
        self.draft.scope.nodes.append(replace(whole, inputs=inputs))
        terms = [Term(self.draft, name, dtype) for name, dtype in zip(node.outputs, site.dtypes)]
        return [self._separated(term) if term.name else term for term in terms]

    def _parted_graph(
        self, graph: Graph, given: Sequence[Operand], outer: Values
    ) -> tuple[Graph, list[Operand]]:
        """A subgraph that takes and gives two tensors for each complex value, and its outputs."""
        if len(given) != len(graph.inputs):
            raise NoRule
        with self.draft.nested() as scope:
            values = self._enter(graph, outer)
            inputs = [self._parted_input(graph, name, value) for name, value in zip(graph.inputs, given)]
            values.update(zip(graph.inputs, inputs))
            self._nodes(graph, values)
            made = {name: self._parted_output(graph, name, values[name]) for name in _distinct(graph)}
        outputs: list[Operand] = [made[name] for name in graph.outputs]
        reads, gives = ([term.name for term in flattened(side) if term] for side in (inputs, outputs))
        return scope.graph(reads, gives, graph.name), outputs

    def _ports(self, graph: Graph, name: str, z: Pair) -> Pair:
        return Pair(
            *(self.draft.term(z.parts[0].dtype, shape=shape_of(graph.specs.get(name))) for _ in range(2))
        )

    def _parted_input(self, graph: Graph, name: str, given: Operand) -> Term | Pair:
        if isinstance(given, Pair):
            return self._ports(graph, name, given)
        if _is_complex(dtype := dtype_of(graph.specs.get(name))):
            raise NoRule
        return Term(self.draft, name, dtype)

    def _parted_output(self, graph: Graph, name: str, value: Term | Pair) -> Term | Pair:
        if isinstance(value, Term):
            return Term(self.draft, self._output(graph, name, value), value.dtype)
        ports = self._ports(graph, name, value)
        for part, port in zip(dense(value).parts, ports.parts):
            self.draft.add("Identity", [part], [port])
        return ports


def _touches_complex(site: SplitSite) -> bool:
    """Whether a node takes or gives a complex value."""
    return any(isinstance(x, Pair) for x in site.inputs) or any(map(_is_complex, site.dtypes))
