"""`argand bench`."""

from __future__ import annotations

import importlib.util
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from argand.cli import options, terminal
from argand.cli.feeds import Inputs
from argand.cli.measure import duration, race
from argand.cli.random_feeds import random_feeds, suspecting
from argand.types.compare import difference

_PEER = "ONNX Runtime"


def bench(
    model: options.ModelPath,
    arguments: options.Inputs = None,
    shapes: options.Shapes = None,
    random: Annotated[bool, typer.Option("--random", help="This is the default.")] = True,
    seconds: Annotated[float, typer.Option(min=0, metavar="S", help="How long to time each runtime.")] = 2,
    ops: options.Ops = None,
    threads: options.Threads = 0,
) -> None:
    """Time a model, beside ONNX Runtime where that is installed.

    Inputs that are not given are random.
    """
    started = time.perf_counter()
    session = options.open_session(model, ops, threads)
    loading = time.perf_counter() - started
    inputs = Inputs(arguments, session, session.get_inputs())
    feeds = inputs.feeds()
    made = random_feeds(inputs, feeds, shapes)
    feeds |= made
    with suspecting(made), terminal.spinner("Compiling"):
        ours = _Contender(lambda: session, feeds)
        session.prepare(feeds)
    ours.first_result += loading
    contenders = {"Argand": ours}
    if peer := _peer(model, feeds, threads):
        contenders[_PEER] = peer
    # A spinner would take time from whichever runtime it interrupted.
    times = race({name: contender.run for name, contender in contenders.items()}, seconds)

    terminal.say(
        "Inputs: " + ", ".join(f"{name} {list(getattr(feeds[name], 'shape', ()))}" for name in feeds)
    )
    rows = [(name, duration(each.first_result), duration(times[name])) for name, each in contenders.items()]
    terminal.table(["Runtime", "First result", "Each run"], rows)
    if peer:
        gap = difference(ours.outputs, peer.outputs)
        terminal.say(f"Argand runs at {times[_PEER] / times['Argand']:.2f} times the speed of {_PEER}.")
        terminal.say(f"Their outputs differ by {gap:.1e} of the largest value.")


class _Contender:
    def __init__(self, open_session: Callable[[], Any], feeds: dict[str, Any]) -> None:
        started = time.perf_counter()
        self.run = partial(open_session().run, None, feeds)
        self.outputs = self.run()
        self.first_result = time.perf_counter() - started


def _peer(model: Path, feeds: dict[str, Any], threads: int) -> _Contender | None:
    if importlib.util.find_spec("onnxruntime") is None:
        terminal.notice("note", f"install onnxruntime to compare with {_PEER}")
        return None
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 4
    try:
        opener = partial(onnxruntime.InferenceSession, str(model), settings, ["CPUExecutionProvider"])
        return _Contender(opener, feeds)
    except Exception as error:  # ORT's exceptions share no narrower base.
        terminal.notice("note", f"{_PEER} cannot run this model: {str(error).strip()}")
        return None
