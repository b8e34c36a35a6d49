"""Holding a streaming file to the original, on the NumPy kernels, before it is kept."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from argand.deploy.examples import Maker
from argand.deploy.streamable.offline import Offline
from argand.interpret import Interpreter
from argand.model import Graph, Source
from argand.program.random import Random
from argand.session.session import InferenceSession
from argand.session.shell.options import GraphOptimizationLevel, SessionOptions
from argand.session.streams.pushes import TimedStream, WrongLength
from argand.streaming import Refusal, Streamed
from argand.types import dims, dtypes
from argand.types.arrays import Array
from argand.types.compare import difference
from argand.types.dims import Symbol
from argand.types.errors import ArgandError, Fail

_HALF_TOLERANCE = 2e-2
_MOST_STEPS = 100
"""Past the latency. The NumPy kernels take milliseconds for each."""
_LONGEST_TRIED = 1 << 20


@dataclass(frozen=True)
class Verdict:
    difference: float
    """As a share of the largest value. It is NaN if the model draws random numbers."""
    lengths: Sequence[int]
    """Of the first input, in the signals that were compared."""
    shortest: int | None
    """The least length that the stream takes, if the original takes less."""


def stream_of(model: Source) -> TimedStream:
    options = SessionOptions()
    options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    stream = InferenceSession(model, options).stream()
    assert isinstance(stream, TimedStream)
    return stream


def verified(
    offline: Offline, live: Streamed, stream: TimedStream, example: Mapping[str, Any], tolerance: float
) -> Verdict:
    """Signals are cut at random. Some are long, some shorter than the latency, and some awkward."""
    graph, timeline, rng = offline.graph, live.timeline, np.random.default_rng(0)
    first = timeline.symbols[0]
    is_random = offline.program.holds(Random)
    tolerance = math.inf if is_random else tolerance
    gaps, refused = {}, []
    for lengths in _lengths(live):
        feeds = _feeds(offline, lengths, example)
        try:
            expected = Interpreter(graph).run([feeds[name] for name in graph.inputs])
        except ArgandError:
            continue
        try:
            results = _streamed(stream, feeds, offline.time, rng)
        except WrongLength:
            refused.append(lengths[first])
        else:
            gaps[lengths[first]] = gap(graph, results, expected, tolerance)
    shortest = timeline.shortest() if refused else None
    if odd := [
        n for n in refused if shortest is None or n >= shortest or n > 2 * live.latency + timeline.period
    ]:
        raise Refusal(
            f"what it does depends on the length of the whole signal, and is another thing at {odd[0]}"
        )
    if not gaps:
        raise Fail(
            "the original ran on none of the signals made up for it, so nothing was written. Give real inputs"
        )
    return Verdict(math.nan if is_random else max(gaps.values()), sorted(gaps), shortest)


def _lengths(live: Streamed) -> Iterator[dict[Symbol, int]]:
    timeline, period = live.timeline, live.timeline.period
    scale = period / timeline.rates[timeline.symbols[0]]
    step, latency = period * (live.periods or 1), math.ceil(live.latency * scale)
    reach = max((max(dims.hint(n) for n in x.shape) for x in live.step.inputs[-len(live.kinds) :]), default=0)
    more = 3 * step + (latency + reach * period + 20)
    long = latency + min(more, _MOST_STEPS * step if live.periods else _MOST_STEPS * max(period, 100))
    shortest, longest = (
        math.ceil((limit or 0) * scale) for limit in (timeline.shortest(), timeline.longest())
    )
    long = min(long + shortest, longest - 2 * period) if longest else long + shortest
    tried = [
        timeline.around(max(length, 1)) for length in (long + period // 3, shortest, shortest + latency // 2)
    ]
    # Where the stream would refuse a length, the original must too.
    edges = [shortest - 1, *([longest + 1] if 0 < longest < _LONGEST_TRIED else [])]
    edges += timeline.unfit(range(shortest, shortest + period + 1))[:1]
    tried += (timeline.shares(length) for length in edges if length > 0)
    return iter({tuple(lengths.values()): lengths for lengths in tried if lengths}.values())


def _feeds(offline: Offline, lengths: Mapping[Symbol, int], example: Mapping[str, Any]) -> dict[str, Any]:
    """An example is repeated or cut short to these lengths."""
    sizes = {symbol.key: 2 for x in offline.program.inputs for symbol in dims.symbols(*x.shape)}
    sizes |= {symbol.key: length for symbol, length in lengths.items()}
    feeds, maker = {}, Maker()
    for name, x in zip(offline.graph.inputs, offline.program.inputs):
        shape = tuple(dims.evaluate(size, sizes) for size in x.shape)
        value = example[name] if example else maker.value(name, offline.graph.specs[name], shape)
        if (axis := offline.time.get(name)) is not None:
            value = np.take(value, np.arange(shape[axis]), axis, mode="wrap")
        feeds[name] = value
    return feeds


def _streamed(
    stream: TimedStream, feeds: Mapping[str, Array], time: Mapping[str, int], rng: np.random.Generator
) -> dict[str, Array]:
    stream.reset()
    stream.state = {name: feeds[name] for name in feeds if name in stream.pairs}
    data = {name: value for name, value in feeds.items() if name not in stream.pairs}
    pieces = []
    for shares in itertools.pairwise([0, 0, *sorted(rng.random(4)), 1]):
        cuts = {
            name: np.arange(*(round(share * data[name].shape[axis]) for share in shares))
            for name, axis in time.items()
        }
        pieces.append(
            stream.feed(data | {name: np.take(data[name], cuts[name], time[name]) for name in time})
        )
    return whole(stream, pieces)


def whole(stream: TimedStream, pieces: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """What pushes gave, joined to what the flush gives."""
    last = stream.finish()
    tracks = stream.timing.outputs
    return last | {
        y.name: np.concatenate([piece[y.name] for piece in (*pieces, last)], y.axis) for y in tracks
    }


def gap(graph: Graph, results: Mapping[str, Array], expected: Sequence[Array], tolerance: float) -> float:
    """The largest difference, as a share of that output's largest value."""
    gaps = []
    for name, wanted in zip(graph.outputs, expected):
        allowed = max(tolerance, _HALF_TOLERANCE * (wanted.dtype in dtypes.HALVES))
        gaps.append(difference(results[name], wanted))
        if results[name].shape != wanted.shape or gaps[-1] > allowed:
            how = f"is off by {gaps[-1]:.1e} of its largest value, past the tolerance of {tolerance:g}"
            if results[name].shape != wanted.shape:
                how = f"has the shape {list(results[name].shape)}, and not {list(wanted.shape)}"
            raise Fail(
                f"output {name!r} of the stream {how}, so nothing was written. "
                "If the inputs were made up, give real ones"
            )
    return max(gaps)
