"""Reading signals: in a step, which keeps state, or at given positions, to see what they hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from argand import program as p
from argand.program import Value
from argand.program.builder import Trace, building, current, emit_many
from argand.program.graph import Array, Operand, Primitive
from argand.program.movement import Iota
from argand.streaming.signals import Axis, Signal, Span
from argand.streaming.timeline import Refusal
from argand.types import dims, dtypes
from argand.types.dims import Dim, Shape, Symbol
from argand.types.dtypes import DType

T = TypeVar("T")


class Reader:
    def size(self, size: Dim) -> Dim:
        """A size of the offline program, as it is here."""
        return size

    def emit(
        self, primitive: Primitive, inputs: Sequence[Value], results: Sequence[tuple[DType, Shape]]
    ) -> tuple[Value, ...]:
        return emit_many(primitive, inputs, results)

    def read(self, signal: Signal, *spans: Span) -> Value:
        key = (signal, *(dims.order(size) for span in spans for size in span))
        return self.once(key, lambda: signal.make(self, *spans))

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        if (found := current().recall(key)) is None:
            found = current().seen[key] = make()
        return found

    def counting(self, size: Dim, number: int = 0, rank: int = 1) -> Value:
        """0, 1, 2, ... along one axis of so many."""
        (numbers,) = self.emit(Iota(), [], [(dtypes.INT64, (size,))])
        return p.reshape(numbers, [size, *[1] * (rank - number - 1)])

    def unknown(self, x: Value) -> Value:
        """Integers as a value that planning does not know, so that comparing them records no guard."""
        return x + p.reshape(self.counting(1), [])

    def is_reached(self, size: Dim) -> Value:
        """Whether a size is at least zero."""
        return self.unknown(p.constant(size, dtypes.INT64)) >= 0

    def within(self, span: Span, start: Dim, stop: Dim, number: int = 0, rank: int = 1) -> Value:
        """Whether each position of a span lies from `start` to just before `stop`."""
        places = self.counting(span.size, number, rank)
        return (places >= self.size(start) - span.start) & (places < self.size(stop) - span.start)

    def masked(self, signal: Signal, *spans: Span, fill: Operand = 0) -> Value:
        """As `read`, with `fill` outside the signal."""
        return self.mask(self.read(signal, *spans), signal.axes, spans, fill)

    def mask(self, x: Value, axes: Sequence[Axis], spans: Sequence[Span], fill: Operand = 0) -> Value:
        for axis, span in zip(axes, spans):
            inside = self.within(span, 0, axis.length, 0, 2)
            inside = p.broadcast_to(inside, [self.size(axis.outer), span.size, self.size(axis.inner)])
            x = p.where(p.reshape(inside, [inside.size, *[1] * (x.ndim - axis.number - 1)]), x, fill)
        return x


class Probe(Reader):
    """Works out pure signals, for signals of these lengths. All other data is taken to be zero."""

    def __init__(self, lengths: Mapping[Symbol, int]) -> None:
        self._lengths = lengths

    def array(self, signal: Signal, *spans: Span) -> Array:
        with building(Trace()):
            return self._folded(self.read(signal, *spans).constant)

    def size(self, size: Dim) -> int:
        return dims.evaluate(size, {s.key: self._lengths.get(s, s.hint) for s in dims.symbols(size)})

    def read(self, signal: Signal, *spans: Span) -> Value:
        if signal.is_pure or signal.keeps_masks:
            return super().read(signal, *spans)
        sizes = {axis.number: axis.size(span) for axis, span in zip(signal.axes, spans)}
        shape = [self.size(sizes.get(number, size)) for number, size in enumerate(signal.value.shape)]
        return p.constant(np.broadcast_to(np.zeros((), signal.value.dtype), shape))

    def emit(
        self, primitive: Primitive, inputs: Sequence[Value], results: Sequence[tuple[DType, Shape]]
    ) -> tuple[Value, ...]:
        """It folds whatever the size, since most of a large value only repeats."""
        ((dtype, shape),) = results
        result = Value(dtype, tuple(map(self.size, shape)))
        if isinstance(primitive, Iota):
            return (p.constant(np.arange(dims.hint(result.size))),)
        with np.errstate(all="ignore"):
            folded = primitive.fold(result, *(self._folded(x.constant) for x in inputs))
        return (p.constant(self._folded(folded), dtype),)

    @staticmethod
    def _folded(array: Array | None) -> Array:
        if array is None:
            raise Refusal("the positions that it reads cannot be worked out beforehand")
        return array


@dataclass
class Slot:
    """A tensor of state, which starts as zeros."""

    kind: str
    old: Value
    new: Value


@dataclass
class Needs:
    """What readers ask of the stored signals. A step is written once to learn this, and then in earnest."""

    history: dict[Signal, int] = field(default_factory=dict)
    masks: set[Signal] = field(default_factory=set)


class Clock(Reader):
    """A step that does so many `periods`, after those that are `done`. Those count up from `first`."""

    def __init__(
        self, done: Dim, periods: Dim, first: int, fed: Mapping[Signal, Value], needs: Needs
    ) -> None:
        self.done, self.periods, self.first = done, periods, first
        self.slots: list[Slot] = []
        self._fed, self._needs = fed, needs

    def chunk(self, axis: Axis) -> Span:
        """The positions that this step makes."""
        return Span(self.done * axis.rate - axis.delay, self.periods * axis.rate)

    def prepare(self, signal: Signal) -> None:
        """Make what has state or serves every span, lest a later read go deep, or make it in a branch."""
        if signal.is_stored:
            self._window(signal)
        elif not signal.axes:
            self.read(signal)

    def read(self, signal: Signal, *spans: Span) -> Value:
        if signal.is_static:
            return signal.value
        if not signal.is_stored:
            return super().read(signal, *spans)
        (axis,), (span,), history = signal.axes, spans, self._needs.history
        chunk = self.chunk(axis)
        back = chunk.start - span.start
        assert isinstance(back, int) and dims.nonnegative(chunk.size + back - span.size), "it reads ahead"
        history[signal] = max(history.get(signal, 0), back)
        window, number = self._window(signal)
        if (short := back + chunk.size - window.shape[number]) > 0:  # Only while the needs are being learnt.
            window = p.pad(window, [(short, 0), *[(0, 0)] * (window.ndim - number - 1)])
        x = p.narrow(window, number, window.shape[number] - chunk.size - back, span.size)
        if not axis.is_merged:
            return x
        return p.reshape(x, [*x.shape[: axis.number], axis.size(span), *x.shape[number + 2 :]])

    def masked(self, signal: Signal, *spans: Span, fill: Operand = 0) -> Value:
        stored = signal if signal.is_stored else signal.shows
        if stored and isinstance(fill, int | float) and fill == 0:
            self._needs.masks.add(stored)
            return self.read(signal, *spans)
        return super().masked(signal, *spans, fill=fill)

    def _window(self, signal: Signal) -> tuple[Value, int]:
        """A stored signal's history and then its chunk, and the axis that time has to itself there."""

        def make() -> tuple[Value, int]:
            (axis,), history = signal.axes, self._needs.history.get(signal, 0)
            number, chunk = axis.number, self.chunk(axis)
            if (x := self._fed.get(signal)) is None:
                x = signal.make(self, chunk)
                # A fast convolution spreads a NaN past its window, so no history may hold a stray one.
                x = self.mask(x, [axis], [chunk]) if history or signal in self._needs.masks else x
            if axis.is_merged:
                x = p.reshape(
                    x, [*x.shape[:number], axis.outer, chunk.size, axis.inner, *x.shape[number + 1 :]]
                )
                number += 1
            if history:
                slot = self.slot("history", x.dtype, (*x.shape[:number], history, *x.shape[number + 1 :]))
                x = p.concatenate([slot.old, x], number)
                slot.new = p.narrow(x, number, chunk.size, history)
            return x, number

        return self.once(("window", signal), make)

    def slot(self, kind: str, dtype: Any, shape: Shape) -> Slot:
        """New state, whose `new` value the caller sets."""
        old = Value(np.dtype(dtype), shape)
        self.slots.append(Slot(kind, old, old))
        return self.slots[-1]
