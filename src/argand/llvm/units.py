"""A module that is compiled while it is written: function by function, on all cores, and each text once."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from argand.cache import records
from argand.llvm import elf
from argand.llvm.emitter import Emitter
from argand.llvm.language import Module
from argand.program.target import Target
from argand.types import progress

_NAME = re.compile(r"@([\w.]+)")
_ANONYMOUS = "unit"
"""What a function is called while it is compiled, so that its text is the same in any module."""


class Units(Module):
    """A unit is a function, with those that are written inside it under names that begin with its own.

    The cache finds its code by its text, so plans and models share whatever kernels they have in common.
    """

    def __init__(self, target: Target, emitter: Emitter) -> None:
        super().__init__()
        self._emitter = emitter
        self._settings = hashlib.sha256(f"{target.triple} {target.cpu} {target.features}".encode())
        self._open: dict[str, list[str]] = {}
        self._names: dict[str, list[str]] = {}
        """By key, the functions that have that text."""
        self._code: dict[str, bytes] = {}
        self._exported: list[str] = []

    @staticmethod
    def suit(target: Target) -> bool:
        """Whether its object files are of the kind that can be joined."""
        return "linux" in target.triple or target.triple.endswith("elf")

    @contextmanager
    def function(self, name: str, *arguments: Any, **keywords: Any) -> Iterator[list[Any]]:
        owner = next((each for each in self._open if name.startswith(f"{each}_")), name)
        self._open.setdefault(owner, []).append(name)
        with super().function(name, *arguments, **keywords) as parameters:
            yield parameters
        if owner == name:
            self._compile(name, self._open.pop(name))

    def link(self) -> bytes:
        """The object file of all that has been written."""
        self._collect(wait=True)
        pieces = [elf.Piece(self._code[key], {_ANONYMOUS: names}) for key, names in self._names.items()]
        return elf.merge(pieces, self._exported)

    def _compile(self, name: str, members: list[str]) -> None:
        text = "\n".join(self._definitions[member] for member in members)
        if not text.startswith("define internal "):
            self._exported.append(name)
        anonymous = {member: _ANONYMOUS + member.removeprefix(name) for member in members}
        callees = [each for each in dict.fromkeys(_NAME.findall(text)) if each not in anonymous]
        text = _NAME.sub(lambda found: f"@{anonymous.get(found[1], found[1])}", text)
        text = "define hidden " + text.removeprefix("define ").removeprefix("internal ")
        text = "\n".join([text, *(self._declarations[callee] for callee in callees)])
        (digest := self._settings.copy()).update(text.encode())
        if (key := digest.hexdigest()) not in self._names:
            if found := records.read(("unit", key)):
                (self._code[key],) = found[1]
            else:
                self._emitter.add(key, text)
        self._names.setdefault(key, []).append(name)
        self._collect(wait=False)

    def _collect(self, wait: bool) -> None:
        for key, code in self._emitter.finished(wait):
            self._code[key] = code
            records.write(("unit", key), None, code)
            progress.advance(f"{len(self._code)} of {len(self._names)}")
