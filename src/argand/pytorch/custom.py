"""A call of a user's operator, written as its node."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from argand.ops.framework.attributes import stored_attributes
from argand.ops.framework.inference import Inference
from argand.ops.framework.kernel import BrokenContract, Choice
from argand.ops.framework.operator import Operator
from argand.pytorch.internals import optimization_hint
from argand.pytorch.nodes import emit_custom
from argand.types import dtypes
from argand.types.errors import RuntimeException, Unsupported
from argand.types.specs import TensorSpec
from argand.types.torch_arrays import torch_dtype


def export_call(
    operator: Operator,
    choice: Choice,
    tensors: Sequence[Any],
    specs: Sequence[Any],
    attributes: Mapping[str, Any],
    output_dtypes: Sequence[Any],
) -> list[Any]:
    outputs = _outputs(operator, specs, attributes, output_dtypes)
    if operator.version != operator.domain.newest:
        raise Unsupported(f"{operator} since {operator.since} has a later version, and only that is exported")
    made = list(itertools.takewhile(bool, outputs))
    if any(outputs[len(made) :]):
        raise Unsupported(f"{operator} leaves out output {len(made)}, and only its last ones can be left out")
    forms = [(torch_dtype(spec.dtype), spec.shape) for spec in made]
    return [*emit_custom(operator, tensors, forms, _stored(choice)), *outputs[len(made) :]]


def _outputs(
    operator: Operator, specs: Sequence[Any], attributes: Mapping[str, Any], output_dtypes: Sequence[Any]
) -> list[Any]:
    """Each output's dtype and shape, or `None` for an optional one that the body leaves out."""
    outputs = _inferred(operator, specs, attributes, output_dtypes) if operator.inference else []
    if not outputs or not all(spec and spec.dtype is not None and spec.shape is not None for spec in outputs):
        tried = _tried(operator, specs, attributes, output_dtypes)
        shapes = {at: spec.shape for at, spec in enumerate(outputs) if spec and spec.shape is not None}
        return [spec and TensorSpec(spec.dtype, shapes.get(at, spec.shape)) for at, spec in enumerate(tried)]
    return outputs


def _inferred(
    operator: Operator, specs: Sequence[Any], attributes: Mapping[str, Any], output_dtypes: Sequence[Any]
) -> list[Any]:
    def inference(count: int = 0) -> Inference:
        assert operator.inference
        node = operator.direct_node(output_dtypes, count)
        return Inference.of(operator.inference, operator.choose(specs, attributes, node), node)

    try:
        # Only the rule knows how many outputs a variadic operator has.
        return inference(len(inference().listed(specs)))(specs)
    except BrokenContract as error:
        raise RuntimeException(f"{operator}: {error}") from None


def _tried(
    operator: Operator, specs: Sequence[Any], attributes: Mapping[str, Any], output_dtypes: Sequence[Any]
) -> list[Any]:
    """The outputs' dtypes and ranks, learnt by running the body. Its sizes may depend on the data."""
    ones = [
        spec and np.ones([optimization_hint(size, 8) for size in spec.shape], spec.dtype) for spec in specs
    ]
    try:
        result = operator.returning(*output_dtypes)(*ones, **attributes)
    except Exception as error:
        error.add_note(f"{operator} was tried on ones, to learn its outputs. Give it @{operator.name}.infer.")
        raise
    arrays = result if isinstance(result, tuple | list) else [result]
    return [None if x is None else TensorSpec(dtypes.as_dtype(x.dtype), (None,) * x.ndim) for x in arrays]


def _stored(choice: Choice) -> dict[str, Any]:
    """The node's attributes. Defaults are written too, so that the file keeps its meaning if they change."""
    node = choice.kernel.node_parameter
    return stored_attributes({name: value for name, value in choice.attributes.items() if name != node})
