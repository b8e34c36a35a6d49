"""The graph that an engine runs, which is read only when it is needed and held no longer.

Once plans have packed its weights, the graph would only hold them a second time. A warm start never reads it.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from argand.model.graph import Graph
from argand.model.outline import outline_of
from argand.program.allocation import collecting_rarely, return_freed_memory
from argand.types.locks import compiling


class Subject:
    """`read` gives the graph, and must pickle. A `heavy` graph is let go after the run that read it."""

    def __init__(self, outline: Graph, read: Callable[[], Graph] | None = None, heavy: bool = False) -> None:
        self.outline = outline
        """It has the graph's names and declared types, but maybe not its weights or its very nodes."""
        self._read, self._heavy = read, heavy
        self._graph = None if read else outline
        self._whole: Subject | None = None
        self._parts: weakref.WeakSet[Subject] = weakref.WeakSet()
        self.is_spare = False
        """Whether `release` has something to free. Every run asks."""

    @classmethod
    def of(cls, graph: Graph | Subject) -> Subject:
        return graph if isinstance(graph, Subject) else cls(graph)

    @property
    def travels(self) -> bool:
        """Whether another process can read the graph for itself, given this pickled."""
        return self._read is not None

    def graph(self) -> Graph:
        """Use it and let it go, or its weights will stay."""
        if (graph := self._graph) is None:
            assert self._read
            with compiling, collecting_rarely():
                graph = self._graph = self._graph or self._read()
                self.is_spare = self._heavy
        return graph

    def part(self, take: Callable[[Graph], Graph]) -> Subject:
        """A subgraph or a remainder. It is released with the whole, so that a run reads the model once."""
        graph = take(self.graph())
        if not self.travels:
            return Subject(graph)
        part = Subject(outline_of(graph), functools.partial(_taken, take, self))
        part._graph, part._whole = graph, self
        self._parts.add(part)
        return part

    def hold(self) -> None:
        """Never let the graph go, since one of its nodes remembers something."""
        self._heavy = self.is_spare = False
        if self._whole:
            self._whole.hold()

    def release(self) -> None:
        """Nothing is done while another thread is planning, since that may need the graph."""
        if self.is_spare and compiling.acquire(blocking=False):
            try:
                self._forget()
                return_freed_memory()
            finally:
                compiling.release()

    def _forget(self) -> None:
        self._graph, self.is_spare = None, False
        for part in list(self._parts):
            part._forget()

    def __reduce__(self) -> tuple[Any, ...]:
        return Subject, (self.outline, self._read, self._heavy)


def _taken(take: Callable[[Graph], Graph], whole: Subject) -> Graph:
    return take(whole.graph())
