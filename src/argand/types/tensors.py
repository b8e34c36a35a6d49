"""Other libraries' tensors. PyTorch's may stay on their device; all the rest become NumPy arrays."""

from __future__ import annotations

import ctypes
import functools
import math
import sys
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.errors import Fail, InvalidArgument
from argand.types.specs import TensorSpec

DLPACK_CPU = 1


def is_torch(value: Any) -> bool:
    """PyTorch is never imported for this: a caller who has one of its tensors has done that."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_torch(value)


def is_numeric(value: Any) -> bool:
    """Whether it is a tensor of a dtype that a device holds."""
    return is_tensor(value) and dtypes.is_native_or_complex(dtype_of(value))


def in_place(value: Any) -> Any:
    """PyTorch's tensor, or anything with DLPack on a device, as a tensor where it lies; or else `None`."""
    if not is_torch(value):
        if not hasattr(value, "__dlpack_device__") or value.__dlpack_device__()[0] == DLPACK_CPU:
            return None
        value = sys.modules["torch"].from_dlpack(value)
    return value.detach() if is_numeric(value) else None


def dtype_of(tensor: Any) -> DType:
    if not is_torch(tensor):
        return dtypes.as_dtype(tensor.dtype)
    if (dtype := from_torch(tensor.dtype)) is None:
        raise InvalidArgument(f"ONNX has no element type for {tensor.dtype}")
    return dtype


@functools.cache
def from_torch(theirs: Any) -> DType | None:
    """The two libraries name their dtypes alike."""
    return dtypes.named(str(theirs).removeprefix("torch."))


def spec_of(tensor: Any) -> TensorSpec:
    return TensorSpec(dtype_of(tensor), tuple(tensor.shape))


def described(value: Any) -> str:
    """Any value, for messages."""
    if is_tensor(value):
        return str(spec_of(value))
    return "None" if value is None else f"a value of type {type(value).__name__}"


def as_array(value: Any) -> Array:
    """Anything array-like as an array on the host, which shares its memory if it can."""
    if is_torch(value):
        if dtypes.is_numpys(dtype := dtype_of(value)):
            return value.numpy(force=True)
        bits = getattr(sys.modules["torch"], f"int{8 * dtype.itemsize}")
        return value.detach().view(bits).numpy(force=True).view(dtype)
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        if value.__dlpack_device__()[0] != DLPACK_CPU:
            return np.from_dlpack(value, device="cpu")  # type: ignore[call-arg, unused-ignore]
        if not hasattr(value, "__array__"):
            return np.from_dlpack(value)
    return np.asarray(value)


def normal_array(value: Any) -> Array:
    """`as_array`, in the machine's byte order, and with any text as `str` objects."""
    array = as_array(value)
    if array.dtype.kind not in "OUST":
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    if not array.ndim and array[()] is value and not isinstance(value, str | bytes):
        raise ValueError(f"{described(value)} is not like an array")
    return np.array([_text(item) for item in array.ravel().tolist()], object).reshape(array.shape)


def _text(item: Any) -> str | bytes:
    """As in ORT, any object is text by way of `str`: data frames mark a missing string with NaN."""
    try:
        return item.decode() if isinstance(item, bytes) else str(item)
    except UnicodeDecodeError:
        return item


def zeros(shape: Sequence[int], dtype: DType) -> Array:
    return np.full(shape, "", dtype) if dtype == dtypes.STRING else np.zeros(shape, dtype)


def owned(value: Any) -> Any:
    """A copy that shares nothing with feeds, constants or other results, in C order."""
    if isinstance(value, list):
        return [owned(item) for item in value]
    if isinstance(value, dict):
        return {key: owned(item) for key, item in value.items()}
    try:
        return np.array(value, order="C") if isinstance(value, np.ndarray) else value
    except MemoryError as error:  # Until now it was a broadcast view, which took no memory.
        raise Fail(f"an output does not fit in memory: {error}") from None


def to_host(value: Any) -> Any:
    """A result of any type, with arrays in place of PyTorch's tensors."""
    if isinstance(value, list):
        return [to_host(item) for item in value]
    if isinstance(value, dict):
        return {key: to_host(item) for key, item in value.items()}
    return as_array(value) if is_torch(value) else value


def as_torch(tensor: Any) -> Any:
    """An array as a tensor of PyTorch's, which shares its memory if it can."""
    import torch

    if is_torch(tensor):
        return tensor
    if not tensor.flags.writeable or min(tensor.strides, default=0) < 0:
        tensor = tensor.copy()
    if dtypes.is_numpys(tensor.dtype):
        return torch.from_numpy(tensor)
    return torch.from_numpy(tensor.view(f"i{tensor.itemsize}")).view(getattr(torch, tensor.dtype.name))


def view_as_real(z: Any, real: DType | None = None) -> Any:
    """A complex tensor as floats with a last axis of 2. It is a view, unless they are to be narrower."""
    if is_torch(z):
        pairs = sys.modules["torch"].view_as_real(z.resolve_conj())
        return pairs if real is None else pairs.to(getattr(sys.modules["torch"], real.name))
    pairs = z[..., None].view(dtypes.FLOAT64 if z.itemsize == 16 else dtypes.FLOAT32)
    return pairs if real is None or real is pairs.dtype else pairs.astype(real)


def view_as_complex(pairs: Any) -> Any:
    """Floats with a last axis of 2, as complex numbers. It is a view where it can be."""
    if not is_torch(pairs):
        wide = np.ascontiguousarray(pairs, dtypes.widened(pairs.dtype))
        return wide.view(np.complex128 if wide.itemsize == 8 else np.complex64)[..., 0]
    torch, x = sys.modules["torch"], pairs.float() if pairs.itemsize < 4 else pairs
    if x.storage_offset() % 2 or any(stride % 2 for stride in x.stride()[:-1]) or x.stride(-1) != 1:
        return torch.complex(*x.unbind(-1))
    return torch.view_as_complex(x)


def device_of(tensor: Any) -> tuple[str, int]:
    return (tensor.device.type, tensor.device.index or 0) if is_torch(tensor) else ("cpu", 0)


def moved(tensor: Any, device: str, index: int = 0) -> Any:
    """A tensor on the device that ORT calls `device`. It is not copied if it lies there."""
    if device.lower() == "cpu":
        return as_array(tensor)
    try:
        return as_torch(tensor).to(f"{device.lower()}:{index}")
    except (ImportError, RuntimeError, AssertionError, TypeError) as error:
        raise InvalidArgument(
            f"cannot put a tensor on device {device!r}, which takes PyTorch: {error}"
        ) from None


def beside(example: Any, tensor: Any) -> Any:
    """An array as one of PyTorch's tensors on the device of `example`, if it can be one."""
    return as_torch(tensor).to(example.device) if is_numeric(tensor) else tensor


def overwrite(target: Any, source: Any) -> None:
    """Copy between tensors of one dtype and shape, wherever each lies."""
    if is_torch(target):
        target.detach().copy_(as_torch(source))
    else:
        np.copyto(target, as_array(source))


def wait_for(values: Iterable[Any]) -> None:
    """Wait until the work that is queued on these tensors' GPUs is done."""
    for device in {value.device for value in values if is_torch(value) and value.is_cuda}:
        sys.modules["torch"].cuda.synchronize(device)


def at_address(address: int, shape: Sequence[int], dtype: DType, device: str, index: int) -> Any:
    """A tensor in memory that someone else owns."""
    shape = tuple(map(int, shape))
    size = math.prod(shape) * dtype.itemsize
    if dtype == dtypes.STRING or min(shape, default=0) < 0 or (size and address <= 0):
        raise InvalidArgument(f"{TensorSpec(dtype, shape)} cannot be bound at address {address}")
    if not size:
        return moved(np.empty(shape, dtype), device, index)
    if device.lower() == "cpu":
        return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), dtype).reshape(shape)
    like = moved(np.empty(0, dtype), device, index)
    interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
    raw = sys.modules["torch"].as_tensor(
        SimpleNamespace(__cuda_array_interface__=interface), device=like.device
    )
    return raw.view(like.dtype).reshape(shape)
