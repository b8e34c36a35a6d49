"""Streams, beside ORT with its state carried by hand."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from argand.cli.measure import bursts, duration
from argand.types.compare import difference
from benchmarks.fresh import in_fresh_process, memory
from benchmarks.models import MODELS, Feeds
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_session

_NAMES = ("lstm_policy", "streaming_enhancer", "gtcrn", "silero")
_CHECKED_STEPS, _TOLERANCE = 100, 5e-4


def measure(report: Report) -> None:
    report.table(
        "Streaming",
        "Time per step on one thread: the median, and the 99th percentile of all the steps that were timed. "
        f"The difference is the largest in {_CHECKED_STEPS} steps.",
        ["Model", "Argand", "ORT", "vs ORT", "Argand, 99%", "ORT, 99%", "vs ORT, 99%", "Difference"],
    )
    for name in report.chosen(_NAMES):
        with report.case(name):
            _compare(report, name)

    steps, seconds = (20_000, 2) if report.quick else (1_000_000, 120)
    report.table(
        "Memory of a long stream",
        f"Resident memory of a fresh process, over {steps:,} steps or {seconds} s, whichever ends first.",
        ["Model", "Steps", "After 1,000", "Growth by the end"],
    )
    for name in report.chosen(_NAMES):
        with report.case(name):
            done, before, after = in_fresh_process(_long_stream, *_case(name), steps, seconds)
            report.row(name, f"{done:,}", f"{before / 1e6:.1f} MB", f"{(after - before) / 1e6:+.1f} MB")


def _case(name: str) -> tuple[Path, Feeds]:
    if name in MODELS:
        return MODELS[name].path(), MODELS[name].feeds()
    from benchmarks.eager import feeds_of
    from benchmarks.workloads import WORKLOADS, exported

    return exported(name), feeds_of(exported(name), WORKLOADS[name]()[1])


def _compare(report: Report, name: str) -> None:
    path, feeds = _case(name)
    ours, pairs = _argand_step(path, feeds)
    theirs = _ort_step(path, feeds, pairs)
    gap = difference(*([np.stack(each) for each in zip(*_steps(step))] for step in (ours, theirs)))
    times = bursts({"Argand": ours, "ORT": theirs}, 2 * report.seconds)
    cells = []
    for percentile in (50, 99):
        argand, ort = (np.percentile(np.concatenate(each), percentile) for each in times.values())
        cells += [duration(argand), duration(ort), ratio(ort / argand)]
    report.row(name, *cells, report.agreement(name, gap, _TOLERANCE))


def _steps(step: Callable[[], list[Any]]) -> list[list[Any]]:
    return [step() for _ in range(_CHECKED_STEPS)]


def _argand_step(path: Path, feeds: Feeds) -> tuple[Callable[[], list[Any]], Mapping[str, str]]:
    session = open_session("Argand", path, 1)
    stream = session.stream()
    session.prepare(feeds)
    return partial(stream.run, None, {each.name: feeds[each.name] for each in stream.inputs}), stream.pairs


def _ort_step(path: Path, feeds: Feeds, pairs: Mapping[str, str]) -> Callable[[], list[Any]]:
    session = open_session("ORT", path, 1)
    carried = list(pairs.values())
    names = [*carried, *(each.name for each in session.get_outputs() if each.name not in carried)]
    feeds = feeds | {name: np.zeros_like(feeds[name]) for name in pairs}

    def step() -> list[Any]:
        outputs = session.run(names, feeds)
        feeds.update(zip(pairs, outputs))
        return outputs[len(carried) :]

    return step


def _long_stream(path: Path, feeds: Feeds, steps: int, seconds: float) -> tuple[int, int, int]:
    step, _ = _argand_step(path, feeds)
    done, before, deadline = 0, 0, float("inf")
    while done < steps and time.perf_counter() < deadline:
        for _ in range(1000):
            step()
        done += 1000
        if not before:
            before, deadline = memory("VmRSS"), time.perf_counter() + seconds
    return done, before, memory("VmRSS")
