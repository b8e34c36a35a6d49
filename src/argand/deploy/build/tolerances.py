"""How far each output of a library may be from its recording.

Where a model rounds coarsely, to 8 bits say, the last bit of a sum can move a value by a whole step. How much
of that reaches an output is measured: the model is run again with such values nudged across their ties.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from argand.deploy.build.recording import Recorded
from argand.interpret import Interpreter
from argand.model import Graph, Node
from argand.rewrite import keep_wide
from argand.types import dtypes
from argand.types.compare import difference
from argand.types.errors import ArgandError
from argand.types.interrupt import tolerating
from argand.types.specs import dtype_of

_USUAL, _MOST = 1e-3, 0.1

_NUDGE = 1e-5
"""As a share of each value. It is several times the error of a float32 layer."""

_MARGIN = 3


def tolerances(graph: Graph, calls: Sequence[Recorded]) -> dict[str, float]:
    """For each output, a share of its largest value."""
    allowed = {name: _of_dtype(y.dtype) for name, y in zip(graph.outputs, calls[0].results)}
    graph = keep_wide(graph)
    if not any(_rounds_coarsely(node, scope) for scope in graph.scopes() for node in scope.nodes):
        return allowed
    for way in (1, -1):  # The same nudges both ways, so that every near tie is crossed.
        nudged = Interpreter(_nudged(graph, way * _NUDGE))
        for call in (call for call in calls if not call.is_random):
            with tolerating(ArgandError):  # A nudge may have moved an index out of range.
                results = nudged.run([{**graph.constants, **call.feeds}[name] for name in graph.inputs])
                for name, gap in zip(graph.outputs, map(difference, results, call.results)):
                    allowed[name] = max(allowed[name], min(_MARGIN * gap, _MOST))
    return allowed


def _of_dtype(dtype: dtypes.DType) -> float:
    return max(_USUAL, 2 * float(ml_dtypes.finfo(dtype).eps)) if dtype in dtypes.HALVES else _USUAL


def _rounds_coarsely(node: Node, graph: Graph) -> bool:
    made = (dtype_of(graph.specs.get(name)) for name in node.outputs)
    narrows = any(dtype is not None and dtype.itemsize <= 2 and dtype != dtypes.BOOL for dtype in made)
    return not node.subgraphs and (
        narrows or node.op_type.startswith(("Quantize", "DynamicQuantize", "Round"))
    )


def _nudged(graph: Graph, share: float) -> Graph:
    def nudged(node: Node) -> Node:
        if not node.call or not _rounds_coarsely(node, graph):
            return node.with_subgraphs(lambda inner: _nudged(inner, share))
        call, run = copy.copy(node.call), node.call.run

        def run_nudged(inputs: Sequence[Any], subgraphs: Mapping[str, Any]) -> list[Any]:
            # Each input moves less than the one before, so that a scale's nudge cannot cancel the data's.
            return run([_moved(x, share / 3**place) for place, x in enumerate(inputs)], subgraphs)

        call.run = run_nudged  # type: ignore[method-assign]
        return node.with_call(call)

    return replace(graph, nodes=tuple(map(nudged, graph.nodes)))


def _moved(x: Any, share: float) -> Any:
    if not isinstance(x, np.ndarray) or x.dtype != dtypes.FLOAT32:
        return x
    return np.asarray(x * (1 + share * np.random.default_rng(0).choice([-1, 1], x.shape)), x.dtype)
