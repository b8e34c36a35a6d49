"""A program's signals from its inputs to its outputs, and the step that moves them all on."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from argand import program as p
from argand.program import Value
from argand.program.builder import assume, building, current, emit_many, prune
from argand.program.graph import Primitive, Program, Step
from argand.program.indexing import Measure
from argand.program.rebuild import trace_after
from argand.streaming import rules
from argand.streaming.clock import Clock, Needs, Slot
from argand.streaming.probing import Findings
from argand.streaming.signals import Axis, Signal
from argand.streaming.site import Site, Walk, settled
from argand.streaming.timeline import Refusal, Timeline, holding
from argand.types import dims
from argand.types.dims import Condition, Dim, Symbol
from argand.types.dtypes import INT64


class Pipeline:
    """The inputs begin `phase` elements of the fastest into their first period."""

    def __init__(
        self, program: Program, time: Mapping[int, int], timeline: Timeline, findings: Findings, phase: int
    ) -> None:
        self._program, self._timeline = program, timeline
        leads = {symbol: phase * rate // timeline.period for symbol, rate in timeline.rates.items()}
        self._walk = walk = Walk(timeline, findings, leads, set(program.readers()))
        walk.signals |= {x: rules.static(x) for x in program.inputs}
        self.inputs: dict[int, Axis] = {}
        self._symbols: list[Symbol] = []
        for at, number in time.items():
            x = program.inputs[at]
            self._symbols += dims.symbols(x.shape[number])
            self.inputs[at] = Axis(
                number, x.shape[number], timeline.rate(x.shape[number]), leads[self._symbols[-1]]
            )
            walk.signals[x] = replace(
                rules.static(x), axes=(self.inputs[at],), is_static=False, is_stored=True, has_past=True
            )
        self._static = [step for step in program.steps if rules.apply(Site(walk, step))]
        site = Site(walk, Step(Primitive(), (), (), ""))
        self._results = [site.foreseen(site[y]) for y in program.outputs]
        self.outputs = {at: _final(y) for at, y in enumerate(self._results) if y.axes}
        if not self.outputs:
            whys = (y.due.why for y in self._results if y.due.why)
            raise next(whys, Refusal("none of its outputs runs along that axis"))
        self._needed = _in_order(self._results)
        assumed = (size for signal in self._needed for size in signal.assumed)
        self.assumptions = [Condition(size, "==") for size in assumed if not isinstance(size, int)]
        self.early = max(0, *(-(axis.delay // axis.rate) for axis in (*self.outputs.values(), *walk.paced)))
        """How many periods of work there are before the signal comes, in a model that pads its own start."""

    def step(self, periods: int | None, first: int) -> tuple[Program, list[Slot]]:
        """See `Streamed.step`. It does any number of periods if not so many, and starts after the `first`."""
        self._step(periods, first, needs := Needs())
        return self._step(periods, first, needs)

    def _step(self, fixed: int | None, first: int, needs: Needs) -> tuple[Program, list[Slot]]:
        position, lengths, totals = (Value(INT64, (n,)) for n in (1, len(self.inputs), 1 + len(self.outputs)))
        with building(trace := trace_after(self._program)) as step:
            given, fed, periods = self._chunks(fixed)
            emit_many(Measure((done := Symbol("done", 1 << 20),)), [position], [])
            # Until a signal has ended, it is taken to be endless.
            endless = self._timeline.endless(
                max(axis.rate for signal in self._needed for axis in signal.axes)
            )
            known = p.where(lengths > 0, lengths, p.constant([endless[s] for s in self._symbols], INT64))
            emit_many(Measure(tuple(self._symbols)), [known], [])
            current().block.steps += self._static
            clock = Clock(done.dim + first, periods, first, fed, needs)
            for signal in self._needed:
                trace.origin = _origin(signal)
                clock.prepare(signal)
            spans = {at: [clock.chunk(axis)] for at, axis in self.outputs.items()}
            results = [clock.read(y, *spans.get(at, ())) for at, y in enumerate(self._results)]
            trace.origin = ""
            (ending,) = p.branch(lengths[0] > 0, lambda: [self._totals(clock, lengths)], lambda: [totals])
            slots = _live(results, clock.slots)
            step.inputs = (*given, position, lengths, totals, *(slot.old for slot in slots))
            step.outputs = (*results, position + periods, lengths, ending, *(slot.new for slot in slots))
        return prune(step), slots

    def _chunks(self, fixed: int | None) -> tuple[list[Value], dict[Signal, Value], Dim]:
        """The step's inputs, the chunk of each signal among them, and the periods that they make up."""
        given, fed = list(self._program.inputs), {}
        sizes = [
            fixed * axis.rate if fixed else Symbol(f"chunk{at}", 3 * axis.rate, axis.rate).dim
            for at, axis in self.inputs.items()
        ]
        periods = sizes[0] // next(iter(self.inputs.values())).rate
        for (at, axis), size in zip(self.inputs.items(), sizes):
            whole = given[at]
            given[at] = Value(
                whole.dtype, (*whole.shape[: axis.number], size, *whole.shape[axis.number + 1 :])
            )
            assume(size == periods * axis.rate)
            signal = self._walk.signals[whole]
            assert isinstance(signal, Signal)
            fed[signal] = p.narrow(given[at], axis.number, 0, periods * axis.rate)
        return given, fed, periods

    def _totals(self, clock: Clock, lengths: Value) -> Value:
        walk, timeline = self._walk, self._timeline
        ended = functools.reduce(
            dims.maximum, walk.ended({symbol: symbol.dim for symbol in timeline.symbols})
        )
        stops = [dims.ceil_divide(axis.length + axis.delay, axis.rate) for axis in self.outputs.values()]
        for due in (y.due for y in self._results if not y.axes):
            stops.append(due.start or 0)
            if due.end is not None:
                stops.append(ended + int((due.end - np.max(walk.ended(timeline.probes), 0)).max()))
        tests = [holding(each, clock.unknown(p.constant([each.dim]))) for each in timeline.conditions]
        # Inputs that share a length must agree on it.
        tests += (p.equal(lengths[at : at + 1], symbol.dim) for at, symbol in enumerate(self._symbols))
        stop = p.constant([dims.maximum(functools.reduce(dims.maximum, stops) - clock.first, 1)], INT64)
        sizes = p.constant([axis.length for axis in self.outputs.values()], INT64)
        return p.concatenate([p.where(functools.reduce(operator.and_, tests), stop, -1), sizes], 0)


def _origin(signal: Signal) -> str:
    return signal.value.step.origin if signal.value.step else ""


def _final(y: Signal) -> Axis:
    if len(y.axes) > 1 or y.axes[0].is_merged:
        raise Refusal("it gives an output that has time on two axes, or merged with another", _origin(y))
    axis = settled(y.axes[0], y.due.before_end())
    return replace(
        axis, causes=(*axis.causes, (_origin(y), Fraction(axis.delay - y.axes[0].delay, axis.rate)))
    )


def _in_order(results: Sequence[Signal]) -> list[Signal]:
    """What the results are made from, each after its sources."""
    order: dict[Signal, None] = {}
    stack = [(y, False) for y in reversed(results)]
    while stack:
        signal, is_ready = stack.pop()
        if is_ready:
            order[signal] = None
        elif signal not in order:
            stack += [(signal, True), *((source, False) for source in reversed(signal.sources))]
    return list(order)


def _live(results: Sequence[Value], slots: Sequence[Slot]) -> list[Slot]:
    """The state that the results read, now or by way of other state."""
    following = {slot.old: [slot.new] for slot in slots}
    read: set[Value] = set()
    stack = list(results)
    while stack:
        if (value := stack.pop()) not in read:
            read.add(value)
            stack += value.step.reads() if value.step else following.get(value, ())
    return [slot for slot in slots if slot.old in read]
