"""`InferenceSession`."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from argand.engine import CpuBackend, Engine
from argand.interpret import Interpreter, owned
from argand.model import Source, bind, read_model
from argand.ops import Domain
from argand.ops.catalogue import Catalogue
from argand.rewrite import optimise


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_ALL = 99


class SessionOptions:
    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Any = None,
        ops: Iterable[Domain] = (),
    ) -> None:
        options = sess_options or SessionOptions()
        self._graph = graph = bind(read_model(path_or_bytes), Catalogue(ops)).graph
        interpreted = options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL
        self._runner = (
            Interpreter(graph)
            if interpreted
            else Engine(optimise(graph), CpuBackend(options.intra_op_num_threads))
        )

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        feeds = {**self._graph.constants, **input_feed}
        outputs = dict(
            zip(self._graph.outputs, owned(self._runner.run([feeds[n] for n in self._graph.inputs])))
        )
        return [outputs[name] for name in output_names or self._graph.outputs]
