"""A library's operators as domains."""

import ctypes
import functools
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

from argand.abi import descriptions, records
from argand.abi.built_in import offer_built_ins
from argand.abi.kernels import CustomOp, LibraryKernel, Origin
from argand.abi.loaded import address_of, interrupts_deferred, made, native, share_log_level
from argand.abi.opening import open_library
from argand.abi.records import Placed, words_at
from argand.ops.framework.kernel import BrokenContract
from argand.ops.framework.operator import Domain, Operator
from argand.types.errors import Fail, NoSuchFile, Unsupported

_Pairs: TypeAlias = tuple[tuple[bytes, bytes], ...]
_Registration: TypeAlias = tuple[dict[str, list[CustomOp]], Mapping[bytes, bytes]]
"""The operators by domain, and the entries with any that the library added."""

_registering = threading.Lock()


def load_library(
    path: str | os.PathLike[str],
    threads: Callable[[], int] = lambda: 0,
    entries: Mapping[str, str] | None = None,
) -> tuple[Domain, ...]:
    """The operators of a library built for ORT, which is shown the session's configuration `entries`.

    `threads` tells how many ParallelFor may use; 0 is all.
    """
    if sys.platform == "win32":
        raise Unsupported("operator libraries are not hosted on Windows. Define the operators in Python")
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
    offer_built_ins()
    share_log_level()
    given = Placed(descriptions.pairs(dict(entries)))
    options = records.Pairs.at(
        made(native("register", 3), address_of(library.RegisterCustomOps), given.address)
    )
    domains: dict[str, list[CustomOp]] = {}
    ranks: Counter[tuple[bytes, bytes]] = Counter()
    for domain in map(records.Domain.at, words_at(options.domains, options.domain_count)):
        ops = domains.setdefault((home := ctypes.string_at(domain.name)).decode(), [])
        for entry in map(records.Entry.at, words_at(domain.entries, domain.count)):
            name = ctypes.string_at(entry.name)
            op = CustomOp(entry.op, Origin(path, home, name, ranks[home, name]))
            ranks[home, name] += 1
            ops += [op] * (op.provider == "CPUExecutionProvider")
    return domains, descriptions.entries_of(options)


_opened = functools.cache(open_library)


def _domain(
    name: str, ops: list[CustomOp], file: str, threads: Callable[[], int], entries: Mapping[bytes, bytes]
) -> Domain:
    domain = Domain(name)
    operators: dict[tuple[str, int], Operator] = {}
    for serial, op in enumerate(ops, 1):
        key = (op.name, max(op.since, 1))
        if key not in operators:
            operators[key] = domain.add(Operator(domain, *key, pure=False, promoted={}))
            operators[key].is_external = True
        try:
            operators[key].kernels.append(LibraryKernel(op, f"{file}, operator {serial}", threads, entries))
        except ValueError as error:
            raise BrokenContract(f"operator '{op.name}': {error}") from None
    return domain
