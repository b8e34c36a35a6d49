"""The sizes and small values that are the same in every run, found by lowering a graph on symbolic sizes.

ONNX's own inference loses a size at the first computed Reshape. Argand's lowerings follow it through.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from argand.lower.graph import LOWERING_ERRORS
from argand.model import Graph, Node
from argand.ops.own.complex import Interleaved
from argand.program import Value, constant
from argand.program.builder import SMALL, Trace, building
from argand.types import dims, dtypes
from argand.types.arrays import Array
from argand.types.specs import Spec, TensorSpec

# A lowering may tie a size to its hint. Such a size differs between two traces, and so is not taken as fixed.
_HINTS = 4800, 7351


@dataclass(frozen=True)
class Knowledge:
    shape: tuple[int | None, ...]
    contents: Array | None


def trace(graph: Graph) -> dict[str, Knowledge]:
    """What is known of the values of a bound graph, not counting those inside its subgraphs."""
    first, second = (_lowered(graph, hint) for hint in _HINTS)
    return {
        name: _common(value, other)
        for name, value in first.items()
        if isinstance(value, Value)
        and isinstance(other := second.get(name), Value)
        and value.ndim == other.ndim
    }


def _common(one: Value, other: Value) -> Knowledge:
    shape = tuple(
        a if isinstance(a, int) and dims.same(a, b) else None for a, b in zip(one.shape, other.shape)
    )
    array, twin = one.constant, other.constant
    fixed = array is not None and twin is not None and array.size <= SMALL and np.array_equal(array, twin)
    return Knowledge(shape, array if fixed else None)


def _lowered(graph: Graph, hint: int) -> dict[str, Any]:
    state = Trace()
    symbols: dict[str, dims.Dim] = {}

    def size(declared: int | str | None) -> dims.Dim:
        if isinstance(declared, int):
            return declared
        fresh = state.symbol(hint).dim
        return symbols.setdefault(declared, fresh) if declared else fresh

    def opaque(names: tuple[str, ...]) -> Iterator[tuple[str, Value]]:
        for name in names:
            spec: Spec | None = graph.specs.get(name)
            if isinstance(spec, TensorSpec) and spec.dtype is not None and spec.shape is not None:
                yield name, Value(spec.dtype, tuple(map(size, spec.shape)))

    with building(state):
        fixed = {name: x for name, x in graph.constants.items() if x.dtype != dtypes.STRING}
        values: dict[str, Any] = {name: constant(x) for name, x in fixed.items() if name not in graph.inputs}
        values.update(opaque(graph.inputs))
        for node in graph.nodes:
            values.update(_results(node, values) or opaque(node.outputs))
    return values


def _results(node: Node, values: dict[str, Any]) -> list[tuple[str, Any]]:
    call = node.call
    if call and call.operator.lowering and not node.subgraphs and all(name in values for name in node.reads):
        with suppress(*LOWERING_ERRORS):
            results = call.lower([values[name] if name else None for name in node.inputs], {})
            if not isinstance(results[0], Interleaved):  # Only the edge of a program holds such a one.
                return [(name, result) for name, result in zip(node.outputs, results) if name]
    return []
