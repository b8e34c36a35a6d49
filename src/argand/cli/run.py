"""`argand run`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from argand import InferenceSession, Stream
from argand.cli import options, terminal
from argand.cli.feeds import Inputs
from argand.cli.files.writing import Destination, leaves
from argand.cli.measure import duration
from argand.cli.random_feeds import random_feeds, suspecting
from argand.cli.streaming import cut_inputs, cut_signals, push_chunks, run_chunks
from argand.session.streams.pushes import TimedStream
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.errors import InvalidArgument
from argand.types.specs import TensorSpec

_STATELESS = (
    "the model has no state pairs, so each chunk is run by itself. "
    "For the result on the whole signal, convert it with `argand streamable`"
)


def run(
    model: options.ModelPath,
    arguments: options.Inputs = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Save to .npz, .npy or .wav.")
    ] = None,
    select: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this output.")] = None,
    rate: Annotated[
        int | None, typer.Option(min=1, metavar="HZ", help="The sample rate of a .wav output.")
    ] = None,
    random: Annotated[bool, typer.Option("--random", help="Make up the inputs that are not given.")] = False,
    shapes: options.Shapes = None,
    stream: Annotated[
        bool, typer.Option("--stream", help="Feed long files in chunks, carrying state.")
    ] = False,
    chunk: Annotated[int | None, typer.Option(min=1, metavar="N", help="The length of a chunk.")] = None,
    axis: Annotated[int | None, typer.Option(metavar="N", help="The input's axis of time.")] = None,
    state: options.StatePairs = None,
    ops: options.Ops = None,
    threads: options.Threads = 0,
) -> None:
    """Run a model on files, or on random inputs."""
    if not stream and (chunk or state or axis is not None):
        raise InvalidArgument("--chunk, --axis and --state go with --stream")
    if shapes and not random:
        raise InvalidArgument("--shape goes with --random")
    session = options.open_session(model, ops, threads)
    runner = _stream_of(session, options.assignments("--state", state)) if stream else None
    takes, gives = (
        (runner.inputs, runner.outputs) if runner else (session.get_inputs(), session.get_outputs())
    )
    if runner and not runner.pairs:
        terminal.notice("note", _STATELESS)
    inputs = Inputs(arguments, session, takes)
    if not random:
        inputs.require_all()
    names = _selected(select, [each.name for each in gives])
    destination = Destination(output, names, rate or inputs.rate) if output else None
    if isinstance(runner, TimedStream):
        sources = cut_signals(inputs, runner.timing, chunk, axis)
    else:
        sources = cut_inputs(inputs, chunk, axis) if runner else {}
    feeds = inputs.feeds(name for name in inputs.given if name not in sources)
    made = random_feeds(inputs, feeds, shapes)
    with suspecting(made):
        if isinstance(runner, TimedStream):
            push_chunks(runner, sources, feeds | made, names, destination)
        elif runner:
            run_chunks(runner, sources, feeds | made, names, destination)
        else:
            _run_once(session, feeds | made, names, destination)
    if output:
        terminal.say(f"Saved {output}")


def _stream_of(session: InferenceSession, pairs: dict[str, str]) -> Stream:
    if pairs or len(session.get_inputs()) == 1:  # The file feeds a lone input, so that cannot be state.
        return session.stream(pairs)
    try:
        return session.stream()
    except InvalidArgument as error:
        error.add_note("On the command line, give each pair as --state INPUT=OUTPUT.")
        raise


def _selected(asked: list[str] | None, known: list[str]) -> list[str]:
    for name in asked or ():
        if name not in known:
            raise InvalidArgument(f"the model has no output {name!r}. It gives {', '.join(map(repr, known))}")
    return list(dict.fromkeys(asked or known))


def _run_once(session: Any, feeds: dict[str, Any], names: list[str], destination: Destination | None) -> None:
    started = time.perf_counter()
    with terminal.spinner("Compiling and running"):
        outputs = session.run(names, feeds)
    seconds = time.perf_counter() - started
    arrays = {name: array for output in zip(names, outputs) for name, array in leaves(*output)}
    if destination:
        destination.save(arrays)
    rows = [(name, TensorSpec(array.dtype, array.shape), _summary(array)) for name, array in arrays.items()]
    terminal.table(["Output", "Type", "Values"], rows)
    terminal.say(f"Ran in {duration(seconds)}, with compilation.")


def _summary(array: Array) -> str:
    """A few values in full; of many numbers, their range."""
    if array.size <= 8 or dtypes.as_dtype(array.dtype) == dtypes.STRING:
        shown = [
            f"{each:.6g}" if isinstance(each, float | complex) else repr(each)
            for each in array.flat[:8].tolist()
        ]
        return ", ".join(shown + ["..."] * (array.size > 8))
    is_complex = dtypes.is_complex(array.dtype)
    numbers = np.abs(array) if is_complex else array.astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    facts = (
        [f"from {finite.min():.6g} to {finite.max():.6g}", f"mean {finite.mean():.6g}"] if finite.size else []
    )
    if finite.size < array.size:
        facts.append(f"{array.size - finite.size} NaN or infinite")
    return ("magnitudes " if is_complex else "") + ", ".join(facts)
