"""Signal-processing modules: eager PyTorch, and Argand and ORT on the same exported file."""

import statistics
from functools import partial

import torch

from argand.cli.measure import difference, duration, race
from benchmarks.eager import feeds_of, flat
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_model
from benchmarks.workloads import WORKLOADS, exported

_TOLERANCE = 3e-4


def measure(report: Report) -> None:
    threads = report.threads[0]
    report.table(
        "Workloads exported from PyTorch",
        f"Time per run, with threads: {threads}. Argand and ORT run the file that `argand.export` wrote. "
        "PyTorch is eager, in inference mode. The difference is Argand's from PyTorch.",
        ["Workload", "Argand", "PyTorch", "ORT", "vs PyTorch", "vs ORT", "Difference"],
    )
    torch.set_num_threads(threads)
    ratios = []
    for name in report.chosen(WORKLOADS):
        with report.case(name):
            ratios.append(_compare(report, name, threads))
    if len(ratios) > 1:
        means = [ratio(statistics.geometric_mean(column)) for column in zip(*ratios)]
        report.row(f"Geometric mean of {len(ratios)}", "", "", "", *means)


def _compare(report: Report, name: str, threads: int) -> list[float]:
    (module, arguments), path = WORKLOADS[name](), exported(name)
    feeds = feeds_of(path, arguments)
    calls = {
        "Argand": partial(open_model("Argand", path, threads), feeds),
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
