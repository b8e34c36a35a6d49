"""The adapter by which `argand.program.patterns` matches ONNX nodes. A kind is an operator's name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from argand.model.graph import Node
from argand.program.patterns import Rule, Subject, first
from argand.types.arrays import Array


class Nodes(Subject):
    """Values are names. `outputs` are those that are read from outside these nodes."""

    def __init__(
        self, nodes: Sequence[Node] = (), constants: Mapping[str, Array] = {}, outputs: Iterable[str] = ()
    ) -> None:
        self._nodes, self._constants, self._outputs = nodes, constants, outputs
        self.makers = {node.outputs[0]: node for node in nodes if node.outputs and node.outputs[0]}

    def describe(self, node: Node) -> tuple[str, Sequence[str], str]:
        return node.operator_name, node.inputs, node.name

    def maker(self, value: str) -> Node | None:
        return self.makers.get(value)

    def constant(self, value: str) -> Array | None:
        node = self.maker(value)
        made = node and node.operator_name == "Constant"
        return node.attributes.get("value") if node and made else self._constants.get(value)

    def number(self, value: str) -> float | None:
        array = self.constant(value)
        single = array is not None and array.size == 1 and array.dtype.kind not in "OSUc"
        return float(array.item()) if array is not None and single else None

    def is_exclusive(self, value: str) -> bool:
        return self._readers[value] == 1

    @cached_property
    def _readers(self) -> Counter[str]:
        inner = (name for node in self._nodes for graph in node.subgraphs.values() for name in graph.captures)
        return Counter([*self._outputs, *inner, *(name for node in self._nodes for name in node.inputs)])

    def rewritten(self, *rules: Rule) -> list[Node]:
        """The nodes, each that a rule fits replaced by the list that it returns. Dead ones stay."""
        return [new for node in self._nodes for new in first(rules, self, node) or [node]]
