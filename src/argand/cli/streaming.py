"""`argand run --stream`: long files through a stateful model, a chunk at a time."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from argand.cli import terminal
from argand.cli.chunks import Chunks, cut
from argand.cli.feeds import Inputs
from argand.cli.files.audio import Recording
from argand.cli.files.writing import Destination, leaves
from argand.cli.measure import duration
from argand.model.timing import Timing
from argand.session.streams.pushes import TimedStream
from argand.types.arrays import Array
from argand.types.errors import InvalidArgument
from argand.types.specs import TensorSpec

_CHUNK = 4096


def cut_inputs(inputs: Inputs, size: int | None, axis: int | None) -> dict[str, Chunks]:
    """The chunks of each audio and .npy file. All other values go whole into every step."""
    sources = {}
    for name, given in inputs.given.items():
        spec = inputs.specs[name] or TensorSpec()
        if isinstance(given.value, Recording | np.memmap) and isinstance(spec, TensorSpec):
            with inputs.blaming(name):
                sources[name] = cut(given.value, spec, size, axis)
    if not sources:
        raise InvalidArgument("--stream needs an audio or .npy file to cut into chunks")
    if len({chunks.count for chunks in sources.values()}) > 1:
        counts = ", ".join(f"{inputs.given[name].origin!r} has {sources[name].count}" for name in sources)
        raise InvalidArgument(f"the files differ in their number of chunks: {counts}")
    return sources


def run_chunks(
    stream: Any,
    sources: Mapping[str, Chunks],
    constants: Mapping[str, Any],
    names: Sequence[str],
    destination: Destination | None,
) -> None:
    lead = next(iter(sources.values()))
    steps = enumerate(zip(*(chunks.arrays for chunks in sources.values())))
    shapes: dict[str, TensorSpec] = {}
    started = time.perf_counter()
    with destination.appending() if destination else nullcontext() as appender:
        for step, arrays in terminal.progress(steps, lead.count):
            outputs = stream.run(names, {**constants, **dict(zip(sources, arrays))})
            valid = min(lead.size, lead.length - step * lead.size)
            parts = {
                name: _joinable(array, arrays[0], lead.axis, valid)
                for output in zip(names, outputs)
                for name, array in leaves(*output)
            }
            shapes |= {name: _extended(shapes.get(name), *part) for name, part in parts.items()}
            if appender:
                appender.append(parts)
    _sum_up(shapes, lead.count, started)


def cut_signals(inputs: Inputs, timing: Timing, size: int | None, axis: int | None) -> dict[str, Chunks]:
    """The same for a file from `argand streamable`, which knows its axes and takes chunks of any size."""
    if axis is not None:
        raise InvalidArgument("the model records its axis of time, so --axis does not apply")
    sources = {}
    for track in () if timing.front else timing.inputs:
        spec, given = inputs.specs[track.name], inputs.given.get(track.name)
        if not (given and isinstance(given.value, Recording | np.memmap) and isinstance(spec, TensorSpec)):
            raise InvalidArgument(f"--stream needs an audio or .npy file for input {track.name!r}")
        shape = tuple(None if at == track.axis else n for at, n in enumerate(spec.shape or ()))
        share = math.ceil((size or _CHUNK) * track.rate / timing.inputs[0].rate)
        with inputs.blaming(track.name):
            sources[track.name] = cut(given.value, TensorSpec(spec.dtype, shape), share, track.axis)
            if sources[track.name].axis is None:
                raise ValueError("it has an axis too many")
    return sources


def push_chunks(
    stream: TimedStream,
    sources: Mapping[str, Chunks],
    constants: Mapping[str, Any],
    names: Sequence[str],
    destination: Destination | None,
) -> None:
    count, started = max((chunks.count for chunks in sources.values()), default=1), time.perf_counter()
    arrays = {name: chunks.unpadded() for name, chunks in sources.items()}
    axes = {track.name: track.axis for track in stream.timing.outputs}

    def pieces() -> Iterator[Mapping[str, Array]]:
        for _ in terminal.progress(range(count), count):
            yield stream.feed({**constants, **{name: next(arrays[name]) for name in arrays}})
        yield stream.finish()

    shapes: dict[str, TensorSpec] = {}
    with destination.appending() if destination else nullcontext() as appender:
        for piece in pieces():
            parts = {name: (piece[name], axes.get(name)) for name in names if name in piece}
            shapes |= {name: _extended(shapes.get(name), *part) for name, part in parts.items()}
            if appender and parts:
                appender.append(parts)
    _sum_up(shapes, count, started)


def _sum_up(shapes: Mapping[str, TensorSpec], count: int, started: float) -> None:
    terminal.table(["Output", "Type"], shapes.items())
    terminal.say(f"{count} chunks in {duration(time.perf_counter() - started)}, with compilation.")


def _joinable(output: Array, chunk: Array, axis: int | None, valid: int) -> tuple[Array, int]:
    """An output that keeps step with the input goes on along its axis of time, less what the padding made.

    Any other is stacked on a new first axis.
    """
    if axis is None or output.ndim != chunk.ndim or output.shape[axis] != chunk.shape[axis]:
        return output[np.newaxis], 0
    return output[(slice(None),) * axis + (slice(valid),)], axis


def _extended(before: TensorSpec | None, array: Array, axis: int | None) -> TensorSpec:
    shape = list(array.shape)
    if before and before.shape and axis is not None:
        shape[axis] += before.shape[axis]
    return TensorSpec(array.dtype, tuple(shape))
