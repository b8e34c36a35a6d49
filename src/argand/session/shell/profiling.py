"""A session's timeline, as a Chrome trace with the events that ORT's has."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from argand.engine import Engine
from argand.interpret import Interpreter, NodeRunner
from argand.model import Graph
from argand.types.files import write_whole

_EVENTS = 1_000_000
"""As in ORT, later events are dropped, so that a forgotten profiler does not fill the memory."""


class Profiler:
    def __init__(self, prefix: str) -> None:
        self.started = time.time_ns()
        self._origin = time.perf_counter_ns()
        self._stem = f"{prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
        self._events: list[dict[str, Any]] | None = []

    @contextmanager
    def span(self, category: str, name: str, **details: Any) -> Iterator[None]:
        start = time.perf_counter_ns()
        try:
            yield
        finally:
            self.record(category, name, start, time.perf_counter_ns(), details)

    def record(self, category: str, name: str, start: int, end: int, details: dict[str, Any]) -> None:
        """Add an event, whose times are those of `time.perf_counter_ns`."""
        events = self._events
        if events is not None and len(events) < _EVENTS:
            times = {"ts": (start - self._origin) / 1000, "dur": (end - start) / 1000}
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            events.append({"cat": category, "name": name, "ph": "X", **place, **times, "args": details})

    def timing(self, compute: Callable[[Sequence[Any]], list[Any]]) -> Callable[[Sequence[Any]], list[Any]]:
        def timed(values: Sequence[Any]) -> list[Any]:
            with self.span("Session", "model_run"):
                return compute(values)

        return timed

    def finish(self) -> str:
        """Write the trace and stop recording. The name of its file; empty if it was written before."""
        if self._events is None:
            return ""
        path = f"{self._stem}.json"
        write_whole(Path(path), ("[\n" + ",\n".join(map(json.dumps, self._events[:])) + "\n]\n").encode())
        self._events = None
        return path


class TimedEngine:
    """An engine, with an event for each kernel. Its back end keeps totals, so runs take turns."""

    def __init__(self, engine: Engine, profiler: Profiler, provider: str) -> None:
        self._engine, self._profiler, self._provider = engine, profiler, provider
        self._lock = threading.RLock()

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        with self._lock:
            with self._profiler.span("Session", "planning"):
                self._engine.prepare(inputs)
            before, start = self._engine.work(), time.perf_counter_ns()
            results = self._engine.run(inputs)
            after = self._engine.work()
        # If a guard failed, another plan ran, and its earlier totals are not known.
        if [work[:2] for work in before] == [work[:2] for work in after]:
            for earlier, (what, nodes, seconds) in zip(before, after):
                end = start + round((seconds - earlier.seconds) * 1e9)
                details = {"op_name": what, "nodes": list(nodes), "provider": self._provider}
                self._profiler.record("Node", f"{next(iter(nodes), what)}_kernel_time", start, end, details)
                start = end
        return results


class TimedInterpreter:
    """The interpreter, with an event for each node."""

    def __init__(self, graph: Graph, profiler: Profiler) -> None:
        self._graph, self._profiler = graph, profiler
        self._runners = [NodeRunner(node, Interpreter) for node in graph.nodes]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        values = {**self._graph.constants, **dict(zip(self._graph.inputs, inputs))}
        for at, runner in enumerate(self._runners):
            node = runner.node
            name = f"{node.name or f'{node.op_type}_{at}'}_kernel_time"
            with (
                np.errstate(all="ignore"),
                self._profiler.span("Node", name, op_name=node.op_type, provider="NumPy"),
            ):
                runner.run(values)
        return [values[name] for name in self._graph.outputs]
