"""What a library must know to take the signals of a streamable model in blocks of any size."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from argand.deploy.build.interface import Api, Feeds, LibraryPort
from argand.deploy.build.recording import Recorded
from argand.model import Graph, Model
from argand.model.timing import LENGTH, POSITION, TOTAL, Timing, Track, timing_of
from argand.types.errors import InvalidArgument, InvalidGraph
from argand.types.specs import shape_of

_USUAL_BLOCK = 256
"""Elements of the fastest signal in a callback, for which plans are tuned unless an example is given."""


@dataclass(frozen=True)
class Signal:
    """An input or an output that streams."""

    port: LibraryPort
    place: int
    track: Track
    shape: tuple[int, ...] = ()
    """An input's, as in the first example. It settles the sizes beside time that the model leaves open."""


@dataclass(frozen=True)
class Signals:
    timing: Timing
    inputs: list[Signal]
    outputs: list[Signal]
    fixed: list[LibraryPort]
    results: list[LibraryPort]
    """The inputs and the outputs that neither stream nor are state."""

    @property
    def step(self) -> int:
        """The fewest periods in a step."""
        return self.timing.periods or 1

    @property
    def last_wait(self) -> int:
        """The longest that the first input can be while the first step still lacks some input."""
        clock = self.timing.inputs[0].rate
        return max(-(-(self.step * x.rate - x.skip) * clock // x.rate) - 1 for x in self.timing.inputs)

    @property
    def latency(self) -> int:
        clock = self.timing.inputs[0].rate
        return max(self.last_wait + max(-(-y.skip * clock // y.rate) for y in self.timing.outputs), 0)

    @property
    def warm_up(self) -> int:
        """The periods at the start in which no input has begun, and no output either."""
        periods = min(track.skip // track.rate for track in (*self.timing.inputs, *self.timing.outputs))
        return periods - periods % self.step

    @property
    def slack(self) -> int:
        """The most periods that can be waiting in a queue when a block comes."""
        lead = max(-(-track.skip // track.rate) for track in self.timing.inputs) - self.warm_up
        return lead + 2 * self.step + 1


def timing_for_processor(model: Model, pairs: Mapping[str, str]) -> Timing | None:
    """That of a file whose signals all stream. A length of time that was fixed for the build is its step."""
    timing = timing_of(model)
    if not timing or timing.front or not pairs.keys() >= {POSITION, LENGTH, TOTAL}:
        return None
    for track in timing.inputs:
        if isinstance(length := (shape_of(model.graph.specs[track.name]) or ())[track.axis], int):
            return replace(timing, periods=_periods(track, length))
    return timing


def describe_signals(timing: Timing, api: Api, example: Recorded) -> Signals:
    _check_lengths(timing, {**example.feeds, **dict(zip([y.name for y in api.outputs], example.results))})

    def signal(track: Track, ports: Sequence[LibraryPort]) -> Signal:
        place = [port.name for port in ports].index(track.name)
        return Signal(ports[place], place, track)

    inputs = [signal(track, api.inputs) for track in timing.inputs]
    inputs = [replace(each, shape=each.port.shape_of(example.feeds[each.port.name])) for each in inputs]
    outputs = [signal(track, api.outputs) for track in timing.outputs]
    fixed = [port for port in api.data if port not in [each.port for each in inputs]]
    taken = {pair.output for pair in api.state} | {each.place for each in outputs}
    results = [port for place, port in enumerate(api.outputs) if place not in taken]
    return Signals(timing, inputs, outputs, fixed, results)


def _check_lengths(timing: Timing, call: Feeds) -> None:
    """A processor reads as much of each tensor as the timing says."""
    tracks = (*timing.inputs, *timing.outputs)
    periods = timing.periods or call[tracks[0].name].shape[tracks[0].axis] // tracks[0].rate
    lengths = {x.name: (call[x.name].shape[x.axis], periods * x.rate) for x in tracks}
    lengths |= {LENGTH: (call[LENGTH].nbytes // 8, len(timing.inputs))}
    lengths |= {TOTAL: (call[TOTAL].nbytes // 8, 1 + len(timing.outputs))}
    for name, (actual, due) in lengths.items():
        if actual != due:
            raise InvalidGraph(
                f"{name!r} has a length of {actual}, and the model's timing says {due}. "
                "Make the file again with argand.streamable"
            )


def usual_examples(
    timing: Timing, graph: Graph, given: Sequence[Mapping[str, Any]]
) -> list[Mapping[str, Any]]:
    """The examples, with a shape for each signal that they leave out: a usual block, in a batch of 1.

    They are placed in the midst of a signal, since what a model gives before its start may be anything.
    """
    started = max(-(-track.skip // track.rate) for track in (*timing.inputs, *timing.outputs))
    place = {POSITION: [started], LENGTH: [0] * len(timing.inputs)}
    fastest = max(track.rate for track in (*timing.inputs, *timing.outputs))
    examples: list[Mapping[str, Any]] = []
    for example in given or [{}]:
        periods = timing.periods or _periods_in(timing, graph, example) or max(_USUAL_BLOCK // fastest, 1)
        shapes: dict[str, Any] = {}
        for track in timing.inputs:
            declared = shape_of(graph.specs.get(track.name)) or ()
            shape = [n if isinstance(n, int) else example.get(n or "", 1) for n in declared]
            shape[track.axis] = periods * track.rate
            shapes[track.name] = tuple(shape)
        examples.append(place | shapes | dict(example))
    return examples


def _periods_in(timing: Timing, graph: Graph, example: Mapping[str, Any]) -> int | None:
    for track in timing.inputs:
        value, label = example.get(track.name), (shape_of(graph.specs.get(track.name)) or ())[track.axis]
        length = example.get(label) if isinstance(label, str) else None
        with contextlib.suppress(IndexError):  # The example is then refused for its rank.
            length = (value if isinstance(value, tuple) else getattr(value, "shape", ()))[track.axis]
        if isinstance(length, int):
            return _periods(track, length)
    return None


def _periods(track: Track, length: int) -> int:
    if length % track.rate or not length:
        raise InvalidArgument(
            f"the model steps by {track.rate} elements of {track.name!r}, so a length to build for is a "
            f"multiple of that; not {length}. The library takes blocks of any size all the same"
        )
    return length // track.rate
