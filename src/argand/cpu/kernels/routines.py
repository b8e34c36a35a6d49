"""The functions that kernels become. Kernels that differ only in their buffers share one."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from argand.cpu.kernels import GENERATORS
from argand.cpu.kernels.point import Point, Setting
from argand.cpu.runtime.native import WORDS
from argand.llvm.language import Module, PointerTo
from argand.llvm.numbers import divisions
from argand.program.target import Target
from argand.schedule.ir import Buffer, Expr, Kernel, Store, extent_of, parts
from argand.types import dims
from argand.types.dims import Symbol, Symbolic
from argand.types.dtypes import INT64


@dataclass(frozen=True)
class Routine:
    """A function of the workspace, then these buffers, then these symbols."""

    setting: Setting
    buffers: list[Buffer]
    symbols: list[Symbol]
    size: int
    """The number of points in its loops, in the run being planned."""


class Routines:
    def __init__(self, module: Module, target: Target) -> None:
        self._module, self._target = module, target
        self._written: dict[str, Setting] = {}

    def of(self, kernel: Kernel) -> Routine:
        pieces = list(parts(kernel))
        buffers = [part for part in pieces if isinstance(part, Buffer)]
        axes = [part for part in pieces if isinstance(part, Symbol)]
        numbers = [part for part in pieces if isinstance(part, Symbolic)]
        symbols = sorted(dims.symbols(*numbers, *map(extent_of, axes)).difference(axes))
        if (setting := self._written.get(key := _fingerprint(kernel))) is None:
            slow = list(dict.fromkeys(division for dim in numbers for division in divisions(dim)))
            setting = Setting(self._module, self._target, f"kernel{len(self._written)}", slow)
            pointers = [PointerTo(buffer.dtype) for buffer in buffers]
            with self._module.function(setting.name, [WORDS, *pointers, *[INT64] * len(symbols)]) as (
                workspace,
                *values,
            ):
                given = dict(zip(symbols, values[len(buffers) :]))
                GENERATORS[type(kernel)](kernel, Point(setting, workspace, dict(zip(buffers, values)), given))
            self._written[key] = setting
        return Routine(setting, buffers, symbols, dims.hint(dims.product(map(extent_of, axes))))


def _fingerprint(kernel: Kernel) -> str:
    """All that the code depends on, with buffers and loops numbered as they appear."""
    seen: dict[int, int] = {}

    def spell(item: Any) -> str:
        if isinstance(item, tuple):
            return f"({','.join(map(spell, item))})"
        if isinstance(item, Symbol):
            return f"{item}<{item.extent}"
        if not isinstance(item, Kernel | Expr | Store | Buffer):
            return repr(item)
        if id(item) in seen:
            return f"#{seen[id(item)]}"
        seen[id(item)] = len(seen)
        if isinstance(item, Buffer):
            return f"Buffer({item.dtype},{item.size},{item.contents is None})"
        return type(item).__name__ + spell(tuple(vars(item).values()))

    names: dict[str, int] = {}
    return re.sub(r"\bi\d+", lambda name: f"i{names.setdefault(name[0], len(names))}", spell(kernel))
