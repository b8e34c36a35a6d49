"""The slots for tensors."""

from __future__ import annotations

from argand.abi.host import memory, shapes, strings
from argand.abi.host.statuses import add_text, called_regardless
from argand.abi.host.strings import STRING, STRING_BYTES
from argand.abi.host.writing import (
    Int,
    Word,
    allocated,
    below,
    end_of,
    fail,
    function,
    libc,
    local,
    need,
    new,
    passing_on,
    slot,
    static,
    text,
)
from argand.abi.records import Shape, Tensor, words_at
from argand.llvm.language import Pointer, Var, Variable, leave, loop, maximum, otherwise, select, when
from argand.types import dtypes, limits
from argand.types.dtypes import FLOAT64, INT32

_FIRST_PACKED_TYPE = 21
"""From here on, ORT packs several elements in a byte."""

_WIDEST_ELEMENT = 16
_LONGEST_SHAPE = 24 * limits.RANK


def element_bytes(code: Var) -> Var:
    sizes = {dtypes.to_onnx(dtype): dtype.itemsize for dtype in dtypes.ALL} | {STRING: STRING_BYTES}
    return words_at(static("element_bytes", [sizes.get(code, 0) for code in range(max(sizes) + 1)]))[code]


def spelt(sizes: Var, rank: Var) -> Var:
    """A shape as text, on the stack."""
    words_at(buffer := local(_LONGEST_SHAPE // 8))[0] = 0
    with loop(rank) as axis:
        add_text(
            buffer, _LONGEST_SHAPE, "%s%zd", select(axis > 0, text(", "), text("")), words_at(sizes)[axis]
        )
    return buffer


def new_tensor(dtype: Word) -> Tensor:
    tensor = new(Tensor, spare=limits.RANK, dtype=dtype)
    tensor.sizes = end_of(tensor)
    return tensor


@function
def reshape(tensor: Tensor, sizes: Var, rank: Var) -> None:
    """It gives a status, and leaves the data to the caller."""
    shapes.check_sizes(sizes, rank)
    count, bound = Variable(1), Variable(element_bytes(tensor.dtype).to(FLOAT64))
    with loop(rank) as axis:
        size = words_at(sizes)[axis]
        count.value *= size
        bound.value = select(size < 0, float("nan"), bound.value * size.to(FLOAT64))
    with when(~(bound.value <= limits.TENSOR_BYTES)):
        fail("[%s] is not a possible shape", spelt(sizes, rank))
    shapes.set_sizes(tensor, sizes, rank)
    tensor.count = count.value


@function
def house(tensor: Tensor, is_roomy: Var) -> None:
    """Give a tensor memory of its own, and if it is of strings, empty ones."""
    size = tensor.count * maximum(element_bytes(tensor.dtype), is_roomy * _WIDEST_ELEMENT)
    with when(tensor.room.equals(0) | (size > tensor.capacity)):
        libc("free", tensor.room)
        tensor.room = tensor.data = 0
        tensor.room, tensor.capacity = allocated(memory.allocate(0, size)), size
    tensor.data = tensor.room
    with when(tensor.dtype.equals(STRING)):
        libc("memset", tensor.data, 0, size)


@function
def free_contents(tensor: Tensor) -> None:
    strings.free_strings(tensor)
    libc("free", tensor.room)
    with when(tensor.deleter.differs(0)), when((free := words_at(tensor.deleter)[memory.FREE]).differs(0)):
        called_regardless(free, tensor.deleter, tensor.data)


def _shaped(code: Var, sizes: Var, rank: Var) -> Tensor:
    shapes.check_dtype(code)
    tensor = new_tensor(code)
    _unless_failed(reshape(tensor, sizes, rank), tensor)
    return tensor


def _unless_failed(status: Var, tensor: Tensor) -> None:
    with when(status.differs(0)):
        libc("free", tensor.address)
        leave(status)


def cloned(original: Tensor) -> Tensor:
    tensor = _shaped(original.dtype, original.sizes, original.rank)
    _unless_failed(house(tensor, 0), tensor)
    with when(tensor.dtype.equals(STRING)), loop(tensor.count) as at:
        string = strings.string_at(original, at)
        passing_on(strings.set_string(tensor, at, string[0], string[1], string[1]))
    with otherwise():
        libc("memcpy", tensor.data, original.data, tensor.count * element_bytes(tensor.dtype))
    return tensor


@slot
def CreateTensorAsOrtValue(allocator: Var, sizes: Var, rank: Var, code: Int) -> Tensor:
    memory.function_of(allocator, memory.ALLOC)
    tensor = _shaped(code, sizes, rank)
    with when(allocator.equals(memory.own_allocator()) | code.equals(STRING) | tensor.count.equals(0)):
        _unless_failed(house(tensor, 0), tensor)
    with otherwise():
        tensor.data = memory.AllocatorAlloc(allocator, tensor.count * element_bytes(code))
        tensor.deleter = allocator
    return tensor


@slot
def CreateTensorWithDataAsOrtValue(
    info: Var, data: Var, length: Var, sizes: Var, rank: Var, code: Int
) -> Tensor:
    return CreateTensorWithDataAndDeleterAsOrtValue(0, data, length, sizes, rank, code)


@slot
def CreateTensorWithDataAndDeleterAsOrtValue(
    deleter: Var, data: Var, length: Var, sizes: Var, rank: Var, code: Int
) -> Tensor:
    need(code.differs(STRING), "strings cannot lie in a library's own memory")
    tensor = _shaped(code, sizes, rank)
    needed, given = tensor.count * element_bytes(code), select(data.equals(0), 0, length)
    with when(below(given, needed)):
        libc("free", tensor.address)
        fail("the shape needs %zu bytes, and %zu are given", needed, given)
    tensor.data, tensor.deleter = data, deleter
    return tensor


@slot
def IsTensor(tensor: Tensor) -> Int:
    return tensor.tag.differs(0)


@slot
def HasValue(tensor: Tensor) -> Int:
    return IsTensor(tensor)


@slot
def IsSparseTensor(tensor: Tensor) -> Int:
    return ~IsTensor(tensor)


@slot
def GetValueType(tensor: Tensor) -> Int:
    return shapes.GetOnnxTypeFromTypeInfo(tensor)


@slot
def GetTensorMutableData(tensor: Tensor) -> Var:
    need(tensor.dtype.differs(STRING), "strings are reached through the functions for string tensors")
    need(tensor.dtype < _FIRST_PACKED_TYPE, "type %zd is not offered to operator libraries", tensor.dtype)
    return tensor.data


@slot
def GetTensorData(tensor: Tensor) -> Var:
    return GetTensorMutableData(tensor)


@slot
def TensorAt(tensor: Tensor, location: Var, rank: Var) -> Var:
    need(rank.equals(tensor.rank), "it is given %zu indices, and the rank is %zu", rank, tensor.rank)
    shapes.check_sizes(location, rank)
    offset = Variable(0)
    with loop(rank) as axis:
        index, size = words_at(location)[axis], words_at(tensor.sizes)[axis]
        need(below(index, size), "index %zd is out of range for a size of %zd", index, size)
        offset.value = offset.value * size + index
    return GetTensorMutableData(tensor) + offset.value * element_bytes(tensor.dtype)


@slot
def GetTensorSizeInBytes(tensor: Tensor) -> Var:
    return tensor.count * element_bytes(tensor.dtype)


@slot
def GetTensorTypeAndShape(tensor: Tensor) -> Shape:
    return shapes.copied(tensor)


@slot
def GetTypeInfo(tensor: Tensor) -> Shape:
    return shapes.copied(tensor)


@slot
def GetTensorElementTypeAndShapeDataReference(tensor: Tensor, code: Var, sizes: Var) -> Var:
    need(code.differs(0) & sizes.differs(0), "the pointer for its result is null")
    Pointer.at(code, INT32)[0] = tensor.dtype.to(INT32)
    words_at(sizes)[0] = select(tensor.rank.equals(0), 0, tensor.sizes)
    return tensor.rank
