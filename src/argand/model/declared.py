"""Holding results to the shapes that a file declares for them."""

import warnings
from collections.abc import Sequence
from typing import Any

from argand.model.graph import Graph
from argand.types.specs import shape_of


class DeclaredShapes:
    """Warns once of each output that contradicts its declaration. As in ORT, the result stands."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._shapes = {name: shape_of(graph.specs.get(name)) for name in graph.outputs}

    def check(self, results: Sequence[Any]) -> None:
        for name, result in zip(self._graph.outputs, results):
            declared, shape = self._shapes[name], getattr(result, "shape", None)
            if declared is None or shape is None:
                continue
            differs = (isinstance(due, int) and due != size for due, size in zip(declared, shape))
            if len(declared) != len(shape) or any(differs):
                self._shapes[name] = None
                maker = next((node for node in self._graph.nodes if name in node.outputs), "the model")
                warnings.warn(
                    f"output {name!r} is declared {self._graph.specs[name]}, but {maker} gives it the shape "
                    f"{list(shape)}. Either the declaration is stale, or the model was exported wrongly",
                    stacklevel=1,
                )
