"""A set of functions that are compiled together."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from argand.llvm.language.memory import Pointer, PointerTo
from argand.llvm.language.values import Var, type_of
from argand.llvm.language.writer import Writer, current
from argand.types.dtypes import DType

FOR_THE_TARGET = "#0"
"""The attributes that a CPU's module is given when it is compiled."""


class Module:
    def __init__(self, attributes: str = FOR_THE_TARGET) -> None:
        """Every function has these attributes. By default they suit a CPU."""
        self._attributes = attributes
        self._definitions: dict[str, str] = {}
        self._declarations: dict[str, str] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._definitions

    def __getitem__(self, name: str) -> str:
        return self._definitions[name]

    def __delitem__(self, name: str) -> None:
        del self._definitions[name]

    def __str__(self) -> str:
        return self.beside("")

    def beside(self, other: str) -> str:
        """Its text, followed by another that may define some of what it calls."""
        defined = set(re.findall(r"^define [^@]*@([\w.]+)", other, re.MULTILINE))
        foreign = [self._declarations[name] for name in self.undefined if name not in defined]
        return "\n".join([*self._definitions.values(), *foreign]) + (other and f"\n{other}")

    @property
    def undefined(self) -> list[str]:
        """The functions that it calls, and leaves to others."""
        return [name for name in self._declarations if name not in self]

    @contextmanager
    def function(
        self,
        name: str,
        parameters: Sequence[DType | PointerTo],
        returns: DType | PointerTo | None = None,
        exported: bool = False,
        optimised: bool = True,
    ) -> Iterator[list[Any]]:
        """Write a function, given its parameters. One may be begun while another is being written."""
        values = [
            Pointer(f"%p{place}", kind.dtype) if isinstance(kind, PointerTo) else Var(f"%p{place}", kind)
            for place, kind in enumerate(parameters)
        ]
        listed = ", ".join(f"{_spell(kind)} {value.text}" for kind, value in zip(parameters, values))
        out = Writer(self._declarations)
        token = current.set(out)
        try:
            yield values
        finally:
            current.reset(token)
        attributes = self._attributes if optimised else f"{self._attributes} optnone noinline"
        head = f"define {'' if exported else 'internal '}{_spell(returns)} @{name}({listed}) {attributes} {{"
        last = "ret void" if returns is None else "unreachable"
        self._definitions[name] = "\n".join([head, *out.entry, *out.lines, last, "}"])

    @staticmethod
    def address_of(name: str) -> Pointer:
        return Pointer(f"@{name}")


def _spell(kind: DType | PointerTo | None) -> str:
    if isinstance(kind, PointerTo):
        return "ptr noalias" if kind.exclusive else "ptr"
    return "void" if kind is None else type_of(kind)
