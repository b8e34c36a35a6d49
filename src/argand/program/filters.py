"""Recursive filters."""

from __future__ import annotations

from dataclasses import dataclass

from argand.program.builder import emit_many
from argand.program.control import Turn, loop
from argand.program.graph import Composite, Value
from argand.program.movement import concatenate, pad, transpose
from argand.types import dims
from argand.types.dims import Dim

MOST_SECTIONS = 16
"""A longer cascade is several steps, so that a back end can keep a step's state in registers."""


@dataclass(frozen=True)
class Cascade(Composite):
    """Filters in series, each in transposed direct form II.

    The inputs are the signal `[channels, time]`, and three of `[channels, sections, ...]`: the numerators,
    the denominators less their leading 1, and the state. The results are the signal and the last state.
    """

    def decompose(self, x: Value, forward: Value, feedback: Value, state: Value) -> tuple[Value, ...]:
        width = state.shape[2] + 1

        def filled(terms: Value, before: int = 0) -> Value:
            return pad(terms, [(before, width - before - terms.shape[1])])

        def section(number: Dim, signal: Value) -> Turn:
            b, a = forward[:, number], feedback[:, number]

            def sample(time: Dim, delays: Value) -> Turn:
                sums = filled(delays) + filled(b * signal[time][:, None])
                return Turn([(sums - filled(a * sums[:, :1], 1))[:, 1:]], [sums[:, 0]])

            last, filtered = loop(x.shape[1], [state[:, number]], sample)
            return Turn([filtered], [last])

        y, last = loop(state.shape[1], [transpose(x, [1, 0])], section)
        return transpose(y, [1, 0]), transpose(last, [1, 0, 2])


def cascade(x: Value, forward: Value, feedback: Value, state: Value) -> tuple[Value, ...]:
    """See `Cascade`."""
    if dims.same(x.size, 0):
        return x, state
    sections = state.shape[1]
    if not isinstance(sections, int) or sections <= MOST_SECTIONS:
        results = [(x.dtype, x.shape), (x.dtype, state.shape)]
        return emit_many(Cascade(), [x, forward, feedback, state], results)
    states = []
    for first in range(0, sections, MOST_SECTIONS):
        x, last = cascade(x, *(part[:, first : first + MOST_SECTIONS] for part in (forward, feedback, state)))
        states.append(last)
    return x, concatenate(states, 1)
