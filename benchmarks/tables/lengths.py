"""Inputs whose sizes keep changing: the speed of a plan that serves them all, and that no request waits."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from argand.cli.measure import duration, wait_until_idle
from argand.types.compare import difference
from benchmarks.agreement import CLOSE, judge
from benchmarks.decoder import DISTILGPT2
from benchmarks.fresh import in_fresh_process
from benchmarks.models import MODELS, Model
from benchmarks.report import Report, ratio
from benchmarks.runtimes import Run, open_model

_UNTIMED, _BURST = 3, 5


def measure(report: Report) -> None:
    _never_repeating(report)
    _from_an_empty_cache(report)


def _never_repeating(report: Report) -> None:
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


def _from_an_empty_cache(report: Report) -> None:
    count, threads = 40 if report.quick else 200, report.threads[0]
    report.table(
        "Only the first request waits",
        f"{count} requests to a new process with an empty cache. minilm gets batches of 1 to 32, of 2 to 32 "
        "tokens. distilgpt2 generates with a key-value cache, from a new prompt every 40 tokens, and its "
        "first prompt and first step are both counted as the start. A later request's limit is twice ORT's "
        "time for it, plus 0.1 s.",
        [
            *("Model", "Start", "ORT's start", "The rest", "ORT's rest"),
            *("Slowest", "ORT's slowest", "Most of a limit", "Difference"),
        ],
    )
    cases = {
        "minilm": (MODELS["minilm"], _mixed_batches, 1),
        "distilgpt2": (DISTILGPT2.model, DISTILGPT2.generation, 2),
    }
    for name in report.chosen(cases):
        model, client, first = cases[name]
        with report.case(name):
            path = model.path()
            (ours, results), (theirs, expected) = (
                in_fresh_process(_served, runtime, path, client, count, threads)
                for runtime in ("Argand", "ORT")
            )
            share = (ours / (2 * theirs + 0.1))[first:].max()
            report.row(
                name,
                *(duration(times[:first].sum()) for times in (ours, theirs)),
                *(duration(times[first:].sum()) for times in (ours, theirs)),
                *(duration(times[first:].max()) for times in (ours, theirs)),
                f"{share:.0%}",
                report.agreement(name, difference(results, expected), CLOSE),
            )


def _served(
    runtime: str, path: Path, client: Callable[[Run], Iterator[np.ndarray]], count: int, threads: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The time of each request, and a part of each result. The first includes opening the model."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ["ARGAND_CACHE_DIR"] = cache
        marks, results = [time.perf_counter()], []
        for _, result in zip(range(count), client(open_model(runtime, path, threads))):
            results.append(result.copy())
            marks.append(time.perf_counter())
    return np.diff(marks), results


def _mixed_batches(run: Run) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    shape = 1, 16
    while True:
        ids = rng.integers(1000, 30_000, shape)
        yield run({"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids})[0][-1]
        shape = rng.integers(1, 33), rng.integers(2, 33)
