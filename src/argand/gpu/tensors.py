"""Between NumPy's arrays and PyTorch's tensors."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from argand.program.backend import Resident
from argand.program.builder import compact
from argand.types import dtypes, tensors
from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.errors import InvalidArgument

TORCH: dict[DType, torch.dtype] = {dtype: getattr(torch, dtype.name) for dtype in dtypes.NATIVE_OR_COMPLEX}
"""The dtypes that a device holds."""

NUMPY = {theirs: ours for ours, theirs in TORCH.items()}

SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
"""PyTorch can barely compute with these, so inside a program each is the signed type of the same bits."""


class DeviceArray(Resident):
    """A tensor, as the rest of Argand sees it."""

    def __init__(self, tensor: torch.Tensor) -> None:
        if tensor.dtype not in NUMPY or tensor.layout != torch.strided:
            raise InvalidArgument(f"a device cannot hold {tensor.dtype} in the layout {tensor.layout}")
        if tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
            tensor = tensor.detach().resolve_conj().resolve_neg()
        self.tensor, self.dtype, self.shape = tensor, NUMPY[tensor.dtype], tuple(tensor.shape)

    def to_host(self) -> Array:
        return tensors.as_array(self.tensor)

    def viewed(self, view: Callable[[torch.Tensor], torch.Tensor]) -> DeviceArray:
        return DeviceArray(view(self.tensor))

    def copy(self) -> DeviceArray:
        return DeviceArray(copied(self.tensor))


def copied(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def on_device(value: Array | DeviceArray, device: torch.device) -> torch.Tensor:
    """The value's tensor, which is a copy only if it lies elsewhere. An array is shared where it can be."""
    if isinstance(value, DeviceArray):
        return value.tensor.to(device)
    source = compact(value)
    if not source.flags.aligned or any(stride < 0 or stride % source.itemsize for stride in source.strides):
        source = source.copy()
    # Unlike `from_numpy`, DLPack takes a read-only array without a warning. Neither takes NumPy's bfloat16.
    bits = source.view(np.int16) if source.dtype == dtypes.BFLOAT16 else source
    return torch.from_dlpack(bits).view(TORCH[value.dtype]).to(device).expand(value.shape)


def working_dtype(dtype: DType) -> torch.dtype:
    return SIGNED.get(TORCH[dtype], TORCH[dtype])


def working(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor as a program computes with it."""
    return tensor.view(SIGNED[tensor.dtype]) if tensor.dtype in SIGNED else tensor


def is_disguised(dtype: DType) -> bool:
    """Whether it is an unsigned type that is held as a signed one."""
    return TORCH[dtype] in SIGNED


def ordered(x: torch.Tensor, dtype: DType) -> torch.Tensor:
    """A tensor whose order in PyTorch is that of `x` in `dtype`. Doing it twice gives `x` back."""
    return x ^ torch.iinfo(x.dtype).min if is_disguised(dtype) else x


def widened(x: torch.Tensor) -> torch.Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def unrepeated(x: torch.Tensor) -> torch.Tensor:
    """`x`, with size 1 on each axis that only repeats."""
    if 0 not in x.stride():
        return x
    return x.as_strided(
        [size if stride else min(size, 1) for size, stride in zip(x.shape, x.stride())], x.stride()
    )
