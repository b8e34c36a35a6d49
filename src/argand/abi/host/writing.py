"""How the host is written. Every value is a 64-bit word, whether C takes it for a size or for a pointer."""

from __future__ import annotations

import functools
import typing
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Annotated, Any, TypeAlias, TypeVar

from argand.abi.records import Record, words_at
from argand.llvm.language import Module, Pointer, Var, call, leave, literal, local_array, when
from argand.types.dtypes import FLOAT32, INT32, INT64

R = TypeVar("R", bound=Record)
Word: TypeAlias = Var | int

# For the annotations of slots. A plain `Var` is a word, and a `Text` must not be null.
Int: TypeAlias = Annotated[Var, INT32]
Float: TypeAlias = Annotated[Var, FLOAT32]
Text: TypeAlias = Annotated[Var, "text"]

FAIL, INVALID_ARGUMENT, NOT_IMPLEMENTED = 1, 2, 9

_FIRST_PAGE = 4096

WRITERS: dict[str, Callable[[], None]] = {}
"""What writes each function."""


class HostModule(Module):
    """One with data too."""

    def define(self, name: str, definition: str) -> None:
        self._definitions[name] = definition


module: ContextVar[HostModule] = ContextVar("module")
_slot: ContextVar[str] = ContextVar("slot", default="")


def address_of(name: str) -> Var:
    return Var(f"ptrtoint (ptr @{name} to i64)", INT64)


def text(characters: str) -> Var:
    spelt = "".join(f"\\{byte:02x}" for byte in characters.encode() + b"\0")
    name = f"text.{characters.encode().hex()}"
    module.get().define(name, f'@{name} = private constant [{len(spelt) // 3} x i8] c"{spelt}"')
    return address_of(name)


def static(name: str, words: Sequence[Word]) -> Var:
    """The address of words that last as long as the host does."""
    listed = ", ".join(str(literal(word)) for word in words)
    module.get().define(name, f"@{name} = internal global [{len(words)} x i64] [{listed}], align 8")
    return address_of(name)


def _word(item: Word | Record | str) -> Var:
    if isinstance(item, str):
        return text(item)
    return literal(item.address if isinstance(item, Record) else item).to(INT64)


def libc(name: str, *arguments: Word | str) -> Var:
    return call(name, *map(_word, arguments), returns=INT64)


def same_text(left: Var, right: Var | str) -> Var:
    return call("strcmp", left, _word(right), returns=INT32).equals(0)


def local(count: int = 1) -> Var:
    """The address of words on the stack."""
    return local_array(INT64, count).address


def function(body: Callable[..., Any]) -> Callable[..., Var]:
    """A function of words, some of which are records. One named `argand_...` is exported."""
    name = body.__name__ if body.__name__.startswith("argand_") else f"host.{body.__name__}"

    def write() -> None:
        kinds = [kind for key, kind in typing.get_type_hints(body).items() if key != "return"]
        with module.get().function(name, [INT64] * len(kinds), INT64, name.startswith("argand_")) as words:
            result = body(*(kind.at(x) if _is_record(kind) else x for kind, x in zip(kinds, words)))
            leave(_word(0 if result is None else result))

    def called(*arguments: Any) -> Var:
        return call(name, *map(_word, arguments), returns=INT64)

    WRITERS[name] = write
    return called


def slot(body: Callable[..., Any], *, plain: bool = False) -> Callable[..., Any]:
    """Fill the slot of `OrtApi` that has the function's name. It stays a Python function, to be inlined.

    Each record is checked. A result is stored through one more, last, argument, and a status is returned.
    If `plain`, it returns the result itself, or 0 if something is wrong.
    """

    def write() -> None:
        hints = typing.get_type_hints(body, include_extras=True)
        result = hints.pop("return")
        has_out = not plain and result is not type(None)
        types = [INT32 if hint == Int else INT64 for hint in hints.values()] + [INT64] * has_out
        token = _slot.set("plain" if plain else body.__name__)
        with module.get().function(body.__name__, types, INT64) as words:
            if has_out:
                need(words[-1].differs(0), "the pointer for its result is null")
            value = body(*map(_admitted, hints.items(), words))
            if has_out:
                dtype = {Int: INT32, Float: FLOAT32}.get(result, INT64)
                Pointer.at(words[-1], dtype)[0] = value if dtype == FLOAT32 else _word(value).to(dtype)
            leave(_word(value if plain and value is not None else 0))
        _slot.reset(token)

    WRITERS[body.__name__] = write
    return body


plain_slot = functools.partial(slot, plain=True)


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Record)


def _admitted(parameter: tuple[str, Any], word: Var) -> Any:
    name, kind = parameter
    if kind == Text:
        need(word.differs(0), f"its {name} is null")
    if not _is_record(kind):
        return word.to(INT64)
    need(may_be_record(word), f"its {name} is null")
    need(words_at(word)[0].equals(kind.TAG), f"its {name} is no longer valid, or is something else")
    return kind.at(word)


def may_be_record(address: Var) -> Var:
    return (address >= _FIRST_PAGE) & (address & 7).equals(0)


def need(condition: Var, message: str, *details: Word | str, code: int = INVALID_ARGUMENT) -> None:
    """Unless the condition holds, return a status. The message is a format of C's, for up to three words."""
    with when(~condition):
        fail(message, *details, code=code)


def fail(message: str, *details: Word | str, code: int = INVALID_ARGUMENT) -> None:
    where = _slot.get()
    leave(
        literal(0) if where == "plain" else failure(f"{where}: " * bool(where) + message, *details, code=code)
    )


def failure(message: str, *details: Word | str, code: Word = FAIL) -> Var:
    words = map(_word, (code, message, *details, 0, 0, 0)[:5])
    return call("host.new_status", *words, returns=INT64)


def passing_on(status: Var) -> None:
    with when(status.differs(0)):
        leave(status)


def allocated(address: Var) -> Var:
    need(address.differs(0), "there is not enough memory", code=FAIL)
    return address


def new(kind: type[R], spare: Word = 0, **fields: Word) -> R:
    """A record that is the library's to release, with `spare` words after it. Its other fields are 0."""
    record = kind.at(allocated(libc("malloc", 8 * (len(kind.FIELDS) + spare))))
    for place, word in enumerate(kind(**{"is_given": 1, **fields}).words):
        record.words[place] = word
    return record


def end_of(record: Record) -> Var:
    return record.address + 8 * len(record.FIELDS)


def appended(array: Var, count: Var, item: Word) -> Var:
    """An array of the C library's, with one more word."""
    words_at(grown := allocated(libc("realloc", array, 8 * count + 8)))[count] = item
    return grown


def put(out: Var, source: Var, size: Var) -> None:
    with when(size.differs(0)):
        need(out.differs(0), "the pointer for its result is null")
        libc("memcpy", out, source, size)


def put_sized(source: Var, count: Var, out: Var, size: Var, item_size: int = 1) -> None:
    """The two-call protocol: a null buffer asks only for the count, which is always reported."""
    need(size.differs(0), "the pointer for its size is null")
    capacity = words_at(size)[0]
    words_at(size)[0] = count
    with when(out.differs(0)):
        need(~below(capacity, count), "the buffer holds %zu, and %zu are needed", capacity, count)
        put(out, source, count * item_size)


def put_text(source: Var, out: Var, size: Var) -> None:
    put_sized(source, libc("strlen", source) + 1, out, size)


def below(index: Word, count: Word) -> Var:
    """As C compares two of `size_t`."""
    return literal(index).bits("u8") < literal(count).bits("u8")
