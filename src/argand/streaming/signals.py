"""What stands for a value of the offline program while it is streamed.

After `k` periods, an axis of rate `r` and delay `d` has come to position `k * r - d`. Positions before 0, and
past the signal's length, go through every layer like the others, and hold nothing of meaning.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

from argand.program import Value
from argand.program.graph import Array
from argand.streaming.timeline import Refusal
from argand.types import dims
from argand.types.dims import Dim

Causes: TypeAlias = tuple[tuple[str, Fraction], ...]
"""Nodes in order, each with the periods that it adds to a delay, or takes from it."""


class Span(NamedTuple):
    """Positions along time. In a step, the start goes with the clock and the count with the step's length."""

    start: Dim
    size: Dim


@dataclass(frozen=True)
class Reach:
    """Element `p` reads its source from `(p * up + first) // down` to `(p * up + last) // down`."""

    first: int
    last: int
    up: int = 1
    down: int = 1

    def span(self, span: Span) -> Span:
        start = (span.start * self.up + self.first) // self.down
        return Span(start, ((span.start + span.size - 1) * self.up + self.last) // self.down + 1 - start)

    def delay(self, source: int) -> int:
        """The least at which all that it reads has come."""
        return (self.last + source * self.down) // self.up

    def inverse(self) -> Reach:
        """From an element of the source to those that reach it, if neither bound was rounded."""
        return Reach(min(self.up - 1 - self.last, -self.first), -self.first, self.down, self.up)


@dataclass(frozen=True)
class Axis:
    """An axis of time."""

    number: int
    length: Dim
    rate: int
    delay: int
    outer: Dim = 1
    inner: Dim = 1
    """A reshape may have merged time with the axes on either side of it."""
    repeats: bool = False
    """Whether all is the same along it, so that only a span's size matters."""
    band: Reach | None = None
    """Of the keys of attention: those that each query sees. All else is zero."""
    causes: Causes = ()

    @property
    def is_merged(self) -> bool:
        return not dims.same(self.outer * self.inner, 1)

    def size(self, span: Span) -> Dim:
        return self.outer * span.size * self.inner


@dataclass(frozen=True, eq=False)
class Due:
    """After how many periods a value is right, if it waits for a signal's first elements or for its end."""

    start: int | None = None
    end: Array | None = None
    """For each probe."""
    why: Refusal | None = None
    """What to say if the wait for the end is too long."""

    def __or__(self, other: Due) -> Due:
        starts = [start for start in (self.start, other.start) if start is not None]
        ends = [end for end in (self.end, other.end) if end is not None]
        return Due(max(starts, default=None), np.max(ends, 0) if ends else None, self.why or other.why)

    def before_end(self) -> Due:
        """Itself, for a reader that cannot wait for the end."""
        if self.end is not None:
            assert self.why
            raise self.why
        return self


@dataclass(eq=False)
class Signal:
    value: Value
    axes: tuple[Axis, ...]
    """None for a value of fixed size, and two for the scores of attention."""
    make: Callable[..., Value]
    """Its contents, given a clock and a span for each axis. Only a clock calls it."""
    sources: Sequence[Signal] = ()
    due: Due = field(default_factory=Due)
    is_pure: bool = False
    """Whether it follows from positions and lengths alone, so that any span of it can be worked out."""
    is_static: bool = False
    """Whether it has nothing to do with time, so that the offline program's own steps make it."""
    is_stored: bool = False
    """Whether each element is made once, as soon as it can be, and is kept for as long as it is read."""
    has_past: bool = False
    """Whether it or a source is stored. If not, any span of it can be made afresh."""
    shows: Signal | None = None
    """A stored signal that it is a view of, position for position."""
    assumed: Sequence[Dim] = ()
    """Sizes that are zero for long signals, and must be for it to be right."""
    keeps_masks: bool = False
    """Whether it is -inf wherever its pure terms are, as masked scores must be."""

    def along(self, number: int) -> Axis | None:
        return next((axis for axis in self.axes if axis.number == number), None)


def due_of(signals: Iterable[Signal]) -> Due:
    return functools.reduce(operator.or_, (signal.due for signal in signals), Due())
