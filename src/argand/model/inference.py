"""The types and shapes that ONNX's own rules give: what another runtime works out as it loads a model."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import onnx

from argand.model.definitions import schema_of
from argand.model.graph import Graph, Node
from argand.model.read import read_spec
from argand.model.write import write_node, write_spec
from argand.types.arrays import Array
from argand.types.specs import DeclaredDim, Spec, is_typed, merged, shape_of

REFUSALS = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    ValueError,
    IndexError,
    TypeError,
)
"""How a rule says that ONNX does not admit a node."""

_READ_BY_RULES = 256
"""Rules read sizes, axes and pads, so a constant of more elements need not be shown to them."""


def infer_node(
    node: Node, types: Mapping[str, Spec | None], arrays: Mapping[str, Array | None]
) -> list[Spec | None]:
    """Of the outputs of an operator that ONNX defines, given what is known of the names that it reads."""
    if not all(is_typed(types.get(name)) for name in node.reads):
        return [None] * len(node.outputs)
    known = {name: x for name in node.inputs if (x := arrays.get(name)) is not None}
    opsets = {each.domain: each.version for each in Graph((), (), (node,)).walk()}
    found = onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.op_type, node.version, node.domain),
        write_node(node),
        {name: write_spec(types[name]) or onnx.TypeProto() for name in node.reads},
        {
            name: onnx.numpy_helper.from_array(x, name)
            for name, x in known.items()
            if x.size <= _READ_BY_RULES
        },
        opset_imports=[onnx.helper.make_opsetid(*item) for item in opsets.items()],
    )
    return [read_spec(found[name]) if name in found else None for name in node.outputs]


def inferred_shapes(graph: Graph) -> dict[str, tuple[DeclaredDim, ...]]:
    """For each output of a bound graph, all that its declaration and the rules say, if they give a rank."""
    types: dict[str, Spec | None] = dict(graph.specs)
    for node in filter(schema_of, graph.nodes):
        with suppress(*REFUSALS):  # Argand runs some models that ONNX does not admit.
            found = zip(node.outputs, infer_node(node, types, graph.constants))
            types |= {name: merged(types.get(name), spec) for name, spec in found}
    return {name: shape for name in graph.outputs if (shape := shape_of(types.get(name))) is not None}
