"""What a session's options do to a model before it runs: other weights, fixed sizes, a saved copy."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from argand.interpret import owned
from argand.model import Graph, Model, Source, bind, read_model
from argand.model.files import ModelFiles
from argand.model.graph import FIRST_IR_WITH_DEFAULTS
from argand.model.inference import inferred_shapes
from argand.model.save import save_model
from argand.ops import Domain
from argand.ops.catalogue import Catalogue
from argand.rewrite.simplify import simplify
from argand.session.core.ports import Port
from argand.session.shell.description import overridable
from argand.session.shell.options import GraphOptimizationLevel, SessionOptions, supplied_by
from argand.types import dtypes, tensors
from argand.types.specs import DeclaredDim, TensorSpec


class Held:
    """Stands for a `ModelSource` if the files do not say all, as with the caller's operators or weights."""

    def __init__(self, files: ModelFiles, options: SessionOptions, ops: Iterable[Domain] | None) -> None:
        self._ops = tuple(domain for domain in Catalogue(ops).domains if not domain.built_in)
        self._options, self._model = options, read(files, options)
        self._bound: Model | None = None

    def catalogue(self) -> Catalogue:
        return Catalogue([*self._ops, *self._options._domains()])

    def unbound(self) -> Model:
        return self._model

    def bound(self) -> Model:
        self._bound = self._bound or bind(self._model, self.catalogue())
        return self._bound

    def output_shapes(self) -> Mapping[str, Sequence[DeclaredDim]]:
        return inferred_shapes(self.bound().graph)

    def in_memory(self) -> Held:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bound": None}


def load(source: Source, options: SessionOptions) -> Model:
    return read(ModelFiles(source, supplied_by(options)), options)


def read(files: ModelFiles, options: SessionOptions, warn: Callable[[str], None] = warnings.warn) -> Model:
    """The model, unbound, with what the options change. Its fingerprint covers those changes."""
    model = read_model(files)
    if model.ir_version > onnx.IR_VERSION:
        warn(
            f"the model has IR version {model.ir_version}, and the newest known is {onnx.IR_VERSION}. "
            "Whatever that version added is passed over"
        )
    model = _with_initializers(model, options._initializers)
    return with_sizes(model, options)


def _with_initializers(model: Model, given: Mapping[str, Any]) -> Model:
    """As in ORT, options may serve several models, so a name that this one lacks is passed over."""
    constants = model.graph.constants
    ports = (Port(name, tensors.spec_of(constants[name])) for name in given if name in constants)
    arrays = {port.name: owned(port.admitted(given[port.name])) for port in ports}
    texts = [array.tolist() for array in arrays.values() if array.dtype == dtypes.STRING]
    # The reader's digest has covered their bytes, which say nothing of strings.
    return (
        _changed(model, replace(model.graph, constants={**constants, **arrays}), texts) if arrays else model
    )


def with_sizes(model: Model, options: SessionOptions) -> Model:
    named: Mapping[Any, int] = options._sizes
    denoted = options._denoted_sizes
    if not named and not denoted:
        return model

    def size(name: str, axis: int, declared: DeclaredDim) -> DeclaredDim:
        meaning = model.denotations.get((name, axis), "").upper()
        return declared if isinstance(declared, int) else named.get(declared, denoted.get(meaning, declared))

    specs = dict(model.graph.specs)
    for name, spec in model.graph.specs.items():
        if isinstance(spec, TensorSpec) and spec.shape:
            specs[name] = replace(spec, shape=tuple(size(name, *axis) for axis in enumerate(spec.shape)))
    return _changed(
        model, replace(model.graph, specs=specs), (sorted(named.items()), sorted(denoted.items()))
    )


def _changed(model: Model, graph: Graph, change: object) -> Model:
    digest = hashlib.sha256(ascii((model.fingerprint, change)).encode()).hexdigest()
    return replace(model, graph=graph, fingerprint=model.fingerprint and digest)


def save_optimised(model: Model, bound: Graph, catalogue: Catalogue, options: SessionOptions) -> None:
    """Write the model as ordinary ONNX. The fusions and layouts of compiled code stay out."""
    wanted = options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
    saved = _simplified(model, bound, catalogue) if wanted else model
    save_model(saved, Path(options.optimized_model_filepath))


def _simplified(model: Model, bound: Graph, catalogue: Catalogue) -> Model:
    """The model with its functions inlined, and simplified.

    It is left alone if it needs its functions: one is run as an operator here and as a body elsewhere, or
    imports another version of an operator than the model does.
    """
    fixed = bound.constants.keys() - overridable(model)
    graph = simplify(replace(bound, inputs=tuple(name for name in bound.inputs if name not in fixed)))
    opsets = {node.domain: node.version for node in graph.walk()} | dict(model.opsets)
    local = {function.domain for function in model.functions}
    for node in graph.walk():
        found = {catalogue.find(node.domain, node.op_type, at) for at in (node.version, opsets[node.domain])}
        if node.domain in local or len(found) > 1:
            return model
    unused = bound.constants.keys() - graph.constants.keys()
    return replace(
        model,
        graph=replace(graph, inputs=tuple(name for name in graph.inputs if name not in unused)),
        opsets=opsets,
        functions=(),
        ir_version=max(model.ir_version, FIRST_IR_WITH_DEFAULTS),
    )
