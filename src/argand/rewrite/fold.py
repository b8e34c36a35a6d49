"""Computing, once, the nodes whose inputs are all constant."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from argand.interpret import Interpreter, NodeRunner
from argand.model import Graph, Node
from argand.program.builder import footprint
from argand.types import limits


def fold_constants(graph: Graph, outer: Mapping[str, Any] | None = None) -> Graph:
    known = {**(outer or {}), **graph.constants}
    for name in graph.inputs:
        known.pop(name, None)
    constants = dict(graph.constants)
    nodes = []
    for node in graph.nodes:
        if all(name in known for name in node.reads) and (results := evaluate(node, known)) is not None:
            known.update(results)
            constants.update(results)
            continue
        for name in node.outputs:
            known.pop(name, None)
        inner = {name: fold_constants(subgraph, known) for name, subgraph in node.subgraphs.items()}
        nodes.append(replace(node, attributes={**node.attributes, **inner}) if inner else node)
    return replace(graph, nodes=tuple(nodes), constants=constants)


def evaluate(node: Node, known: Mapping[str, Any]) -> dict[str, Any] | None:
    """A node's outputs by name, or `None` if it is better left to run time, which also reports errors."""
    assert node.call
    if node.subgraphs or not node.call.operator.pure:
        return None
    values = {name: known[name] for name in node.reads}
    size = sum(array.nbytes for array in values.values())
    try:
        with np.errstate(all="ignore"):
            NodeRunner(node, Interpreter).run(values)
    except Exception:
        return None
    results = {name: values[name] for name in node.outputs if name}
    if not all(isinstance(array, np.ndarray) for array in results.values()):
        return None
    if sum(footprint(array) * array.itemsize for array in results.values()) > size + limits.FOLDED_BYTES:
        return None
    for array in results.values():
        array.flags.writeable = False
    return results
