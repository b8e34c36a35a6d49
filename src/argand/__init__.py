"""Argand: an ONNX inference runtime in pure Python that compiles models to native code."""

from typing import TYPE_CHECKING, Any

from argand import native
from argand.checking import check_operator
from argand.ops import Domain, NodeInfo, Operator, Subgraph, Tensor
from argand.session.binding import IOBinding
from argand.session.options import ExecutionMode, GraphOptimizationLevel, RunOptions, SessionOptions
from argand.session.providers import get_available_providers
from argand.session.session import InferenceSession
from argand.session.stream import Stream
from argand.session.values import OrtValue
from argand.types.memory import State
from argand.types.specs import TensorSpec

if TYPE_CHECKING:
    from argand.pytorch.export import export as export

__all__ = [
    "Domain",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "NodeInfo",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "State",
    "Stream",
    "Subgraph",
    "Tensor",
    "TensorSpec",
    "check_operator",
    "get_available_providers",
    "native",
]


def __getattr__(name: str) -> Any:
    """`argand.export` needs PyTorch, so it is imported on first use, and `import *` leaves it out."""
    if name != "export":
        raise AttributeError(f"module 'argand' has no attribute {name!r}")
    from argand.pytorch import load_export

    return load_export()


def _call_on_torch(*arguments: Any) -> Any:
    from argand.pytorch.custom import call

    return call(*arguments)


Operator.call_on_torch = _call_on_torch
