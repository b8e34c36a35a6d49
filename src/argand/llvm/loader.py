"""From an object file to something callable, without LLVM, which takes more memory than many a model.

It knows the few relocations of position-independent code for x86-64 in ELF, which serves on Windows too. LLVM
loads any other.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import struct
import sys
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from argand.types.pages import Access, allow, new_pages

_ELF_64, _X86_64 = b"\x7fELF\x02\x01", b"\x3e\x00"
_SYMBOLS, _RELOCATIONS, _ZEROS, _UNWINDING = 2, 4, 8, 0x70000001  # SHT_SYMTAB, _RELA, _NOBITS, _X86_64_UNWIND
_WRITABLE, _LOADED = 1, 2  # SHF_WRITE, SHF_ALLOC
_ABSOLUTE, _RELATIVE, _CALL = 1, 2, 4  # R_X86_64_64, _PC32, _PLT32
_THROUGH_TABLE = (9, 41, 42)  # R_X86_64_GOTPCREL, _GOTPCRELX, _REX_GOTPCRELX

_JUMP = b"\xff\x25\x02\x00\x00\x00\xcc\xcc"
"""`jmp *2(%rip)`, and padding. With an address after it, it reaches what is too far for a call."""
_STUB_BYTES = len(_JUMP) + 8


class Loaded(Protocol):
    """Machine code, which lives as long as this object."""

    def address(self, name: str) -> int: ...


def load(code: bytes, imports: Mapping[str, int] | None = None) -> Loaded:
    """The code may call the process and `imports`."""
    if code.startswith(_ELF_64) and code[18:20] == _X86_64:
        return _Image(code, imports or {})
    from argand.llvm import jit

    return jit.load(code, imports)


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class _Image:
    """A stub for each symbol that needs one, then the sections, with the writable ones on pages apart."""

    def __init__(self, code: bytes, imports: Mapping[str, int]) -> None:
        first, count = struct.unpack_from("<Q12xH", code, 40)
        headers = struct.iter_unpack("<IIQQQQIIQQ", code[first : first + 64 * count])
        sections = [_Section(*header) for header in headers]

        def contents(section: _Section) -> bytes:
            return code[section.offset : section.offset + section.size]

        table = next(section for section in sections if section.kind == _SYMBOLS)
        names, symbols = contents(sections[table.link]), list(struct.iter_unpack("<IBxHQ8x", contents(table)))
        places, fixed, end = _laid_out(sections, _STUB_BYTES * len(symbols))
        self._memory = memory = memoryview(new_pages(end)).cast("B")
        base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        for number, place in places.items():
            if sections[number].kind != _ZEROS:
                memory[place : place + sections[number].size] = contents(sections[number])

        self._addresses: dict[str, int] = {}
        addresses = []
        for number, (start, _, home, offset) in enumerate(symbols):
            name = names[start : names.index(0, start)].decode()
            if home in places:
                self._addresses[name] = address = base + places[home] + offset
            else:
                address = (imports.get(name) or _in_process(name)) if name and not home else 0
            addresses.append(address)
            struct.pack_into("<8sQ", memory, number * _STUB_BYTES, _JUMP, address)

        for section in sections:
            if section.kind == _RELOCATIONS and section.info in places:
                for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", contents(section)):
                    place, stub = places[section.info] + offset, symbol * _STUB_BYTES
                    if kind == _ABSOLUTE:
                        struct.pack_into("<Q", memory, place, addresses[symbol] + addend)
                        continue
                    if kind in _THROUGH_TABLE:
                        goal = stub + len(_JUMP)
                    elif kind in (_RELATIVE, _CALL):
                        goal = addresses[symbol] - base if symbols[symbol][2] or kind != _CALL else stub
                    else:
                        raise NotImplementedError(f"the code has a relocation of type {kind}")
                    struct.pack_into("<i", memory, place, goal + addend - place)
        try:
            allow(base, fixed, Access.RUN)
        except OSError as error:
            raise OSError(f"the system refuses to run generated code: {error.strerror}") from None

    def address(self, name: str) -> int:
        return self._addresses[name]


def _laid_out(sections: list[_Section], start: int) -> tuple[dict[int, int], int, int]:
    """The place of each section that is loaded, the end of those that are not written, and the end of all."""
    places, ends = {}, []
    for writable in (0, _WRITABLE):
        for number, section in enumerate(sections):
            if section.flags & (_LOADED | _WRITABLE) == _LOADED | writable and section.kind != _UNWINDING:
                places[number] = start = start + -start % max(section.alignment, 1)
                start += section.size
        ends.append(start := start + -start % mmap.PAGESIZE)
    return places, ends[0], ends[1]


@functools.cache
def _process() -> list[ctypes.CDLL]:
    if sys.platform == "win32":
        return list(map(ctypes.CDLL, ("ucrtbase", "kernel32", "ntdll")))
    # A CPU without float16 instructions converts through the compiler's support library.
    for library in ("libm.so.6", "libgcc_s.so.1"):
        with contextlib.suppress(OSError):
            ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    return [ctypes.CDLL(None)]


def _in_process(name: str) -> int:
    for library in _process():
        with contextlib.suppress(AttributeError):
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0
    raise RuntimeError(f"the code calls {name}, which this process lacks")
