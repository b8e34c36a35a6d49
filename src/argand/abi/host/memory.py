"""The slots for allocators and memory info. There is one kind of memory, the CPU's."""

from __future__ import annotations

import functools
import operator

from argand.abi.host.statuses import called
from argand.abi.host.writing import (
    FAIL,
    Int,
    Text,
    address_of,
    allocated,
    below,
    function,
    libc,
    need,
    new,
    plain_slot,
    same_text,
    slot,
    static,
    text,
)
from argand.abi.records import MemoryInfo, words_at
from argand.llvm.language import Pointer, Var, Variable, leave, literal, select, when
from argand.program.allocation import ALIGNMENT
from argand.types import limits
from argand.types.dtypes import INT32

SLACK = 256
"""Spare bytes after a block. ORT's arena rounds sizes up to this, which hides small overruns by libraries:
onnxruntime-extensions' BertTokenizer writes 16 bytes past its offsets for a pair of sentences."""

ALLOC, FREE, INFO = 1, 2, 3
"""The places of these functions in an `OrtAllocator`."""

_ALLOCATOR_VERSION = 18
"""The last whose `OrtAllocator` ends with `Reserve`."""

_GPU_NAMES = ("Cuda", "Hip", "DML", "OpenVINO_GPU", "WebGPU_Buffer", "WebNN_Tensor")


@function
def allocate(allocator: Var, size: Var) -> Var:
    """Aligned as in ORT. Its header promises nothing, but kernels with aligned loads work there."""
    with when(below(limits.TENSOR_BYTES, size)):
        leave(literal(0))
    return libc("aligned_alloc", ALIGNMENT, (size + SLACK + ALIGNMENT) & -ALIGNMENT)


@function
def deallocate(allocator: Var, memory: Var) -> None:
    libc("free", memory)


@function
def cpu(allocator: Var) -> Var:
    return static("cpu", MemoryInfo(name=text("Cpu")).words)


def own_allocator() -> Var:
    functions = (address_of(f"host.{name}") for name in ("allocate", "deallocate", "cpu", "allocate"))
    return static("allocator", [_ALLOCATOR_VERSION, *functions])


def function_of(allocator: Var, place: int) -> Var:
    """The allocator may be the library's own."""
    need(allocator.differs(0), "its allocator is null")
    need((found := words_at(allocator)[place]).differs(0), "its allocator lacks the function")
    return found


@slot
def GetAllocatorWithDefaultOptions() -> Var:
    return own_allocator()


@slot
def KernelContext_GetAllocator(context: Var, info: MemoryInfo) -> Var:
    need(same_text(info.name, "Cpu"), "there is no %s memory, only the CPU's", info.name)
    return own_allocator()


@slot
def KernelInfoGetAllocator(info: Var, memory_type: Int) -> Var:
    return own_allocator()


@slot
def AllocatorAlloc(allocator: Var, size: Var) -> Var:
    memory = called(function_of(allocator, ALLOC), allocator, size)
    need(memory.differs(0) | size.equals(0), "%zu bytes are not to be had", size, code=FAIL)
    return memory


@slot
def AllocatorFree(allocator: Var, memory: Var) -> None:
    called(function_of(allocator, FREE), allocator, memory)


@slot
def AllocatorGetInfo(allocator: Var) -> Var:
    return called(function_of(allocator, INFO), allocator)


@slot
def KernelContext_GetScratchBuffer(context: Var, info: Var, size: Var) -> Var:
    memory = Variable(0)
    with when(size.differs(0)):
        memory.value = allocated(allocate(0, size))
    return memory.value


@slot
def GetTensorMemoryInfo(tensor: Var) -> Var:
    return cpu(0)


@slot
def CreateMemoryInfo(name: Text, allocator_type: Int, device_id: Int, memory_type: Int) -> MemoryInfo:
    kinds = {"allocator_type": allocator_type, "memory_type": memory_type}
    return new(MemoryInfo, name=allocated(libc("strdup", name)), device_id=device_id, **kinds)


@slot
def CreateCpuMemoryInfo(allocator_type: Int, memory_type: Int) -> MemoryInfo:
    return CreateMemoryInfo(text("Cpu"), allocator_type, 0, memory_type)


@slot
def CompareMemoryInfo(left: MemoryInfo, right: MemoryInfo) -> Int:
    return select(same_text(left.name, right.name) & left.device_id.equals(right.device_id), 0, -1)


@slot
def MemoryInfoGetName(info: MemoryInfo) -> Var:
    return info.name


@slot
def MemoryInfoGetId(info: MemoryInfo) -> Int:
    return info.device_id


@slot
def MemoryInfoGetMemType(info: MemoryInfo) -> Int:
    return info.memory_type


@slot
def MemoryInfoGetType(info: MemoryInfo) -> Int:
    return info.allocator_type


@plain_slot
def MemoryInfoGetDeviceMemType(info: Var) -> None:
    """The default, 0."""


@plain_slot
def MemoryInfoGetVendorId(info: Var) -> None:
    """None, which is 0."""


@plain_slot
def MemoryInfoGetDeviceType(info: MemoryInfo, out: Var) -> None:
    need(out.differs(0), "")
    is_gpu = functools.reduce(operator.or_, (same_text(info.name, name) for name in _GPU_NAMES))
    Pointer.at(out, INT32)[0] = is_gpu.to(INT32)
