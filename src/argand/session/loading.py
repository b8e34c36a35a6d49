"""What a session's options do to a model before it runs: other weights, fixed sizes, a saved copy."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import onnx

from argand.model import Model, Source, read_model
from argand.session.options import SessionOptions
from argand.types.specs import Spec, TensorSpec

_FIRST_IR_WITH_PRIVATE_INITIALIZERS = 4


def load(source: Source, options: SessionOptions) -> Model:
    """The model, unbound, with what the options change. Its fingerprint covers those changes."""
    model = read_model(source)
    if model.ir_version > onnx.IR_VERSION:
        warnings.warn(
            f"the model has IR version {model.ir_version}, and the newest known is {onnx.IR_VERSION}. "
            "Whatever that version added is passed over",
            stacklevel=3,
        )
    return _with_sizes(model, options._sizes)


def _with_sizes(model: Model, sizes: Mapping[str, int]) -> Model:
    if not sizes:
        return model
    specs = {name: _sized(spec, sizes) for name, spec in model.graph.specs.items()}
    fingerprint = hashlib.sha256(ascii((model.fingerprint, sorted(sizes.items()))).encode()).hexdigest()
    return replace(model, graph=replace(model.graph, specs=specs), fingerprint=fingerprint)


def _sized(spec: Spec, sizes: Mapping[Any, int]) -> Spec:
    if not isinstance(spec, TensorSpec) or spec.shape is None:
        return spec
    return replace(spec, shape=tuple(sizes.get(size, size) for size in spec.shape))


def overridable(model: Model) -> list[str]:
    """Before IR version 4 every initializer had to be an input, so that says nothing of its author's wish."""
    if model.ir_version < _FIRST_IR_WITH_PRIVATE_INITIALIZERS:
        return []
    return [name for name in model.graph.inputs if name in model.graph.constants]
