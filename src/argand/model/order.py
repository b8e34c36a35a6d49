"""Checking a graph's wiring, and putting its nodes in an order that can run."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Sequence

from argand.model.graph import Node
from argand.types.errors import InvalidGraph


def in_order(nodes: Sequence[Node], is_given: Callable[[str], bool]) -> Sequence[Node]:
    """`nodes`, each after those that it reads. `is_given` says which names exist before them."""
    makers: dict[str, Node] = {}
    ordered = True
    for node in nodes:
        for name in node.reads:
            ordered = ordered and (name in makers or is_given(name))
        for name in filter(None, node.outputs):
            if name in makers:
                raise InvalidGraph(f"{name!r} is made twice, by {makers[name]} and by {node}. Rename one")
            makers[name] = node
    if ordered:
        return nodes
    for node in nodes:
        for name in node.reads:
            if name not in makers and not is_given(name):
                raise InvalidGraph(f"{node} reads {name!r}, which is no input, initializer or node's output")
    sources = {node: [makers[name] for name in node.reads if name in makers] for node in nodes}
    try:
        return list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError as error:
        raise InvalidGraph(f"the graph has a cycle through {error.args[1][0]}") from None
