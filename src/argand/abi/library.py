"""Registering a library's operators, and catching the mistakes that would crash a later call."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from argand.abi import built_in, memory, table  # noqa: F401 (they fill slots)
from argand.abi.entries import KeyValuePairs
from argand.abi.kernels import CustomOp, LibraryKernel
from argand.abi.opening import open_library
from argand.abi.stubs import address_of, call, immortal, interrupts_deferred, stub, text_at
from argand.abi.table import Address, Handle, slot
from argand.ops.framework.kernel import BrokenContract
from argand.ops.framework.operator import Domain, Operator
from argand.types.errors import Fail, NoSuchFile

_Pairs: TypeAlias = tuple[tuple[bytes, bytes], ...]
_Registration: TypeAlias = tuple[dict[str, list[CustomOp]], Mapping[bytes, bytes]]
"""The operators by domain, and the entries with any that the library added."""

_HEAD = 16
"""How many bytes of an object the C library overwrites when it is freed."""

_FRAME_SLACK = 256

_registering = threading.Lock()


@dataclass(frozen=True)
class _Entry:
    """An operator as it was while it was certainly alive."""

    name: str
    head: bytes
    stack_bottom: Address


@dataclass(eq=False)
class CustomOpDomain(Handle):
    name: str
    entries: dict[Address, _Entry] = field(default_factory=dict)
    alive: bool = True

    def released(self) -> None:
        self.alive = False
        super().released()


@dataclass(eq=False)
class SessionOptions(KeyValuePairs):
    """Its pairs are the configuration entries."""

    domains: list[CustomOpDomain] = field(default_factory=list)


@slot
def CreateCustomOpDomain(name: bytes) -> Address:
    return CustomOpDomain(name.decode()).given()


@slot
def CustomOpDomain_Add(domain: CustomOpDomain, op: Address) -> None:
    if not op:
        raise ValueError("the operator is null")
    name = text_at(call(table.items_at(op, 3, ctypes.c_size_t)[2], op))
    domain.entries[op] = _Entry(name, ctypes.string_at(op, _HEAD), call(stub("frame")))


@slot
def AddCustomOpDomain(options: SessionOptions, domain: CustomOpDomain) -> None:
    if domain not in options.domains:
        options.domains.append(domain)


def load_library(
    path: str | os.PathLike[str],
    threads: Callable[[], int] = lambda: 0,
    entries: Mapping[str, str] | None = None,
) -> tuple[Domain, ...]:
    """The operators of a library built for ORT, which is shown the session's configuration `entries`.

    `threads` tells how many ParallelFor may use; 0 is all.
    """
    file = Path(path)
    if not file.is_file():
        raise NoSuchFile(
            f"operator library {str(path)!r} {'is a folder' if file.is_dir() else 'does not exist'}"
        )
    try:
        with _registering, interrupts_deferred():
            pairs = tuple((key.encode(), str(value).encode()) for key, value in (entries or {}).items())
            registered, shown = _registrar(file.resolve())(pairs)
        return tuple(_domain(name, ops, file.name, threads, shown) for name, ops in registered.items())
    except BrokenContract as error:
        raise Fail(f"operator library {str(path)!r} cannot be registered: {error}") from None


@functools.cache
def _registrar(path: Path) -> Callable[[_Pairs], _Registration]:
    """A library may keep what it reads of the entries, so it registers again whenever those change."""
    return functools.lru_cache(1)(functools.partial(_registered, path))


def _registered(path: Path, entries: _Pairs) -> _Registration:
    """A library is never unloaded, as its kernels may be in use to the end."""
    library = _opened(path)
    if not hasattr(library, "RegisterCustomOps"):
        raise BrokenContract('it exports no function RegisterCustomOps. Is that declared extern "C"?')
    options = immortal(SessionOptions(dict(entries)))
    stack_top = call(stub("frame")) + _FRAME_SLACK
    status = call(address_of(library.RegisterCustomOps), options.lent(), table.api_base())
    table.check(status)
    if mistakes := [mistake for domain in options.domains for mistake in _mistakes(domain, stack_top)]:
        raise BrokenContract(
            "".join(f"\n    {mistake}" for mistake in mistakes)
            + "\nDomains and operators must outlive the sessions that use them. Make them static."
        )
    domains: dict[str, list[CustomOp]] = {}
    for domain in options.domains:
        ops = [op for op in map(CustomOp, domain.entries) if op.provider == "CPUExecutionProvider"]
        domains.setdefault(domain.name, []).extend(ops)
    return domains, options.entries


_opened = functools.cache(open_library)


def _mistakes(domain: CustomOpDomain, stack_top: Address) -> list[str]:
    found = []
    if not domain.alive:
        found.append(
            f"domain '{domain.name}' is a local variable: RegisterCustomOps released it on returning"
        )
    for address, entry in domain.entries.items():
        if entry.stack_bottom <= address <= stack_top:
            found.append(f"operator '{entry.name}' is a local variable: it lay on the stack, and is gone")
        elif ctypes.string_at(address, _HEAD) != entry.head:
            found.append(f"operator '{entry.name}' was deleted before RegisterCustomOps returned")
    return found


def _domain(
    name: str, ops: list[CustomOp], file: str, threads: Callable[[], int], entries: Mapping[bytes, bytes]
) -> Domain:
    domain = Domain(name)
    operators: dict[tuple[str, int], Operator] = {}
    for serial, op in enumerate(ops, 1):
        key = (op.name, max(op.since, 1))
        if key not in operators:
            operators[key] = domain.add(Operator(domain, *key, pure=False, promoted={}))
        try:
            operators[key].kernels.append(
                LibraryKernel(op, name, f"{file}, operator {serial}", threads, entries)
            )
        except ValueError as error:
            raise BrokenContract(f"operator '{op.name}': {error}") from None
    return domain
