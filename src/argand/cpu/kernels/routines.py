"""The functions that kernels become. Kernels that differ only in their buffers share one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from argand.cpu.kernels import GENERATORS
from argand.cpu.kernels.bases import rebased
from argand.cpu.kernels.point import Point, Setting
from argand.cpu.machine import Machine
from argand.cpu.runtime.native import WORDS
from argand.llvm.language import Module, PointerTo
from argand.schedule.ir import Buffer, Launch, extent_of, parts
from argand.schedule.printer import Printer
from argand.types import dims
from argand.types.dims import Dim, Symbol, Symbolic
from argand.types.dtypes import INT64, DType


@dataclass(frozen=True)
class Routine:
    """A function of the workspace, then a pointer to each base in these buffers, then these symbols."""

    setting: Setting
    buffers: list[Buffer]
    bases: list[Dim]
    symbols: list[Symbol]
    size: int
    """The number of points in its loops, in the run being planned."""


class Routines:
    def __init__(self, module: Module, machine: Machine) -> None:
        self._module, self._machine = module, machine
        self._written: dict[str, Setting] = {}

    def of(self, launch: Launch) -> Routine:
        kernel, bases = rebased(launch.kernel)
        launch = replace(launch, kernel=kernel) if bases else launch
        pieces = list(parts(kernel))
        buffers = [part for part in pieces if isinstance(part, Buffer)]
        axes = [part for part in pieces if isinstance(part, Symbol)]
        numbers = [part for part in pieces if isinstance(part, Symbolic)]
        symbols = sorted(dims.symbols(*numbers, *map(extent_of, axes)).difference(axes))
        if (setting := self._written.get(key := fingerprint(launch, symbols))) is None:
            # LLVM never lifts a division instruction out of a loop by itself.
            divisions = dict.fromkeys(each for dim in numbers for each in dims.divisions(dim))
            slow = [each for each in divisions if not isinstance(each.right, int)]
            setting = Setting(self._module, self._machine, f"kernel{len(self._written)}", launch.grain, slow)
            pointers = [PointerTo(buffer.dtype) for buffer in buffers]
            parameters: list[DType | PointerTo] = [WORDS, *pointers, *[INT64] * len(symbols)]
            with self._module.function(setting.name, parameters) as (workspace, *values):
                given = dict(zip(symbols, values[len(buffers) :]))
                GENERATORS[type(kernel)](kernel, Point(setting, workspace, dict(zip(buffers, values)), given))
            self._written[key] = setting
        size = math.prod(dims.hint(extent_of(axis)) for axis in axes)
        return Routine(setting, buffers, [bases.get(buffer, 0) for buffer in buffers], symbols, size)


def fingerprint(launch: Launch, symbols: Sequence[Symbol]) -> str:
    """All that a generator can see but the machine, given the symbols that the kernel is passed.

    The printer goes by a kernel's fields, so none can be forgotten. No generator reads a constant.
    """
    printer, quoted = Printer(), {x: repr(x.key) for x in symbols}  # A model may call a size `i0`.
    lines = [type(launch.kernel).__name__, f"grain: {launch.grain}", *printer.kernel(launch.kernel, quoted)]
    lines += [f"{x}: about {x.hint}, in {x.interval}, under {x.extent}" for x in symbols]
    return "\n".join([*lines, *map(printer.legend, printer.buffers)])
