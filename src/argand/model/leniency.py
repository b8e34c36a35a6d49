"""Faults of known exporters that leave a model's meaning clear. It runs, but its user should know."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

from argand.model.graph import Node
from argand.types import dtypes
from argand.types.specs import Spec, dtype_of

NEWEST_OPSETS = {"": 29, "ai.onnx.ml": 5}
"""The latest versions that the operators were written against."""


def warn_of_later_opsets(opsets: Mapping[str, int]) -> None:
    for domain, newest in NEWEST_OPSETS.items():
        if opsets.get(domain, 0) > newest:
            warnings.warn(
                f"the model imports version {opsets[domain]} of {domain or 'ai.onnx'}, and Argand knows "
                f"up to {newest}. An operator whose meaning has changed since then keeps its old one",
                stacklevel=1,
            )


def warn_of_faults(node: Node, inputs: Mapping[int, Spec | None]) -> None:
    """Warn if other runtimes would refuse a node, given its inputs' types by position."""
    if node.operator_name == "ScatterND" and node.version < 29 and dtype_of(inputs.get(1)) == dtypes.INT32:
        warnings.warn(
            f"{node} has int32 indices, as in PyTorch's export of istft, and ONNX allows only int64. Argand "
            "runs it, but ONNX Runtime will not. `argand portable` mends the file",
            stacklevel=1,
        )
