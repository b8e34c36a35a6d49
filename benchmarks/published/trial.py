"""Putting one class through export, Argand and stock ORT, and saying what came of it."""

import multiprocessing
import resource
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

import argand
from argand.cli.measure import race
from argand.types.compare import difference
from argand.types.errors import ArgandError
from benchmarks.eager import feeds_of, flat
from benchmarks.published import PUBLISHED
from benchmarks.runtimes import open_model, open_session

TOLERANCE = 2e-3
_MOST_SECONDS = 300
"""Of processor time, for one class."""

_PRELOADED = [__name__, "argand.pytorch.export", "torch._dynamo", "onnxruntime", "scipy.signal"]
"""Imported once for all the classes."""


@dataclass
class Trial:
    export_seconds: float | None = None
    """Of processor time. None if no file was written."""
    differences: dict[str, float] = field(default_factory=dict)
    """From PyTorch, at the worse of the two sizes, for each runtime that ran both."""
    native: bool = False
    seconds: dict[str, float] = field(default_factory=dict)
    """Per run of the example, on Argand and in eager PyTorch."""
    refusal: str = ""
    """Argand's error, from the export or from a run."""
    failure: str = ""
    """Any other error."""

    @property
    def outcome(self) -> str:
        if max(self.differences.values(), default=0) > TOLERANCE:
            return "wrong"
        return "failed" if self.failure else "refused" if self.refusal else "right"

    @contextmanager
    def noting_errors(self, stage: str) -> Iterator[None]:
        try:
            yield
        except ArgandError as error:
            self.refusal = f"{stage}: {error}"
        except Exception as error:
            self.failure = f"{stage}: {type(error).__name__}: {error}"


def try_apart(name: str, seconds: float) -> Trial:
    """`try_class` in a process of its own, since packages patch PyTorch and one another."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    limit = (resource.RLIMIT_CPU, (_MOST_SECONDS, _MOST_SECONDS))
    with ProcessPoolExecutor(1, context, resource.setrlimit, limit) as process:
        try:
            return process.submit(try_class, name, seconds).result()
        except BrokenProcessPool:
            return Trial(failure=f"it crashed, or took over {_MOST_SECONDS} s")


def try_class(name: str, seconds: float) -> Trial:
    """`seconds` is how long to time each of Argand and PyTorch, and may be 0."""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    entry, trial = PUBLISHED[name], Trial()
    with redirect_stdout(None):
        module, calls = entry.module(), [entry.arguments(), entry.arguments(other=True)]
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        path, started = Path(folder, f"{name}.onnx"), time.process_time()
        with trial.noting_errors("export"):
            argand.export(module, calls[0], path, entry.dynamic_shapes)
            trial.export_seconds = time.process_time() - started
        if path.exists():
            _run(trial, path, module, calls, seconds)
    return trial


def _run(trial: Trial, path: Path, module: torch.nn.Module, calls: list[tuple], seconds: float) -> None:
    feeds = [feeds_of(path, arguments) for arguments in calls]
    expected = [flat(module(*arguments)) for arguments in calls]
    with trial.noting_errors("Argand"):
        session = open_session("Argand", path, threads=1)
        trial.differences["Argand"] = difference([session.run(None, each) for each in feeds], expected)
        trial.native = all(work.reason is None for work in session.router.work())
        if seconds:
            session.prepare(feeds[0])
            prepared = difference(session.run(None, feeds[0]), expected[0])
            trial.differences["Argand"] = max(trial.differences["Argand"], prepared)
            ours, eager = partial(session.run, None, feeds[0]), partial(module, *calls[0])
            trial.seconds = race({"Argand": ours, "PyTorch": eager}, seconds)
    if not trial.refusal:
        with trial.noting_errors("ORT"):
            trial.differences["ORT"] = difference(list(map(open_model("ORT", path, 1), feeds)), expected)
