"""Rewriting a bound graph, round after round, until a release has a kernel for every node."""

from __future__ import annotations

import functools
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from argand.deploy.inference import Typed, infer
from argand.deploy.portable import rules, versions
from argand.deploy.portable.site import PortableSite
from argand.deploy.portable.sizes import Knowledge, trace
from argand.deploy.quirks import quirks_of
from argand.deploy.releases import Release
from argand.model import Graph, Model, bind
from argand.model.draft import OPSETS, Draft
from argand.ops.catalogue import Catalogue
from argand.program import Decline
from argand.rewrite import prune
from argand.types.errors import Unsupported, itemised
from argand.types.specs import TensorSpec, without_shape

_OLDEST_OPSET = 7
"""The runtime has no kernels for earlier ones."""

_MOST_ROUNDS = 16


def cannot_express(release: Release, reasons: Sequence[str]) -> Unsupported:
    return Unsupported(f"this cannot be expressed for {release}, so nothing was written:{itemised(reasons)}")


def bound_quietly(model: Model, catalogue: Catalogue) -> Graph:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are of faults that are about to be mended.
        return bind(model, catalogue).graph


@dataclass
class Conversion:
    release: Release
    catalogue: Catalogue
    opsets: dict[str, int] = field(default_factory=dict)
    changes: Counter[str] = field(default_factory=Counter)
    _settled: set[str] = field(default_factory=set)
    _stuck: list[str] = field(default_factory=list)

    def run(self, graph: Graph, imports: Mapping[str, int]) -> Graph:
        """The graph at `opsets`, which stay as near to `imports` as they can."""
        limits = self.release.opsets
        self.opsets = {domain: min(imports.get(domain, 1), limits[domain]) for domain in limits}
        if self.opsets[""] < OPSETS[""]:
            unchanged = self._round(graph) if self.opsets[""] >= _OLDEST_OPSET else None
            if unchanged and not (self.changes or self._stuck):
                return unchanged
            # Replacements are written at this opset, and the rest must follow.
            self.opsets[""] = OPSETS[""]
            self.changes.clear()
        for _ in range(_MOST_ROUNDS):
            before = self.changes.total()
            graph = self._round(graph)
            if self.changes.total() == before:
                break
        if self._stuck:
            raise cannot_express(self.release, self._stuck)
        return graph

    def _round(self, graph: Graph) -> Graph:
        graph = bound_quietly(Model(_without_stale_shapes(prune(graph)), {}), self.catalogue)
        graph, typed = infer(graph, self.release)
        # An inlined body's names begin with a stem of their own, which is taken too.
        draft = Draft({stem for name in graph.names() for stem in (name, name.partition("/")[0])})
        self._stuck = []
        by_node = {id(each.node): each for each in typed}
        return self._rewritten(graph, draft, by_node, functools.cache(lambda: trace(graph)))

    def _rewritten(
        self,
        graph: Graph,
        draft: Draft,
        typed: Mapping[int, Typed],
        traced: Callable[[], Mapping[str, Knowledge]],
    ) -> Graph:
        with draft.nested() as scope:
            scope.specs.update(graph.specs)
            scope.constants.update(graph.constants)
            for old in graph.nodes:
                node = old.with_subgraphs(lambda subgraph: self._rewritten(subgraph, draft, typed, dict))
                draft.origin = node.name or node.op_type
                site = PortableSite(
                    draft,
                    replace(typed[id(old)], node=node),
                    self.release,
                    self.opsets,
                    traced,
                    self._settled,
                )
                try:
                    change = rules.apply(site)
                except Decline as reason:
                    change = ""
                    self._stuck.append(f"{node}: {_lack(site)}; {reason}")
                if change:
                    self.changes[change] += 1
                else:
                    scope.nodes.append(node)
        return scope.graph(graph.inputs, graph.outputs, graph.name)


def _lack(site: PortableSite) -> str:
    assert site.node.call
    if not site.node.call.built_in:
        return "the model has no function for this custom operator"
    if not versions.is_current(site.node, site.opsets.get(site.node.domain, site.node.version)):
        return f"it is of opset {site.node.version}"
    if quirks := quirks_of(site.typed, site.release):
        return "; ".join(quirks.values())
    types = (without_shape(spec) for spec in site.typed.inputs if spec)
    return site.typed.error or f"there is no kernel for it on ({', '.join(map(str, types))})"


def _without_stale_shapes(graph: Graph) -> Graph:
    """The declared shapes of built-in operators' results are often those of the exporter's example."""
    specs, nodes = dict(graph.specs), []
    for node in graph.nodes:
        for name in node.outputs if not node.call or node.call.built_in else ():
            if isinstance(spec := specs.get(name), TensorSpec):
                specs[name] = TensorSpec(spec.dtype)
        nodes.append(node.with_subgraphs(_without_stale_shapes))
    return replace(graph, nodes=tuple(nodes), specs=specs)
