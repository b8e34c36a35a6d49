"""The slots for tensors, and for their types and shapes."""

import ctypes
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from argand.abi import memory
from argand.abi.stubs import call, stub
from argand.abi.table import Address, Enum, Handle, items_at, plain_slot, pointer_to, put, slot
from argand.types import dtypes, limits
from argand.types.arrays import Array
from argand.types.dtypes import DType
from argand.types.specs import Spec, TensorSpec

_ONNX_TYPE_TENSOR = 1
_FIRST_PACKED_TYPE = 21
"""From here on, ORT packs several elements in a byte."""

_WIDEST_ELEMENT = 16

_ALIGNMENT = 64
"""That of ORT's own tensors. Its header promises none, but kernels with aligned loads work there."""

_SLACK = 256
"""Spare bytes after a tensor. ORT's arena rounds sizes up to this, which hides small overruns by libraries:
onnxruntime-extensions' BertTokenizer writes 16 bytes past its offsets for a pair of sentences."""


@dataclass(eq=False)
class TypeAndShape(Handle):
    """It serves as an `OrtTypeInfo` too. An open size is -1, and may have a name."""

    code: int = 0
    sizes: Sequence[int] = ()
    names: Sequence[bytes] = ()
    ranked: bool = True

    @classmethod
    def of(cls, spec: Spec | None) -> Self:
        if not isinstance(spec, TensorSpec):
            return cls()
        shape = spec.shape or ()
        return cls(
            0 if spec.dtype is None else dtypes.to_onnx(spec.dtype),
            [size if isinstance(size, int) else -1 for size in shape],
            [size.encode() if isinstance(size, str) else b"" for size in shape],
            spec.shape is not None,
        )

    def spec(self) -> TensorSpec:
        pairs = itertools.zip_longest(self.sizes, self.names[: len(self.sizes)])
        shape = tuple(name.decode() if name else size if size >= 0 else None for size, name in pairs)
        return TensorSpec(dtypes.from_onnx(self.code) if self.code else None, shape)


@dataclass(eq=False)
class Tensor(Handle):
    """An `OrtValue`. A tensor of strings holds them in `texts`, and uses `array` for its shape alone."""

    array: Array
    texts: list[Any] = field(default_factory=list)
    allocator: Address = 0
    """What frees its memory, if that is not Python's."""

    def released(self) -> None:
        super().released()
        if allocator := self.allocator:
            self.allocator = 0
            call(stub("release_by"), allocator, self.array.ctypes.data)

    @cached_property
    def data(self) -> Address:
        if self.array.dtype == dtypes.STRING:
            raise ValueError("strings are reached through the functions for string tensors")
        if dtypes.to_onnx(self.array.dtype) >= _FIRST_PACKED_TYPE:
            raise ValueError(f"{self.array.dtype} is not offered to operator libraries")
        return self.array.ctypes.data

    @cached_property
    def c_shape(self) -> Any:
        return (ctypes.c_int64 * self.array.ndim)(*self.array.shape)

    @classmethod
    def holding(cls, array: Array) -> Self:
        if dtypes.as_dtype(array.dtype) == dtypes.STRING:
            return cls(array.astype(object, copy=False), [as_bytes(text) for text in array.flat])
        if array.flags.c_contiguous and array.ctypes.data % _ALIGNMENT == 0:
            return cls(array)
        copy = cls.new(array.dtype, array.shape)
        copy.array[...] = array
        return copy

    @classmethod
    def new(cls, dtype: DType, shape: Sequence[int], roomy: bool = False) -> Self:
        """If `roomy`, it has space for any dtype: a kernel that expects another cannot write past its end."""
        count = math.prod(shape)
        if min(shape, default=0) < 0 or count * dtype.itemsize > limits.TENSOR_BYTES:
            raise ValueError(f"{list(shape)} is not a possible shape")
        if dtype == dtypes.STRING:
            return cls(np.empty(shape, dtype), [b""] * count)
        room = np.zeros(
            _ALIGNMENT + count * (_WIDEST_ELEMENT if roomy else dtype.itemsize) + _SLACK, np.uint8
        )
        return cls(np.ndarray(shape, dtype, room, -room.ctypes.data % _ALIGNMENT))

    def result(self) -> Array:
        if self.array.dtype == dtypes.STRING:
            texts = [bytes(text).decode(errors="surrogateescape") for text in self.texts]
            return np.array(texts, dtypes.STRING).reshape(self.array.shape)
        return self.array

    def strings(self) -> list[Any]:
        if self.array.dtype != dtypes.STRING:
            raise ValueError(f"the tensor holds {self.array.dtype}, not strings")
        return self.texts


def as_bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")


def sizes_at(address: Address, rank: int) -> list[int]:
    if rank > limits.RANK:
        raise ValueError(f"rank {rank} is past the limit of {limits.RANK}")
    return items_at(address, rank, ctypes.c_int64)


@slot
def CreateTensorAsOrtValue(allocator: Address, shape: Address, rank: int, code: Enum) -> Address:
    tensor = Tensor.new(dtypes.from_onnx(code), sizes_at(shape, rank))
    if allocator == memory.allocator() or tensor.array.dtype == dtypes.STRING or not tensor.array.size:
        return tensor.given()
    data = memory.AllocatorAlloc(allocator, tensor.array.nbytes)
    return CreateTensorWithDataAndDeleterAsOrtValue(allocator, data, tensor.array.nbytes, shape, rank, code)


@slot
def CreateTensorWithDataAsOrtValue(
    info: Address, data: Address, length: int, shape: Address, rank: int, code: Enum
) -> Address:
    return CreateTensorWithDataAndDeleterAsOrtValue(0, data, length, shape, rank, code)


@slot
def CreateTensorWithDataAndDeleterAsOrtValue(
    deleter: Address, data: Address, length: int, shape: Address, rank: int, code: Enum
) -> Address:
    sizes, room = sizes_at(shape, rank), memoryview((ctypes.c_char * length).from_address(data))
    array = np.frombuffer(room, dtypes.from_onnx(code), math.prod(sizes)).reshape(sizes)
    return Tensor(array, allocator=deleter).given()


@slot
def IsTensor(tensor: Tensor) -> Enum:
    return 1


@slot
def IsSparseTensor(tensor: Tensor) -> Enum:
    return 0


@slot
def HasValue(tensor: Tensor) -> Enum:
    return 1


@slot
def GetValueType(tensor: Tensor) -> Enum:
    return _ONNX_TYPE_TENSOR


@slot
def GetTensorMutableData(tensor: Tensor) -> Address:
    return tensor.data


@slot
def GetTensorData(tensor: Tensor) -> Address:
    return tensor.data


@slot
def TensorAt(tensor: Tensor, location: Address, rank: int) -> Address:
    offset = np.ravel_multi_index(sizes_at(location, rank), tensor.array.shape)
    return tensor.data + int(offset) * tensor.array.itemsize


@slot
def GetTensorSizeInBytes(tensor: Tensor) -> int:
    return tensor.array.nbytes


@slot
def GetTensorTypeAndShape(tensor: Tensor) -> Address:
    return TypeAndShape(dtypes.to_onnx(tensor.array.dtype), tensor.array.shape).given()


@slot
def GetTensorElementTypeAndShapeDataReference(tensor: Tensor, code: Address, sizes: Address) -> int:
    put(code, ctypes.c_int(dtypes.to_onnx(tensor.array.dtype)))
    put(sizes, ctypes.c_size_t(ctypes.addressof(tensor.c_shape) if tensor.array.ndim else 0))
    return tensor.array.ndim


@slot
def GetTypeInfo(tensor: Tensor) -> Address:
    return GetTensorTypeAndShape(tensor)


@slot
def GetStringTensorDataLength(tensor: Tensor) -> int:
    return sum(map(len, tensor.strings()))


@slot
def GetStringTensorContent(tensor: Tensor, out: Address, capacity: int, offsets: Address, count: int) -> None:
    starts = [0, *itertools.accumulate(map(len, tensor.strings()))]
    if count != len(tensor.texts) or capacity < starts[-1]:
        raise ValueError(f"it needs room for {starts[-1]} bytes, and exactly {len(tensor.texts)} offsets")
    put(out, b"".join(tensor.texts))
    put(offsets, (ctypes.c_size_t * count)(*starts[:-1]))


@slot
def GetStringTensorElementLength(tensor: Tensor, index: int) -> int:
    return len(tensor.strings()[index])


@slot
def GetStringTensorElement(tensor: Tensor, capacity: int, index: int, out: Address) -> None:
    text = tensor.strings()[index]
    if capacity < len(text):
        raise ValueError(f"it needs room for {len(text)} bytes")
    put(out, text)


@slot
def FillStringTensor(tensor: Tensor, texts: Address, count: int) -> None:
    if count != len(tensor.strings()):
        raise ValueError(f"it is given {count} strings, and the tensor has {len(tensor.texts)}")
    tensor.texts = [text or b"" for text in items_at(texts, count, ctypes.c_char_p)]


@slot
def FillStringTensorElement(tensor: Tensor, text: bytes, index: int) -> None:
    tensor.strings()[index] = text or b""


@slot
def GetResizedStringTensorElementBuffer(tensor: Tensor, index: int, length: int) -> Address:
    # With one byte more behind it, since a std::string's terminator may be written too.
    buffer = ctypes.create_string_buffer(bytes(tensor.strings()[index])[:length], length + 1)
    tensor.texts[index] = memoryview(buffer)[:length]
    return ctypes.addressof(buffer)


@slot
def CreateTensorTypeAndShapeInfo() -> Address:
    return TypeAndShape().given()


@slot
def CastTypeInfoToTensorInfo(info: TypeAndShape) -> Address:
    return info.lent()


@slot
def GetOnnxTypeFromTypeInfo(info: TypeAndShape) -> Enum:
    return _ONNX_TYPE_TENSOR


@slot
def GetTensorElementType(info: TypeAndShape) -> Enum:
    return info.code


@slot
def SetTensorElementType(info: TypeAndShape, code: Enum) -> None:
    info.code = code and dtypes.to_onnx(dtypes.from_onnx(code))


@plain_slot
def TensorTypeAndShape_HasShape(info: TypeAndShape) -> int:
    return int(info.ranked)


@slot
def GetDimensionsCount(info: TypeAndShape) -> int:
    return len(info.sizes)


@slot
def GetDimensions(info: TypeAndShape, out: Address, capacity: int) -> None:
    sizes = info.sizes[:capacity]
    put(out, (ctypes.c_int64 * len(sizes))(*sizes))


@slot
def SetDimensions(info: TypeAndShape, sizes: Address, rank: int) -> None:
    info.sizes = sizes_at(sizes, rank)


@slot
def GetSymbolicDimensions(info: TypeAndShape, out: Address, capacity: int) -> None:
    names = [*info.names, *[b""] * len(info.sizes)][: min(capacity, len(info.sizes))]
    put(out, (ctypes.c_size_t * len(names))(*map(pointer_to, names)))


@slot
def SetSymbolicDimensions(info: TypeAndShape, names: Address, rank: int) -> None:
    info.names = [name or b"" for name in items_at(names, rank, ctypes.c_char_p)]


@slot
def GetTensorShapeElementCount(info: TypeAndShape) -> int:
    return -1 if min(info.sizes, default=0) < 0 else math.prod(info.sizes)
