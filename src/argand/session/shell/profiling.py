"""A session's timeline, as a Chrome trace with the events that ORT's has."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from argand.engine import Engine
from argand.interpret import Interpreter, NodeRunner
from argand.model import Graph
from argand.program.backend import Work
from argand.session.core.routes import Compute
from argand.types.files import write_whole

_EVENTS = 1_000_000
"""As in ORT, later events are dropped, so that a forgotten profiler does not fill the memory."""


class Profiler:
    def __init__(self, prefix: str) -> None:
        self.started = time.time_ns()
        self._origin = time.perf_counter_ns()
        self._stem = f"{prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
        self._events: list[dict[str, Any]] | None = []
        self.provider = ""
        """That of the engines that it is given from now on."""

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

    def of_engine(self, engine: Engine) -> Compute:
        """A run with an event for each kernel. The back end keeps totals, so runs take turns."""
        lock, provider = threading.RLock(), self.provider

        def run(inputs: Sequence[Any]) -> list[Any]:
            with self.span("Session", "model_run"), lock:
                with self.span("Session", "planning"):
                    engine.prepare(inputs)
                before, start = engine.work(), time.perf_counter_ns()
                results = engine.run(inputs)
                self._record_kernels(before, engine.work(), start, provider)
            return results

        return run

    def _record_kernels(self, before: list[Work], after: list[Work], start: int, provider: str) -> None:
        if [(work.what, work.nodes) for work in before] != [(work.what, work.nodes) for work in after]:
            return  # A guard failed, so another plan ran, and its earlier totals are not known.
        for earlier, work in zip(before, after):
            end = start + round((work.seconds - earlier.seconds) * 1e9)
            details = {"op_name": work.what, "nodes": list(work.nodes), "provider": provider}
            self.record("Node", f"{next(iter(work.nodes), work.what)}_kernel_time", start, end, details)
            start = end

    def of_interpreter(self, graph: Graph) -> Compute:
        """A run with an event for each node."""
        runners = [NodeRunner(node, Interpreter) for node in graph.nodes]

        def run(inputs: Sequence[Any]) -> list[Any]:
            values = {**graph.constants, **dict(zip(graph.inputs, inputs))}
            with self.span("Session", "model_run"), np.errstate(all="ignore"):
                for at, (node, runner) in enumerate(zip(graph.nodes, runners)):
                    name = f"{node.name or f'{node.op_type}_{at}'}_kernel_time"
                    with self.span("Node", name, op_name=node.op_type, provider="NumPy"):
                        runner.run(values)
            return [values[name] for name in graph.outputs]

        return run

    def finish(self) -> str:
        """Write the trace and stop recording. The name of its file; empty if it was written before."""
        if self._events is None:
            return ""
        path = f"{self._stem}.json"
        write_whole(Path(path), ("[\n" + ",\n".join(map(json.dumps, self._events[:])) + "\n]\n").encode())
        self._events = None
        return path
