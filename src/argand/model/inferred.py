"""The shapes that ONNX's own rules give a model's outputs, which is what ORT reports of them."""

from __future__ import annotations

from dataclasses import replace

import onnx

from argand.model.graph import Graph, Model
from argand.model.read import read_spec
from argand.model.write import write_model
from argand.types.specs import DeclaredDim, TensorSpec, shape_of

READ_BY_RULES = 256
"""Rules read sizes, axes and pads, so a constant of more elements need not be shown to them."""


def inferred_shapes(graph: Graph) -> dict[str, tuple[DeclaredDim, ...]]:
    """For each output of a bound graph, all that its declaration and the rules say, if they give a rank."""
    opsets = {node.domain: node.version for node in graph.walk()}
    try:
        found = onnx.shape_inference.infer_shapes(write_model(Model(_weightless(graph), opsets)))
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, TypeError):
        return {}  # Argand runs some models that ONNX does not admit.
    specs = {value.name: read_spec(value.type) for value in found.graph.output}
    declared = {
        size for scope in graph.scopes() for spec in scope.specs.values() for size in shape_of(spec) or ()
    }
    return {
        # The rules make up a name for each size that they do not know.
        name: tuple(size if isinstance(size, int) or size in declared else None for size in spec.shape)
        for name, spec in specs.items()
        if isinstance(spec, TensorSpec) and spec.shape is not None
    }


def _weightless(graph: Graph) -> Graph:
    """The graph with its large constants as inputs."""
    large = {name: x for name, x in graph.constants.items() if x.size > READ_BY_RULES}
    return replace(
        graph,
        inputs=tuple(dict.fromkeys((*graph.inputs, *large))),
        constants={name: x for name, x in graph.constants.items() if name not in large},
        specs={**graph.specs, **{name: TensorSpec(x.dtype, x.shape) for name, x in large.items()}},
    )
