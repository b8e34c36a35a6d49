"""Calls of machine code that is not Argand's: the kernels of a C++ operator library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from argand.program.builder import Sizing, current, emit_many
from argand.program.graph import Program, Value
from argand.types import dims
from argand.types.dims import Dim
from argand.types.dtypes import DType


class Frame(Protocol):
    """What serves one call at a time, and keeps the results of the last."""

    address: int
    function: int
    """It is given the frame, the workspace, the inputs and the results, and gives a status of the workspace.

    Each tensor is words: its address, its rank, and its sizes. Of a result the caller gives the rank alone,
    and another rank is a failed guard.
    """
    replays: bool
    """Whether the next call only gives the last one's outcome again. That call clears it."""

    def learn(self) -> None:
        """Have later forecasts agree with the last call."""


class Callee(ABC):
    """A kernel for one node. It is no part of what a program is known by, as a run is given its frame."""

    @abstractmethod
    def open(self) -> Frame: ...


@dataclass(frozen=True)
class External(Sizing):
    """The callee makes the results. A size of theirs is either one of the symbols, or else is guarded."""

    serial: int
    callee: Callee


def callees_of(program: Program) -> dict[int, Callee]:
    """By the serials of their steps."""
    return {x.serial: x.callee for step in program.walk() if isinstance(x := step.primitive, External)}


class Forecast(NamedTuple):
    """What a size of a result is thought to be. Unless it is assumed, that is only a hint."""

    size: Dim | None
    is_assumed: bool


def call_out(
    callee: Callee, inputs: Sequence[Value], results: Sequence[tuple[DType, Sequence[Forecast]]]
) -> tuple[Value, ...]:
    trace, symbols = current().trace, []

    def settled(forecast: Forecast) -> Dim:
        # Each size draws a symbol, so that later ones keep their names in a plan that assumes less.
        symbol = trace.symbol() if forecast.size is None else trace.symbol(dims.actual(forecast.size))
        if forecast.size is not None and forecast.is_assumed:
            return forecast.size
        symbols.append(symbol)
        return symbol.dim

    types = [(dtype, tuple(map(settled, forecasts))) for dtype, forecasts in results]
    return emit_many(External(tuple(symbols), next(trace.serials), callee), inputs, types)
