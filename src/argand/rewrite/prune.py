"""Dropping what no output depends on."""

from __future__ import annotations

from dataclasses import replace

from argand.model import Graph


def prune(graph: Graph) -> Graph:
    needed = set(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            node = node.with_subgraphs(prune)
            needed.update(node.reads)
            kept.append(node)
    constants = {name: array for name, array in graph.constants.items() if name in needed}
    return replace(graph, nodes=tuple(reversed(kept)), constants=constants)
