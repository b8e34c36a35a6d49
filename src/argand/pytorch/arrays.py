"""Between PyTorch's tensors and dtypes, and NumPy's."""

from __future__ import annotations

import torch
from torch import Tensor

from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.errors import Unsupported

# The two libraries name their dtypes alike.
_NUMPY = {
    torch_dtype: dtype
    for dtype in dtypes.ALL
    if isinstance(torch_dtype := getattr(torch, dtype.name, None), torch.dtype)
}
_TORCH = {dtype: torch_dtype for torch_dtype, dtype in _NUMPY.items()}
_BITS = {1: torch.uint8, 2: torch.int16}


def numpy_dtype(dtype: torch.dtype) -> DType:
    if dtype not in _NUMPY:
        raise Unsupported(f"ONNX has no dtype for {dtype}. Convert the tensor to another")
    return _NUMPY[dtype]


def onnx_dtype(dtype: torch.dtype) -> int:
    return dtypes.to_onnx(numpy_dtype(dtype))


def to_array(tensor: Tensor) -> Array:
    """A tensor's values, in the same memory where that can be."""
    dtype = numpy_dtype(tensor.dtype)
    if dtype.isbuiltin == 1:
        return tensor.numpy(force=True)
    return tensor.detach().view(_BITS[dtype.itemsize]).numpy(force=True).view(dtype)


def to_tensor(array: Array) -> Tensor:
    """A copy of an array."""
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array.copy())
    return torch.from_numpy(array.copy().view(_NUMPY[_BITS[array.itemsize]])).view(_TORCH[array.dtype])
