"""The nodes by which a file refuses the sizes at which it would be wrong.

ONNX has no assertion. A check is a Gather from a vector of one zero, whose index is out of range unless the
condition holds. Every runtime stops there, and quotes the node's name, which is the message. The zero then
shapes a Reshape that changes nothing, so that the check is neither dropped nor run too late.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from argand.model import Graph, Node
from argand.pytorch.builder import Builder
from argand.pytorch.nodes import OPSET
from argand.pytorch.sizes import Sizes
from argand.rewrite.prune import prune
from argand.types import dtypes
from argand.types.dtypes import BOOL, INT64
from argand.types.specs import TensorSpec

REFUSAL = "this file needs"
"""How the message of every check begins."""

_ZERO = np.zeros(1, INT64)


def write_checks(builder: Builder, sizes: Sizes, messages: Mapping[object, str]) -> str:
    """Check each condition in turn. The result is a vector of one zero."""
    zero = builder.constant(_ZERO)
    for condition, message in messages.items():
        builder.hint, builder.place = "check", message
        fails = sizes.node("Not", [sizes.truth(condition)], BOOL)
        zero = sizes.node(
            "Gather", [zero, sizes.node("Cast", [fails], INT64, to=dtypes.to_onnx(INT64))], INT64
        )
    builder.place = ""
    return zero


def gated(graph: Graph, fresh: Callable[[str], str], early: str | None, late: str | None) -> Graph:
    """A graph whose work waits for its checks, which it has as further outputs.

    The `early` check reads only the inputs' shapes, and the first dynamic input waits for it. The outputs
    wait for the `late` one, and for the early one if they do not already.
    """
    outputs = tuple(name for name in graph.outputs if name not in (early, late))
    waiting: set[str] = set()
    if early:
        head = prune(replace(graph, outputs=(early,))).nodes
        body = replace(graph, nodes=tuple(node for node in graph.nodes if node not in set(head)))
        if source := next((name for name in graph.inputs if _is_dynamic(graph, name)), None):
            passed = fresh(f"{source}.checked")
            body = replace(_renamed(body, source, passed), inputs=graph.inputs)
            body = replace(body, specs={**graph.specs, passed: graph.specs[source]})
            body = _with_gate(body, fresh, early, source, passed, first=True)
            waiting = _downstream(body.nodes, passed)
        graph = replace(body, nodes=(*head, *body.nodes))
    for name in outputs:
        for zero in filter(None, (None if name in waiting else early, late)):
            unchecked = fresh(f"{name}.unchecked")
            graph = replace(_renamed(graph, name, unchecked), specs=graph.specs)
            graph = _with_gate(graph, fresh, zero, unchecked, name, first=False)
    specs = {name: spec for name, spec in graph.specs.items() if name not in (early, late)}
    return prune(replace(graph, outputs=outputs, specs=specs))


def _with_gate(
    graph: Graph, fresh: Callable[[str], str], zero: str, source: str, result: str, first: bool
) -> Graph:
    spec, places, zeros = graph.specs[result], fresh("check.places"), fresh("check.shape")
    assert isinstance(spec, TensorSpec)
    gate = (
        Node("Gather", (zero, places), (zeros,), name=zeros, version=OPSET),
        Node("Reshape", (source, zeros), (result,), name=fresh("check.gate"), version=OPSET),
    )
    constants = {**graph.constants, places: np.zeros(len(spec.shape or ()), INT64)}
    return replace(
        graph, nodes=(*gate, *graph.nodes) if first else (*graph.nodes, *gate), constants=constants
    )


def _renamed(graph: Graph, old: str, new: str) -> Graph:
    return graph.renamed(lambda name: new if name == old else name)


def _is_dynamic(graph: Graph, name: str) -> bool:
    return any(isinstance(size, str) for size in getattr(graph.specs[name], "shape", ()))


def _downstream(nodes: Sequence[Node], name: str) -> set[str]:
    found = {name}
    for node in nodes:
        if not found.isdisjoint(node.reads):
            found.update(node.outputs)
    return found
