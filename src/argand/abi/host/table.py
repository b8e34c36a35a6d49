"""The `OrtApi` table, and the whole host as LLVM's text."""

from __future__ import annotations

import functools

from argand.abi.host import writing
from argand.abi.host.entries import free_pairs
from argand.abi.host.shapes import free_names
from argand.abi.host.tensors import free_contents
from argand.abi.host.writing import (
    NOT_IMPLEMENTED,
    WRITERS,
    HostModule,
    address_of,
    failure,
    function,
    libc,
    may_be_record,
    plain_slot,
    static,
    text,
)
from argand.abi.records import MemoryInfo, Pairs, Shape, Tensor
from argand.abi.slots import SLOTS, VERSION
from argand.llvm.language import Var, leave, literal, when
from argand.types.dtypes import INT64

_FUTURE_SLOTS = 512
"""Room for libraries built on newer headers. Their calls to newer functions fail with a message."""

_UNSUPPORTED = "%s is a part of ORT's C API that Argand does not offer to operator libraries"


@functools.cache
def host_text() -> str:
    module = HostModule("nounwind")
    token = writing.module.set(module)
    for write in WRITERS.values():
        write()
    future = _unsupported("future", f"A function newer than ORT {VERSION}")
    static("api", [*map(_entry, SLOTS), *[future] * _FUTURE_SLOTS])
    # It serves every version, since some libraries do not survive a refusal.
    static("api_base", [address_of("argand_host_api"), address_of("GetBuildInfoString")])
    writing.module.reset(token)
    return str(module)


def _entry(name: str) -> Var:
    if name in WRITERS:
        return address_of(name)
    if name.startswith("Get") and name.endswith("Api"):
        return address_of("host.nothing")
    return address_of("Release") if name.startswith("Release") else _unsupported(name, name)


def _unsupported(name: str, title: str) -> Var:
    with writing.module.get().function(name, [], INT64):
        leave(failure(_UNSUPPORTED, title, code=NOT_IMPLEMENTED))
    return address_of(name)


@function
def nothing() -> None:
    pass


@function
def argand_host_api() -> Var:
    return address_of("api")


@plain_slot
def GetBuildInfoString() -> Var:
    return text(VERSION)


@function
def argand_host_free(record: Shape) -> None:
    """Any record that was made for a library, or none."""
    with when(~may_be_record(record.address)):
        leave(literal(0))
    parts = {
        Shape: free_names,
        Tensor: free_contents,
        Pairs: free_pairs,
        MemoryInfo: lambda address: libc("free", MemoryInfo.at(address).name),
    }
    for kind, free_parts in parts.items():
        with when(record.tag.equals(kind.TAG)):
            free_parts(record.address)
            record.tag = 0
            libc("free", record.address)
            leave(literal(0))


@plain_slot
def Release(address: Var) -> None:
    with when(may_be_record(address)), when(Shape.at(address).is_given.equals(1)):
        argand_host_free(address)
