"""A user's operator, called on PyTorch's tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch

from argand.types.errors import Unsupported
from argand.types.specs import TensorSpec
from argand.types.torch_arrays import numpy_dtype, to_array, to_tensor

exporter: ContextVar[Callable[..., list[Any]] | None] = ContextVar("exporter", default=None)
"""While `argand.export` captures a module, this writes a call's node, and the NumPy body does not run."""


def inputs(given: Sequence[Any]) -> tuple[list[Any], list[TensorSpec | None]]:
    """Each input as a tensor, and its type."""
    tensors = [x if x is None or torch.is_tensor(x) else to_tensor(np.asarray(x)) for x in given]
    return tensors, [None if x is None else TensorSpec(numpy_dtype(x.dtype), tuple(x.shape)) for x in tensors]


def plain(value: Any) -> Any:
    """Attributes or dtypes, with nothing of PyTorch's in them."""
    if isinstance(value, torch.dtype):
        return numpy_dtype(value)
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if _has_no_values(value):
        raise Unsupported("an attribute is fixed in the file. Give it as a NumPy array, or make it an input")
    if isinstance(value, torch.SymInt):
        return int(value)
    return to_array(value) if torch.is_tensor(value) else value


def computed(name: str, body: Callable[..., Any], tensors: Sequence[Any]) -> Sequence[Any]:
    """The results of a NumPy body, on the device of its inputs."""
    if any(map(_has_no_values, tensors)):
        raise Unsupported(f"{name} needs its inputs' values. Only argand.export can capture it")
    return _Computed.apply(name, body, *tensors)


def _has_no_values(value: Any) -> bool:
    """The tensors that PyTorch traces with claim a real device, but their storage does not."""
    return torch.is_tensor(value) and value.untyped_storage().device.type == "meta"


class _Computed(torch.autograd.Function):
    """As a function of autograd, it fails in a backward pass rather than silently cut the gradient."""

    @staticmethod
    def forward(context: Any, name: str, body: Callable[..., Any], *tensors: Any) -> Any:
        context.operator = name
        result = body(*(None if tensor is None else to_array(tensor) for tensor in tensors))
        device = next(tensor.device for tensor in tensors if tensor is not None)
        results = result if isinstance(result, tuple | list) else [result]
        return tuple(None if array is None else to_tensor(np.asarray(array)).to(device) for array in results)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        raise Unsupported(f"{context.operator} has no gradient. Detach its inputs to train the rest")
