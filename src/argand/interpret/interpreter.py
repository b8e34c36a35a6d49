"""The interpreter, and the one place where a kernel's error gains its node."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, Protocol

import numpy as np

from argand.model import Graph, Node
from argand.ops.annotations import Subgraph
from argand.ops.framework.kernel import BrokenContract, Mismatch
from argand.ops.framework.patterns import spec_of
from argand.types import dtypes, interrupt, limits
from argand.types.errors import ArgandError, Fail, InvalidArgument, RuntimeException, Unsupported


class Runner(Protocol):
    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """A graph's outputs, given its inputs and then its captures."""


class NodeRunner:
    """Runs one node's NumPy kernel. `runner` makes what runs each of its subgraphs."""

    def __init__(self, node: Node, runner: Callable[[Graph], Runner]) -> None:
        assert node.call, "the model must be bound"
        self.node, self.call = node, node.call
        self._runners = {name: runner(graph) for name, graph in node.subgraphs.items()}

    def run(self, values: MutableMapping[str, Any]) -> None:
        """Read the node's inputs from `values`, and add its outputs."""
        inputs = [values[name] if name else None for name in self.node.inputs]
        subgraphs = {name: self._subgraph(name, values) for name in self._runners} if self._runners else {}
        try:
            outputs = self.call.run(inputs, subgraphs)
            for output in outputs:
                # A broadcast view takes no memory, so nothing else would stop the next node from walking it.
                if isinstance(output, np.ndarray) and (
                    output.nbytes > limits.TENSOR_BYTES or output.ndim > limits.RANK
                ):
                    limits.check_tensor(output.shape, output.itemsize)
        except Exception as error:
            interrupt.pass_on(error)
            if (explained := self._explained(error, inputs)) is error:
                raise
            raise explained from error
        values.update(zip(self.node.outputs, outputs))

    def _subgraph(self, name: str, values: MutableMapping[str, Any]) -> Subgraph:
        graph, runner = self.node.subgraphs[name], self._runners[name]
        captured = [values[capture] for capture in graph.captures]

        def run(*inputs: Any) -> list[Any]:
            if len(inputs) != len(graph.inputs):
                raise ValueError(
                    f"subgraph '{name}' has {len(graph.inputs)} inputs, and is given {len(inputs)}"
                )
            return runner.run([*inputs, *captured])

        return as_subgraph(graph, run)

    def _explained(self, error: Exception, inputs: Sequence[Any]) -> Exception:
        given = f"Its inputs are ({', '.join(map(describe, inputs))})."
        if isinstance(error, BrokenContract):
            return RuntimeException(f"{self.node}: {error}. {given}")
        if not self.call.built_in and not isinstance(error, Mismatch):
            error.add_note(f"In {self.node}. {given}")
            return error
        # A note tells of a user's operator in a subgraph, whose exception keeps its type.
        if isinstance(error, ArgandError) or (self._runners and hasattr(error, "__notes__")):
            return error
        kind = {MemoryError: Fail, NotImplementedError: Unsupported}
        wrapper = next((ours for theirs, ours in kind.items() if isinstance(error, theirs)), InvalidArgument)
        return wrapper(f"{self.node}: {str(error).strip().rstrip('.') or type(error).__name__}. {given}")


class NodeSequence:
    """Runs nodes in order, and drops each value that is not `kept` after its last use."""

    def __init__(self, runners: Sequence[NodeRunner], kept: Sequence[str]) -> None:
        self._steps: list[tuple[NodeRunner, list[str]]] = [(runner, []) for runner in runners]
        last = {name: step for step in self._steps for name in (*step[0].node.outputs, *step[0].node.reads)}
        for name in last.keys() - {"", *kept}:
            last[name][1].append(name)

    def run(self, values: MutableMapping[str, Any]) -> None:
        with np.errstate(all="ignore"):
            for runner, finished in self._steps:
                interrupt.check()
                runner.run(values)
                for name in finished:
                    del values[name]


class Interpreter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._nodes = NodeSequence([NodeRunner(node, Interpreter) for node in graph.nodes], graph.outputs)

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """The outputs, given the inputs and then the captures. They may share memory with anything."""
        values = {**self.graph.constants, **dict(zip(self.graph.inputs + self.graph.captures, inputs))}
        self._nodes.run(values)
        return [values[name] for name in self.graph.outputs]


def as_subgraph(graph: Graph, run: Callable[..., Sequence[Any]]) -> Subgraph:
    return Subgraph(
        run, tuple(map(graph.specs.get, graph.inputs)), tuple(map(graph.specs.get, graph.outputs))
    )


def describe(value: Any) -> str:
    """A value's type and shape, for messages."""
    if isinstance(value, np.ndarray):
        return f"{dtypes.name(value.dtype)}[{','.join(map(str, value.shape))}]"
    return "none" if value is None else str(spec_of(value) or type(value).__name__)
