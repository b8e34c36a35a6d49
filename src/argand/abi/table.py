"""The `OrtApi` table: how a Python function becomes one of its slots, and an object an opaque pointer."""

import atexit
import ctypes
import functools
import itertools
import typing
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeAlias, TypeVar

from argand.abi.slots import SLOTS, VERSION
from argand.abi.stubs import address_of, immortal, stub
from argand.ops.framework.kernel import BrokenContract

Function = TypeVar("Function", bound=Callable[..., Any])

# C's types, for the annotations of slots. A plain `int` is a size_t, and `bytes` is a C string.
Address: TypeAlias = int
Enum: TypeAlias = Annotated[int, ctypes.c_int]
Int64: TypeAlias = Annotated[int, ctypes.c_int64]

_FAIL, _INVALID_ARGUMENT, _NOT_IMPLEMENTED = 1, 2, 9

_FUTURE_SLOTS = 512
"""Room for libraries built on newer headers. Their calls to newer functions fail with a message."""

_serials = itertools.count(1 << 12, 16)
_live: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_given: dict[int, Any] = {}
_callbacks: dict[str, Any] = immortal({})


class Handle:
    """An object that a library knows by a number. No number is used twice, so a stale one is caught."""

    _address = 0

    def lent(self) -> Address:
        """Its number, valid for as long as we keep the object."""
        if not self._address:
            self._address = next(_serials)
            _live[self._address] = self
        return self._address

    def given(self) -> Address:
        """Its number, valid until the library releases it."""
        _given[self.lent()] = self
        return self._address

    def released(self) -> None:
        _given.pop(self._address, None)

    @classmethod
    def at(cls, address: Address) -> Self:
        found = _live.get(address)
        if not isinstance(found, cls):
            raise ValueError(f"its {cls.__name__} is {'no longer valid' if address else 'null'}")
        return found


@dataclass(eq=False)
class Status(Handle):
    code: int
    message: bytes


def check(status: Address) -> None:
    """Raise the error that a library returned, if it returned one."""
    if status:
        found = _given.pop(status, None)
        message = (
            found.message.decode(errors="replace") if isinstance(found, Status) else "no reason is given"
        )
        raise BrokenContract(f"the library returned an error: {message}")


def _ctype(annotation: Any) -> Any:
    if typing.get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    return {bytes: ctypes.c_char_p, float: ctypes.c_float}.get(annotation, ctypes.c_size_t)


def slot(function: Function, *, plain: bool = False) -> Function:
    """Fill the slot of the function's name.

    A result is stored through one more, last, argument, and an exception becomes the status. If `plain`, the
    C function has no status, and returns the result itself.
    """
    hints = dict(function.__annotations__)
    result = hints.pop("return")
    out = None if plain or result is None else _ctype(result)
    handles = [
        (position, hint.at)
        for position, hint in enumerate(hints.values())
        if isinstance(hint, type) and issubclass(hint, Handle)
    ]

    def callback(*raw: Any) -> int:
        try:
            given = list(raw)
            for position, read in handles:
                given[position] = read(given[position])
            if out is None:
                value = function(*given)
            elif address := given.pop():
                value = out.from_address(address).value = function(*given)
            else:
                raise ValueError("the pointer for its result is null")
            return (value or 0) if plain else 0
        except Exception as error:
            code = _INVALID_ARGUMENT if isinstance(error, ValueError | LookupError) else _FAIL
            return 0 if plain else Status(code, f"{function.__name__}: {error}".encode()).given()

    arguments = [*map(_ctype, hints.values()), *[ctypes.c_size_t] * bool(out)]
    _callbacks[function.__name__] = ctypes.CFUNCTYPE(ctypes.c_size_t, *arguments)(callback)
    return function


plain_slot = functools.partial(slot, plain=True)


def put(address: Address, contents: Any) -> None:
    """Write bytes or a ctypes object where a library asked for them."""
    raw = bytes(contents)
    if raw and not address:
        raise ValueError("the pointer for its result is null")
    ctypes.memmove(address, raw, len(raw))


def items_at(address: Address, count: int, ctype: Any) -> list[Any]:
    if count and not address:
        raise ValueError("its array is null")
    return list((ctype * count).from_address(address)) if count else []


def put_sized(contents: bytes, out: Address, size: Address, item_size: int = 1) -> None:
    """The two-call protocol: a null buffer asks only for the size, which is always reported."""
    capacity, needed = items_at(size, 1, ctypes.c_size_t)[0], len(contents) // item_size
    put(size, ctypes.c_size_t(needed))
    if out:
        if capacity < needed:
            raise ValueError(f"the buffer holds {capacity}, and {needed} are needed")
        put(out, contents)


def pointer_to(text: bytes) -> Address:
    """The address of the characters of `text`, which the caller keeps alive."""
    return address_of(ctypes.c_char_p(text))


@plain_slot
def CreateStatus(code: Enum, message: bytes) -> Address:
    return Status(code, message or b"").given()


@plain_slot
def GetErrorCode(status: Status) -> Enum:
    return status.code


@plain_slot
def GetErrorMessage(status: Status) -> Address:
    return pointer_to(status.message)


_VERSION_TEXT = immortal(VERSION.encode())


@plain_slot
def GetBuildInfoString() -> Address:
    return pointer_to(_VERSION_TEXT)


@plain_slot
def Release(address: Address) -> None:
    if found := _live.get(address):
        found.released()


def _unsupported(name: str) -> Any:
    message = f"{name} is a part of ORT's C API that Argand does not offer to operator libraries".encode()
    return ctypes.CFUNCTYPE(ctypes.c_size_t)(lambda: Status(_NOT_IMPLEMENTED, message).given())


def _entry(name: str) -> Address:
    if name == "AllocatorFree":
        return stub("release_by")
    if name.startswith("Get") and name.endswith("Api"):
        return stub("nothing")
    if name.startswith("Release"):
        name = "Release"
    if name not in _callbacks:
        _callbacks[name] = _unsupported(name)
    return address_of(_callbacks[name])


@functools.cache
def api() -> Address:
    """The `OrtApi`. Every module that fills slots must have been imported."""
    names = [*SLOTS, *[f"A function newer than ORT {VERSION}"] * _FUTURE_SLOTS]
    table = immortal((ctypes.c_size_t * len(names))(*map(_entry, names)))

    @atexit.register
    def leave_python_out() -> None:
        for position, name in enumerate(names):
            if name.startswith("Release"):
                table[position] = stub("nothing")

    return ctypes.addressof(table)


@functools.cache
def api_base() -> Address:
    """The `OrtApiBase`. It serves every version, since some libraries do not survive a refusal."""
    answers = (api, GetBuildInfoString)
    functions = immortal([ctypes.CFUNCTYPE(ctypes.c_size_t)(answer) for answer in answers])
    api()
    return ctypes.addressof(immortal((ctypes.c_size_t * 2)(*map(address_of, functions))))
