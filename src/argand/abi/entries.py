"""The slots for a session's configuration entries, and for the pairs of strings that carry them."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

from argand.abi.nodes import KernelInfo
from argand.abi.table import Address, Enum, Handle, plain_slot, pointer_to, put, put_sized, slot


@dataclass(eq=False)
class KeyValuePairs(Handle):
    entries: dict[bytes, bytes] = field(default_factory=dict)
    listed: list[Any] = field(default_factory=list)
    """The arrays of pointers that were lent last."""


@slot
def HasSessionConfigEntry(options: KeyValuePairs, key: bytes) -> Enum:
    return int(key in options.entries)


@slot
def GetSessionConfigEntry(options: KeyValuePairs, key: bytes, out: Address, size: Address) -> None:
    if key not in options.entries:
        raise ValueError(f"the options have no entry '{key.decode()}'")
    put_sized(options.entries[key] + b"\0", out, size)


@slot
def AddSessionConfigEntry(options: KeyValuePairs, key: bytes, value: bytes) -> None:
    options.entries[key] = value


@slot
def GetSessionOptionsConfigEntries(options: KeyValuePairs) -> Address:
    return KeyValuePairs(dict(options.entries)).given()


@slot
def KernelInfo_GetConfigEntries(info: KernelInfo) -> Address:
    return KeyValuePairs(dict(info.entries)).given()


@plain_slot
def CreateKeyValuePairs(out: Address) -> None:
    put(out, ctypes.c_size_t(KeyValuePairs().given()))


@plain_slot
def AddKeyValuePair(pairs: KeyValuePairs, key: bytes, value: bytes) -> None:
    if key and value is not None:
        pairs.entries[key] = value


@plain_slot
def RemoveKeyValuePair(pairs: KeyValuePairs, key: bytes) -> None:
    pairs.entries.pop(key, None)


@plain_slot
def GetKeyValue(pairs: KeyValuePairs, key: bytes) -> Address:
    return pointer_to(pairs.entries[key]) if key in pairs.entries else 0


@plain_slot
def GetKeyValuePairs(pairs: KeyValuePairs, keys: Address, values: Address, count: Address) -> None:
    array = ctypes.c_char_p * len(pairs.entries)
    pairs.listed = [array(*pairs.entries), array(*pairs.entries.values())]
    for out, listed in zip((keys, values), pairs.listed):
        put(out, ctypes.c_size_t(ctypes.addressof(listed)))
    put(count, ctypes.c_size_t(len(pairs.entries)))
