"""Joining 64-bit ELF object files into one, as `ld -r` would.

Loaded apart, each kernel would begin a page of its own, and take three of the process's 65,000 mappings.
Kernels write to no global, so their code and their constants can all lie in one section.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from struct import Struct
from typing import Any, NamedTuple

_HEADER, _SECTION = Struct("<40sQ12sHH"), Struct("<IIQQQQIIQQ")
_SYMBOL, _RELOCATION = Struct("<IBBHQQ"), Struct("<QIIq")
_PROGRAM, _SYMBOLS, _STRINGS, _RELOCATIONS = 1, 2, 3, 4
_WRITTEN, _LOADED, _EXECUTED = 1, 2, 4
_GLOBAL, _FUNCTION = 0x10, 0x02
_ALIGNMENT = 256


class Piece(NamedTuple):
    code: bytes
    names: Mapping[str, Sequence[str]]
    """What the other pieces call each function that it offers them."""


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int = 0
    info: int = 0
    alignment: int = 8
    entry_size: int = 0


def merge(pieces: Sequence[Piece], exported: Collection[str]) -> bytes:
    """One object file, in which only the `exported` functions have names."""
    joined = _Joined()
    for piece in pieces:
        joined.add(piece)
    return joined.written(pieces[0].code, exported)


class _Joined:
    def __init__(self) -> None:
        self.text = bytearray()
        self.functions: dict[str, int] = {}
        self.relocations: list[tuple[int, int, int | str, int]] = []
        """A place, a kind, a target and an addend. The target is a place too, or a name."""

    def add(self, piece: Piece) -> None:
        _, table, _, count, _ = _HEADER.unpack_from(piece.code)
        rows = _SECTION.iter_unpack(piece.code[table : table + count * _SECTION.size])
        sections = list(map(_Section._make, rows))
        contents = [piece.code[each.offset : each.offset + each.size] for each in sections]
        starts = {}
        for number, section in enumerate(sections):
            if section.kind == _PROGRAM and section.flags & _LOADED:
                assert not section.flags & _WRITTEN and section.alignment <= _ALIGNMENT
                self.text += bytes(-len(self.text) % max(section.alignment, 1))
                starts[number] = len(self.text)
                self.text += contents[number]
        (symbols,) = (number for number, section in enumerate(sections) if section.kind == _SYMBOLS)
        strings = contents[sections[symbols].link]
        targets: list[int | str] = []
        for at, _, _, home, value, _ in _SYMBOL.iter_unpack(contents[symbols]):
            name = strings[at : strings.index(0, at)].decode()
            targets.append(starts[home] + value if home in starts else name)
            if home in starts:
                self.functions |= dict.fromkeys(piece.names.get(name, ()), starts[home] + value)
        for section, rows_of_it in zip(sections, contents):
            if section.kind == _RELOCATIONS and section.info in starts:
                self.relocations += [
                    (starts[section.info] + place, kind, targets[symbol], addend)
                    for place, kind, symbol, addend in _RELOCATION.iter_unpack(rows_of_it)
                ]

    def written(self, model: bytes, exported: Collection[str]) -> bytes:
        """As a file with the header of `model`."""
        resolved: dict[int | str, int | str] = {**self.functions}  # type: ignore[dict-item]
        targets = dict.fromkeys(resolved.get(target, target) for _, _, target, _ in self.relocations)
        places = [target for target in targets if isinstance(target, int)]
        names = [*exported, *(target for target in targets if isinstance(target, str))]
        strings = "\0".join(["", ".text", ".rela.text", ".symtab", ".strtab", *names, ""]).encode()

        def spelt(name: str) -> int:
            return strings.index(f"\0{name}\0".encode()) + 1

        # The format has a null symbol first, then those without names, which are local.
        symbols = [(0, 0, 0, 0, 0, 0), *((0, 0, 0, 1, place, 0) for place in places)]
        for name in names:
            kind, home = (_GLOBAL | _FUNCTION, 1) if name in self.functions else (_GLOBAL, 0)
            symbols.append((spelt(name), kind, 0, home, self.functions.get(name, 0), 0))
        numbers = {target: number for number, target in enumerate([*places, *names], 1)}
        relocations = (
            (place, kind, numbers[resolved.get(target, target)], addend)
            for place, kind, target, addend in self.relocations
        )
        sections: dict[str, tuple[Any, ...]] = {
            ".text": (self.text, _PROGRAM, _LOADED | _EXECUTED, 0, 0, _ALIGNMENT, 0),
            ".rela.text": (_packed(_RELOCATION, relocations), _RELOCATIONS, 0, 3, 1, 8, _RELOCATION.size),
            ".symtab": (_packed(_SYMBOL, symbols), _SYMBOLS, 0, 4, 1 + len(places), 8, _SYMBOL.size),
            ".strtab": (strings, _STRINGS, 0, 0, 0, 1, 0),
        }
        body, table = bytearray(), bytes(_SECTION.size)
        for name, (data, kind, flags, *rest) in sections.items():
            table += _SECTION.pack(spelt(name), kind, flags, 0, _HEADER.size + len(body), len(data), *rest)
            body += data + bytes(-len(data) % 8)
        identity, _, sizes, _, _ = _HEADER.unpack_from(model)
        header = _HEADER.pack(identity, _HEADER.size + len(body), sizes, 1 + len(sections), len(sections))
        return header + body + table


def _packed(form: Struct, rows: Iterable[tuple[int, ...]]) -> bytes:
    return b"".join(form.pack(*row) for row in rows)
