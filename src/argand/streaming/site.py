"""A step of the offline program, as a rule sees it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Any

import numpy as np

from argand import program as p
from argand.program import Value
from argand.program.elementwise import Map
from argand.program.graph import Array, Primitive, Step
from argand.program.indexing import Gather
from argand.program.movement import Assemble, Iota, Region, View, Windows
from argand.streaming.clock import Reader
from argand.streaming.probing import Findings
from argand.streaming.signals import Axis, Due, Signal, Span, due_of
from argand.streaming.timeline import Refusal, Timeline, grows
from argand.types import dims
from argand.types.dims import Dim, Shape, Symbol

NEEDS_LENGTH = "it needs the length of the whole signal"


@dataclass
class Walk:
    """One pass over a program, for inputs that each come so many elements late."""

    timeline: Timeline
    findings: Findings
    leads: Mapping[Symbol, int]
    is_read: Set[Value]
    paced: list[Axis] = field(default_factory=list)
    """The axes along which every position must pass through a step."""
    signals: dict[Value, Signal | Refusal] = field(default_factory=dict)
    """A refusal waits until its value is read, for the size of a fill may have no meaning of its own."""

    def ended(self, lengths: Mapping[Symbol, Any]) -> list[Any]:
        """For each signal, the number of periods after which its end has shown."""
        return [(lengths[s] + self.leads[s]) // rate + 1 for s, rate in self.timeline.rates.items()]

    @functools.cached_property
    def known(self) -> Array:
        """For each probe, the number of periods after which the lengths are known."""
        return np.min(self.ended(self.timeline.probes), 0)


class Site:
    def __init__(self, walk: Walk, step: Step) -> None:
        self.walk, self.step, self.timeline = walk, step, walk.timeline
        self.primitive: Any = step.primitive
        self.assumed: list[Dim] = []
        self.folds = isinstance(step.primitive, Map | View | Assemble | Gather | Iota) and not isinstance(
            step.primitive, Windows
        )

    def refusal(self, why: str) -> Refusal:
        return Refusal(why, self.step.origin)

    def __getitem__(self, value: Value) -> Signal:
        if value not in self.walk.signals:
            self.walk.signals[value] = self._known(value)
        if isinstance(signal := self.walk.signals[value], Refusal):
            raise signal
        return signal

    def _known(self, value: Value) -> Signal:
        array = value.known
        assert array is not None
        if value.constant is not None:
            return Signal(value, (), lambda _: value, is_pure=True, is_static=True)

        def make(reader: Reader) -> Value:
            sizes = p.constant(np.array(list(map(reader.size, array.flat)), object).reshape(array.shape))
            return p.cast(reader.unknown(sizes), value.dtype) if sizes.dtype != value.dtype else sizes

        if not self.timeline.depends(*array.flat):
            return Signal(value, (), make, is_pure=True, is_static=True)
        return Signal(value, (), make, (), Due(None, self.walk.known, self.refusal(NEEDS_LENGTH)), True)

    @functools.cached_property
    def inputs(self) -> list[Signal]:
        return self.ready([self[value] for value in self.step.inputs])

    def ready(self, signals: Sequence[Signal]) -> list[Signal]:
        """Pure signals are worked out together, and are looked into only when they meet data."""
        stays_pure = self.folds and all(signal.is_pure for signal in signals)
        if stays_pure and len(self.time_axes(self.step.outputs[0])) < 2:
            return list(signals)
        return list(map(self.foreseen, signals))

    def foreseen(self, signal: Signal) -> Signal:
        """A pure signal that mentions the length, as one that waits only as far as the length matters."""
        if not signal.is_pure or signal.due.end is None:
            return signal
        if (found := self.walk.findings.foresight(signal)) is None:
            return signal
        margin, short = found
        axes = tuple(replace(a, delay=max(a.delay, self.lag(a.length, a.rate) + margin)) for a in signal.axes)
        start = min(self.walk.ended(short)) if short else None
        return replace(signal, axes=axes, due=Due(signal.due.start) | Due(start))

    # Sizes

    def time_axes(self, value: Value) -> list[int]:
        return [number for number, size in enumerate(value.shape) if self.timeline.rate(size)]

    def fixed(self, size: Dim, why: str = NEEDS_LENGTH, unless_zero: Dim = 1) -> Dim:
        """What a size is for long signals. Shorter ones, at which it is another, the stream will refuse."""
        if (found := self.timeline.fixed(size)) is None:
            raise self.refusal(why)
        if not dims.same(found, size):
            self.assumed.append((size - found) * unless_zero)
        return found

    def integer(self, size: Dim, unless_zero: Dim = 1) -> int:
        why = "where it begins to read depends on the length of the whole signal"
        if not isinstance(found := self.fixed(size, why, unless_zero), int):
            raise self.refusal("how far it reads along time is not fixed")
        return found

    def shaper(self, value: Value) -> Callable[[Reader, Sequence[Dim]], Shape]:
        """What gives a value's shape, from the sizes of its axes of time."""
        numbers = self.time_axes(value)
        others = [0 if number in numbers else self.fixed(size) for number, size in enumerate(value.shape)]

        def shape(reader: Reader, sizes: Sequence[Dim]) -> Shape:
            given = dict(zip(numbers, sizes, strict=True))
            return tuple(given.get(number, reader.size(size)) for number, size in enumerate(others))

        return shape

    def lag(self, length: Dim, rate: int) -> int:
        """The least delay at which each position is known to exist by the time that it is made."""
        lags = (self.walk.known - 1) * rate - self.timeline.probed(length)
        if grows(lags) or grows(-lags):
            raise self.refusal("its size does not grow in step with the signal")
        return int(lags.max())

    def axis(self, number: int, length: Dim, *delays: int) -> Axis:
        rate = self.timeline.rate(length)
        if rate < 1:
            raise self.refusal(NEEDS_LENGTH)
        return Axis(number, length, rate, max([self.lag(length, rate), *delays]))

    def plain(self, axis: Axis) -> Axis:
        if axis.is_merged:
            raise self.refusal("it works along an axis into which a reshape has merged time with others")
        return axis

    def waiting(self, due: Due, start: Dim, rate: int) -> int:
        """The least delay at which a value that waits for the end is right in time for position `start`."""
        assert due.end is not None and due.why
        if grows(delays := (due.end - 1) * rate - self.timeline.probed(start)):
            raise due.why
        return int(delays.max())

    # Results

    def signal(
        self,
        make: Callable[..., Value],
        axes: Sequence[Axis],
        sources: Sequence[Signal],
        *,
        result: int = 0,
        due: Due | None = None,
        is_view: bool = False,
        has_state: bool = False,
    ) -> Signal:
        """A result of the step. If it does work on data, each element is made once and stored."""
        due = due_of(sources) if due is None else due
        is_pure = self.folds and all(source.is_pure for source in sources)
        if len(axes) > is_pure:
            due.before_end()
        if len(axes) > 2:
            raise self.refusal("it has more than two axes of time")
        has_past = bool(axes) and (has_state or any(source.has_past for source in sources))
        is_stored = has_past and len(axes) == 1 and not is_view
        if is_stored and (late := settled(axes[0], due)).delay > axes[0].delay:
            # Storing a mirrored start would delay all that follows, where a window can afford to wait for it.
            is_stored = not isinstance(self.step.primitive, Map)
            axes = [late] if is_stored else axes
        axes = sorted((self._blamed(axis, sources) for axis in axes), key=lambda axis: axis.number)
        value = self.step.outputs[result]
        signal = Signal(value, tuple(axes), make, sources, Due() if is_stored else due, is_pure)
        signal.is_stored, signal.has_past, signal.assumed = is_stored, has_past, self.assumed
        self.walk.paced += signal.axes * is_stored
        signal.keeps_masks = is_view and len(axes) == 2
        return signal

    def _blamed(self, axis: Axis, sources: Sequence[Signal]) -> Axis:
        earlier = [
            each for source in sources if not source.is_pure for each in source.axes if not each.repeats
        ]
        latest = max(earlier, key=lambda each: Fraction(each.delay, each.rate), default=None)
        before, causes = (Fraction(latest.delay, latest.rate), latest.causes) if latest else (Fraction(), ())
        added = Fraction(axis.delay, axis.rate) - before
        return replace(axis, causes=(*causes, (self.step.origin, added)) if added else causes)


def settled(axis: Axis, due: Due) -> Axis:
    """An axis late enough for its first element to be right when it is made."""
    return axis if due.start is None else replace(axis, delay=max(axis.delay, (due.start - 1) * axis.rate))


def resized(item: Any, change: Callable[[Dim], Dim]) -> Any:
    """A primitive that holds no blocks, or a part of one, with each open size changed."""
    if isinstance(item, tuple):
        return tuple(resized(part, change) for part in item)
    if isinstance(item, Primitive | Region):
        return replace(item, **{f.name: resized(getattr(item, f.name), change) for f in fields(item)})
    return change(item) if isinstance(item, dims.Symbolic) else item


def shifted(span: Span, by: Dim) -> Span:
    return Span(span.start + by, span.size)
