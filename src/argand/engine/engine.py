"""The engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from argand.interpret import Interpreter, owned
from argand.model import Graph
from argand.program.backend import Backend


class Engine:
    def __init__(self, graph: Graph, backend: Backend, identity: str = "") -> None:
        self._interpreter = Interpreter(graph)

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return owned(self._interpreter.run(inputs))

    def explain(self) -> str:
        return ""
