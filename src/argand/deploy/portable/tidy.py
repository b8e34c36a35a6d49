"""The last touches to a graph, for a loader that is stricter about names and wiring than Argand's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from dataclasses import replace

from argand.model import Graph, Node
from argand.model.annotate import renamed
from argand.model.draft import Draft, distinctly_named, identity
from argand.rewrite import prune


def tidied(graph: Graph, weights: Container[str], changes: Counter[str]) -> Graph:
    """With distinct names, no inner declarations, and one copy of each constant other than `weights`."""
    fresh = Draft(graph.names()).fresh

    def tidy(graph: Graph, outer: frozenset[str]) -> Graph:
        if shadowing := sorted(graph.defined & outer):
            changes["renamed a value that hid one of the graph around it"] += len(shadowing)
            graph = renamed(graph, {name: fresh(name) for name in shadowing})
        graph = renamed(graph, _twins(graph, weights))
        copies = {name: fresh(name) for name in graph.outputs if name not in graph.defined}
        if copies:
            changes["gave a subgraph its own copy of an outer value that it returns"] += len(copies)
        nodes = [
            node.with_subgraphs(lambda subgraph: tidy(subgraph, outer | graph.defined))
            for node in graph.nodes
        ]
        nodes += (Node("Identity", (old,), (new,)) for old, new in copies.items())
        specs = {
            copies.get(n, n): graph.specs[n] for n in (*graph.inputs, *graph.outputs) if n in graph.specs
        }
        outputs = tuple(copies.get(name, name) for name in graph.outputs)
        return replace(graph, nodes=distinctly_named(nodes), outputs=outputs, specs=specs)

    return tidy(prune(graph), frozenset())


def _twins(graph: Graph, weights: Container[str]) -> dict[str, str]:
    """For each new constant that equals an earlier one, that one's name."""
    first: dict[object, str] = {}
    twins = {}
    for name, array in graph.constants.items():
        if not (name in weights or name in graph.inputs or name in graph.outputs):
            twins[name] = first.setdefault(identity(array), name)
    return {name: twin for name, twin in twins.items() if name != twin}
