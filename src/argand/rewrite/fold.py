"""Computing, once, the nodes whose inputs are all constant."""

from __future__ import annotations

import math
from collections import ChainMap, Counter
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from argand.interpret import Interpreter, NodeRunner
from argand.model import Graph, Node
from argand.program import Value, constant
from argand.program.builder import SMALL, Trace, building, footprint, suspended
from argand.types import dims, dtypes, interrupt, limits
from argand.types.arrays import Array

_MODEST = 1 << 22
"""So many elements are within the limit, in any dtype."""


def fold_constants(graph: Graph, kept: Container[str] = ()) -> Graph:
    """`kept` names operators that stay."""
    return _Folder(kept).graph(graph, ChainMap())


class _Folder:
    def __init__(self, kept: Container[str]) -> None:
        self._kept = kept
        self._added = 0
        """The bytes of the constants made, less those of the constants that nothing reads any more."""

    def graph(self, graph: Graph, outer: ChainMap[str, Any]) -> Graph:
        constants = dict(graph.constants)
        own = constants | dict.fromkeys(graph.inputs)  # `None` hides an outer constant of the same name.
        known = outer.new_child(own)
        readers = Counter(name for node in graph.nodes for name in node.reads)
        readers.update(graph.inputs + graph.outputs)
        nodes = []
        for node in graph.nodes:
            has_room = self._added <= limits.FOLDED_TOTAL
            arrays = (own[name] if name in own else outer.get(name) for name in node.reads)
            if (
                has_room
                and node.operator_name not in self._kept
                and all(array is not None for array in arrays)
                and (results := evaluate(node, known)) is not None
            ):
                own.update(results)
                constants.update(results)
                self._added += sum(map(_held, results.values()))
                readers.subtract(node.reads)
                for name in node.reads:
                    if not readers[name] and name in constants:
                        self._added -= _held(constants.pop(name))
                        del own[name]
                continue
            own.update(dict.fromkeys(node.outputs))
            nodes.append(node.with_subgraphs(lambda subgraph: self.graph(subgraph, known)))
        return replace(graph, nodes=tuple(nodes), constants=constants)


def evaluate(node: Node, known: Mapping[str, Any]) -> dict[str, Any] | None:
    """A node's outputs by name, or `None` if it is better left to run time, which also reports errors."""
    assert node.call
    if node.subgraphs or not node.call.operator.pure:
        return None
    values = {name: known[name] for name in node.reads}
    room = sum(map(_held, values.values())) + limits.FOLDED_BYTES
    if sum(array.nbytes for array in values.values()) > room:
        return None
    if not _reach(node, values) < _MODEST and _foreseen_bytes(node, values) > room:
        return None
    try:
        with np.errstate(all="ignore"), suspended():
            NodeRunner(node, Interpreter).run(values)
    except Exception as error:
        interrupt.pass_on(error)
        return None
    results = {name: values[name] for name in node.outputs if name}
    if not all(isinstance(array, np.ndarray) for array in results.values()):
        return None
    if sum(array.nbytes for array in results.values()) > room:
        return None
    return {name: _frozen(array) for name, array in results.items()}


def _frozen(array: Array) -> Array:
    """Read-only, and not a small part of a large array that it would keep alive."""
    if isinstance(array.base, np.ndarray) and array.base.nbytes > 2 * array.nbytes:
        array = array.copy()
    array.flags.writeable = False
    return array


def _held(array: Array) -> int:
    return footprint(array) * array.itemsize if 0 in array.strides else array.nbytes


def _reach(node: Node, values: Mapping[str, Any]) -> float:
    """A crude bound on the elements of a result: the product of every size and every number in sight."""
    reach = 1.0
    for x in (*(values[name] for name in node.inputs if name), *map(np.asarray, node.attributes.values())):
        reach *= x.size or 1
        if x.size <= SMALL and (dtypes.is_integer(x.dtype) or dtypes.is_float(x.dtype)):
            reach *= math.prod(abs(number) + 1 / abs(number) for number in x.ravel().tolist() if number)
    return reach


def _foreseen_bytes(node: Node, values: Mapping[str, Any]) -> int:
    """The size of a node's results, told by its lowering before any is allocated; 0 if that cannot tell."""
    assert node.call
    if not node.call.operator.lowering or not node.call.built_in:
        return 0
    try:
        with building(Trace()):
            given = {
                name: constant(x) if x.size <= SMALL else Value(x.dtype, x.shape)
                for name, x in values.items()
            }
            outputs = node.call.lower([given.get(name) for name in node.inputs], {})
        return sum(math.prod(map(dims.hint, y.shape)) * y.dtype.itemsize for y in outputs if y is not None)
    except MemoryError:
        return limits.TENSOR_BYTES
    except Exception as error:
        interrupt.pass_on(error)
        return 0
