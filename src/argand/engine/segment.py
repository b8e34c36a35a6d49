"""One plan for a graph: a compiled program, the NumPy nodes after it, and whatever waits for those."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeAlias

from argand.interpret import NodeRunner, owned
from argand.interpret.interpreter import NodeSequence
from argand.lower import Cut
from argand.model import Graph
from argand.program.backend import Executable, Resident, Work
from argand.types import tensors


class Planned(Protocol):
    """An engine, as a segment sees it."""

    @property
    def latest(self) -> Segment | None: ...

    def run(self, inputs: Sequence[Any]) -> list[Any]: ...

    def step(self, inputs: Sequence[Any]) -> list[Any] | Onward: ...

    def work(self) -> list[Work]: ...


class Onward(NamedTuple):
    """What is left of a run. It is returned rather than called, since a graph may have any number of cuts."""

    engine: Planned
    inputs: list[Any]


Step: TypeAlias = Callable[[Sequence[Any]], list[Any] | Onward]


class Segment:
    """`engine` makes what runs a subgraph or the rest of the graph, given a name for its place."""

    def __init__(
        self, graph: Graph, cut: Cut, executable: Executable | None, engine: Callable[[Graph, str], Planned]
    ) -> None:
        executable = _OnPairs(executable, cut) if executable and cut.complex else executable
        self._graph, self.cut, self._executable = graph, cut, executable
        self._names = (*graph.inputs, *graph.captures)
        self._inner: list[Planned] = []

        def inner(place: int) -> Callable[[Graph], Planned]:
            def make(subgraph: Graph) -> Planned:
                name = next(name for name, own in graph.nodes[place].subgraphs.items() if own is subgraph)
                self._inner.append(engine(subgraph, f"{place}.{name}"))
                return self._inner[-1]

            return make

        self._nodes = [NodeRunner(graph.nodes[place], inner(place)) for place, _ in cut.interpreted]
        self.rest, self._kept = None, graph.outputs
        if cut.later:
            rest = _remainder(graph, cut)
            self.rest = engine(rest, hashlib.sha256(repr(cut.later).encode()).hexdigest())
            self._kept = rest.inputs
        self._sequence = NodeSequence(self._nodes, self._kept)
        lent = {name for runner in self._nodes for name in runner.node.reads}
        self._constants = {
            name: graph.constants[name] for name in {*lent, *self._kept} & graph.constants.keys()
        }
        self._fresh = [
            name in cut.outputs and name not in lent and name not in graph.outputs[:place]
            for place, name in enumerate(graph.outputs)
        ]
        whole = not self._nodes and (tuple(cut.inputs), tuple(cut.outputs)) == (self._names, graph.outputs)
        self.run: Step = executable.run if executable and whole else self._run

    def _run(self, inputs: Sequence[Any]) -> list[Any] | Onward:
        values = {**self._constants, **dict(zip(self._names, inputs))}
        if self._executable:
            values.update(zip(self.cut.outputs, self._executable.run([values[n] for n in self.cut.inputs])))
        self._sequence.run(values)
        if self.rest:
            return Onward(self.rest, [values[name] for name in self._kept])
        return [
            values[n] if fresh else owned(values[n]) for n, fresh in zip(self._graph.outputs, self._fresh)
        ]

    def work(self) -> list[Work]:
        work = self._executable.work() if self._executable else []
        for place, reason in self.cut.interpreted:
            work.append(Work.on_numpy(self._graph.nodes[place], reason))
        for engine in self._inner:
            work += engine.work()
        return work


class _OnPairs:
    """A program's executable, behind views that turn complex tensors into its pairs of floats, and back."""

    def __init__(self, executable: Executable, cut: Cut) -> None:
        self._run, self.work = executable.run, executable.work
        self._inputs = [at for at, name in enumerate(cut.inputs) if name in cut.complex]
        self._outputs = [at for at, name in enumerate(cut.outputs) if name in cut.complex]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        outputs = self._run(_viewed(tensors.view_as_real, inputs, self._inputs))
        return _viewed(tensors.view_as_complex, outputs, self._outputs)


def _viewed(view: Callable[[Any], Any], values: Sequence[Any], chosen: Sequence[int]) -> list[Any]:
    values = list(values)
    for at in chosen:
        values[at] = x.viewed(view) if isinstance(x := values[at], Resident) else view(x)
    return values


def _remainder(graph: Graph, cut: Cut) -> Graph:
    """The nodes that wait, as a graph whose inputs are all that they need."""
    constants = {name: array for name, array in graph.constants.items() if name not in graph.inputs}
    rest = replace(graph, inputs=(), nodes=tuple(graph.nodes[at] for at in cut.later), constants=constants)
    return replace(rest, inputs=rest.captures)
