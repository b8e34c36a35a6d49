"""Walking an offline program with the rules, and what comes of it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from argand.program.graph import Program
from argand.program.rebuild import decompose
from argand.streaming.pipeline import Pipeline
from argand.streaming.probing import Findings
from argand.streaming.rules import has_rule
from argand.streaming.signals import Axis, Causes
from argand.streaming.timeline import Timeline
from argand.types import dims
from argand.types.errors import InvalidArgument


@dataclass(frozen=True)
class Streamed:
    step: Program
    """It takes the offline program's inputs, the position, the lengths, the totals, and the other state. It
    gives the offline program's outputs, and then the next of all its state. See `model.timing`."""
    kinds: Sequence[str]
    """What each tensor of the other state is."""
    periods: int | None
    inputs: Mapping[int, Axis]
    outputs: Mapping[int, Axis]
    """Those that run along time, by their places. A delay counts from the first step."""
    timeline: Timeline
    latency: int
    causes: Sequence[tuple[str, int]]
    """The nodes that make up the latency, each with its share. The wait for a whole step has no name."""


def streamed(program: Program, time: Mapping[int, int], block: int | None = None) -> Streamed:
    """`time` gives, by an input's place, its axis of time, whose size is a symbol.

    Raises `Refusal` if the program cannot stream.
    """
    program = decompose(program, keep=has_rule)
    lengths = {at: dims.symbols(program.inputs[at].shape[number]) for at, number in time.items()}
    timeline = Timeline(program, list(dict.fromkeys(symbol for (symbol,) in lengths.values())))
    rate = timeline.rates[timeline.symbols[0]]
    phased = functools.partial(Pipeline, program, time, timeline, Findings(program, timeline))
    pipeline = phased(0) if block else _best_phase(phased, timeline.period)
    if block and block % rate:
        nearest = max(round(block / rate), 1) * rate
        raise InvalidArgument(
            f"the model's strides need a block that is a multiple of {rate}, such as {nearest}"
        )
    periods = block // rate if block else None
    timeline.conditions += pipeline.assumptions
    early = pipeline.early + -pipeline.early % (periods or 1)
    step, slots = pipeline.step(periods, -early)
    inputs, outputs = (
        {at: replace(axis, delay=axis.delay + early * axis.rate) for at, axis in side.items()}
        for side in (pipeline.inputs, pipeline.outputs)
    )
    latest = max(outputs.values(), key=lambda axis: Fraction(axis.delay, axis.rate))
    lag = math.ceil(Fraction(latest.delay * rate, latest.rate)) - next(iter(inputs.values())).delay
    latency = max(lag + (periods or 1) * rate - 1, 0)
    causes = _shares(latest.causes, rate, lag)
    causes.append(("", latency - sum(share for _, share in causes)))
    kinds = [slot.kind for slot in slots]
    return Streamed(step, kinds, periods, inputs, outputs, timeline, latency, [c for c in causes if c[1]])


def _best_phase(phased: Callable[[int], Pipeline], period: int) -> Pipeline:
    """A step should fall due just as output becomes final, so the first is as short as delays no output."""
    best, low, high = phased(0), 0, period
    delays = [axis.delay for axis in best.outputs.values()]
    while high - low > 1:
        tried = phased(middle := (low + high) // 2)
        if all(axis.delay <= delay for axis, delay in zip(tried.outputs.values(), delays)):
            best, low = tried, middle
        else:
            high = middle
    return best


def _shares(causes: Causes, rate: int, total: int) -> list[tuple[str, int]]:
    """What each node adds to a delay, less what padding before it or after it takes away."""
    shares: dict[str, Fraction] = {}
    credit = Fraction()
    for origin, periods in causes:
        credit -= periods * rate
        if credit < 0:
            shares[origin], credit = shares.get(origin, Fraction()) - credit, Fraction()
    listed, exact, given = [], Fraction(), 0
    for origin, share in shares.items():
        exact += share
        listed.append((origin, max(min(math.ceil(exact), total) - given, 0)))
        given += listed[-1][1]
    return listed
