"""Between PyTorch's tensors and dtypes, and NumPy's. Unlike `tensors`, this imports PyTorch."""

from __future__ import annotations

import torch
from torch import Tensor

from argand.types import dtypes, tensors
from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.errors import Unsupported


def numpy_dtype(dtype: torch.dtype) -> DType:
    if (found := tensors.from_torch(dtype)) is None:
        raise Unsupported(f"ONNX has no dtype for {dtype}. Convert the tensor to another")
    return found


def onnx_dtype(dtype: torch.dtype) -> int:
    return dtypes.to_onnx(numpy_dtype(dtype))


def torch_dtype(dtype: DType) -> torch.dtype:
    found = getattr(torch, dtype.name, None)
    if not isinstance(found, torch.dtype):
        raise Unsupported(f"PyTorch has no tensors of {dtypes.name(dtype)}")
    return found


def to_array(tensor: Tensor) -> Array:
    """A tensor's values, in the same memory where that can be."""
    numpy_dtype(tensor.dtype)  # It refuses what ONNX lacks.
    return tensors.as_array(tensor)


def to_tensor(array: Array) -> Tensor:
    """A copy of an array."""
    torch_dtype(dtypes.as_dtype(array.dtype))  # It refuses what PyTorch lacks.
    return tensors.as_torch(array.copy())
