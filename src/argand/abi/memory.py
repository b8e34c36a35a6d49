"""The slots for allocators and memory info. There is one kind of memory, the CPU's."""

import ctypes
import functools
from dataclasses import dataclass

from argand.abi.stubs import address_of, call, immortal, stub
from argand.abi.table import Address, Enum, Handle, items_at, plain_slot, pointer_to, put, slot

_ALLOCATOR_VERSION = 18
"""The last whose `OrtAllocator` ends with `Reserve`."""
_ALLOC, _INFO = 1, 3
"""The places of these functions in an `OrtAllocator`."""
_GPU_NAMES = (b"Cuda", b"Hip", b"DML", b"OpenVINO_GPU", b"WebGPU_Buffer", b"WebNN_Tensor")


@dataclass(eq=False)
class MemoryInfo(Handle):
    name: bytes = b"Cpu"
    allocator_type: int = 0
    device_id: int = 0
    memory_type: int = 0


CPU = MemoryInfo()


@functools.cache
def allocator() -> Address:
    info = immortal(ctypes.CFUNCTYPE(ctypes.c_size_t)(CPU.lent))
    fields = (_ALLOCATOR_VERSION, stub("allocate"), stub("release"), address_of(info), stub("allocate"))
    return ctypes.addressof(immortal((ctypes.c_size_t * len(fields))(*fields)))


def _function(allocator: Address, place: int) -> Address:
    """The allocator may be the library's own."""
    if not allocator or not (function := items_at(allocator, place + 1, ctypes.c_size_t)[place]):
        raise ValueError("the allocator, or its function, is null")
    return function


@slot
def GetAllocatorWithDefaultOptions() -> Address:
    return allocator()


@slot
def KernelContext_GetAllocator(context: Address, info: MemoryInfo) -> Address:
    if info.name != CPU.name:
        raise ValueError(f"there is no {info.name.decode()} memory, only the CPU's")
    return allocator()


@slot
def KernelInfoGetAllocator(info: Address, memory_type: Enum) -> Address:
    return allocator()


@slot
def AllocatorAlloc(allocator: Address, size: int) -> Address:
    if (memory := call(_function(allocator, _ALLOC), allocator, size)) or not size:
        return memory
    raise MemoryError(f"{size} bytes are not to be had")


@slot
def KernelContext_GetScratchBuffer(context: Address, info: Address, size: int) -> Address:
    return AllocatorAlloc(allocator(), size) if size else 0


@slot
def AllocatorGetInfo(allocator: Address) -> Address:
    return call(_function(allocator, _INFO), allocator)


@slot
def GetTensorMemoryInfo(tensor: Address) -> Address:
    return CPU.lent()


@slot
def CreateMemoryInfo(name: bytes, allocator_type: Enum, device_id: Enum, memory_type: Enum) -> Address:
    return MemoryInfo(name, allocator_type, device_id, memory_type).given()


@slot
def CreateCpuMemoryInfo(allocator_type: Enum, memory_type: Enum) -> Address:
    return MemoryInfo(allocator_type=allocator_type, memory_type=memory_type).given()


@slot
def CompareMemoryInfo(left: MemoryInfo, right: MemoryInfo) -> Enum:
    return 0 if (left.name, left.device_id) == (right.name, right.device_id) else -1


@slot
def MemoryInfoGetName(info: MemoryInfo) -> Address:
    return pointer_to(info.name)


@slot
def MemoryInfoGetId(info: MemoryInfo) -> Enum:
    return info.device_id


@slot
def MemoryInfoGetMemType(info: MemoryInfo) -> Enum:
    return info.memory_type


@slot
def MemoryInfoGetType(info: MemoryInfo) -> Enum:
    return info.allocator_type


@plain_slot
def MemoryInfoGetDeviceMemType(info: Address) -> Enum:
    return 0


@plain_slot
def MemoryInfoGetVendorId(info: Address) -> int:
    return 0


@plain_slot
def MemoryInfoGetDeviceType(info: MemoryInfo, out: Address) -> None:
    put(out, ctypes.c_int(info.name in _GPU_NAMES))
