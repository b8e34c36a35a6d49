"""From a graph to a program: as many nodes as can be said in primitives, and a list of the rest."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from argand.interpret.interpreter import as_subgraph
from argand.lower.cut import Cut
from argand.model import Graph, Node
from argand.model.donation import LEAST_BYTES
from argand.ops.framework.kernel import Mismatch
from argand.ops.own.complex import Interleaved
from argand.program import Decline, Value, constant
from argand.program.builder import Check, Hosting, Trace, building, current, prune
from argand.program.graph import Array, Program
from argand.rewrite.fold import evaluate
from argand.types import dims, dtypes, interrupt, progress

LOWERING_ERRORS = (Decline, Mismatch, ValueError, IndexError, MemoryError, OverflowError)
"""How a lowering says that it does not suit a node, or that the node does not suit its inputs."""


def lower(
    graph: Graph,
    inputs: Mapping[str, Value],
    samples: Mapping[str, Array] | None = None,
    observed: Mapping[str, int | None] | None = None,
    frugal: bool = False,
    streamed: bool = False,
    hosting: Hosting | None = None,
) -> tuple[Program, Cut]:
    """Lower what can be lowered, given a value for each of the graph's inputs that is a tensor of numbers.

    `samples` are what the small integer inputs hold now, and `observed` what runs have shown of the
    sizes that depend on data. Both only give hints. For the rest, see `Trace`.
    """
    progress.begin("lower")
    pinned: dict[Node, str] = {}
    given = {name: _interleaved(x) if dtypes.is_complex(x.dtype) else x for name, x in inputs.items()}
    while True:
        trace = Trace(observed or {}, {inputs[name]: array for name, array in (samples or {}).items()})
        trace.is_frugal, trace.is_streamed, trace.hosting = frugal, streamed, hosting
        trace.donated = {x for name, x in inputs.items() if name in graph.donated}
        with building(trace) as program:
            program.inputs = tuple(map(_stored, given.values()))
            scope = _Scope(ChainMap(dict(given)), dict(graph.constants))
            for name in graph.inputs:
                scope.arrays.pop(name, None)
            cut, made = _lower_what_can_be(graph, scope, pinned)
        stuck = [name for name in cut.outputs if not _is_native(_stored(scope.values[name]))]
        if not stuck:
            cut.inputs = list(inputs)
            cut.complex = [n for n in cut.inputs + cut.outputs if isinstance(scope.values[n], Interleaved)]
            program.outputs = tuple(_stored(scope.values[name]) for name in cut.outputs)
            guards = (
                s for s in program.steps if isinstance(s.primitive, Check) and s.primitive.message is None
            )
            cut.compiled = bool(cut.outputs) or any(guards)
            program.donated = _donated(graph, program, cut)
            return prune(program), cut
        pinned |= {made[name]: "its result has no native form, and is needed outside" for name in stuck}


def _donated(graph: Graph, program: Program, cut: Cut) -> dict[int, int]:
    """Those that are large, or grow. NumPy's nodes might see the writes, so a graph with any has none."""
    donated = {}
    for name, output in graph.donated.items() if not cut.interpreted else ():
        if name in cut.inputs and output in cut.outputs and name not in cut.complex:
            place, source = cut.inputs.index(name), cut.outputs.index(output)
            state, result = program.inputs[place], program.outputs[source]
            grows = not dims.is_static(state.shape) and dims.nonnegative(result.size - state.size)
            is_large = dims.hint(state.size) * state.dtype.itemsize >= LEAST_BYTES
            if is_large or (grows and not dims.same(result.size, state.size)):
                donated[source] = place
    return donated


def _interleaved(z: Value) -> Interleaved:
    return Interleaved(Value(np.finfo(z.dtype).dtype, (*z.shape, 2)))


def _stored(value: Any) -> Any:
    return value.pairs if isinstance(value, Interleaved) else value


def _is_native(value: Any) -> bool:
    return isinstance(value, Value) and value.dtype in dtypes.NATIVE


def _obstacle(node: Node) -> str:
    """Why a node cannot be lowered, whatever its inputs."""
    assert node.call
    hosting, operator = current().trace.hosting, node.call.operator
    inner = (each for graph in node.subgraphs.values() for each in graph.walk() if node.op_type != "If")
    # A run that begins again can replay one call of a kernel, but not all those of a loop: see `cpu.calls`.
    if hosting is Hosting.SESSION and any(each.call and each.call.operator.is_external for each in inner):
        return "it repeats a C++ operator"
    return "" if operator.lowering or (hosting and operator.is_external) else "it has no native form"


def _lower_what_can_be(
    graph: Graph, scope: _Scope, pinned: Mapping[Node, str]
) -> tuple[Cut, dict[str, Node]]:
    cut = Cut()
    made: dict[str, Node] = {}
    from_numpy: set[str] = set()
    waiting: set[str] = set()
    for place, node in enumerate(graph.nodes):
        assert node.call
        progress.advance(f"node {place + 1} of {len(graph.nodes)}")
        reason = pinned.get(node) or _obstacle(node)
        if not waiting.isdisjoint(node.reads) or not (reason or from_numpy.isdisjoint(node.reads)):
            cut.later.append(place)
            waiting.update(node.outputs)
            continue
        try:
            if node in pinned or not from_numpy.isdisjoint(node.reads):
                raise Decline(reason)
            current().trace.origin = node.name or node.op_type
            with current().attempt():
                scope.lower(node)
            made |= dict.fromkeys(filter(None, node.outputs), node)
        except LOWERING_ERRORS as error:
            interrupt.pass_on(error)
            # If the node itself is at fault, its NumPy kernel will say so, with the real shapes.
            cut.interpreted.append((place, str(error)))
            if not isinstance(error, Decline):
                cut.accident = f"{node} could not be compiled ({error})"
            from_numpy.update(node.outputs)
    outside = [graph.nodes[place] for place in (*dict(cut.interpreted), *cut.later)]
    needed = (*(name for node in outside for name in node.reads), *graph.outputs)
    cut.outputs = [name for name in dict.fromkeys(needed) if name in made]
    return cut, made


@dataclass
class _Scope:
    values: ChainMap[str, Any]
    """By name, a `Value`, a list of them for a sequence, or an `Interleaved`."""
    arrays: MutableMapping[str, Array]
    """The constants, which become values when they are first read."""

    def read(self, name: str, whole: bool = False) -> Any:
        """Only a reader that takes complex tensors `whole` gets one."""
        if name not in self.values and name in self.arrays and self.arrays[name].dtype != dtypes.STRING:
            self.values[name] = constant(self.arrays[name])
        if name not in self.values or (isinstance(self.values[name], Interleaved) and not whole):
            raise Decline(f"the type of {name!r} has no native form")
        return self.values[name]

    def lower(self, node: Node) -> None:
        assert node.call
        whole = node.call.built_in and node.op_type in ("Real", "Imag", "Identity")
        inputs = [self.read(name, whole) if name else None for name in node.inputs]
        known = {name: getattr(value, "constant", None) for name, value in zip(node.inputs, inputs) if name}
        if all(array is not None for array in known.values()):
            results = evaluate(node, known)
            if results is not None and all(array.dtype != dtypes.STRING for array in results.values()):
                self.values.update({name: constant(array) for name, array in results.items()})
                return
        if reason := _obstacle(node):
            raise Decline(reason)
        subgraphs = {
            name: as_subgraph(graph, partial(self._inline, graph)) for name, graph in node.subgraphs.items()
        }
        self.values.update(zip(node.outputs, node.call.lower(inputs, subgraphs)))

    def _inline(self, graph: Graph, *inputs: Any) -> Sequence[Any]:
        if len(inputs) != len(graph.inputs):
            raise ValueError("a subgraph has the wrong number of inputs")
        own = {name: constant(array) for name, array in graph.constants.items() if name in self.values}
        values = self.values.new_child(own | dict(zip(graph.inputs, inputs)))
        scope = _Scope(values, ChainMap(dict(graph.constants), self.arrays))
        trace = current().trace
        outer = trace.origin
        for node in graph.nodes:
            trace.origin = node.name or node.op_type
            try:
                scope.lower(node)
            except Decline as reason:
                raise Decline(f"inside it, {node}: {reason}") from None
        trace.origin = outer
        return [scope.read(name) for name in graph.outputs]
