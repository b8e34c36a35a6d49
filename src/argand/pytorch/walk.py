"""Going through a captured graph, node by node, with a translator."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx

from argand.pytorch import places, progress
from argand.pytorch.assumptions import Assumptions
from argand.pytorch.internals import OperatorBase, get_attribute, pop_mode_temporarily, tree_leaves
from argand.pytorch.sizes import SYMBOLIC, own_symbol
from argand.pytorch.translate import Translator
from argand.types.errors import ArgandError, Unsupported


class NodeFailure(Unsupported):
    """An operator cannot be exported. The message already says which, and where."""


def live_nodes(graph: fx.Graph, roots: Collection[fx.Node] = ()) -> list[fx.Node]:
    """The nodes that an output or a root depends on. That leaves out PyTorch's assertions."""
    needed = {graph.output_node(), *roots}
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(node.all_input_nodes)
    return [node for node in graph.nodes if node in needed]


def _makers(graph: fx.Graph, symbols: Collection[Any]) -> Iterator[fx.Node]:
    """The first node to give each symbol. PyTorch forgets which that is, once it knows the symbol's value."""
    wanted = set(symbols)
    for node in graph.nodes if wanted else ():
        numbers = (n for x in tree_leaves(node.meta.get("val")) for n in getattr(x, "shape", [x]))
        given = wanted & {x for n in numbers if isinstance(n, SYMBOLIC) for x in own_symbol(n).free_symbols}
        if given:
            wanted -= given
            yield node


def describe(node: fx.Node) -> str:
    """A node's operator and the types that it is given, and on further lines, the user's source."""
    tensors = [value for other in node.all_input_nodes if torch.is_tensor(value := other.meta.get("val"))]
    types = ", ".join(f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" for x in tensors)
    operator = "this call" if getattr(node.target, "namespace", "") == "argand_export" else node.target
    return f"{operator} of ({types}){places.quoted(places.of_node(node))}"


class Walker:
    def __init__(self, translator: Translator, assumptions: Assumptions) -> None:
        self._translator, self._assumptions = translator, assumptions
        self.values: dict[fx.Node, Any] = {}

    def run(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        values = self.values
        values.update(zip(module.graph.find_nodes(op="placeholder"), inputs))
        for node in live_nodes(module.graph, self.roots(module.graph)):
            if node.op == "get_attr":
                found = get_attribute(module, str(node.target))
                values[node] = partial(self.body, found) if isinstance(found, fx.GraphModule) else found
            elif node.op == "call_function":
                values[node] = self._call(node, *fx.map_arg((node.args, node.kwargs), values.__getitem__))
        return fx.map_arg(module.graph.output_node().args[0], values.__getitem__)

    def roots(self, graph: fx.Graph) -> list[fx.Node]:
        """The output, and the nodes that make a symbol which the file checks."""
        checked = {symbol for condition in self._assumptions.made for symbol in condition.free_symbols}
        return [graph.output_node(), *_makers(graph, checked)]

    def body(self, module: fx.GraphModule, *inputs: Any) -> Any:
        """A subgraph, as the rule of a branch or a loop calls it."""
        with pop_mode_temporarily():
            return self.run(module, inputs)

    def _call(self, node: fx.Node, args: Any, kwargs: Any) -> Any:
        builder, place = self._translator.builder, places.of_node(node)
        if not isinstance(node.target, OperatorBase):  # Indexing a tuple, or arithmetic on sizes.
            return node.target(*args, **kwargs)  # type: ignore[operator]
        builder.hint, builder.place = node.name, place.brief if place else ""
        progress.advance(place)
        try:
            with self._assumptions.asked_by(module=False, place=place):
                result = self._translator.call(node.target, args, kwargs, node.meta.get("val"))
        except NodeFailure:
            raise
        except Exception as error:
            cause = error if isinstance(error, ArgandError) else f"{type(error).__name__}: {error}"
            raise NodeFailure(
                f"cannot export {describe(node)}\n{cause}.\n"
                "Write it with other operators, or define it as one of your own with argand.Domain"
            ) from error
        self._assumptions.require_free()
        return result
