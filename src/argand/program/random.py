"""Random numbers."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from argand.program.builder import current, emit
from argand.program.elementwise import cos, log, sqrt
from argand.program.graph import Primitive, Value
from argand.types import dtypes
from argand.types.dims import Dim


@dataclass(frozen=True)
class Random(Primitive):
    """float32 values spread evenly over [0, 1), new each time that the step runs."""

    serial: int
    """Keeps one draw from being taken for a repeat of another."""


def uniform(shape: Iterable[Dim]) -> Value:
    return emit(Random(next(current().trace.serials)), [], dtypes.FLOAT32, shape)


def normal(shape: Iterable[Dim]) -> Value:
    """Standard normal float32 values, by the Box-Muller transform."""
    sizes = tuple(shape)
    return sqrt(-2 * log(1 - uniform(sizes))) * cos(math.tau * uniform(sizes))
