"""Signal-processing modules: eager PyTorch, and Argand and ORT on the same exported file."""

import os
import statistics
from functools import partial
from unittest import mock

import torch

from argand.cli.measure import duration, race
from argand.types.compare import difference
from benchmarks.eager import feeds_of, flat
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_model
from benchmarks.workloads import WORKLOADS, exported

_TOLERANCE = 3e-4


def measure(report: Report) -> None:
    threads = report.threads[0]
    torch.set_num_threads(threads)
    columns = ["Workload", "Argand", "PyTorch", "ORT", "vs PyTorch", "vs ORT", "Difference"]
    report.table(
        "Workloads exported from PyTorch",
        f"Time per run, with threads: {threads}. Argand and ORT run the file that `argand.export` wrote. "
        "PyTorch is eager, in inference mode. The difference is Argand's from PyTorch.",
        columns,
    )
    _rows(report, threads, dynamic=False)
    report.table(
        "The same, with dynamic shapes",
        "Argand is held to its first plan, which serves every size. A frequent shape gets the times above.",
        columns,
    )
    with mock.patch.dict(os.environ, ARGAND_BACKGROUND="0"):
        _rows(report, threads, dynamic=True)


def _rows(report: Report, threads: int, dynamic: bool) -> None:
    ratios = []
    for name in report.chosen(WORKLOADS):
        with report.case(name):
            ratios.append(_compare(report, name, threads, dynamic))
    if len(ratios) > 1:
        means = [ratio(statistics.geometric_mean(column)) for column in zip(*ratios)]
        report.row(f"Geometric mean of {len(ratios)}", "", "", "", *means)


def _compare(report: Report, name: str, threads: int, dynamic: bool) -> list[float]:
    (module, arguments), path = WORKLOADS[name](), exported(name, dynamic)
    feeds, run = feeds_of(path, arguments), open_model("Argand", path, threads)
    calls = {
        "Argand": partial(run, feeds),
        "PyTorch": partial(module, *arguments),
        "ORT": partial(open_model("ORT", path, threads), feeds),
    }
    with torch.inference_mode():
        gap = difference(calls["Argand"](), flat(calls["PyTorch"]()))
        ours, *peers = race(calls, report.seconds).values()
    ratios = [peer / ours for peer in peers]
    report.row(
        name, *map(duration, [ours, *peers]), *map(ratio, ratios), report.agreement(name, gap, _TOLERANCE)
    )
    return ratios
