"""Running the original and the rewritten model on one example, on the NumPy kernels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from argand.deploy.examples import first_that_runs
from argand.interpret import Interpreter
from argand.model import Graph, Model
from argand.model.definitions import schema_of
from argand.session.core.ports import Port
from argand.types import dtypes
from argand.types.arrays import as_pairs
from argand.types.compare import difference, disagreement
from argand.types.errors import ArgandError, Fail, InvalidArgument

_HALF_TOLERANCE = 2e-2
"""Rounding to bfloat16 in other places moves a result by a few of its steps of 2^-8."""


@dataclass(frozen=True)
class Example:
    """What the original was given and gave, in order, and with complex values as pairs."""

    inputs: list[Any]
    outputs: list[Any]

    @staticmethod
    def of(graph: Graph, feeds: Mapping[str, Any] | None) -> Example:
        if feeds is not None:
            if set(feeds) != set(graph.required):
                raise InvalidArgument(
                    f"the example has {list(feeds)}, and the model takes {list(graph.required)}"
                )
            feeds = {name: Port(name, graph.specs.get(name)).admitted(feeds[name]) for name in feeds}
            outputs = _run(graph, feeds)
        else:
            try:
                feeds, outputs = first_that_runs(graph, lambda made: _run(graph, made), batches=(2, 1))
            except InvalidArgument as error:
                error.add_note("Give example inputs to verify the result on, or turn verification off.")
                raise
        return Example([_as_pairs(feeds[name]) for name in graph.required], list(map(_as_pairs, outputs)))

    def gap(self, graph: Graph, tolerance: float) -> float:
        """The largest difference that a bound graph shows, as a share of that output's largest value."""
        try:
            results = _run(graph, dict(zip(graph.required, self.inputs)))
        except ArgandError as error:
            raise Fail(
                f"the rewritten model fails where the original runs, so nothing was written: {error}"
            ) from error
        gaps = list(map(difference, results, self.outputs))
        for name, gap, result, expected in zip(graph.outputs, gaps, results, self.outputs):
            is_half = getattr(expected, "dtype", None) in dtypes.HALVES
            if gap > max(tolerance, _HALF_TOLERANCE * is_half):
                raise Fail(
                    f"output {name!r} of the rewritten model is off by {gap:.1e} of its largest value, "
                    f"past the tolerance of {tolerance:g}, so nothing was written. "
                    "If the inputs were made up, give real ones"
                )
            is_integer = isinstance(expected, np.ndarray) and dtypes.is_integer(expected.dtype)
            if is_integer and (how := disagreement(result, expected, tolerance)):
                raise Fail(
                    f"output {name!r} of the rewritten model differs {how}, so nothing was written. "
                    "Integers must be equal. If the inputs were made up, give real ones"
                )
        return max(gaps, default=0.0)


def _run(graph: Graph, feeds: Mapping[str, Any]) -> list[Any]:
    values = {**graph.constants, **feeds}
    return Interpreter(graph).run([values[name] for name in graph.inputs])


def _as_pairs(value: Any) -> Any:
    return as_pairs(value) if isinstance(value, np.ndarray) else value


def seeded(model: Model) -> Model:
    """An unbound model whose random operators draw the same numbers in every session."""
    functions = tuple(replace(function, body=_seeded(function.body)) for function in model.functions)
    return replace(model, graph=_seeded(model.graph), functions=functions)


def _seeded(graph: Graph) -> Graph:
    nodes = []
    for node in graph.nodes:
        if (schema := schema_of(node)) and "seed" in schema.attributes:
            seed = 1 if node.op_type == "Dropout" else 1.0
            node = replace(node, attributes={"seed": seed, **node.attributes})
        nodes.append(node.with_subgraphs(_seeded))
    return replace(graph, nodes=tuple(nodes))
