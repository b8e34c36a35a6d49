"""From a model to a folder of libraries, headers and examples."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from argand.deploy.build import folders, hosted, objects, plugin, recording, web
from argand.deploy.build.interface import Api, check_types, describe, state_pairs
from argand.deploy.build.names import library_name
from argand.deploy.build.processors import kinds_for
from argand.deploy.build.signals import describe_signals, timing_for_processor, usual_examples
from argand.deploy.build.sources import Sources
from argand.deploy.build.tolerances import tolerances
from argand.deploy.build.toolchain import CUSTOMS, find_toolchain
from argand.engine.ahead import WholePlan, compile_ahead, untried_sizes
from argand.model import Graph, Source, bind
from argand.model.donation import donatable
from argand.ops import Domain
from argand.ops.catalogue import Catalogue
from argand.rewrite import keep_wide, optimise, prune, split_complex
from argand.rewrite.fold import fold_constants
from argand.session.core.routes import Router
from argand.session.shell import loading
from argand.session.shell.options import SessionOptions
from argand.types import dtypes
from argand.types.arrays import as_pairs
from argand.types.errors import InvalidArgument
from argand.types.specs import shape_of
from argand.types.text import one_line


@dataclass(frozen=True)
class Report:
    """What was built. Print it for a summary."""

    folder: Path
    name: str
    """It begins the names in C, and is the namespace within `argand` in C++."""
    cpu: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    """The type of each, by its name in the model."""
    state: dict[str, str]
    plans: list[str]
    """The sizes that each plan serves."""
    verified: bool
    ort: plugin.Plugin | None = None
    """The files for ONNX Runtime, if they were asked for."""
    target: str = "linux"

    def __str__(self) -> str:
        usual = "{}.mjs" if self.target == "wasm" else "lib{}.a"
        files = f"{usual} and {CUSTOMS[self.target].shared}".replace("{}", self.name)
        lines = [f"Built {files} for {self.cpu} in {self.folder}"]
        lines += [f"  input   {name!r} {kind}" for name, kind in self.inputs.items()]
        lines += [f"  output  {name!r} {kind}" for name, kind in self.outputs.items()]
        lines += [f"  state   {name!r} <- {output!r}" for name, output in self.state.items()]
        lines += [f"  serves  {sizes}" for sizes in self.plans]
        lines += self.ort.lines() if self.ort else []
        ending = (
            "It agrees with the model."
            if self.verified
            else "It was not run here: run its example to check it."
        )
        return "\n".join(map(one_line, [*lines, ending]))


def build(
    model: Source,
    folder: str | os.PathLike[str],
    *,
    name: str | None = None,
    target: str | None = None,
    cpu: str | None = None,
    examples: Mapping[str, Any] | Iterable[Mapping[str, Any]] = (),
    sizes: Mapping[str, int] | None = None,
    state: Mapping[str, str] | None = None,
    ops: Iterable[Domain | str | os.PathLike[str]] = (),
    compiler: str | None = None,
    verify: bool = True,
    tolerance: float | None = None,
    ort: bool = False,
) -> Report:
    """Compile a model into a static and a shared library for C and C++, or raise and write nothing.

    Args:
        name: What the library and its functions are called. By default, after the model's file.
        target: `linux`, `windows`, `macos`, or `wasm` for an ES module. By default, this system.
        cpu: `native`, `avx512`, `avx2`, `sse4`, `aarch64` or `dotprod`; or several, with commas between, of
            which the library takes the best when it runs. By default `native`, if the system is this one.
        examples: One or several calls to tune for and to record. Each gives an input its value or its shape
            (a tuple), or a named dimension its size. Whatever is left out is made up.
        sizes: Named dimensions to fix, so that the library takes no other size for them.
        state: For each input of state, the output that feeds it. By default, as `session.stream()` finds.
        ops: Domains of custom operators. Those in Python need native forms. A path stands for those of a C++
            library, which is then taken in.
        compiler: The command of a C compiler for the target, or `zig` for that of the `build` extra.
        verify: Whether to run the library on the examples, where this machine can.
        tolerance: How far it may then be from the NumPy kernels, as a share of an output's largest value.
        ort: Whether to add a plug-in for stock ONNX Runtime, and an ONNX file that runs with or without it.
    """
    kinds = kinds_for(target, cpu)
    targets = [kind.target for kind in kinds]
    toolchain = find_toolchain(targets[0], compiler)
    if (is_web := toolchain.system == "wasm") and ort:
        raise InvalidArgument("ONNX Runtime takes no plug-in as WebAssembly. Leave out --ort, or --target")
    name = library_name(name, Path(model).stem if isinstance(model, str | os.PathLike) else "model")
    if tolerance is not None and not 0 <= tolerance < float("inf"):
        raise InvalidArgument(f"the tolerance is a share of the largest value, such as 1e-3; not {tolerance}")
    given: list[Mapping[str, Any]] = [examples] if isinstance(examples, Mapping) else list(examples)
    if not all(isinstance(example, Mapping) for example in given):
        raise InvalidArgument(
            "an example is a dict of inputs' values or shapes, such as {'audio': (1, 16000)}"
        )

    with folders.staged(Path(folder)) as (draft, scratch):
        router = _open(model, sizes or {}, domains := hosted.domains(ops))
        graph, signature = router.graph, router.signature
        check_types(graph)
        toolchain = hosted.toolchain_for(graph, toolchain)
        pairs = state_pairs(graph, signature, state)
        if timing := timing_for_processor(router.model, pairs):
            given = usual_examples(timing, graph, given)
        calls = [recording.record_example(router, example) for example in given or [{}]]
        api = describe(graph, signature, pairs, [call.feeds for call in calls], calls[0].results)
        signals = describe_signals(timing, api, calls[0]) if timing else None
        calls += recording.record_steps(router, api, calls[0]) if pairs and not timing else []
        fed = [[as_pairs(call.feeds[port.name]) for port in api.inputs] for call in calls]
        rename, real = partial(objects.symbol, name), _real(graph, api, pairs)
        compiled = compile_ahead(real, api.interface, fed, len(given), targets[0], rename)
        plans = compiled.plans
        _warn_of_narrow_sizes(api, plans)
        for untried in untried_sizes(plans, [api.sizes_in(call.feeds) for call in calls]):
            calls += recording.record_resized(router, api, calls[0], untried)
        if any(plan.is_random or hosted.has_calls(plan) for plan in plans):
            calls = [recording.marked_if_random(router, call) for call in calls]

        compiled = objects.with_others(compiled, targets[1:], name)
        objects.write_runtime(name, targets[-1], scratch)
        with (scratch / "weights.bin").open("wb") as file:
            weights = objects.Weights(file)
            constants = objects.write_plans(compiled, scratch, weights)
            initial = [None if pair.initial is None else weights.offset(pair.initial) for pair in api.state]
            operators = hosted.write(compiled.plans, name, targets[-1], scratch, weights)
        by_name = tolerances(graph, calls) if tolerance is None else dict.fromkeys(graph.outputs, tolerance)
        allowed = [float(by_name[port.name]) for port in api.outputs]
        flushes = not _has_denormal_constant(real)
        sources = Sources(
            name, kinds, api, compiled.plans, constants, initial, allowed, signals, flushes, operators
        )
        if is_web:
            web.write_folder(sources, toolchain, calls[0], router.model.metadata, draft, scratch)
        else:
            folders.write_folder(sources, toolchain, draft, scratch)
        (draft / "example" / "recording.bin").write_bytes(recording.dump(calls, api, graph.outputs))
        verified = verify and (
            web.verified(draft) if is_web else folders.verified(sources, toolchain, draft, scratch)
        )
        body = plugin.standard_body(model, domains, calls[0].feeds, allowed, verify, scratch) if ort else None
        for_ort = body and plugin.write(body, sources, toolchain, draft, scratch, Path(folder))

    inputs, outputs = (
        {port.name: sources.summary(port) for port in side} for side in (api.inputs, api.outputs)
    )
    served = sources.served()
    return Report(
        Path(folder), name, sources.cpu, inputs, outputs, pairs, served, verified, for_ort, sources.system
    )


def _open(source: Source, sizes: Mapping[str, int], ops: Iterable[Domain]) -> Router:
    """On the NumPy kernels, so that the library is held to something that shares no code with it."""
    model = loading.load(source, options := SessionOptions())
    shapes = [shape_of(model.graph.specs.get(name)) or () for name in model.graph.required]
    named = {size for shape in shapes for size in shape if isinstance(size, str)}
    for dimension, size in sizes.items():
        if dimension not in named:
            raise InvalidArgument(f"no input has a dimension {dimension!r} to fix. They have {sorted(named)}")
        options.add_free_dimension_override_by_name(dimension, size)
    return Router(bind(loading.with_sizes(model, options), Catalogue(ops)))


def _real(graph: Graph, api: Api, pairs: Mapping[str, str]) -> Graph:
    """Optimised, with defaults as weights, and with complex inputs and outputs as pairs of floats."""
    folded = prune(fold_constants(keep_wide(prune(replace(graph, inputs=graph.required)))))
    paired = {port.name for port in api.inputs if dtypes.is_complex(port.dtype)}
    donated = donatable(graph, {state: output for state, output in pairs.items() if state not in paired})
    return replace(optimise(split_complex(folded, portable=True)), donated=donated)


def _has_denormal_constant(graph: Graph) -> bool:
    """A lone one is an epsilon, which keeps silence from being divided by zero unless it is flushed."""
    arrays = (x for scope in graph.scopes() for x in scope.constants.values())
    lone = (x for x in arrays if x.size == 1 and x.dtype in (dtypes.FLOAT32, dtypes.FLOAT64))
    return any(0 < abs(x.item()) < np.finfo(x.dtype).tiny for x in lone)


def _warn_of_narrow_sizes(api: Api, plans: Sequence[WholePlan]) -> None:
    for symbol, label in api.labels.items():
        if all(symbol in plan.tied for plan in plans):
            values = sorted({plan.sizes[symbol] for plan in plans})
            warnings.warn(
                f"no plan could leave {label!r} open, so the library takes only {values} for it. "
                "Give an example of each size that you need",
                stacklevel=3,
            )
