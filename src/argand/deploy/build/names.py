"""A model's own text in C and C++: as identifiers that are safe there, and as string literals."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterable

from argand.types.errors import InvalidArgument

_LONGEST = 48

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    contract_assert decltype default delete do double dynamic_cast else enum explicit export extern false
    float for friend goto if import inline int long module mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public register reinterpret_cast requires restrict return short
    signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor
    xor_eq
"""
_MACROS = """
    alloca assert complex errno imaginary linux math_errhandling noreturn offsetof setjmp stderr stdin stdout
    unix va_arg va_copy va_end va_start
"""
_USED_BY_THE_WRAPPER = "argand std int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t"
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS} {_USED_BY_THE_WRAPPER}".split())

_SYSTEM_LIBRARIES = frozenset({"c", "m", "dl", "rt", "gcc", "gcc_s", "pthread", "mvec"})
"""A library of such a name would stand in for the system's own, once its folder is searched."""


def library_name(given: str | None, stem: str) -> str:
    """The name that was asked for, which must be fit as it is; or else one made from the file's."""
    wanted = stem if given is None else given
    name = _plain(wanted, "model")
    name += "_model" * (name in _RESERVED | _SYSTEM_LIBRARIES)
    if given is not None and name != given:
        raise InvalidArgument(
            f"{given!r} cannot name a library in C and C++. Use lower-case words and single underscores, "
            f"and no reserved word, as {name!r} does"
        )
    return name


def identifiers(names: Iterable[str], kind: str) -> dict[str, str]:
    """A different identifier for each name. One that is fit already stays; a nameless one gets `kind`."""
    wishes = {name: (plain := _plain(name, kind)) + "_" * (plain in _RESERVED) for name in names}
    chosen = {name: name for name, wish in wishes.items() if wish == name}
    taken = set(chosen)
    for name, wish in wishes.items():
        if name not in chosen:
            numbered = (f"{wish.rstrip('_')}_{number}" for number in itertools.count(2))
            chosen[name] = next(each for each in itertools.chain([wish], numbered) if each not in taken)
            taken.add(chosen[name])
    return {name: chosen[name] for name in wishes}


def _plain(name: str, kind: str) -> str:
    """In lower case, since capitals are for macros: `stateN` is `state_n`, and `0.h` is `input_0_h`."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", letters).lower())
    return "_".join(words if words and not words[0][0].isdigit() else [kind, *words])[:_LONGEST].rstrip("_")


def literal(text: str) -> str:
    """A string literal in ASCII. It is one line and ends in a quote, so a `//` comment may hold it too."""
    escaped = "".join(map(_character, text.encode("utf-8", "replace")))
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", escaped) + '"'  # Two question marks would begin a trigraph.


def _character(byte: int) -> str:
    if byte in b'"\\':
        return f"\\{byte:c}"
    return chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}"
