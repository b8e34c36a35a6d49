"""How a file from `argand.streamable` keeps time. It is JSON in the model's metadata.

Time goes in periods, in each of which every signal moves on by its rate. A step does a whole number of them.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from argand.model.graph import Graph, Model
from argand.types.errors import InvalidArgument, InvalidGraph, Unsupported
from argand.types.specs import shape_of

METADATA_KEY = "argand.timing"
FORMAT = 1

POSITION = "stream.position"
"""The state that counts the periods done."""
LENGTH = "stream.length"
"""The state in which the caller puts the length of each input's signal, once it has ended."""
TOTAL = "stream.total"
"""The state that then gives the position at which to stop, or -1, and the length of each output."""


@dataclass(frozen=True)
class Track:
    """An input or an output that runs along time."""

    name: str
    axis: int
    rate: int
    """How many elements it has in a period."""
    skip: int
    """How many come before the signal: zeros to feed to an input, or elements to drop from an output."""


@dataclass(frozen=True)
class Front:
    """The part of a model that runs once, in a run whose `flag` input is true."""

    flag: str
    feeds: Mapping[str, str]
    """For each input of the steps, the output of that run which it is cut from or given whole."""


@dataclass(frozen=True)
class Timing:
    periods: int | None
    """How many a step does, if that is fixed."""
    latency: int
    """The most that an output lags, however the input is cut, in elements of the first input."""
    longest: int | None
    """The most elements of the first input that the model takes, if there is a limit."""
    inputs: tuple[Track, ...]
    outputs: tuple[Track, ...]
    front: Front | None = None

    def renamed(self, names: Mapping[str, str]) -> Timing:
        """For a graph whose inputs and outputs have new names. Those that it added must keep theirs."""
        if own := [name for name in names if name.startswith(("stream.", "next.stream."))]:
            raise InvalidArgument(f"a stream knows {own[0]!r} by its name, so that cannot change")
        inputs, outputs = (
            tuple(replace(track, name=names.get(track.name, track.name)) for track in side)
            for side in (self.inputs, self.outputs)
        )
        return replace(self, inputs=inputs, outputs=outputs)


def with_timing(model: Model, timing: Timing) -> Model:
    text = json.dumps({"format": FORMAT, **asdict(timing)}, separators=(",", ":"))
    return replace(model, metadata={**model.metadata, METADATA_KEY: text})


def timing_of(model: Model) -> Timing | None:
    """The timing in a model's metadata, checked against its graph."""
    if METADATA_KEY not in model.metadata:
        return None
    try:
        document = json.loads(model.metadata[METADATA_KEY])
        if (version := _count(document.pop("format"), 1)) > FORMAT:
            raise Unsupported(
                f"the model's timing is in format {version}, and this Argand reads up to {FORMAT}. "
                "Upgrade Argand"
            )
        tracks = {side: tuple(Track(**track) for track in document[side]) for side in ("inputs", "outputs")}
        timing = Timing(**document | tracks | {"front": document["front"] and Front(**document["front"])})
        _check(timing, model.graph)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InvalidGraph(
            f"the timing in the model's metadata is damaged, or no longer fits the graph: {error}. "
            "Make the file again with argand.streamable"
        ) from None
    return timing


def _count(number: Any, least: int) -> int:
    if type(number) is not int or not least <= number < 1 << 62:
        raise ValueError(f"{number!r} is not a whole number from {least} up")
    return number


def _check(timing: Timing, graph: Graph) -> None:
    _count(timing.latency, 0)
    for limit in timing.periods, timing.longest:
        _count(1 if limit is None else limit, 1)
    if not (timing.inputs and timing.outputs):
        raise ValueError("it lists no input or no output")
    front = timing.front
    taken = [POSITION, LENGTH, TOTAL, *(track.name for track in timing.inputs)]
    given = [track.name for track in timing.outputs]
    if front:
        taken, given = [*taken, front.flag, *front.feeds], [*given, *front.feeds.values()]
    for names, known, kind in (taken, graph.inputs, "input"), (given, graph.outputs, "output"):
        if strange := [name for name in names if name not in known]:
            raise ValueError(f"it names {strange[0]!r}, which is not an {kind}")
    for track in (*timing.inputs, *timing.outputs):
        _count(track.rate, 1)
        _count(track.skip, 0)
        if _count(track.axis, 0) >= len(shape_of(graph.specs.get(track.name)) or ()):
            raise ValueError(f"{track.name!r} has no axis {track.axis}")
