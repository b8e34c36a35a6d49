"""Faults of known exporters that leave a model's meaning clear. It is mended, or runs with a warning."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

from argand.model.graph import Node
from argand.model.patterns import Nodes
from argand.program.patterns import Op, Var, refuse_unless, rule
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


def mended(nodes: Sequence[Node]) -> Sequence[Node]:
    """The nodes, with each atan2 that PyTorch's TorchScript exporter spelt out made 0 at the origin.

    As exported it divides 0 by 0 there. Models that take the phase of a spectrum escape the NaN on ONNX
    Runtime only through its rounding errors: an exact transform of a steady signal has bins that are 0.
    """
    if not any(node.op_type == "Atan" for node in nodes):
        return nodes
    return Nodes(nodes).rewritten(_zero_at_origin)


_X, _Y = Var("x"), Var("y")
_ON_LEFT, _TURNED = Op("Less", _X, ...), Op("Where", Op("Greater", _Y, ...), ...)


@rule(Op("Where", _ON_LEFT, _TURNED, Op("Atan", Op("Div", _Y, _X)), name="node"), optional=False)
def _zero_at_origin(node: Node, x: str, y: str) -> list[Node]:
    refuse_unless(x and y and len(node.outputs) == 1, "it is malformed")
    spelt, x_away, y_away, away = (f"{node.outputs[0]}#{part}" for part in ("spelt", "x", "y", "away"))
    to_bool = {"to": dtypes.to_onnx(dtypes.BOOL)}
    return [
        replace(node, outputs=(spelt,)),
        Node("Cast", (x,), (x_away,), to_bool, version=node.version),
        Node("Cast", (y,), (y_away,), to_bool, version=node.version),
        Node("Or", (x_away, y_away), (away,), version=node.version),
        replace(node, inputs=(away, spelt, y)),
    ]
