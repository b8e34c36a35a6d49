"""Taking each turn out of a captured graph that has no mutation, and leaving one call in its place.

The body is what depends on the turn's first marker. Whatever else lies between the markers is the same in
every turn, and stays outside.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx

from argand.pytorch import places
from argand.pytorch.internals import tree_leaves
from argand.pytorch.loops.markers import LEAK, Begin, End, Unrollable
from argand.pytorch.nodes import DEFERRED, Size, ticket
from argand.pytorch.sizes import SYMBOLIC, expression

aten = torch.ops.aten

Writer = Callable[[fx.Graph, End, list[bool]], Callable[..., Any]]
"""Makes the deferred rule of a loop, from its body, its marker, and which of its last values are read."""


def extract_loops(
    module: fx.GraphModule, deferred: list[Any], writer: Writer, roots: Callable[[fx.Graph], list[fx.Node]]
) -> None:
    """`roots` gives the nodes of a graph that are needed for their own sake."""
    for part in module.modules():
        graph = part.graph if isinstance(part, fx.GraphModule) else fx.Graph()
        ends = [node for node in graph.nodes if _is(node, End, deferred)]
        if ends:
            _skip_copies(graph, deferred)
            for end in ends:
                _inline_sizes(graph, end, deferred[end.args[1]])
            needed = _needed(graph, deferred, roots(graph))
            for end in ends:  # An inner loop ends first.
                if end in needed:
                    _extract(graph, end, deferred, needed, writer)


def _is(node: Any, kind: Any, deferred: list[Any]) -> bool:
    return node.target is DEFERRED and isinstance(deferred[node.args[1]], kind)


def _operands(marker: fx.Node) -> Any:
    return marker.args[0]


def _results(marker: fx.Node) -> dict[int, list[fx.Node]]:
    found: dict[Any, list[fx.Node]] = {}
    for user in marker.users:
        found.setdefault(user.args[1], []).append(user)
    return found


def _begin_of(end: fx.Node) -> fx.Node:
    return _operands(end)[0].args[0]


def _skip_copies(graph: fx.Graph, deferred: list[Any]) -> None:
    """A tensor that is written in place took a marker's result by `copy_`, which reads nothing else."""
    for node in graph.find_nodes(op="call_function", target=aten.copy.default):
        old, new = node.args[:2]
        if new.target is operator.getitem and _is(new.args[0], Begin | End, deferred):
            ours, its = old.meta["val"], new.meta["val"]
            if ours.dtype == its.dtype and list(map(expression, ours.shape)) == list(
                map(expression, its.shape)
            ):
                node.replace_all_uses_with(new)


def _inline_sizes(graph: fx.Graph, end: fx.Node, marker: End) -> None:
    """Put a number in place of each node that only works it out. PyTorch reads sizes off whichever tensor."""
    known = {expression(marker.index), *marker.index.node.shape_env.backed_var_to_val}
    numbers = {node: node.meta.get("val") for node in _downstream(graph, [_begin_of(end)])}
    inlined = {
        node: number
        for node, number in numbers.items()
        if isinstance(number, SYMBOLIC) and expression(number).free_symbols <= known
    }
    for user in {user for node in inlined for user in node.users}:
        user.args, user.kwargs = fx.map_arg((user.args, user.kwargs), lambda x: inlined.get(x, x))


def _downstream(graph: fx.Graph, roots: Iterable[fx.Node], last: fx.Node | None = None) -> list[fx.Node]:
    found = dict.fromkeys(roots)
    for node in graph.nodes:
        if node is last:
            break
        if not found.keys().isdisjoint(node.all_input_nodes):
            found[node] = None
    return [node for node in graph.nodes if node in found]


def _needed(graph: fx.Graph, deferred: list[Any], roots: list[fx.Node]) -> set[fx.Node]:
    """The nodes that the roots depend on, where a variable of a loop depends on its first and next values."""
    ends = {_begin_of(node): node for node in graph.nodes if _is(node, End, deferred)}
    needed: set[fx.Node] = set()
    pending = list(roots)
    while pending:
        if (node := pending.pop()) in needed:
            continue
        needed.add(node)
        marker: Any = node.args[0] if node.target is operator.getitem else None
        if marker in ends or marker in ends.values():
            end = ends.get(marker, marker)
            place = node.args[1] + (marker is end)  # type: ignore[operator]
            needed.update((end, begin := _begin_of(end)))
            pending += [
                x for each in (begin, end) for x in (_operands(each)[0], *_operands(each)[place : place + 1])
            ]
        else:
            pending += node.all_input_nodes
    return needed


def _extract(
    graph: fx.Graph, end: fx.Node, deferred: list[Any], needed: set[fx.Node], writer: Writer
) -> None:
    begin = _begin_of(end)
    (count, *starts), (_, *results) = _operands(begin), _operands(end)
    given, taken = _results(begin), _results(end)
    kept = [at for at in range(len(results)) if not needed.isdisjoint(taken.get(at, ()))]
    carried = [at for at in range(len(starts)) if at in kept or not needed.isdisjoint(given.get(at + 1, ()))]
    outputs = [*carried, *(at for at in kept if at >= len(starts))]

    marker = deferred[end.args[1]]  # type: ignore[index]
    roots = [
        node
        for node in graph.nodes
        if begin < node < end and (_is_random(node) or mentions(node, marker.index))
    ]
    inside = [node for node in _downstream(graph, [begin, *roots], end) if node in needed]
    if any(user in needed and user > end for node in inside for user in node.users):
        raise Unrollable(LEAK, places.of_node(end))

    body, copies, captured = fx.Graph(), dict[fx.Node, fx.Node](), list[fx.Node]()
    for at in (0, *(at + 1 for at in carried)):
        copies |= dict.fromkeys(given.get(at, ()), variable := body.placeholder(f"variable_{at}"))
        variable.meta["val"] = begin.meta["val"][at]

    def copied(node: fx.Node) -> fx.Node:
        if node not in copies:
            captured.append(node)
            with body.inserting_after(body.find_nodes(op="placeholder")[-1]):
                copies[node] = body.placeholder(node.name)
            copies[node].meta["val"] = node.meta.get("val")
        return copies[node]

    for node in inside:
        if node is not begin and node not in copies:
            args, kwargs = fx.map_arg((node.args, node.kwargs), copied)
            copy = copies[node] = body.create_node(node.op, node.target, name=node.name)
            copy.args, copy.kwargs, copy.meta = args, kwargs, dict(node.meta)
    body.output([copied(results[at]) for at in outputs])

    rule = writer(body, marker, [at in kept for at in carried])
    end.args = ([count, *(starts[at] for at in carried), *captured], ticket(rule))
    end.meta["val"] = [end.meta["val"][at] for at in outputs]
    for place, at in enumerate(outputs):
        for user in taken.get(at, ()):
            user.update_arg(1, place)
    needed.difference_update(inside)
    for node in _downstream(graph, [begin, *roots], end):
        node.meta.pop("val", None)  # It is dead, and must not be taken for the maker of a symbol.


def mentions(node: fx.Node, index: Size) -> bool:
    """Whether a node is given a number that depends on a loop's index."""
    numbers = (leaf for leaf in tree_leaves((node.args, node.kwargs)) if isinstance(leaf, SYMBOLIC))
    return any(expression(index) in expression(number).free_symbols for number in numbers)


def _is_random(node: fx.Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
