"""Language models making one token after another, beside ORT."""

import tempfile
from functools import partial

import numpy as np

from argand.cli.measure import duration, race
from argand.types.compare import difference
from benchmarks import fresh
from benchmarks.agreement import CLOSE
from benchmarks.decoder import DISTILGPT2, SMOLLM2_4_BIT, Decoder
from benchmarks.report import Report, megabytes, ratio
from benchmarks.runtimes import open_model

_EARLIER = 64


def measure(report: Report) -> None:
    if report.names:
        return
    report.table(
        "Making tokens",
        f"Time for one token after {_EARLIER} others. Argand is prepared for other lengths, and leaves "
        "the cache's length open. Memory is the peak of a process that makes two tokens, with a warm cache.",
        ["Model", "Threads", "Argand", "ORT", "vs ORT", "Memory", "ORT's memory", "Difference"],
    )
    for decoder in (DISTILGPT2, SMOLLM2_4_BIT):
        with report.case(decoder.name):
            for threads in report.threads:
                report.row(decoder.name, threads, *_compare(report, decoder, threads))


def _compare(report: Report, decoder: Decoder, threads: int) -> list[str]:
    path, rng = decoder.model.path(), np.random.default_rng(0)
    usual = [decoder.prompt(rng, 1, earlier=earlier) for earlier in (20, 21)]
    runs = {runtime: open_model(runtime, path, threads, *usual) for runtime in ("Argand", "ORT")}
    feeds = decoder.feeds(np.array([[7]]), runs["ORT"](decoder.prompt(rng, _EARLIER))[1:])
    gap = difference(runs["Argand"](feeds), runs["ORT"](feeds))
    ours, peer = race(
        {runtime: partial(run, feeds) for runtime, run in runs.items()}, report.seconds
    ).values()
    with tempfile.TemporaryDirectory() as cache:
        _, *starts = (fresh.start(each, path, feeds, threads, cache) for each in ("Argand", "Argand", "ORT"))
    memories = [megabytes(start.peak) for start in starts]
    return [
        duration(ours),
        duration(peer),
        ratio(peer / ours),
        *memories,
        report.agreement(decoder.name, gap, CLOSE),
    ]
