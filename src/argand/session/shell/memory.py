"""ORT's descriptions of devices and allocators. They only describe: Argand plans its own arenas."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from argand.types.errors import InvalidArgument


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(enum.IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


_NVIDIA = 0x10DE
_DEVICES = {"cpu": (0, 0), "cuda": (1, _NVIDIA), "gpu": (1, 0)}
"""ORT's number for each kind of device, and for its usual vendor."""


@dataclass(frozen=True)
class OrtDevice:
    _type: int
    _id: int
    _vendor: int

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        if ort_device_name not in _DEVICES:
            raise InvalidArgument(f"a device is one of {', '.join(_DEVICES)}, not {ort_device_name!r}")
        kind, vendor = _DEVICES[ort_device_name]
        return OrtDevice(kind, device_id, vendor if vendor_id < 0 else vendor_id)

    def device_type(self) -> int:
        return self._type

    def device_id(self) -> int:
        return self._id

    def device_vendor_id(self) -> int:
        return self._vendor

    def device_mem_type(self) -> int:
        return OrtDeviceMemoryType.DEFAULT


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    """`Cpu` or `Cuda`."""
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_ARENA_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT

    @property
    def device_vendor_id(self) -> int:
        return _NVIDIA if self.name.startswith("Cuda") else 0


def memory_of(backend: object) -> OrtMemoryInfo:
    """Where a back end takes its inputs and leaves its outputs."""
    kind, _, index = str(getattr(backend, "device", "cpu")).partition(":")
    return OrtMemoryInfo("Cuda", device_id=int(index)) if kind == "cuda" else OrtMemoryInfo("Cpu")


class OrtArenaCfg:
    """The settings of one of ORT's arenas, in either of its forms."""

    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        self.settings = settings


def create_and_register_allocator(memory: OrtMemoryInfo, arena: OrtArenaCfg | None) -> None:
    """Sessions share no allocator."""


def create_and_register_allocator_v2(
    provider: str, memory: OrtMemoryInfo, options: Mapping[str, Any], arena: OrtArenaCfg | None
) -> None:
    """Sessions share no allocator."""
