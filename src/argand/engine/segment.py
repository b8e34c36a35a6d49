"""One plan for a graph: a compiled program, the NumPy nodes after it, and whatever waits for those."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from argand.engine.subject import Subject
from argand.lower.cut import Cut
from argand.model.graph import Graph
from argand.program.backend import Executable, Resident, Work
from argand.types import tensors
from argand.types.tensors import owned

if TYPE_CHECKING:
    from argand.interpret.interpreter import NodeRunner, NodeSequence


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
    """`engine` makes what runs a subgraph or the rest of the graph, given a name for its place.

    The graph itself is read only if some of its work, or one of its outputs, is not the program's.
    """

    def __init__(
        self,
        subject: Subject,
        cut: Cut,
        executable: Executable | None,
        engine: Callable[[Subject, str], Planned],
    ) -> None:
        self._graph, self.cut = (graph := subject.outline), cut
        self._names = (*graph.inputs, *graph.captures)
        self._inner: list[Planned] = []
        self._nodes: list[NodeRunner] = []
        self._sequence: NodeSequence | None = None
        self.rest, self._kept = None, graph.outputs
        if cut.later:
            rest = subject.part(partial(_remainder, cut.later))
            self.rest = engine(rest, hashlib.sha256(repr(cut.later).encode()).hexdigest())
            self._kept = rest.outline.inputs
        if cut.interpreted:
            self._interpret(subject, engine)
        lent = {name for runner in self._nodes for name in runner.node.reads}
        made = {*self._names, *cut.outputs, *(name for runner in self._nodes for name in runner.node.outputs)}
        self._constants = {name: subject.graph().constants[name] for name in {*lent, *self._kept} - made}
        self._fresh = [
            name in cut.outputs and name not in lent and name not in graph.outputs[:place]
            for place, name in enumerate(graph.outputs)
        ]
        self._take(executable)

    def _take(self, executable: Executable | None) -> None:
        cut = self.cut
        self._executable = executable = (
            _OnPairs(executable, cut) if executable and cut.complex else executable
        )
        ends = tuple(cut.inputs), tuple(cut.outputs)
        whole = not self._nodes and ends == (self._names, self._graph.outputs)
        self.run: Step = executable.run if executable and whole else self._run

    def with_executable(self, executable: Executable) -> Segment:
        """The segment of another plan that has the same cut."""
        twin = copy.copy(self)
        twin._take(executable)
        return twin

    def _interpret(self, subject: Subject, engine: Callable[[Subject, str], Planned]) -> None:
        from argand.interpret.interpreter import NodeRunner, NodeSequence

        nodes = subject.graph().nodes
        own = Graph((), (), tuple(nodes[place] for place, _ in self.cut.interpreted))
        if not all(node.call and node.call.operator.pure for node in own.walk()):
            subject.hold()  # A seeded node's numbers go on from one plan to the next.

        def inner(place: int, subgraph: Graph) -> Planned:
            name = next(name for name, own in nodes[place].subgraphs.items() if own is subgraph)
            self._inner.append(engine(subject.part(partial(_subgraph, place, name)), f"{place}.{name}"))
            return self._inner[-1]

        self._nodes = [NodeRunner(nodes[place], partial(inner, place)) for place, _ in self.cut.interpreted]
        self._sequence = NodeSequence(self._nodes, self._kept)

    def _run(self, inputs: Sequence[Any]) -> list[Any] | Onward:
        values = {**self._constants, **dict(zip(self._names, inputs))}
        if self._executable:
            values.update(zip(self.cut.outputs, self._executable.run([values[n] for n in self.cut.inputs])))
        if self._sequence:
            self._sequence.run(values)
        if self.rest:
            return Onward(self.rest, [values[name] for name in self._kept])
        return [
            values[n] if fresh else owned(values[n]) for n, fresh in zip(self._graph.outputs, self._fresh)
        ]

    def work(self) -> list[Work]:
        work = self._executable.work() if self._executable else []
        for runner, (_, reason) in zip(self._nodes, self.cut.interpreted):
            work.append(Work.on_numpy(runner.node, reason))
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


def _subgraph(place: int, name: str, graph: Graph) -> Graph:
    return graph.nodes[place].subgraphs[name]


def _remainder(later: Sequence[int], graph: Graph) -> Graph:
    """The nodes that wait, as a graph whose inputs are all that they need."""
    constants = {name: array for name, array in graph.constants.items() if name not in graph.inputs}
    rest = replace(graph, inputs=(), nodes=tuple(graph.nodes[at] for at in later), constants=constants)
    return replace(rest, inputs=rest.captures, donated={})
