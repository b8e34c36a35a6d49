"""Inlining a model's own functions, with no need to know the operators in them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from argand.model import Function, Graph, Model, Node
from argand.model.inline import check_expansion, instantiate
from argand.ops.domains import own
from argand.ops.framework.catalogue import Catalogue


def has_kernel(catalogue: Catalogue, node: Node) -> bool:
    """A body in `ai.argand` is named for one use of its operator, as in `FFT_float32_...`."""
    name = node.op_type.partition("_")[0] if node.domain == own.name else node.op_type
    return catalogue.find(node.domain, name, node.version) is not None


def inlined(
    model: Model, keep: Callable[[Node], object] = lambda node: False
) -> tuple[Graph, list[tuple[Node, Function]]]:
    """The graph with no calls but those to `keep`, and each call that was replaced, with its function."""
    functions = {
        (function.domain, function.name, function.overload): function for function in model.functions
    }
    calls: list[tuple[Node, Function]] = []

    def callee(node: Node) -> Function | None:
        function = functions.get((node.domain, node.op_type, node.overload))
        return None if function is None or keep(node) else function

    def flat(graph: Graph) -> Graph:
        specs = dict(graph.specs)

        def nodes(source: Graph) -> Iterator[Node]:
            for node in source.nodes:
                if function := callee(node):
                    calls.append((node, function))
                    body = instantiate(function, node, f"{node.op_type}#{len(calls)}/")
                    specs.update({name: body.specs[name] for name in body.specs.keys() - specs.keys()})
                    yield from nodes(body)
                else:
                    yield node.with_subgraphs(flat)

        return replace(graph, nodes=tuple(nodes(graph)), specs=specs)

    check_expansion(model.graph, callee)
    return flat(model.graph), calls
