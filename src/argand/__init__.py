"""Argand: an ONNX inference runtime in pure Python that compiles models to native code."""

from typing import Any

from argand import native
from argand.checking import check_operator
from argand.ops import Domain, NodeInfo, Operator, Subgraph, Tensor
from argand.session.session import GraphOptimizationLevel, InferenceSession, SessionOptions
from argand.types.memory import State
from argand.types.specs import TensorSpec

__all__ = [
    "Domain",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeInfo",
    "SessionOptions",
    "State",
    "Subgraph",
    "Tensor",
    "TensorSpec",
    "check_operator",
    "native",
]


def _call_on_torch(*arguments: Any) -> Any:
    from argand.pytorch.custom import call

    return call(*arguments)


Operator.call_on_torch = _call_on_torch
