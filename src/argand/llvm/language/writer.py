"""The text of the function being written."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Writer:
    def __init__(self, declarations: dict[str, str]) -> None:
        self.declarations = declarations
        self.entry: list[str] = []
        """Stack allocations, which LLVM turns into registers only if they come first."""
        self.lines: list[str] = []
        self._serials = itertools.count()
        self._scopes: list[dict[Hashable, Any]] = [{}]

    def name(self) -> str:
        return f"v{next(self._serials)}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def get(self, instruction: str) -> str:
        """Add an instruction with an effect, or whose result may change, and name its result."""
        name = f"%{self.name()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        """The same for a pure instruction, which is written once wherever an earlier one is in reach."""
        return self.recall(instruction) or self.remember(instruction, self.get(instruction))

    def recall(self, key: Hashable) -> Any:
        for scope in reversed(self._scopes):
            if key in scope:
                return scope[key]
        return None

    def remember(self, key: Hashable, value: Any) -> Any:
        """Keep a result until the loop or the branch that made it ends."""
        self._scopes[-1][key] = value
        return value

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._scopes.append({})
        try:
            yield
        finally:
            self._scopes.pop()

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")

    def allocate(self, type_: str, alignment: int) -> str:
        name = f"%{self.name()}"
        self.entry.append(f"{name} = alloca {type_}, align {alignment}")
        return name

    def declare(self, name: str, result: str, parameters: list[str]) -> None:
        self.declarations.setdefault(name, f"declare {result} @{name}({', '.join(parameters)})")


current: ContextVar[Writer] = ContextVar("writer")


def writer() -> Writer:
    return current.get()
