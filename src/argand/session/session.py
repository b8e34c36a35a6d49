"""`InferenceSession`: a model, ready to run."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any

from argand.model.files import ModelFiles, Source
from argand.session import core, shell, streams
from argand.session.core.routes import Router
from argand.session.shell import log
from argand.session.shell import providers as provision
from argand.session.shell.description import ModelMetadata, NodeArg, node_args, output_args, overridable
from argand.session.shell.options import (
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    control_of,
    supplied_by,
)
from argand.session.shell.source import ModelSource
from argand.session.shell.values import OrtValue
from argand.types.errors import InvalidArgument

if TYPE_CHECKING:
    from argand.ops import Domain


class InferenceSession:
    """A model, from a path, bytes or a ModelProto. Any number of threads may run it at once.

    `ops` lists domains of custom operators. The other arguments are ORT's.
    """

    router: Router
    """The core, which this class only dresses in ORT's ways. It is no part of the public API."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[provision.Request] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        ops: Iterable[Domain] | None = None,
        enable_fallback: bool = True,
        **others: Any,
    ) -> None:
        for name in others.keys() - {"disabled_optimizers", "read_config_from_model"}:
            warnings.warn(
                f"InferenceSession has no keyword {name!r}. As in ORT, it is passed over", stacklevel=2
            )
        if not isinstance(sess_options, SessionOptions | None):
            kind = type(sess_options)
            raise InvalidArgument(
                f"sess_options is an argand.SessionOptions, not a {kind.__module__}.{kind.__name__}"
            )
        self._sess_options = options = copy.copy(sess_options or SessionOptions())
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._enable_fallback = bool(int(enable_fallback))
        self._profiler = shell.Profiler(options.profile_file_prefix) if options.enable_profiling else None
        with (
            log.filtered(options),
            self._span("model_loading_uri" if self._model_path else "model_loading_array"),
        ):
            files = ModelFiles(path_or_bytes, supplied_by(options))
            is_plain = files.main and not (ops or options._libraries or options._initializers)
            self._source = (
                ModelSource(files, options) if is_plain else shell.loading.Held(files, options, ops)
            )
        self._open(provision.requested(providers or options._providers, provider_options))
        if options.optimized_model_filepath:
            source = self._source
            shell.loading.save_optimised(source.unbound(), source.bound().graph, source.catalogue(), options)

    def _open(self, requests: Mapping[str, dict[str, Any]]) -> None:
        options, source = self._sess_options, self._source
        with log.filtered(options), self._span("session_initialization"):
            chosen = provision.choose(requests, options, self._enable_fallback)
            compiles = options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
            if self._profiler:
                self._profiler.provider = next(iter(chosen.options))
            backend = chosen.backend if compiles else None
            is_on_cpu = bool(backend) and not chosen.takes_tensors
            origin = source if is_on_cpu and isinstance(source, ModelSource) else None
            model = origin.outline if origin else source.bound()
            self.router = Router(model, backend, chosen.takes_tensors, self._profiler, origin)
            if isinstance(source, ModelSource):
                source.has_opened(was_optimised=is_on_cpu)
        self._requests, self._chosen = requests, chosen
        self._outputs = output_args(model.graph, source.output_shapes)
        # Private in ORT too, but its clients read these, as they do `_model_path` and `_sess_options`.
        self._providers, self._provider_options = self.get_providers(), self.get_provider_options()
        self._recurrences: dict[Any, streams.Recurrence] = {}
        vars(self).pop("_own_call", None)
        log.inform(options, f"{self}: {len(model.graph.nodes)} nodes, on {self.get_providers()[0]}")

    def _span(self, name: str) -> AbstractContextManager[None]:
        return self._profiler.span("Session", name) if self._profiler else nullcontext()

    # Running

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs or inner tensors; with no names, all the outputs."""
        router = self.router
        if run_options is None:
            results = router.run(output_names, input_feed)
        else:
            results = router.run(output_names, input_feed, *control_of(run_options))
        return router.hosted(results) if router.hosted else results

    def prepare(self, *feeds: Mapping[str, Any]) -> None:
        """Wait until the best code for feeds of these shapes, and code for all others, is loaded and cached.

        Several also get code for the sizes that they share. It runs the model on each, since only a run can
        tell the sizes that depend on data.
        """
        if not feeds:
            raise InvalidArgument(
                "prepare takes one or more feeds, each a dict like the one that `run` takes"
            )
        self.router.prepare(feeds)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the model by its own signature, with nested and complex arguments and results.

        A file that has none takes its inputs in order or by name. It gives a tuple, or one output bare.
        """
        router, caller, buffers = self._own_call
        values = [None] * len(router.main.ports)
        caller.place(args, kwargs, values)
        if buffers:
            buffers.begin(values)
        results = router.main.compute(values)
        return caller.result(router.returned(results, values) if router.hosted else results)

    @cached_property
    def _own_call(self) -> tuple[Router, core.Caller, streams.Recurrence | None]:
        """A module's buffers are state but not arguments, so each call gives them their first values."""
        router = self.router
        signature = router.signature
        return (
            router,
            core.Caller(signature, router.main.ports, router.main.outputs),
            self._recurrence(None) if signature.buffers else None,
        )

    def stream(self, state: Mapping[str, str] | None = None) -> streams.Stream:
        """A callable that carries the model's state from one call to the next.

        `state` gives, for each input of state, the output that feeds it. Without it, the pairs are those
        that the file records, or else those that the names make plain. A model for whole signals has no
        state, until `argand.streamable` has converted it.
        """
        from argand.model import timing

        if timing.METADATA_KEY not in self.router.model.metadata:
            return streams.Stream(self, self._recurrence(state))
        return streams.TimedStream(self, self._recurrence(state))

    def _recurrence(self, state: Mapping[str, str] | None) -> streams.Recurrence:
        if not isinstance(state, Mapping | None) or not all(
            isinstance(name, str) for name in (state or {}).values()
        ):
            raise InvalidArgument(
                "`state` maps inputs to the outputs that feed them, as {'h': 'h_next'} does"
            )
        key = None if state is None else frozenset(state.items())
        if key not in self._recurrences:
            self._recurrences[key] = streams.Recurrence(self.router, state)
        return self._recurrences[key]

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """`run`, with results that stay on the device."""
        results = self.router.run(output_names, input_dict_ort_values, *control_of(run_options))
        return list(map(OrtValue, results))

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """`run` on another thread, which then calls `callback(results, user_data, error message or "")`."""
        names = output_names if isinstance(output_names, str | None) else list(output_names)
        feeds = self.router.feeds.complete(input_feed)
        shell.background.start(lambda: self.run(names, feeds, run_options), callback, user_data)

    create_ortvalue_from_shape_and_type = staticmethod(OrtValue.ortvalue_from_shape_and_type)

    def io_binding(self) -> shell.IOBinding:
        return shell.IOBinding(self)

    def run_with_iobinding(self, iobinding: shell.IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self.router, run_options)

    # Describing

    def get_inputs(self) -> list[NodeArg]:
        return node_args(self.router.graph, self.router.graph.required)

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs.copy()

    def get_overridable_initializers(self) -> list[NodeArg]:
        return node_args(self.router.graph, overridable(self.router.model))

    def get_input_memory_infos(self) -> list[shell.OrtMemoryInfo]:
        return [shell.memory_of(self._chosen.backend)] * len(self.router.graph.required)

    def get_output_memory_infos(self) -> list[shell.OrtMemoryInfo]:
        return [shell.memory_of(self._chosen.backend)] * len(self.router.graph.outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata.of(self.router.model)

    def get_session_options(self) -> SessionOptions:
        return copy.copy(self._sess_options)

    def explain(self) -> str:
        """What was fused, what runs natively, and what does not and why. It follows the latest plan."""
        return "\n".join(map(str, self.router.work()))

    def __repr__(self) -> str:
        return f"InferenceSession({self._model_path or self.router.graph.name!r})"

    # Providers

    def get_providers(self) -> list[str]:
        return list(self._chosen.options)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        chosen = self._chosen.options
        return {name: {key: str(value) for key, value in given.items()} for name, given in chosen.items()}

    def set_providers(
        self,
        providers: Sequence[provision.Request] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Open the model again on other providers. Streams that exist stay where they are."""
        self._open(provision.requested(providers, provider_options))

    def disable_fallback(self) -> None:
        """Make `set_providers` raise, not warn, when a provider cannot be had."""
        self._enable_fallback = False

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    # Profiling

    def end_profiling(self) -> str:
        """Write the Chrome trace that `enable_profiling` began, and give the name of its file."""
        return self._profiler.finish() if self._profiler else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiler.started if self._profiler else 0

    # Pickling. The weights travel, so the other side needs no file; it compiles for its own processor.

    def __getstate__(self) -> dict[str, Any]:
        made_on_opening = ("router", "_chosen", "_outputs", "_recurrences", "_own_call", "_profiler")
        state = {name: value for name, value in vars(self).items() if name not in made_on_opening}
        return state | {"_source": self._source.in_memory()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _profiler=None)
        self._open(self._requests)
