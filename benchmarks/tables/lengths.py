"""Inputs whose lengths never repeat."""

import time

import numpy as np

from argand.cli.measure import duration, wait_until_idle
from benchmarks.agreement import judge
from benchmarks.models import Model
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_model

_UNTIMED, _BURST = 3, 5


def measure(report: Report) -> None:
    count = 10 if report.quick else 40
    report.table(
        "Lengths that never repeat",
        f"Mean time over up to {count} lengths, from a quarter of the usual to twice it, each run once, "
        f"after {_UNTIMED} others. Any compilation that a new length causes is counted.",
        ["Model", "Threads", "Argand", "ORT", "vs ORT", "Argand's slowest", "ORT's slowest", "Difference"],
    )
    for model in report.models(lambda model: model.length):
        with report.case(model.name):
            _compare(report, model, min(count, model.length * 2 // 3), report.threads[0])


def _compare(report: Report, model: Model, count: int, threads: int) -> None:
    choices = np.arange(model.length // 4, 2 * model.length)
    lengths = np.random.default_rng(0).choice(choices, _UNTIMED + count, replace=False).tolist()
    runs = {runtime: open_model(runtime, model.path(), threads) for runtime in ("Argand", "ORT")}
    times: dict[str, list[float]] = {runtime: [] for runtime in runs}
    cases = []
    for first in range(0, len(lengths), _BURST):
        burst = [model.feeds(length) for length in lengths[first : first + _BURST]]
        outputs: dict[str, list[object]] = {runtime: [] for runtime in runs}
        for runtime, run in runs.items():
            wait_until_idle()
            for feeds in burst:
                started = time.perf_counter()
                outputs[runtime].append(run(feeds))
                times[runtime].append(time.perf_counter() - started)
        cases += zip(burst, outputs["Argand"], outputs["ORT"])
    verdict = judge(model, cases)
    ours, theirs = (np.array(times[runtime][_UNTIMED:]) for runtime in runs)
    report.row(
        model.name,
        threads,
        duration(ours.mean()),
        duration(theirs.mean()),
        ratio(theirs.mean() / ours.mean()),
        duration(ours.max()),
        duration(theirs.max()),
        report.verdict(model.name, *verdict),
    )
