"""The workloads beside `torch.compile`. It needs a C++ compiler, and several minutes."""

import statistics
from functools import partial

import torch

from argand.cli.measure import duration, race
from argand.types.compare import difference
from benchmarks.eager import feeds_of, flat
from benchmarks.report import Report, ratio
from benchmarks.runtimes import open_model
from benchmarks.workloads import WORKLOADS, exported


def measure(report: Report) -> None:
    threads = report.threads[0]
    torch.set_num_threads(threads)
    report.table(
        "Workloads beside torch.compile",
        f"Time per run, with threads: {threads}. Inductor has fixed shapes and frozen weights.",
        ["Workload", "Argand", "torch.compile", "vs torch.compile", "Difference"],
    )
    ratios = []
    for name in report.chosen(WORKLOADS):
        with report.case(name):
            ratios.append(_compare(report, name, threads))
    if len(ratios) > 1:
        report.row(f"Geometric mean of {len(ratios)}", "", "", ratio(statistics.geometric_mean(ratios)))


def _compare(report: Report, name: str, threads: int) -> float:
    (module, arguments), path = WORKLOADS[name](), exported(name)
    torch.compiler.reset()
    calls = {
        "Argand": partial(open_model("Argand", path, threads), feeds_of(path, arguments)),
        "Inductor": partial(torch.compile(module, dynamic=False, options={"freezing": True}), *arguments),
    }
    with torch.no_grad():
        gap = difference(calls["Argand"](), flat(calls["Inductor"]()))
        ours, peer = race(calls, report.seconds).values()
    report.row(name, duration(ours), duration(peer), ratio(peer / ours), report.agreement(name, gap, 3e-4))
    return peer / ours
