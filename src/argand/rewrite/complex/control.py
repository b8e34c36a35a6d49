"""If, Loop and Scan, with two operands in place of each complex one, on the node and on its subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from argand.model import Graph, Node
from argand.model.draft import Draft, Term
from argand.ops.own.pair import Pair
from argand.rewrite.complex.site import NoRule, Operand, SplitSite, dense
from argand.types.dtypes import DType

Parted: TypeAlias = Callable[[Graph, Sequence[Operand]], tuple[Graph, list[Operand]]]
"""Splits a subgraph whose inputs are like these operands, and gives its outputs too."""


def split_control(site: SplitSite, parted: Parted) -> list[Operand]:
    d, node = site.draft, site.node
    given = () if node.op_type == "If" else site.inputs
    bodies = {name: parted(graph, given) for name, graph in node.subgraphs.items()}
    results = [outputs[-len(node.outputs) :] for _, outputs in bodies.values()]
    scanned = node.attributes.get("num_scan_inputs", 0)
    carried = given[2:] if node.op_type == "Loop" else given[: len(given) - scanned]
    widths = _widths(results[0])
    consistent = widths == _widths(results[-1]) and widths[: len(carried)] == _widths(carried)
    if not consistent or len(widths) != len(node.outputs):
        raise NoRule
    attributes = {**node.attributes, **{name: graph for name, (graph, _) in bodies.items()}}
    if scanned:
        attributes |= _scan_attributes(node, _widths(given[len(carried) :]), widths[len(carried) :])
    outputs = [_output(d, *facts) for facts in zip(results[0], node.outputs, site.dtypes)]
    d.add(node.op_type, flattened(site.inputs), flattened(outputs), attributes, version=node.version)
    return outputs


def _output(d: Draft, result: Any, name: str, declared: DType | None) -> Operand:
    """An output of the node, given the subgraph's. A real one keeps its name and declaration."""
    if isinstance(result, Pair):
        return result.map(lambda part: d.term(part.dtype))
    return d.term(result.dtype, name) if declared is None else Term(d, name, declared)


def flattened(operands: Sequence[Operand]) -> list[Term | None]:
    return [term for x in operands for term in (dense(x).parts if isinstance(x, Pair) else [x])]


def _widths(operands: Sequence[Operand]) -> list[int]:
    return [2 if isinstance(x, Pair) else 1 for x in operands]


def _scan_attributes(node: Node, inputs: Sequence[int], outputs: Sequence[int]) -> dict[str, Any]:
    """The attributes that count or list a Scan's operands, given how many tensors each has become."""
    changed: dict[str, Any] = {"num_scan_inputs": sum(inputs)}
    for side, widths in (("input", inputs), ("output", outputs)):
        for name in (f"scan_{side}_axes", f"scan_{side}_directions"):
            if listed := node.attributes.get(name):
                if len(listed) != len(widths):
                    raise NoRule
                changed[name] = tuple(np.repeat(listed, widths).tolist())
    return changed
