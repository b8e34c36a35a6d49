"""Which state a step may update in place, rather than copy. The scheduler has the last word."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

from argand.model.graph import Graph
from argand.types.specs import dtype_of, shape_of

LEAST_BYTES = 1 << 14
"""A smaller state is copied sooner than its memory is arranged."""

_ATTENTION = "GroupQueryAttention"
_WRITERS = frozenset({"Concat", "Scatter", "ScatterElements", "ScatterND", "TensorScatter", _ATTENTION})
_MOVERS = frozenset({"Identity", "Slice", "Split", "Transpose"})


def donatable(graph: Graph, pairs: Mapping[str, str]) -> dict[str, str]:
    """The pairs whose input may be large, and whose output is that input with something written or joined."""
    makers = {name: node for node in graph.nodes for name in node.outputs}
    uses = Counter([*graph.outputs, *pairs.values()])

    def is_written(state: str, name: str) -> bool:
        passed = set()
        while (node := makers.get(name)) and node.op_type in _WRITERS | _MOVERS and node.inputs:
            # Attention's caches come two places later among its inputs than among its outputs.
            place = node.outputs.index(name) + 2 if node.op_type == _ATTENTION else 0
            name = node.inputs[place] if place < len(node.inputs) else ""
            passed.add(node.op_type)
        return name == state and not passed <= _MOVERS

    return {
        state: output
        for state, output in pairs.items()
        if (uses[state], uses[output]) == (0, 2) and _may_be_large(graph, state) and is_written(state, output)
    }


def _may_be_large(graph: Graph, name: str) -> bool:
    dtype, shape = dtype_of(graph.specs.get(name)), shape_of(graph.specs.get(name))
    sizes = [size for size in shape or () if isinstance(size, int)]
    is_fixed = shape is not None and len(sizes) == len(shape)
    return dtype is not None and (not is_fixed or math.prod(sizes) * dtype.itemsize >= LEAST_BYTES)
