"""Lowering is a small part of compiling, so a graph may be lowered a few times to find its best signature."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from argand.engine import checks, signatures
from argand.engine.compiled import Interface, Plan, lowered
from argand.engine.traffic import Order
from argand.model.graph import Graph
from argand.program.builder import Hosting
from argand.program.graph import Program


def best_draft(
    graph: Graph, interface: Interface, choices: Sequence[Order], hosting: Hosting | None
) -> tuple[Program, Plan]:
    """That of the first order, unless a later one leaves less to NumPy. The plan has no code yet."""
    drafts = [_draft(graph, interface, choices[0], hosting)]
    calls = (graph.nodes[place].call for place, _ in drafts[0][1].cut.interpreted)
    if any(call and call.operator.lowering for call in calls):  # It may decline only because a size is open.
        drafts += [_draft(graph, interface, order, hosting) for order in choices[1:]]
    return min(drafts, key=lambda draft: len(draft[1].cut.interpreted) + len(draft[1].cut.later))


def _draft(graph: Graph, interface: Interface, order: Order, hosting: Hosting | None) -> tuple[Program, Plan]:
    """Sizes that a check holds equal get one name, since passes see no pattern across two spellings."""
    program, cut = lowered(graph, interface, *order, hosting=hosting)
    sizes = signatures.open_sizes(order.signature, order.example)
    names: dict[Any, Any] = {name: name for name in sizes}
    for one, other in checks.equalities(program):
        if one in sizes and sizes[one] == sizes.get(other):
            kept, dropped = sorted((names[one], names[other]))
            names = {name: kept if new == dropped else new for name, new in names.items()}
    signature = tuple(form and (form[0], tuple(names.get(n, n) for n in form[1])) for form in order.signature)
    if signature != order.signature:
        program, cut = lowered(graph, interface, *order._replace(signature=signature), hosting=hosting)
    return program, Plan(signature, cut)
